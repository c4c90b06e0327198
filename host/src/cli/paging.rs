//! Giving back the host's own code that only its start needed.
//!
//! The kernel reads and maps a program in large pieces, so a start leaves half of it in memory. A
//! running host uses about half of that. All that is done here is advice, which the kernel may refuse.

use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(2);

/// Does so once, and never resolves.
pub async fn page_out_once(has_started: impl Fn() -> bool) {
    // A build for development is started far more often than it runs for long.
    if !cfg!(debug_assertions) {
        tokio::time::sleep(PERIOD).await;
        while !has_started() {
            tokio::time::sleep(PERIOD).await;
        }
        #[cfg(target_os = "linux")]
        tokio::task::spawn_blocking(page_out).await.ok();
    }
    std::future::pending().await
}

/// What is needed again is read again. The kernel is asked not to read ahead, but for code it may.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "madvise takes an address, which only the linker knows")]
fn page_out() {
    use rustix::mm::{Advice, madvise};

    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let length = end.addr() - start.addr();
    // The last page may be shared with data.
    let length = length - length % rustix::param::page_size();
    for advice in [Advice::Random, Advice::LinuxDontNeed] {
        // SAFETY: up to the end of its code, a program is mapped from its file and never written.
        // So the pages come back the same.
        let _ = unsafe { madvise(start.cast_mut().cast(), length, advice) };
    }
    // MADV_PAGEOUT would do both, but only for the file's owner.
    if let Ok(program) = std::fs::File::open("/proc/self/exe") {
        let _ = rustix::fs::fadvise(program, 0, None, rustix::fs::Advice::DontNeed);
    }
}
