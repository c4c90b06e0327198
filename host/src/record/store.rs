//! The directory of recordings, kept within its bounds.
//!
//! A file's name says all that the bounds need: `TIME_MODULE_PLUGIN_CONTROLLER_KEY.json`, and
//! `module_MODULE.wasm`. Files with other names are never touched.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use berth_sandbox::{self, MAX_MODULE_BYTES};
use berth_system::read;

use super::format::{MAX_BYTES, Recording};

const MAX_FILES: usize = 1000;
/// For recordings and modules together.
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// A key that keeps failing must not push out the others.
const MAX_OF_A_KEY: usize = 5;

const TIME: &str = "%Y%m%dT%H%M%S%.9fZ";
/// Of a module's digest.
const DIGITS: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot keep recordings in {}: {cause}", .0.display(), cause = .1)]
    Directory(PathBuf, io::ErrorKind),
    #[error("it is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
}

pub struct Store {
    directory: PathBuf,
    /// Sizes by name, and so the oldest recording first.
    files: BTreeMap<String, u64>,
}

/// The parts of a recording's name.
struct Name<'a> {
    whole: &'a str,
    module: &'a str,
    plugin: &'a str,
    /// The plugin, the controller and the key.
    series: &'a str,
}

impl<'a> Name<'a> {
    fn parse(whole: &'a str) -> Option<Self> {
        let (time, rest) = whole.strip_suffix(".json")?.split_once('_')?;
        let (module, series) = rest.split_once('_')?;
        let ours = time.len() == 26 && time.ends_with('Z') && is_digest(module);
        ours.then_some(Self { whole, module, plugin: series.split('_').next()?, series })
    }
}

fn is_digest(text: &str) -> bool {
    text.len() == DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn module_in(name: &str) -> Option<&str> {
    name.strip_prefix("module_")?.strip_suffix(".wasm").filter(|digits| is_digest(digits))
}

fn short(digest: &str) -> String {
    let digits = digest.trim_start_matches("sha256:").chars();
    digits.filter(char::is_ascii_hexdigit).take(DIGITS).collect()
}

/// Where the host keeps the module that made the recording in `file`.
pub fn module_beside(file: &Path, recording: &Recording) -> PathBuf {
    file.with_file_name(format!("module_{}.wasm", short(&recording.module)))
}

impl Store {
    pub fn open(directory: &Path) -> Result<Self, Error> {
        let mut store = Self { directory: directory.to_owned(), files: BTreeMap::new() };
        let mut list = || -> io::Result<()> {
            make(directory)?;
            tempfile::NamedTempFile::new_in(directory)?;
            for entry in directory.read_dir()? {
                let (name, size) =
                    entry.and_then(|it| Ok((it.file_name(), it.metadata()?.len())))?;
                let name = name.to_string_lossy();
                if Name::parse(&name).is_some() || module_in(&name).is_some() {
                    store.files.insert(name.into(), size);
                }
            }
            Ok(())
        };
        list().map_err(|error| Error::Directory(directory.to_owned(), error.kind()))?;
        Ok(store)
    }

    /// `modules` are the files that may hold its module. With `all`, a key's number is not capped.
    pub fn put(
        &mut self,
        recording: &Recording,
        modules: &[PathBuf],
        all: bool,
    ) -> Result<PathBuf, Error> {
        let json = serde_json::to_string(recording).expect("plain data serialises") + "\n";
        if json.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let (controller, key) = recording.subject();
        let plain = |c: char| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' };
        let series = format!("{}_{controller}_{key}", recording.plugin);
        let series = String::from_iter(series.chars().map(plain).take(200));
        let (time, digits) = (recording.time.strftime(TIME), short(&recording.module));
        let file = self.directory.join(format!("{time}_{digits}_{series}.json"));

        // The module comes first, so that whoever sees a recording can replay it.
        let copy = module_beside(&file, recording);
        if !copy.exists() {
            let read = |path: &PathBuf| read::file(path, MAX_MODULE_BYTES as usize).ok();
            let mut found = modules.iter().filter_map(read);
            if let Some(module) = found.find(|it| berth_sandbox::digest(it) == recording.module) {
                self.write(&copy, &module)?;
            }
        }
        self.write(&file, json.as_bytes())?;
        while let Some(name) = self.surplus((!all).then_some(&series)) {
            // One that cannot be removed is counted again after a restart.
            fs::remove_file(self.directory.join(&name)).ok();
            self.files.remove(&name);
        }
        Ok(file)
    }

    /// The file appears whole, and for its owner alone.
    fn write(&mut self, path: &Path, content: &[u8]) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            make(&self.directory)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            file.write_all(content)?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(|error| Error::Directory(self.directory.clone(), error.kind()))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        self.files.insert(name.into(), content.len() as u64);
        Ok(())
    }

    /// The next file to go, if any must.
    fn surplus(&self, capped: Option<&str>) -> Option<String> {
        let names = Vec::from_iter(self.files.keys().filter_map(|name| Name::parse(name)));
        let unused = |digits: &str| names.iter().all(|name| name.module != digits);
        if let Some(module) = self.files.keys().find(|name| module_in(name).is_some_and(unused)) {
            return Some(module.clone());
        }
        let of_key = Vec::from_iter(names.iter().filter(|name| Some(name.series) == capped));
        if of_key.len() > MAX_OF_A_KEY {
            // The first failure is often the cause of the rest, so it stays.
            return Some(of_key[1].whole.into());
        }
        if names.len() <= MAX_FILES && self.files.values().sum::<u64>() <= MAX_TOTAL_BYTES {
            return None;
        }
        let mut counts = HashMap::<&str, usize>::new();
        names.iter().for_each(|name| *counts.entry(name.plugin).or_default() += 1);
        let most = counts.values().max()?;
        names.iter().find(|name| counts[name.plugin] == *most).map(|name| name.whole.into())
    }
}

fn make(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(number: usize, series: &str) -> String {
        format!("20250101T000000.{number:09}Z_0123456789ab_{series}.json")
    }

    fn store(files: impl IntoIterator<Item = (String, u64)>) -> Store {
        Store { directory: PathBuf::new(), files: files.into_iter().collect() }
    }

    #[test]
    fn the_busiest_plugin_loses_its_oldest_when_there_are_too_many_or_too_much() {
        let busy = |count, size| (1..=count).map(move |n| (name(n, &format!("busy_c_{n}")), size));
        for (count, size, lost) in [(999, 1, false), (1000, 1, true), (17, 16 << 20, true)] {
            let store = store(busy(count, size).chain([(name(0, "quiet_c_a"), 1)]));
            assert_eq!(store.surplus(None), lost.then(|| name(1, "busy_c_1")));
        }
    }

    #[test]
    fn a_failing_key_keeps_its_first_recording_and_its_latest() {
        let store = store((0..6).map(|n| (name(n, "p_c_a"), 1)));
        assert_eq!(store.surplus(Some("p_c_a")), Some(name(1, "p_c_a")));
        assert_eq!(store.surplus(None), None);
    }

    #[test]
    fn a_module_goes_with_its_last_recording_and_strangers_are_not_counted() {
        let directory = tempfile::tempdir().unwrap();
        let (used, unused) = ("module_0123456789ab.wasm", "module_ffffffffffff.wasm");
        for file in [&name(0, "p_c_a"), used, unused, "my_own_notes.json", "module_a.wasm"] {
            fs::write(directory.path().join(file), "").unwrap();
        }
        let store = Store::open(directory.path()).unwrap();
        assert_eq!((store.files.len(), store.surplus(None)), (3, Some(unused.into())));
    }
}
