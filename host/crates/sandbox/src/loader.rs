//! The way from a module's bytes to its mapped code.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use berth_system::cache::{Cache, Shelf};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, spawn_blocking};
use wasmtime::Engine;
use wasmtime::component::{Component, Linker};

use super::child::Compiler;
use super::instance::{State, wasi};
use super::module::{Code, Entry};
use super::trap::one_line;
use super::{LoadError, MAX_MODULE_BYTES, Machine, Module, digest, imports};

pub struct Loader {
    linker: Linker<State>,
    cache: Cache,
    /// Tells apart the output of different compilers and settings.
    maker: u64,
    compiler: Compiler,
    /// Keeps a start with many plugins from making a thread for each.
    threads: Semaphore,
    /// By digest, for modules that are in use or being loaded.
    entries: Mutex<HashMap<String, Weak<Entry>>>,
}

impl Loader {
    pub fn new(
        engine: &Engine,
        compiler: Compiler,
        cache_dir: Option<PathBuf>,
    ) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(engine);
        wasi::add_to(&mut linker)?;
        imports::add_to(&mut linker)?;
        // The wrapping of core modules belongs to Berth's version, not to the engine's.
        let maker = (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash());
        let maker = BuildHasherDefault::<DefaultHasher>::default().hash_one(maker);
        let cache = Cache::new(cache_dir, Shelf::Compiled);
        Ok(Self {
            linker,
            cache,
            maker,
            compiler,
            threads: Semaphore::new(4),
            entries: Mutex::default(),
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
        self.entry(&digest)
            .module((digest.clone(), wasm.len()), machine, self.code(digest, wasm))
            .await
    }

    fn entry(&self, digest: &str) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        entries.get(digest).and_then(Weak::upgrade).unwrap_or_else(|| {
            let entry = Arc::default();
            entries.retain(|_, entry| entry.strong_count() > 0);
            entries.insert(digest.to_owned(), Arc::downgrade(&entry));
            entry
        })
    }

    async fn code(self: Arc<Self>, digest: String, wasm: Bytes) -> Result<Code, LoadError> {
        let name = format!("{}-{:016x}", digest.trim_start_matches("sha256:"), self.maker);
        let key = name.clone();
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
            let file = this.cache.put(&name, &compiled).unwrap_or(compiled);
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
        #[cfg(target_os = "linux")]
        super::paging::prepare(file);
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
