//! The HTTP ports: probes, status and metrics on one, the plugins' handlers on the other.
