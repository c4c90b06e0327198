//! The host's parsers, included by path, so that instrumenting them does not rebuild wasmtime and
//! kube. The modules mirror the host's, which keeps its `crate::` paths valid.

#![allow(dead_code, reason = "the targets reach only the parsers of these files")]

#[path = "../../../host/src/model"]
pub mod model {
    pub mod call;
    pub mod child;
    pub mod descriptor;
    pub mod field_selector;
    pub mod histogram;
    pub mod json;
    pub mod key;
    pub mod kind;
    pub mod managed_fields;
    pub mod name;
    pub mod path;
    pub mod quantity;
    pub mod rule;
    pub mod selector;
    pub mod status;
    pub mod text;
}

#[path = "../../../host/src/cluster"]
pub mod cluster {
    mod failure;
    pub use failure::Failure;
}

#[path = "../../../host/src/informer"]
pub mod informer {
    pub mod object;
    pub mod packing;
    pub mod wire;
}
