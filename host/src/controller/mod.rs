//! Decides which key is reconciled when: triggers, queue, gate and workers.
