//! The clock that interrupts guests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// How long a guest runs before it is checked and may have to give way.
pub const TICK: Duration = Duration::from_millis(2);

/// Advances the engine's epoch while a guest is on a thread, and sleeps otherwise.
pub struct Ticker {
    /// Guests that are on a thread. The ticker's thread ends when this is dropped.
    running: Option<Arc<AtomicUsize>>,
    thread: Thread,
}

/// Keeps the ticker awake.
pub struct Awake<'a>(&'a AtomicUsize);

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let watched = Arc::downgrade(&running);
        let thread = thread::Builder::new().name("berth-ticker".into()).spawn(move || {
            while let Some(guests) = watched.upgrade().map(|running| running.load(SeqCst)) {
                // An `unpark` that comes before this is remembered, so no guest is missed.
                if guests == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self { running: Some(running), thread: thread.thread().clone() })
    }

    pub fn keep_awake(&self) -> Awake<'_> {
        let running = self.running.as_ref().expect("present until the drop");
        if running.fetch_add(1, SeqCst) == 0 {
            self.thread.unpark();
        }
        Awake(running)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.running = None;
        self.thread.unpark();
    }
}

impl Drop for Awake<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}
