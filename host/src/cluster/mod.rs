//! Talking to API servers.
