//! Compiled and pulled modules on disk.
//!
//! An entry is code that the host will run, so it is trusted only if it is this user's
//! alone and its checksum holds. The checksum ends the file and covers the entry's name too.
//! Entries appear by renaming and are never written again, so hosts can share a directory.

use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;
use sha2::{Digest, Sha256};

/// Past this size the entries that were used longest ago are removed.
const MAX_BYTES: u64 = 1 << 30;
/// A temporary file of this age was left by a host that died.
const ABANDONED: Duration = Duration::from_secs(3600);
const CHECKSUM_BYTES: u64 = 32;

/// Which cache it is.
#[derive(Clone, Copy)]
pub enum Shelf {
    Compiled,
    Pulled,
}

impl Shelf {
    /// How its directory begins, and how its entries end.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Compiled => ("compiled", ".cwasm"),
            Self::Pulled => ("pulled", ".oci"),
        }
    }
}

/// A cache that never fails: what it cannot find or keep is made again.
pub struct Cache {
    /// The first that is private is used. Never empty.
    places: Vec<PathBuf>,
    shelf: Shelf,
    max_bytes: u64,
    /// Whether the last write failed, so that a lasting fault is logged once.
    failing: AtomicBool,
}

impl Cache {
    pub fn new(dir: Option<PathBuf>, shelf: Shelf) -> Self {
        // A directory of its own, since the one given may be a volume that all can write to.
        let name = format!("{}-{}", shelf.names().0, geteuid().as_raw());
        let places = match dir {
            Some(dir) => vec![dir.join(name)],
            None => {
                let users = user_cache_dir().map(|dir| dir.join("berth").join(&name));
                users.into_iter().chain([env::temp_dir().join(format!("berth-{name}"))]).collect()
            }
        };
        Self { places, shelf, max_bytes: MAX_BYTES, failing: false.into() }
    }

    /// Fails unless entries can be written.
    pub fn check(&self) -> io::Result<()> {
        tempfile::tempfile_in(self.dir()?).map(drop)
    }

    /// The content of an entry, if there is a sound one.
    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (self.get(key)?, Vec::new());
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        bytes.truncate(bytes.len().checked_sub(CHECKSUM_BYTES as usize)?);
        Some(bytes)
    }

    /// An entry with the checksum at its end, if there is a sound one.
    pub fn get(&self, key: &str) -> Option<File> {
        let name = self.name(key);
        let path = self.dir().ok()?.join(&name);
        match open_entry(&path, &name) {
            Ok(file) => {
                // Only the order of eviction depends on this, and the cache may be read-only.
                let _ = file.set_modified(SystemTime::now());
                Some(file)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                let path = path.display();
                match self.shelf {
                    Shelf::Compiled => {
                        tracing::warn!(%path, %error, "bad entry in the compile cache; compiling again")
                    }
                    Shelf::Pulled => {
                        tracing::warn!(%path, %error, "bad entry among the pulled modules; pulling again")
                    }
                }
                None
            }
        }
    }

    /// Keeps a copy of `content`, and gives the copy.
    pub fn put(&self, key: &str, content: impl Read + Seek) -> Option<File> {
        let written = self.write(&self.name(key), content);
        if !self.failing.swap(written.is_err(), Relaxed)
            && let Err(error) = &written
        {
            tracing::warn!(
                path = %self.places[0].display(),
                %error,
                "cannot write to the compile cache, so modules are {} at each start; \
                 give --cache-dir a writable directory",
                self.shelf.names().0
            );
        }
        written.ok()
    }

    fn name(&self, key: &str) -> String {
        [key, self.shelf.names().1].concat()
    }

    /// Looked for each time, because people delete caches.
    fn dir(&self) -> io::Result<&Path> {
        let mut places = self.places.iter().map(|dir| make_private(dir).map(|()| dir.as_path()));
        let first = places.next().expect("there is a place");
        first.or_else(|error| places.find_map(Result::ok).ok_or(error))
    }

    fn write(&self, name: &str, mut content: impl Read + Seek) -> io::Result<File> {
        let dir = self.dir()?;
        let length = content.seek(io::SeekFrom::End(0))?;
        trim(dir, self.shelf, self.max_bytes.saturating_sub(length + CHECKSUM_BYTES))?;
        let mut entry = tempfile::Builder::new().prefix(".new-").tempfile_in(dir)?;
        content.rewind()?;
        io::copy(&mut content, entry.as_file_mut())?;
        entry.write_all(&checksum(name, content, length)?)?;
        entry.as_file().set_permissions(Permissions::from_mode(0o400))?;
        // Not synced: the checksum catches an entry that a crash tore.
        Ok(entry.persist(dir.join(name))?)
    }
}

