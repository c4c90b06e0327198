//! One plugin as its files stand, and reading them no more often than they change.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use berth_model::settings::{self, Settings};
use berth_system::read;

use super::fault::{Fault, Reason};
use crate::calls::Config;

/// A file that changed this lately may change again within its timestamp's resolution.
const UNSETTLED: Duration = Duration::from_secs(2);

/// Two are equal if running one is the same as running the other.
#[derive(Clone, PartialEq)]
pub struct Files {
    /// Where the settings are, or would be.
    pub settings_file: PathBuf,
    /// Kept apart from the rest: what good settings take away is taken at once.
    pub settings: Result<Arc<Settings>, Fault>,
    pub content: Result<Content, Fault>,
}

#[derive(Clone, PartialEq)]
pub struct Content {
    pub module_file: PathBuf,
    pub digest: String,
    pub config: Arc<Config>,
}

impl Files {
    pub(super) fn refused(settings_file: PathBuf, fault: Fault) -> Self {
        Self { settings_file, settings: Err(fault.clone()), content: Err(fault) }
    }

    pub fn digest(&self) -> Option<String> {
        self.content.as_ref().ok().map(|content| content.digest.clone())
    }
}

pub fn read_module(file: &Path) -> Result<Vec<u8>, Fault> {
    let bytes = read::file(file, berth_sandbox::MAX_MODULE_BYTES as usize);
    bytes.map_err(|error| Reason::InvalidModule.because(error))
}

pub fn read_digest(file: &Path) -> Result<String, Fault> {
    read_module(file).map(|bytes| berth_sandbox::digest(&bytes))
}

pub fn read_settings(file: &Path) -> Result<Arc<Settings>, Fault> {
    let bytes = read::file(file, settings::MAX_BYTES);
    let settings = bytes.and_then(|bytes| Settings::parse(file, &bytes));
    settings.map(Arc::new).map_err(|error| Reason::InvalidSettings.because(error))
}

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
