//! Giving freed memory back to the system.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

const PERIOD: Duration = Duration::from_secs(2);
/// A process that has had less CPU time than this since the last trim has freed little.
const WORK: Duration = Duration::from_millis(100);

/// glibc keeps what a burst of keys or a list has freed, unless it is asked for it.
pub async fn keep_trimmed() {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let mut trimmed_at = Duration::ZERO;
    loop {
        tokio::time::sleep(PERIOD).await;
        if cpu() >= trimmed_at + WORK {
            tokio::task::spawn_blocking(trim).await.ok();
            trimmed_at = cpu();
        }
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        #[expect(unsafe_code, reason = "the standard library has no such call")]
        unsafe extern "C" {
            safe fn malloc_trim(keep: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
