//! Makes the host calls that a script lists, with no SDK between it and the host. The README
//! describes the script.

#![cfg_attr(
    not(target_arch = "wasm32"),
    allow(dead_code, reason = "a native build has only the unit tests")
)]

#[cfg(target_arch = "wasm32")]
mod host;
#[cfg(target_arch = "wasm32")]
mod run;
mod script;
mod template;
