//! Compiles modules and runs them within their limits.
//!
//! A [`Sandbox`] loads bytes into a [`Module`]; a [`Runner`] calls one under a plugin's limits; a
//! [`Host`] answers what the guest asks during one call.

mod admission;
mod child;
mod compile;
mod engine;
mod host;
mod idle;
mod imports;
mod instance;
mod ledger;
mod load_error;
mod loader;
mod meter;
mod module;
mod output;
#[cfg(target_os = "linux")]
mod paging;
mod resident;
mod runner;
mod session;
mod threads;
mod ticker;
mod trap;
mod turns;
mod watchdog;
mod wear;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use berth_model::call::MAX_VALUE_BYTES;
use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use self::admission::Admission;
use self::child::Compiler;
pub use self::child::serve as serve_compile;
pub use self::engine::{Layout, Tier};
pub use self::host::Host;
pub use self::load_error::LoadError;
use self::loader::Loader;
pub use self::module::Module;
pub use self::runner::{Environment, Run, Runner};
use self::threads::Threads;
use self::ticker::Ticker;
pub use self::trap::{Cause, Trap};
use self::turns::Turns;

/// The version of `berth:plugin` that this host implements.
const INTERFACE_VERSION: &str = "1.4.0";

/// The largest module that is loaded.
pub const MAX_MODULE_BYTES: u64 = 128 << 20;

/// What all plugins of a host share.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where compiled modules are kept. Default: the user's cache directory, or else a private
    /// temporary one.
    pub cache_dir: Option<PathBuf>,
    /// The most memory that all instances may hold together, in bytes. Webhooks have as much again.
    pub max_memory: u64,
    /// The most that compiling one module may take. It never takes all that the cgroup allows.
    pub max_compile_memory: Option<u64>,
    pub tier: Tier,
}

/// Why the sandbox could not start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the WebAssembly engine: {0:#}")]
    Engine(wasmtime::Error),
    #[error("cannot start the threads that run plugins: {0}")]
    Threads(#[from] io::Error),
}

/// The engine, its threads and its compile cache.
#[derive(Clone)]
pub struct Sandbox {
    machine: Arc<Machine>,
    loader: Arc<Loader>,
}

/// What running guests share. It lives as long as any module does.
struct Machine {
    threads: Threads,
    ticker: Ticker,
    shared: Capacity,
    /// For webhooks alone, since a request to the API server waits for each.
    reserved: Capacity,
}

/// The cores, slots and memory that calls compete for.
struct Capacity {
    turns: Arc<Turns>,
    admission: Arc<Admission>,
}

/// Threads on which to await the runners of webhooks, where no reconcile is ahead of them. They have
/// the usual priority, so webhooks that compute at length get only half of the cores.
pub struct ReservedThreads(Threads);

impl ReservedThreads {
    pub fn start() -> Result<Self, Error> {
        Ok(Self(Threads::start(cores() + 1, None)?))
    }

    pub fn handle(&self) -> &Handle {
        self.0.handle()
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Sandbox {
    pub fn new(options: Options) -> Result<Self, Error> {
        let (engine, layout) = engine::for_running(options.tier).map_err(Error::Engine)?;
        let cores = cores();
        let capacity = |turns, slots| Capacity {
            turns: Turns::new(turns),
            admission: Admission::new(options.max_memory, slots),
        };
        let machine = Arc::new(Machine {
            // Guests that compute at length get `cores` turns, which leaves a thread for the rest.
            threads: Threads::start(cores + 1, Some(threads::background_niceness()))?,
            ticker: Ticker::start(engine.clone())?,
            shared: capacity(cores, engine::SLOTS - engine::RESERVED_SLOTS),
            reserved: capacity(cores.div_ceil(2), engine::RESERVED_SLOTS),
        });
        let compiler = Compiler::new(layout, options.tier, cores, options.max_compile_memory);
        let loader = Loader::new(&engine, compiler, options.cache_dir);
        Ok(Self { machine, loader: Arc::new(loader.map_err(Error::Engine)?) })
    }

    /// The runtime on which to await a [`Runner`]. Its threads have a low priority.
    pub fn threads(&self) -> &Handle {
        self.machine.threads.handle()
    }

    /// The bytes of memories and tables that all instances hold now.
    pub fn memory_in_use(&self) -> u64 {
        self.machine.shared.admission.in_use() + self.machine.reserved.admission.in_use()
    }

    /// Compiles a module or finds it compiled. Dropping the future stops the compiler.
    pub async fn load(&self, wasm: Bytes) -> Result<Module, LoadError> {
        let Self { machine, loader } = self.clone();
        let task = self.threads().spawn(async move { loader.load(wasm, machine).await });
        AbortOnDropHandle::new(task).await?
    }
}

/// The name of a module's content: `sha256:` and 64 hexadecimal digits.
pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}