fn user_cache_dir() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
    absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))
}

fn make_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let (opened, metadata) = open_own(dir, OFlags::DIRECTORY)?;
    if metadata.mode() & 0o077 != 0 {
        opened.set_permissions(Permissions::from_mode(0o700))?;
    }
    Ok(())
}

/// Opens what is at `path` if it is no link and is this user's.
fn open_own(path: &Path, flags: OFlags) -> io::Result<(File, fs::Metadata)> {
    let flags = flags | OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    Ok((file, metadata))
}

fn open_entry(path: &Path, name: &str) -> io::Result<File> {
    let (mut file, metadata) = open_own(path, OFlags::empty())?;
    if !metadata.is_file() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("it is not a file that only its owner can change"));
    }
    let computed = checksum(name, &file, metadata.len().saturating_sub(CHECKSUM_BYTES))?;
    let mut stored = Vec::new();
    file.read_to_end(&mut stored)?;
    if stored != computed {
        return Err(io::Error::other("it is corrupt"));
    }
    Ok(file)
}

/// Of the name and the first `length` bytes, after which it leaves the file's position.
fn checksum(name: &str, mut file: impl Read + Seek, length: u64) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new_with_prefix(name);
    file.rewind()?;
    io::copy(&mut io::BufReader::with_capacity(64 << 10, file.take(length)), &mut hasher)?;
    Ok(hasher.finalize().into())
}

/// Removes abandoned files, and old entries until the rest fit in `room`.
fn trim(dir: &Path, shelf: Shelf, room: u64) -> io::Result<()> {
    // Another host may be removing the same files, and a mapped file outlives its name.
    let remove = |path: &Path| drop(fs::remove_file(path));
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        match entry.file_name().to_string_lossy() {
            name if name.ends_with(shelf.names().1) => {
                entries.push((age, metadata.len(), entry.path()))
            }
            name if name.starts_with(".new-") && age > ABANDONED => remove(&entry.path()),
            _ => {}
        }
    }
    entries.sort();
    let mut total = 0;
    for (_, length, path) in entries {
        total += length;
        if total > room {
            remove(&path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache() -> (tempfile::TempDir, Cache) {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::new(Some(dir.path().into()), Shelf::Compiled);
        (dir, cache)
    }

    fn put(cache: &Cache, digest: &str) -> Option<PathBuf> {
        let mut compiled = tempfile::tempfile().unwrap();
        compiled.write_all(&[7; 68]).unwrap();
        cache.put(digest, &compiled).map(|_| cache.places[0].join(cache.name(digest)))
    }

    #[test]
    fn an_entry_is_private_and_found_only_by_its_key_and_shelf() {
        let (dir, cache) = cache();
        let path = put(&cache, "a").unwrap();
        assert_eq!(path.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
        assert!(cache.read("a") == Some(vec![7; 68]) && cache.get("b").is_none());
        assert!(Cache::new(Some(dir.path().into()), Shelf::Pulled).get("a").is_none());
    }

    #[test]
    fn a_damaged_entry_is_not_used_and_can_be_replaced() {
        let (_dir, cache) = cache();
        let whole = fs::read(put(&cache, "a").unwrap()).unwrap();
        let others = fs::read(put(&cache, "b").unwrap()).unwrap();
        let flipped = [&[8], &whole[1..]].concat();
        for (bytes, mode) in [
            (&[][..], 0o400),
            (&whole[..50], 0o400),
            (&flipped, 0o400),
            (&others, 0o400),
            (&whole, 0o666),
        ] {
            let path = put(&cache, "a").unwrap();
            assert!(cache.get("a").is_some());
            fs::remove_file(&path).unwrap();
            fs::write(&path, bytes).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
            assert!(cache.get("a").is_none());
        }
    }

    #[test]
    fn a_link_in_place_of_the_directory_is_not_followed() {
        let (dir, cache) = cache();
        std::os::unix::fs::symlink(dir.path(), &cache.places[0]).unwrap();
        assert!(put(&cache, "a").is_none());
    }

    #[test]
    fn the_entry_used_longest_ago_makes_room() {
        let (_dir, mut cache) = cache();
        cache.max_bytes = 250;
        for (digest, hours) in [("a", 2), ("b", 1)] {
            let entry = File::open(put(&cache, digest).unwrap()).unwrap();
            entry.set_modified(SystemTime::now() - hours * ABANDONED).unwrap();
        }
        cache.get("a").unwrap();
        put(&cache, "c").unwrap();
        assert_eq!(["a", "b", "c"].map(|digest| cache.get(digest).is_some()), [true, false, true]);
    }
}
