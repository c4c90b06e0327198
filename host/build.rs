//! Lists the files under `kits/`, which the binary carries for `berth new`.
//!
//! `kits/sdk/LANG` and `kits/templates/LANG` are links into `plugins/`, so that `cargo package`
//! takes them along. It leaves out any directory that holds a `Cargo.toml`, so those are linked
//! file by file, with the manifest under the name `Cargo.toml.in`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// What tools leave behind, beside dot entries.
const GENERATED: [&str; 3] = ["target", "node_modules", "__pycache__"];

fn main() -> io::Result<()> {
    let variable = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = variable("CARGO_MANIFEST_DIR").join("kits");
    let mut files = Vec::new();
    walk(&root, &mut files)?;
    files.sort();

    let mut table = String::from("&[\n");
    for file in &files {
        let name = file.strip_prefix(&root).expect("the walk began there").to_string_lossy();
        let left_out = name.ends_with(".wasm") || (name.starts_with("sdk/") && is_test(&name));
        if !left_out {
            writeln!(table, "    ({name:?}, include_bytes!({file:?})),").expect("it is a string");
        }
    }
    fs::write(variable("OUT_DIR").join("kits.rs"), table + "]\n")
}

fn is_test(name: &str) -> bool {
    ["/tests/", "/test/", "/testdata/", "_test.go"].iter().any(|it| name.contains(it))
}

/// Says whether the tree is free of generated files. Cargo watches a directory to its full depth,
/// so only such a tree is watched for new files. `include_bytes!` watches the files themselves.
fn walk(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<bool> {
    let mut clean = true;
    for entry in directory.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') || GENERATED.contains(&&*name) {
            clean &= !path.is_dir();
        } else if path.is_dir() {
            clean &= walk(&path, files)?;
        } else {
            println!("cargo::rerun-if-changed={}", path.display());
            files.push(path);
        }
    }
    if clean {
        println!("cargo::rerun-if-changed={}", directory.display());
    }
    Ok(clean)
}
