//! One plugin's module and settings, as files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use berth_capabilities::Config;
use berth_model::name;
use berth_model::reference::Reference;
use berth_model::settings::{self, Settings};
use berth_registry::Registries;
use berth_system::read;

use crate::fault::{Fault, Reason};
use crate::source::pulled::Remote;
use crate::source::{Blob, Content, Release, without_settings};

pub struct ModuleFile(pub PathBuf);

#[async_trait]
impl Blob for ModuleFile {
    fn place(&self) -> String {
        self.0.display().to_string()
    }

    async fn fetch(&self) -> Result<Vec<u8>, Fault> {
        read_module(&self.0)
    }
}

fn read_module(file: &Path) -> Result<Vec<u8>, Fault> {
    let bytes = read::file(file, berth_sandbox::MAX_MODULE_BYTES as usize);
    bytes.map_err(|error| Reason::InvalidModule.because(error))
}

pub fn read_digest(file: &Path) -> Result<String, Fault> {
    read_module(file).map(|bytes| berth_sandbox::digest(&bytes))
}

pub fn read_settings(file: &Path) -> Result<Arc<Settings>, Fault> {
    let bytes = read::file(file, settings::MAX_BYTES);
    let settings = bytes.and_then(|bytes| Settings::parse(file, &bytes));
    settings.map(Arc::new).map_err(|error| Reason::InvalidSettings.because(error))
}

/// One module outside any directory, a file or an `oci://` reference, and the name that it would
/// run under. Without a `settings_file` a file takes the one beside it, if there is one.
pub fn single(
    module_file: PathBuf,
    settings_file: Option<PathBuf>,
    registries: &Registries,
) -> Result<(String, Release), Fault> {
    let reference =
        module_file.to_str().filter(|it| it.contains("://")).map(str::parse::<Reference>);
    let reference = reference.transpose().map_err(|error| Reason::InvalidModule.because(error))?;
    let module_file =
        reference.as_ref().map_or(module_file, |it| format!("{}.wasm", it.repository).into());
    let beside = ["yaml", "yml"].map(|extension| module_file.with_extension(extension));
    let beside = beside.into_iter().find(|file| reference.is_none() && file.exists());
    let settings_file = settings_file.or(beside);
    let settings = settings_file.as_deref().map(read_settings).transpose()?;
    let settings = settings.unwrap_or_default();
    let is_given = settings_file.is_some();
    let settings_file = settings_file.unwrap_or_else(|| module_file.with_extension("yaml"));
    let settings_place = match is_given {
        true => settings_file.display().to_string(),
        false => without_settings(&module_file, &settings_file),
    };
    let config = Config::load(&settings);
    let config =
        config.map_err(|error| Reason::InvalidSettings.at(settings_file.display(), error))?.into();

    let named = if settings.module.is_some() { &settings_file } else { &module_file };
    // Cargo writes `my_plugin.wasm` for the crate `my-plugin`.
    let stem = named.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
    let name = if name::is_dns_label(&stem) { stem } else { "plugin".to_owned() };
    let content = match reference {
        Some(reference) => Content {
            module: Arc::new(Remote::new(registries, reference, &settings)),
            digest: None,
            config,
        },
        None => Content {
            digest: Some(read_digest(&module_file)?),
            module: Arc::new(ModuleFile(module_file)),
            config,
        },
    };
    Ok((
        name,
        Release { settings_place, settings: Ok(settings), content: Ok(content), origin: None },
    ))
}
