//! Listing the directories that operators fill.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot read the directory {}: {source}", directory.display())]
pub struct Error {
    directory: PathBuf,
    source: io::Error,
}

/// The entries that are not directories, sorted. Dot entries, such as a mounted ConfigMap's
/// `..data`, and editors' backups are left out.
pub fn files(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let list = || {
        let mut files = Vec::new();
        for entry in directory.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_string_lossy();
            if !name.starts_with(['.', '#']) && !name.ends_with('~') && !entry.path().is_dir() {
                files.push(entry.path());
            }
        }
        files.sort();
        Ok(files)
    };
    list().map_err(|source| Error { directory: directory.to_owned(), source })
}
