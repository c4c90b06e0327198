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
/// The same while all calls are short. Each tick wakes a thread, which costs as much as a call.
const SLOW_TICK: Duration = Duration::from_millis(10);
/// How many ticks are quick after a guest has had to give way.
const QUICK_TICKS: usize = 500;

/// How many of the coming ticks are quick.
#[derive(Default)]
pub struct Pace(AtomicUsize);

impl Pace {
    pub fn quicken(&self) {
        self.0.store(QUICK_TICKS, SeqCst);
    }

    fn next(&self) -> Duration {
        let quick = self.0.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
        if quick.is_ok() { TICK } else { SLOW_TICK }
    }
}

/// Advances the engine's epoch while a guest is on a thread, and sleeps otherwise.
pub struct Ticker {
    /// Guests that are on a thread. The ticker's thread ends when this is dropped.
    running: Option<Arc<AtomicUsize>>,
    thread: Thread,
    pace: Arc<Pace>,
}

/// Keeps the ticker awake.
pub struct Awake<'a>(&'a AtomicUsize);

impl Ticker {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (watched, pace) = (Arc::downgrade(&running), Arc::new(Pace::default()));
        let its_pace = pace.clone();
        let thread = thread::Builder::new().name("berth-ticker".into()).spawn(move || {
            while let Some(guests) = watched.upgrade().map(|running| running.load(SeqCst)) {
                // An `unpark` that comes before this is remembered, so no guest is missed.
                if guests == 0 {
                    thread::park();
                }
                thread::sleep(its_pace.next());
                engine.increment_epoch();
            }
        })?;
        Ok(Self { running: Some(running), thread: thread.thread().clone(), pace })
    }

    pub fn pace(&self) -> Arc<Pace> {
        self.pace.clone()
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
