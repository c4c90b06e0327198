//! Why a module is refused.

use std::io;

use berth_model::quantity::{display_bytes, display_measured};
use tokio::task::JoinError;

use super::trap::size;
use super::{INTERFACE_VERSION, MAX_MODULE_BYTES};

const REBUILD: &str = "build it with a Berth SDK";

/// Why a module cannot be run. Each reads as one line after the file's name.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the file is empty; copy the module again")]
    Empty,
    #[error(
        "not a WebAssembly module (it does not begin with \\0asm); use the .wasm file that the \
         plugin's build makes"
    )]
    NotWasm,
    #[error(
        "the module has {0} bytes, and the fixed limit is {max}; build it for release, without \
         debug information",
        max = size(MAX_MODULE_BYTES)
    )]
    TooLarge(usize),
    /// The compiler's own line, with its remedy.
    #[error("{0}")]
    Invalid(String),
    #[error("not a Berth plugin: it does not export berth:plugin/plugin; {REBUILD}")]
    NoInterface,
    #[error(
        "built against berth:plugin@{0}, which is newer than this host's \
         berth:plugin@{INTERFACE_VERSION}; upgrade Berth, or build with an older SDK"
    )]
    Newer(String),
    #[error(
        "built against version {0} of berth:plugin, and this host has \
         berth:plugin@{INTERFACE_VERSION}; build it with a current SDK"
    )]
    Unsupported(String),
    #[error(
        "it imports {0}, which this host lacks or has with another type; a plugin may import only \
         berth:plugin@{INTERFACE_VERSION} and WASI 0.2 without wasi:http"
    )]
    Import(String),
    #[error("its export berth:plugin/{interface} has no `{function}` of the right type; {REBUILD}")]
    Export { interface: &'static str, function: &'static str },
    #[error("cannot load the compiled module: {0}")]
    Map(String),
    #[error(
        "compiling took over {} minutes; make the module smaller, or give the host more CPU",
        .0.as_secs() / 60
    )]
    Timeout(std::time::Duration),
    #[error(
        "compiling it needs {} of memory or more, and --max-compile-memory is {}; raise that, or \
         make the module smaller",
        display_measured(*needed), display_bytes(*budget)
    )]
    OverBudget { needed: u64, budget: u64 },
    #[error(
        "compiling it needs {} of memory or more, which the host's limit of {} does not leave; \
         raise that limit, or make the module smaller",
        display_measured(*needed), display_measured(*limit)
    )]
    OutOfRoom { needed: u64, limit: u64 },
    #[error("the compiler died ({0}); see whether the host is short of memory")]
    Crashed(String),
    #[error("cannot run the compiler: {0}; see the host's limits on processes, files and memory")]
    Spawn(#[from] io::Error),
    #[error("loading was cut short: {0}")]
    Task(#[from] JoinError),
}
