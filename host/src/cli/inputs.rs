//! The plugins that are named on a command line: in directories, in manifests, or in a registry.

use std::path::{Path, PathBuf};

use berth_model::objects::manifests::{self, Manifests};
use berth_runtime::source::directory::{self, Scanner};
use berth_runtime::source::{Listing, objects};
use berth_runtime::{Fault, Loaded, load};
use berth_system::read;

use super::Unusable;
use super::options::{RegistryOptions, SandboxOptions};

#[derive(Debug, clap::Args)]
pub struct Inputs {
    /// A directory as for --plugins, a file of Plugin and PluginGrant manifests, or oci://REFERENCE
    #[arg(value_name = "DIR|FILE|REF", required = true)]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    registries: RegistryOptions,

    #[command(flatten)]
    pub sandbox: SandboxOptions,
}

/// One module, with the settings under which it is described.
#[derive(Debug, clap::Args)]
pub struct Described {
    /// Settings, whose config may change what it declares [default: NAME.yaml beside the module]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,

    #[command(flatten)]
    registries: RegistryOptions,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

fn is_reference(input: &Path) -> bool {
    input.to_str().is_some_and(|text| text.contains("://"))
}

impl Inputs {
    /// Unless it `reads_config_files`, each key of `configFrom` gets a placeholder.
    pub fn read(&self, reads_config_files: bool) -> Result<(Listing, Manifests), Unusable> {
        let registries = self.registries.open(&self.sandbox)?;
        let is_module = |it: &&PathBuf| {
            is_reference(it) || (it.is_file() && it.extension().is_some_and(|it| it == "wasm"))
        };
        let (modules, paths): (Vec<_>, Vec<_>) = self.inputs.iter().partition(is_module);
        let (files, directories): (Vec<_>, Vec<_>) =
            paths.into_iter().cloned().partition(|it| it.is_file());
        let scanner = Scanner::new(&directories, registries.clone())?;
        let (mut listing, mut manifests) =
            (scanner.reading_config_files(reads_config_files).scan(), Manifests::default());
        for file in &files {
            manifests.read(file, &read::file(file, manifests::MAX_BYTES)?)?;
        }
        if let Some(file) =
            files.first().filter(|_| manifests.plugins.is_empty() && manifests.grants.is_empty())
        {
            Err(format!(
                "{}: it is not a directory, and has no Plugin or PluginGrant of berth.dev/v1; for settings, give their directory",
                file.display()
            ))?;
        }
        let single = |module: &PathBuf| directory::single(module.clone(), None, &registries);
        let singles = modules.into_iter().map(single).collect::<Result<Vec<_>, _>>()?;
        for (name, release) in
            objects::releases_of(&manifests, &registries).into_iter().chain(singles)
        {
            if listing.plugins.insert(name.clone(), release).is_some() {
                Err(format!("two of the arguments have a plugin {name}; give one at a time"))?;
            }
        }
        Ok((listing, manifests))
    }
}

impl Described {
    /// With the name that it would run under. The inner error is one for which a host would refuse it.
    pub async fn load(self, module: PathBuf) -> Result<Result<(String, Loaded), Fault>, Unusable> {
        for file in [&module].into_iter().filter(|it| !is_reference(it)).chain(&self.settings) {
            file.metadata().map_err(|error| format!("{}: {error}", file.display()))?;
        }
        let (sandbox, registries) = (self.sandbox.start()?, self.registries.open(&self.sandbox)?);
        let loaded = async {
            let (name, release) = directory::single(module, self.settings, &registries)?;
            load(&sandbox, &name, &release).await.map(|loaded| (name, loaded))
        };
        Ok(loaded.await)
    }
}
