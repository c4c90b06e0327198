//! Readiness rules for objects, and waiting on them.
