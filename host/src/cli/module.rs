//! A module that is named on the command line.

use std::path::Path;

use berth_sandbox::{MAX_MODULE_BYTES, Module, Sandbox};
use berth_system::read;

use super::Unusable;

pub async fn load(sandbox: &Sandbox, file: &Path) -> Result<Module, Unusable> {
    let wasm = read::file(file, MAX_MODULE_BYTES as usize)?;
    Ok(sandbox.load(wasm.into()).await.map_err(|error| format!("{}: {error}", file.display()))?)
}
