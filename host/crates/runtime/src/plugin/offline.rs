//! Loading plugins once, with no cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use berth_model::name;
use berth_sandbox::Sandbox;
use futures_util::StreamExt;

use super::fault::{Fault, Reason};
use super::files::{self, Content, Files};
use super::load::{Loaded, load};
use super::scanner::Scanner;
use crate::calls::Config;

/// Each holds its module's bytes while it waits for the compiler.
const AT_ONCE: usize = 4;

pub struct Survey {
    /// Each plugin as `berth run` would run it, or why that would refuse it.
    pub plugins: BTreeMap<String, Result<Loaded, Fault>>,
    /// Files that belong to no plugin.
    pub problems: Vec<String>,
}

impl Survey {
    /// Scans, compiles, describes and authorises.
    pub async fn of(sandbox: &Sandbox, mut scanner: Scanner, require_grants: bool) -> Self {
        let scan = scanner.scan();
        let loads = futures_util::stream::iter(scan.plugins).map(|(name, files)| async move {
            let loaded = load(sandbox, &name, &files).await;
            let granted = |it: Loaded| it.authorise(&files, require_grants).map(|()| it);
            (name, loaded.and_then(granted))
        });
        Self { plugins: loads.buffer_unordered(AT_ONCE).collect().await, problems: scan.problems }
    }
}

/// One module and the name that it would run under, whatever its grants. Without a
/// `settings_file` it takes the one beside the module, if there is one.
pub async fn load_one(
    sandbox: &Sandbox,
    module_file: PathBuf,
    settings_file: Option<PathBuf>,
) -> Result<(String, Loaded), Fault> {
    let beside = ["yaml", "yml"].map(|extension| module_file.with_extension(extension));
    let settings_file = settings_file.or_else(|| beside.into_iter().find(|file| file.exists()));
    let settings = settings_file.as_deref().map(files::read_settings).transpose()?;
    let settings = settings.unwrap_or_default();
    let settings_file = settings_file.unwrap_or_else(|| module_file.with_extension("yaml"));
    let config = Config::load(&settings);
    let config = config.map_err(|error| Reason::InvalidSettings.at(&settings_file, error))?.into();

    let named = if settings.module.is_some() { &settings_file } else { &module_file };
    // Cargo writes `my_plugin.wasm` for the crate `my-plugin`.
    let stem = named.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
    let name = if name::is_dns_label(&stem) { stem } else { "plugin".to_owned() };
    let content = Content { digest: files::read_digest(&module_file)?, module_file, config };
    let files = Files { settings_file, settings: Ok(settings), content: Ok(content) };
    let loaded = load(sandbox, &name, &files).await?;
    Ok((name, loaded))
}
