//! Calling a plugin's mapper, which on a host has a task of its own.

use std::sync::Arc;

use async_trait::async_trait;
use berth_engine::{Batch, Mapper, Unmapped};
use berth_model::mapping::Mapped;
use berth_runtime::Context;
use parking_lot::Mutex;

use super::setup::Setup;

/// How often it may be called with nothing else happening, and how often fail with no event to blame.
const MAX_CALLS: usize = 2000;
const MAX_BLAMELESS_FAILURES: usize = 3;

struct Counted {
    context: Arc<Context>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    calls: usize,
    blameless_failures: usize,
    /// The last call did, so some events may be left.
    has_failed: bool,
    fault: Option<String>,
}

#[async_trait]
impl Mapper for Counted {
    async fn map(&self, batch: &Batch) -> Result<Mapped, Unmapped> {
        let answer = self.context.map(batch).await;
        let tally = &mut *self.tally.lock();
        tally.calls += 1;
        tally.has_failed = matches!(answer, Err(Unmapped::Failed(_)));
        tally.blameless_failures += usize::from(tally.has_failed && batch.events.is_empty());
        tally.fault = match &answer {
            Err(Unmapped::Failed(error)) if tally.blameless_failures >= MAX_BLAMELESS_FAILURES => {
                Some(format!("the mapper keeps failing: {error}"))
            }
            _ if tally.calls >= MAX_CALLS => Some(format!(
                "it never becomes quiet: the mapper was called {MAX_CALLS} times; look for a write of its own that it hears of"
            )),
            _ => return answer,
        };
        // Only a failure ends the driver's loop.
        Err(Unmapped::Failed(tally.fault.clone().unwrap_or_default()))
    }

    async fn restart(&self) {
        self.context.restart().await;
    }
}

/// Waits until the caches show all that has happened, the mapper has heard of it, and a single
/// instance that was lost is back.
pub async fn settle(setup: &Setup) {
    let Setup { context, server, sandbox, .. } = setup;
    let set = &context.plugin.set;
    setup.catch_up().await;
    if !(set.descriptor.mapper || set.descriptor.single) {
        return;
    }
    let mapper = Arc::new(Counted { context: context.clone(), tally: Mutex::default() });
    while server.state.lock().faults.is_empty() {
        let (version, set, counted) = (server.store.version(), set.clone(), mapper.clone());
        let ran = sandbox.threads().spawn(async move { set.map_all(&*counted).await }).await;
        setup.catch_up().await;
        let tally = &mut *mapper.tally.lock();
        let fault = ran.err().map(|error| error.to_string()).or(tally.fault.take());
        server.state.lock().faults.extend(fault);
        if !std::mem::take(&mut tally.has_failed) && server.store.version() == version {
            break;
        }
    }
}

/// The objects that it fails on, each as `KIND KEY` with the error.
pub fn failures(setup: &Setup) -> impl Iterator<Item = (String, String)> {
    let set = &setup.context.plugin.set;
    set.mapping.failures(&set.descriptor).into_iter().map(|it| (it.object, it.message))
}
