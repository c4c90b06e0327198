//! Where the things under test are.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is in the checkout")
}

/// The text of a file in the checkout, such as `plugins/sample/crd.yaml`.
pub fn repository_file(path: impl AsRef<Path>) -> String {
    let path = repository().join(path);
    fs::read_to_string(&path).unwrap_or_else(|e| panic!("cannot read {}: {e}", path.display()))
}

/// The `berth` under test: `BERTH_TEST_BIN`, or dist/test/berth.
pub fn berth_binary() -> PathBuf {
    let path = configured("BERTH_TEST_BIN", "dist/test/berth");
    assert!(path.is_file(), "{} is missing: run `make host-test`", path.display());
    path
}

/// The file of an example or test plugin, under `BERTH_TEST_DIST` or dist/.
pub fn module_path(name: &str) -> PathBuf {
    let dist = configured("BERTH_TEST_DIST", "dist");
    ["plugins", "test-plugins"]
        .map(|dir| dist.join(dir).join(format!("{name}.wasm")))
        .into_iter()
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("no {name}.wasm under {}: run `make plugins`", dist.display()))
}

/// The bytes of an example or test plugin.
pub fn module(name: &str) -> Vec<u8> {
    fs::read(module_path(name)).expect("the module is readable")
}

/// Replaces a file in one step, through a dot file beside it.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) {
    let staged = path.with_file_name(format!(".{}", crate::unique("staged")));
    fs::write(&staged, contents)
        .and_then(|()| fs::rename(&staged, path))
        .unwrap_or_else(|e| panic!("cannot write {}: {e}", path.display()));
}

fn configured(variable: &str, default: &str) -> PathBuf {
    repository().join(env::var_os(variable).unwrap_or_else(|| default.into()))
}
