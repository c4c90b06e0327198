//! Kubernetes as the host sees it. It knows nothing of plugins.

pub mod cluster;
pub mod informer;
pub mod readiness;
