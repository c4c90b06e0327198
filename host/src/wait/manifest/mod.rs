//! Finds manifests in files, directories and standard input, as `kubectl apply -f` does.

mod parse;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use berth_model::file;
use berth_model::text::printable;
use berth_model::yaml::{Format, Source};
use berth_system::read;
use serde_json::Value;

/// Helm charts often repeat a label, and kubectl takes the last.
const FORMAT: Format = Format { max_bytes: 64 << 20, max_depth: 100, last_key_wins: true };

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// One object. Its names are checked, so they can stand in a URL's path.
#[derive(Clone, PartialEq)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// The whole object, which may be a Secret.
    pub object: Value,
}

/// What was found, in the order of the paths, of the names in a directory, and of the documents.
#[derive(Default)]
pub struct Manifests {
    /// Never empty.
    pub items: Vec<Manifest>,
    /// Lines for the user about what was passed over in directories.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] file::Error),
    #[error("no manifests in {paths}{}", notes.iter().map(|it| format!("; {it}")).collect::<String>())]
    Empty { paths: String, notes: Vec<String> },
}

/// Reads every path. `-` stands for `stdin`.
pub fn read(paths: &[PathBuf], recursive: bool, mut stdin: impl Read) -> Result<Manifests, Error> {
    let mut found = Manifests::default();
    for path in paths {
        if path == Path::new("-") {
            let name = Path::new("<stdin>");
            found.add(name, &read::stream(name, &mut stdin, FORMAT.max_bytes)?, false)?;
            continue;
        }
        let file_type = fs::metadata(path).map_err(unreadable(path))?.file_type();
        if file_type.is_dir() {
            found.add_directory(path, recursive)?;
        } else if file_type.is_fifo() {
            // A pipe that is named outright is wanted: `-f <(helm template ...)`.
            let pipe = File::open(path).map_err(unreadable(path))?;
            found.add(path, &read::stream(path, pipe, FORMAT.max_bytes)?, false)?;
        } else {
            found.add(path, &read::file(path, FORMAT.max_bytes)?, false)?;
        }
    }
    if found.items.is_empty() {
        let paths: Vec<_> = paths.iter().map(|path| shown(path)).collect();
        return Err(Error::Empty { paths: paths.join(", "), notes: found.notes });
    }
    Ok(found)
}

impl Manifests {
    fn add_directory(&mut self, directory: &Path, recursive: bool) -> Result<(), file::Error> {
        let entries = fs::read_dir(directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(unreadable(directory))?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            if path.is_dir() {
                if !recursive {
                    self.skip(&path, "a directory; read it with --recursive");
                } else if path.is_symlink() {
                    self.skip(&path, "a link to a directory; name it with -f");
                } else {
                    self.add_directory(&path, true)?;
                }
            } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                self.add(&path, &read::file(&path, FORMAT.max_bytes)?, true)?;
            }
        }
        Ok(())
    }

    /// A file that is only `in_directory` may be something else, such as a chart's values.
    fn add(&mut self, file: &Path, bytes: &[u8], in_directory: bool) -> Result<(), file::Error> {
        let source = Source::new(file, bytes, FORMAT)?;
        let documents = source.documents::<Value>()?;
        let is_foreign = !documents.iter().any(|it| parse::resembles_manifest(&it.value));
        if in_directory && is_foreign && !documents.is_empty() {
            self.skip(file, "not a manifest");
            return Ok(());
        }
        documents.into_iter().try_for_each(|it| parse::document(&source, it, &mut self.items))
    }

    fn skip(&mut self, path: &Path, why: &str) {
        self.notes.push(format!("skipped {}: {why}", shown(path)));
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> file::Error {
    |source| file::Error::Read { file: path.into(), source }
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into()
}
