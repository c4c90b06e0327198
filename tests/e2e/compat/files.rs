//! Nobody has edited the frozen files, or the interface under a frozen version.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::*;

/// The file itself, or all that are below the directory.
fn files_under(path: &Path) -> Vec<PathBuf> {
    match path.is_dir() {
        true => path.read_dir().unwrap().flat_map(|it| files_under(&it.unwrap().path())).collect(),
        false => vec![path.to_owned()],
    }
}

#[test]
fn the_frozen_files_are_unchanged() {
    for version in ["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0"] {
        assert_unchanged(&frozen(version));
    }
}

fn assert_unchanged(directory: &Path) {
    // The source is only for reading, and follows the linters.
    let is_frozen = |entry: &PathBuf| !entry.ends_with("source") && !entry.ends_with("SHA256SUMS");
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.filter(is_frozen).flat_map(|path| files_under(&path));
    let line = |file: PathBuf| {
        let name = file.strip_prefix(directory).unwrap().display();
        format!("{:x}  {name}", Sha256::digest(fs::read(&file).unwrap()))
    };
    let mut found = Vec::from_iter(files.map(line));
    let sums = repository_file(directory.join("SHA256SUMS"));
    let mut listed = Vec::from_iter(sums.lines().map(str::to_owned));
    found.sort();
    listed.sort();
    assert_eq!(found, listed);
}

#[test]
fn the_interface_is_the_one_that_was_frozen_under_its_version() {
    let code = |path: &str| {
        let text = repository_file(path);
        let lines =
            text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with("//"));
        Vec::from_iter(lines.map(str::to_owned))
    };
    let today = code("wit/plugin.wit");
    let version = today[0].strip_prefix("package berth:plugin@").unwrap().trim_end_matches(';');
    assert_eq!(today, code(&format!("tests/compat/{version}/wit/plugin.wit")));
}
