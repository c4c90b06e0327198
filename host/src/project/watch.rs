//! Noticing that a project's files have been saved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Project;

/// A project is small, and polling sees every editor's way of saving on every file system.
const POLL: Duration = Duration::from_millis(150);

/// The size and time of some files.
#[derive(Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, (u64, Option<SystemTime>)>);

impl Stamps {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let stamp = |file: PathBuf| {
            let metadata = file.metadata().ok()?;
            Some((file, (metadata.len(), metadata.modified().ok())))
        };
        Self(files.into_iter().filter_map(stamp).collect())
    }

    /// Waits until `look` gives other stamps that hold still, and takes them.
    pub async fn changed(&mut self, look: impl Fn() -> Self) {
        let mut last = look();
        loop {
            tokio::time::sleep(POLL).await;
            let now = look();
            if now != *self && now == last {
                return *self = now;
            }
            last = now;
        }
    }
}

pub fn is_yaml(file: &Path) -> bool {
    file.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

impl Project {
    /// The files that a build reads.
    pub fn sources(&self) -> Stamps {
        let mut files = Vec::new();
        self.collect(&self.root, &mut files);
        let others = ["settings.yaml", "tests", "config/samples"].map(|it| self.root.join(it));
        files.retain(|file| !is_yaml(file) || !others.iter().any(|it| file.starts_with(it)));
        Stamps::of(files)
    }

    fn collect(&self, directory: &Path, files: &mut Vec<PathBuf>) {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            let name = name.to_string_lossy();
            if name.starts_with('.') || self.language.generated.contains(&&*name) {
                continue;
            }
            // Links to directories are not followed: they may form a loop.
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                // `--record` writes JSON there, which is a source in some languages.
                if name != "recordings" {
                    self.collect(&path, files);
                }
            } else if self.language.sources.iter().any(|it| path.extension() == Some(it.as_ref())) {
                files.push(path);
            }
        }
    }
}
