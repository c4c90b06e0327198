//! An instance of a module, and the host's state for it.

pub mod wasi;

use std::sync::Arc;

use async_trait::async_trait;
use berth_model::call::StatusCause;
use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};
use wasmtime::component::{
    self, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Lower,
};
use wasmtime::{ResourceLimiterAsync, Store};

use self::wasi::Wasi;
use super::admission::Claim;
use super::engine::MAX_CORE_INSTANCES;
use super::ledger::Ask;
use super::session::{Current, Session};
use super::{Cause, MAX_VALUE_BYTES, Trap};

/// The most streams, timers and other handles that a guest may hold.
pub const MAX_HANDLES: usize = 10_000;

/// Names and values of variables.
pub type Environment = Arc<[(String, String)]>;

/// A store, and what is instantiated in it by its first call.
pub struct Instance {
    store: Store<State>,
    component: Option<component::Instance>,
    /// Dropped after the store, so that slots are back in the pool before another is admitted.
    _claim: Arc<Claim>,
}

/// What the imports of one instance work on.
pub struct State {
    pub current: Current,
    /// Made when first used, which most Rust plugins never do.
    pub wasi: Option<Box<Wasi>>,
    env: Environment,
    /// Of the last error that this call was given.
    pub causes: Vec<StatusCause>,
    /// Of this call; seeded when first used.
    random: Option<Box<ChaCha20Rng>>,
    claim: Arc<Claim>,
    /// Of all memories and tables. At most `memory_limit`.
    memory: u64,
    memory_limit: u64,
}

impl Instance {
    pub fn new(
        engine: &wasmtime::Engine,
        claim: Claim,
        memory_limit: u64,
        env: Environment,
    ) -> Self {
        let claim = Arc::new(claim);
        let state = State {
            current: Current::default(),
            wasi: None,
            env,
            causes: Vec::new(),
            random: None,
            claim: claim.clone(),
            memory: 0,
            memory_limit,
        };
        let mut store = Store::new(engine, state);
        store.limiter_async(|state| state);
        store.set_hostcall_fuel(MAX_VALUE_BYTES);
        store.set_max_component_handles(MAX_HANDLES);
        store.epoch_deadline_callback(|store| store.data().current.get().tick());
        Self { store, component: None, _claim: claim }
    }

    pub fn memory(&self) -> u64 {
        self.store.data().memory
    }

    /// Calls an export. Unless that succeeds, the instance must not be called again.
    pub async fn call<P, R>(
        &mut self,
        session: &Arc<Session>,
        (linked, slots): (&InstancePre<State>, u32),
        export: &ComponentExportIndex,
        params: P,
    ) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        let store = &mut self.store;
        store.data().current.set(Some(session.clone()));
        store.data_mut().random = None;
        store.data_mut().causes = Vec::new();
        store.set_epoch_deadline(1);
        let component = match self.component {
            Some(component) => component,
            None => {
                let claim = store.data().claim.clone();
                session.take(&claim, Ask::Start(slots)).await?;
                *self.component.insert(linked.instantiate_async(&mut *store).await?)
            }
        };
        let function = component.get_typed_func::<P, R>(&mut *store, export)?;
        let result = function.call_async(&mut *store, params).await?;
        store.data().current.set(None);
        Ok(result)
    }
}

impl State {
    /// The next bytes of this call's random stream, unless they are more than `most`.
    pub fn random_bytes(&mut self, length: u64, most: usize) -> Result<Vec<u8>, Trap> {
        let Some(length) = usize::try_from(length).ok().filter(|length| *length <= most) else {
            let message = format!("asked for {length} random bytes; the fixed limit is {most}");
            return Err(Trap::new(Cause::TooLarge, message));
        };
        let mut bytes = vec![0; length];
        self.random().fill_bytes(&mut bytes);
        Ok(bytes)
    }

    pub fn random_u64(&mut self) -> u64 {
        self.random().next_u64()
    }

    fn random(&mut self) -> &mut ChaCha20Rng {
        let seeded = || Box::new(ChaCha20Rng::from_seed(self.current.get().host.seed()));
        self.random.get_or_insert_with(seeded)
    }

    /// Charges the growth of a memory or table whose items have `unit` bytes.
    async fn grow(
        &mut self,
        (current, desired, maximum): (usize, usize, Option<usize>),
        unit: usize,
    ) -> wasmtime::Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(unit) as u64;
        // A trap names the limit, which a guest that is merely refused could not.
        if bytes > self.memory_limit - self.memory {
            return Err(Trap::memory(self.memory_limit).into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        if bytes > 0 {
            self.current.get().take(&self.claim, Ask::Grow(bytes)).await?;
            self.memory += bytes;
        }
        Ok(true)
    }
}

#[async_trait]
impl ResourceLimiterAsync for State {
    async fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow((current, desired, maximum), 1).await
    }

    async fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow((current, desired, maximum), size_of::<usize>()).await
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(Trap::new(Cause::Memory, format!("could not get more memory: {error:#}")).into())
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }
}
