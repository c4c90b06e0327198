//! Following a contender's memory: the PSS of its processes and their children.

use std::sync::mpsc;
use std::time::Duration;

use berth_tests::Cluster;

use crate::contender::{Contender, Running, Work, evict_programs};

pub struct Gauge {
    pids: Vec<u32>,
    stop: mpsc::Sender<()>,
    sampler: std::thread::JoinHandle<u64>,
}

/// In MiB.
pub struct Reading {
    pub steady: f64,
    pub peak: f64,
    /// The part of `steady` that is not code or another file, which the kernel can evict.
    pub anonymous: f64,
    /// After [`Running::collect`].
    pub collected: f64,
}

impl Gauge {
    /// Starts a contender, and follows it from before its first list.
    pub async fn start(cluster: &Cluster, contender: Contender, work: Work<'_>) -> (Running, Self) {
        evict_programs();
        let running = Running::launch(cluster, contender, work).await;
        let gauge = Self::follow(&running);
        running.synced().await;
        // What a start has left behind is given back by then, if it ever is.
        tokio::time::sleep(Duration::from_secs(3)).await;
        (running, gauge)
    }

    fn follow(running: &Running) -> Self {
        let pids = Vec::from_iter(running.processes().map(|process| process.pid()));
        let ((stop, stopped), sampled) = (mpsc::channel(), pids.clone());
        // Reading a process's map takes time, so many of them are read less often.
        let gap = Duration::from_millis(200) * pids.len() as u32;
        let sampler = std::thread::spawn(move || {
            let mut peak = total(&sampled, "Pss:");
            while stopped.recv_timeout(gap) == Err(mpsc::RecvTimeoutError::Timeout) {
                peak = peak.max(total(&sampled, "Pss:"));
            }
            peak
        });
        Self { pids, stop, sampler }
    }

    pub async fn read(self, running: &Running) -> Reading {
        drop(self.stop);
        let [steady, anonymous] = ["Pss:", "Pss_Anon:"].map(|field| total(&self.pids, field));
        let peak = self.sampler.join().expect("sampling does not panic").max(steady);
        running.collect().await;
        let all = [steady, peak, anonymous, total(&self.pids, "Pss:")];
        let [steady, peak, anonymous, collected] = all.map(|kib| kib as f64 / 1024.0);
        Reading { steady, peak, anonymous, collected }
    }
}

/// In KiB.
fn total(pids: &[u32], field: &str) -> u64 {
    pids.iter().map(|pid| own(*pid, field).unwrap_or(0) + total(&children(*pid), field)).sum()
}

fn own(pid: u32, field: &str) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}

fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
    lists
        .flat_map(|list| Vec::from_iter(list.split_whitespace().flat_map(str::parse::<u32>)))
        .collect()
}
