//! All plugins of some directories, loaded once and with no cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures_util::StreamExt;

use super::fault::Fault;
use super::load::{Loaded, load};
use super::scanner::Scanner;
use crate::model::directory;
use crate::sandbox::Sandbox;

/// Each holds its module's bytes while it waits for the compiler.
const AT_ONCE: usize = 4;

pub struct Survey {
    /// Each plugin as `berth run` would run it, or why that would refuse it.
    pub plugins: BTreeMap<String, Result<Loaded, Fault>>,
    /// Files that belong to no plugin.
    pub problems: Vec<String>,
}

/// Scans, compiles, describes and authorises. It fails only if a directory cannot be read.
pub async fn load_all(
    sandbox: &Sandbox,
    directories: &[PathBuf],
    require_grants: bool,
) -> Result<Survey, directory::Error> {
    let scan = Scanner::new(directories)?.scan();
    let loads = futures_util::stream::iter(scan.plugins).map(|(name, files)| async move {
        let loaded = load(sandbox, &name, &files).await;
        let granted = |loaded: Loaded| loaded.authorise(&files, require_grants).map(|()| loaded);
        (name, loaded.and_then(granted))
    });
    Ok(Survey { plugins: loads.buffer_unordered(AT_ONCE).collect().await, problems: scan.problems })
}
