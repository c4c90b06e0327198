//! The way from a module's bytes to its mapped code.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};
use wasmtime::Engine;
use wasmtime::component::{Component, Linker};

use super::cache::Cache;
use super::child::Compiler;
use super::instance::State;
use super::module::{Code, INTERFACE_VERSION, Meeting};
use super::trap::{one_line, size};
use super::{Layout, MAX_MODULE_BYTES, Machine, Module, digest, imports, wasi};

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
    #[error("the compiler died ({0}); see whether the host is short of memory")]
    Crashed(String),
    #[error("cannot run the compiler: {0}; see the host's limits on processes, files and memory")]
    Spawn(#[from] io::Error),
    #[error("loading was cut short: {0}")]
    Task(#[from] JoinError),
}

pub struct Loader {
    linker: Linker<State>,
    cache: Cache,
    compiler: Compiler,
    /// Keeps a start with many plugins from making a thread for each.
    threads: Semaphore,
    /// By digest, for modules that are in use or being loaded.
    meetings: Mutex<HashMap<String, Weak<Meeting>>>,
}

impl Loader {
    pub fn new(
        engine: &Engine,
        layout: Layout,
        cache_dir: Option<PathBuf>,
        cores: usize,
    ) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(engine);
        wasi::add_to(&mut linker)?;
        imports::add_to(&mut linker)?;
        // The wrapping of core modules belongs to Berth's version, not to the engine's.
        let maker = (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash());
        let cache = Cache::new(cache_dir, maker);
        Ok(Self {
            linker,
            cache,
            compiler: Compiler::new(layout, cores),
            threads: Semaphore::new(4),
            meetings: Mutex::default(),
        })
    }

    pub(super) async fn load(
        self: Arc<Self>,
        wasm: Bytes,
        machine: Arc<Machine>,
    ) -> Result<Module, LoadError> {
        check_outside(&wasm)?;
        let hashed = wasm.clone();
        let digest = self.blocking(move |_| digest(&hashed)).await?;
        self.meeting(&digest).module(digest.clone(), machine, self.code(digest, wasm)).await
    }

    fn meeting(&self, digest: &str) -> Arc<Meeting> {
        let mut meetings = self.meetings.lock();
        meetings.get(digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            let meeting = Arc::default();
            meetings.retain(|_, meeting| meeting.strong_count() > 0);
            meetings.insert(digest.to_owned(), Arc::downgrade(&meeting));
            meeting
        })
    }

    async fn code(self: Arc<Self>, digest: String, wasm: Bytes) -> Result<Code, LoadError> {
        let key = digest.clone();
        let cached = self.blocking(move |this| {
            let component = this.map(&this.cache.get(&key)?).ok()?;
            Some(Code::link(&this.linker, &component))
        });
        if let Some(code) = cached.await? {
            return code;
        }
        let compiled = self.compiler.compile(wasm).await?;
        self.blocking(move |this| {
            // The kernel can evict a file's pages, and shares them between hosts.
            let file = this.cache.put(&digest, &compiled).unwrap_or(compiled);
            let component = this.map(&file);
            let component =
                component.map_err(|error| LoadError::Map(one_line(&format!("{error:#}"))))?;
            Code::link(&this.linker, &component)
        })
        .await?
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let _permit = self.threads.acquire().await.expect("the semaphore is never closed");
        let this = self.clone();
        spawn_blocking(move || work(&this)).await
    }

    /// Maps what the compiler or the cache gave, or copies it where files cannot be executed.
    #[expect(unsafe_code, reason = "wasmtime cannot check the machine code that it is given")]
    fn map(&self, mut file: &File) -> wasmtime::Result<Component> {
        let engine = self.linker.engine();
        // Through the descriptor, so that it is the very file that was checked.
        let descriptors = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
        let path = format!("{descriptors}/{}", file.as_raw_fd());
        // SAFETY: the file is the output of this binary's compiler: either nameless, or a cache
        // entry that is this user's alone and has passed its checksum. Entries are replaced by
        // renaming and never written again.
        unsafe { Component::deserialize_file(engine, path) }.or_else(|_| {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            // SAFETY: the same bytes as above.
            unsafe { Component::deserialize(engine, bytes) }
        })
    }
}

/// The refusals that need no compiler.
fn check_outside(wasm: &[u8]) -> Result<(), LoadError> {
    match wasm {
        [] => Err(LoadError::Empty),
        _ if wasm.len() as u64 > MAX_MODULE_BYTES => Err(LoadError::TooLarge(wasm.len())),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(LoadError::NotWasm),
    }
}
