//! Reading a file no more often than it changes.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file that changed this lately may change again within its timestamp's resolution.
const UNSETTLED: Duration = Duration::from_secs(2);

/// Device, inode, size, and the time of the last change.
type Stamp = (u64, u64, u64, Duration);

/// What was made of each file, for as long as the file is untouched and asked for.
pub struct Memo<T> {
    earlier: HashMap<PathBuf, (Stamp, T)>,
    current: HashMap<PathBuf, (Stamp, T)>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { earlier: HashMap::new(), current: HashMap::new() }
    }
}

impl<T: Clone> Memo<T> {
    pub fn get(&mut self, file: &Path, read: impl FnOnce(&Path) -> T) -> T {
        let Ok(metadata) = file.metadata() else { return read(file) };
        let changed = Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        let stamp = (metadata.dev(), metadata.ino(), metadata.len(), changed);
        let known = self.current.get(file).cloned().or_else(|| self.earlier.remove(file));
        let value =
            known.filter(|(then, _)| *then == stamp).map_or_else(|| read(file), |(_, value)| value);
        if SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.abs_diff(changed) > UNSETTLED) {
            self.current.insert(file.to_owned(), (stamp, value.clone()));
        }
        value
    }

    /// Forgets the files that were not asked for since the last turn.
    pub fn turn(&mut self) {
        self.earlier = std::mem::take(&mut self.current);
    }
}
