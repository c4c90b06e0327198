//! Noticing that a directory may have changed. File events are only hints to look sooner.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::{EventKind, RecursiveMode, Watcher};
use tokio::sync::Notify;

const POLL: Duration = Duration::from_secs(2);
/// A change counts once it has stood for this long. Files are seldom replaced in one step, and a
/// plugin caught without its settings would run unconfined.
pub const SETTLE: Duration = Duration::from_millis(100);

pub struct Hints {
    /// Absent where the system has no watches to spare.
    _watcher: Option<notify::RecommendedWatcher>,
    hinted: Arc<Notify>,
}

impl Hints {
    pub fn new(directories: &[PathBuf]) -> Self {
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

    pub async fn next(&self) {
        tokio::time::timeout(POLL, self.hinted.notified()).await.ok();
    }
}
