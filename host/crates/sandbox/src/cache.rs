//! Compiled modules on disk.
//!
//! An entry is machine code that the host will run, so it is trusted only if it is this user's
//! alone and its checksum holds. The checksum ends the file and covers the entry's name too.
//! Entries appear by renaming and are never written again, so hosts can share a directory.

use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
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
const SUFFIX: &str = ".cwasm";
const CHECKSUM_BYTES: u64 = 32;

/// A cache that never fails: what it cannot find or keep is compiled again.
pub struct Cache {
    /// The first that is private is used. Never empty.
    places: Vec<PathBuf>,
    /// Tells apart the output of different compilers and settings.
    maker: u64,
    max_bytes: u64,
    /// Whether the last write failed, so that a lasting fault is logged once.
    failing: AtomicBool,
}

impl Cache {
    pub fn new(dir: Option<PathBuf>, maker: impl Hash) -> Self {
        // A directory of its own, since the one given may be a volume that all can write to.
        let name = format!("compiled-{}", geteuid().as_raw());
        let places = match dir {
            Some(dir) => vec![dir.join(name)],
            None => {
                let users = user_cache_dir().map(|dir| dir.join("berth").join(&name));
                users.into_iter().chain([env::temp_dir().join(format!("berth-{name}"))]).collect()
            }
        };
        let mut hasher = DefaultHasher::new();
        maker.hash(&mut hasher);
        Self { places, maker: hasher.finish(), max_bytes: MAX_BYTES, failing: false.into() }
    }

    /// The entry for a module, if there is a sound one.
    pub fn get(&self, digest: &str) -> Option<File> {
        let name = self.name(digest);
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
                tracing::warn!(%path, %error, "bad entry in the compile cache; compiling again");
                None
            }
        }
    }

    /// Keeps a copy of `compiled`, and gives the copy.
    pub fn put(&self, digest: &str, compiled: &File) -> Option<File> {
        let written = self.write(&self.name(digest), compiled);
        if !self.failing.swap(written.is_err(), Relaxed)
            && let Err(error) = &written
        {
            tracing::warn!(
                path = %self.places[0].display(),
                %error,
                "cannot write to the compile cache, so modules are compiled at each start; \
                 give --cache-dir a writable directory"
            );
        }
        written.ok()
    }

    fn name(&self, digest: &str) -> String {
        format!("{}-{:016x}{SUFFIX}", digest.trim_start_matches("sha256:"), self.maker)
    }

    /// Looked for each time, because people delete caches.
    fn dir(&self) -> io::Result<&Path> {
        let mut places = self.places.iter().map(|dir| make_private(dir).map(|()| dir.as_path()));
        let first = places.next().expect("there is a place");
        first.or_else(|error| places.find_map(Result::ok).ok_or(error))
    }

    fn write(&self, name: &str, mut compiled: &File) -> io::Result<File> {
        let dir = self.dir()?;
        let length = compiled.metadata()?.len();
        trim(dir, self.max_bytes.saturating_sub(length + CHECKSUM_BYTES))?;
        let mut entry = tempfile::Builder::new().prefix(".new-").tempfile_in(dir)?;
        compiled.rewind()?;
        io::copy(&mut compiled, entry.as_file_mut())?;
        entry.write_all(&checksum(name, compiled, length)?)?;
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
fn checksum(name: &str, mut file: &File, length: u64) -> io::Result<[u8; 32]> {
    let mut hasher = Sha256::new_with_prefix(name);
    file.rewind()?;
    io::copy(&mut io::BufReader::with_capacity(64 << 10, file.take(length)), &mut hasher)?;
    Ok(hasher.finalize().into())
}

/// Removes abandoned files, and old entries until the rest fit in `room`.
fn trim(dir: &Path, room: u64) -> io::Result<()> {
    // Another host may be removing the same files, and a mapped file outlives its name.
    let remove = |path: &Path| drop(fs::remove_file(path));
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)?.flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        match entry.file_name().to_string_lossy() {
            name if name.ends_with(SUFFIX) => entries.push((age, metadata.len(), entry.path())),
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
        let cache = Cache::new(Some(dir.path().into()), "engine");
        (dir, cache)
    }

    fn put(cache: &Cache, digest: &str) -> Option<PathBuf> {
        let mut compiled = tempfile::tempfile().unwrap();
        compiled.write_all(&[7; 68]).unwrap();
        cache.put(digest, &compiled).map(|_| cache.places[0].join(cache.name(digest)))
    }

    #[test]
    fn an_entry_is_private_and_found_only_by_its_digest_and_engine() {
        let (dir, cache) = cache();
        let path = put(&cache, "a").unwrap();
        assert_eq!(path.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
        assert!(cache.get("a").is_some() && cache.get("b").is_none());
        assert!(Cache::new(Some(dir.path().into()), "other").get("a").is_none());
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
