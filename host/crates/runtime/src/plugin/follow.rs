//! Noticing that files have changed. File events are only hints to look sooner.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::MemberDirectory;
use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;

use super::scanner::Scanner;
use super::supervisor::Supervisor;

const POLL: Duration = Duration::from_secs(2);
/// A change counts once it has stood for this long. Files are seldom replaced in one step, and a
/// plugin caught without its settings would run unconfined.
const SETTLE: Duration = Duration::from_millis(100);

struct Hints {
    /// Absent where the system has no watches to spare.
    _watcher: Option<notify::RecommendedWatcher>,
    hinted: Arc<Notify>,
}

impl Hints {
    fn new(directories: &[PathBuf]) -> Self {
        let hinted = Arc::new(Notify::new());
        let hint = hinted.clone();
        let mut watcher =
            notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
                // Our own reading must not make us read again.
                if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                    hint.notify_one();
                }
            });
        for directory in directories {
            let watched = watcher
                .as_mut()
                .map(|watcher| watcher.watch(directory, RecursiveMode::NonRecursive));
            if !matches!(watched, Ok(Ok(()))) {
                tracing::info!(directory = %directory.display(), "no file events; only polling");
            }
        }
        Self { _watcher: watcher.ok(), hinted }
    }

    async fn next(&self) {
        tokio::time::timeout(POLL, self.hinted.notified()).await.ok();
    }
}

impl Supervisor {
    /// Keeps the plugins and the members in line with their directories, for ever.
    pub async fn follow(self: Arc<Self>, scanner: Scanner, members: Option<MemberDirectory>) {
        let Some(mut members) = members else { return self.follow_plugins(scanner).await };
        // First, so that no plugin is ever told that there are no members.
        self.report("members", members.rescan().await);
        tokio::join!(self.follow_plugins(scanner), self.follow_members(members));
    }

    async fn follow_plugins(&self, mut scanner: Scanner) {
        let hints = Hints::new(&scanner.directories());
        let mut last = None;
        loop {
            let look = tokio::task::spawn_blocking(move || (scanner.scan(), scanner));
            let scan;
            (scan, scanner) = look.await.expect("scanning does not panic");
            match last.replace(scan.clone()) {
                None => self.apply(&scan),
                Some(last) => self.apply(&scan.settled(last, self.wanted())),
            }
            tokio::time::sleep(SETTLE).await;
            if scan.plugins == self.wanted() {
                hints.next().await;
            }
        }
    }

    async fn follow_members(&self, mut directory: MemberDirectory) {
        let hints = Hints::new(&[directory.path().to_owned()]);
        loop {
            hints.next().await;
            tokio::time::sleep(SETTLE).await;
            self.report("members", directory.rescan().await);
        }
    }
}
