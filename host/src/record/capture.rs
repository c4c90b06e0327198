//! A host that notes all that it tells the guest.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use berth_model::call::{Call, Refusal, Reply};
use berth_sandbox::Host;
use parking_lot::Mutex;

use super::format::{MAX_BYTES, Returned, Seed, Step};

/// What a reading of the clock, and a step beside its texts, take up.
const READING_BYTES: usize = 12;
const STEP_BYTES: usize = 100;

pub struct Capture {
    host: Arc<dyn Host>,
    /// Absent once it has grown too large.
    notes: Mutex<Option<Notes>>,
}

#[derive(Default)]
pub struct Notes {
    pub steps: Vec<Step>,
    pub clock: Vec<u64>,
    pub seed: Option<Seed>,
    pub read_config: bool,
    bytes: usize,
}

impl Capture {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, notes: Mutex::new(Some(Notes::default())) }
    }

    /// `None` if the call was too large to keep.
    pub fn take(&self) -> Option<Notes> {
        self.notes.lock().take()
    }

    /// `change` gives the bytes that it added.
    fn note(&self, change: impl FnOnce(&mut Notes) -> usize) {
        self.notes.lock().take_if(|notes| {
            notes.bytes += change(notes);
            notes.bytes > MAX_BYTES
        });
    }
}

#[async_trait]
impl Host for Capture {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let Some(step) = Step::of(&call) else {
            self.note(|notes| {
                notes.read_config |= call == Call::Config;
                0
            });
            return self.host.call(call).await;
        };
        self.note(|notes| {
            let bytes = step.args.iter().map(|text| text.0.len()).sum::<usize>();
            notes.steps.push(step);
            bytes + STEP_BYTES
        });
        let result = match self.host.call(call).await {
            Ok(reply) => Ok(reply),
            Err(Refusal::Error(error)) => Err(error),
            Err(abort) => return Err(abort),
        };
        self.note(|notes| {
            let step = notes.steps.last_mut().expect("a guest makes one call at a time");
            step.result.insert(Returned::from(result.clone())).size()
        });
        Ok(result?)
    }

    fn excused(&self) -> Duration {
        self.host.excused()
    }

    fn now(&self) -> u64 {
        let now = self.host.now();
        self.note(|notes| {
            notes.clock.push(now);
            READING_BYTES
        });
        now
    }

    fn seed(&self) -> [u8; 32] {
        let seed = self.host.seed();
        self.note(|notes| size_of_val(notes.seed.insert(Seed(seed))));
        seed
    }

    fn interrupted(&self) -> Option<String> {
        self.host.interrupted()
    }
}
