//! Shared caches of the cluster, kept by list and watch.
