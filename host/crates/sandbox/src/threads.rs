//! The threads that run guests.

use std::io;

use rustix::process::{getpriority_process, setpriority_process};
use tokio::runtime::{Builder, Handle, Runtime};

/// A runtime that nothing waits for at exit.
pub struct Threads {
    /// Present until the drop.
    runtime: Option<Runtime>,
    handle: Handle,
}

impl Threads {
    /// Without a `niceness`, they have that of the host's other threads.
    pub fn start(count: usize, niceness: Option<i32>) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(count)
            .thread_name("berth-guest")
            // A poll may take a whole tick, so timers, sockets and tasks woken from outside are
            // looked at far more often than by default.
            .event_interval(7)
            .global_queue_interval(3)
            .on_thread_start(move || {
                // Elsewhere a priority belongs to the whole process.
                if let Some(niceness) = niceness.filter(|_| cfg!(target_os = "linux")) {
                    set_niceness(niceness);
                }
            })
            .enable_all()
            .build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// A niceness that gets about a third of the calling thread's share of a busy core.
pub fn background_niceness() -> i32 {
    (getpriority_process(None).unwrap_or(0) + 5).min(19)
}

/// Sets the niceness of the calling thread, and of those that it starts, where that is allowed.
pub fn set_niceness(niceness: i32) {
    if let Err(error) = setpriority_process(None, niceness) {
        tracing::debug!(%error, "cannot lower a thread's priority");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn only_its_own_threads_lose_priority_and_it_can_be_dropped_in_a_task() {
        let before = getpriority_process(None).unwrap();
        let threads = Threads::start(1, Some(background_niceness())).unwrap();
        let inside = threads.handle().spawn(async { getpriority_process(None).unwrap() });
        assert_eq!(inside.await.unwrap(), background_niceness());
        assert_eq!(getpriority_process(None).unwrap(), before);
    }
}
