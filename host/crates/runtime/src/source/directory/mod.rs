//! Plugins as files in directories: `NAME.wasm`, and `NAME.yaml` for its settings.

mod files;
mod memo;
mod scanner;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use self::files::single;
pub use self::scanner::Scanner;
use super::{Listing, Release, Source};
use crate::hints::{Hints, SETTLE};

pub struct Directories {
    /// Absent while it scans.
    scanner: Option<Scanner>,
    hints: Hints,
    /// The plugins of the last scan, and those that were last given out.
    last: Option<(Plugins, Plugins)>,
}

type Plugins = BTreeMap<String, Release>;

impl Directories {
    pub fn new(scanner: Scanner) -> Self {
        Self { hints: Hints::new(&scanner.directories()), scanner: Some(scanner), last: None }
    }

    async fn scan(&mut self) -> Listing {
        let mut scanner = self.scanner.take().expect("no scan was given up");
        let look = tokio::task::spawn_blocking(move || (scanner.scan(), Some(scanner)));
        let listing;
        (listing, self.scanner) = look.await.expect("scanning does not panic");
        listing
    }
}

#[async_trait]
impl Source for Directories {
    async fn next(&mut self) -> Listing {
        if let Some((scanned, given)) = &self.last {
            tokio::time::sleep(SETTLE).await;
            if scanned == given {
                self.hints.next().await;
            }
        }
        let Listing { plugins: now, problems, unused, excused } = self.scan().await;
        let has_directories = self.scanner.as_ref().is_some_and(|it| !it.directories().is_empty());
        if self.last.is_none() && now.is_empty() && has_directories {
            tracing::warn!("no plugins found; each NAME.wasm put in a plugin directory is loaded");
        }
        let plugins = match self.last.take() {
            None => now.clone(),
            Some((before, given)) => settled(&now, before, given),
        };
        self.last = Some((now, plugins.clone()));
        Listing { plugins, problems, unused, excused }
    }
}

/// Each plugin as it is `now` if the scan `before` agrees, and otherwise as it was last `given`.
fn settled(now: &Plugins, before: Plugins, mut given: Plugins) -> Plugins {
    given.retain(|name, _| now.contains_key(name) || before.contains_key(name));
    given.extend(before.into_iter().filter(|(name, release)| now.get(name) == Some(release)));
    given
}
