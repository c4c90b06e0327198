//! Keeping a development host's plugin directory and cluster in line with a project.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Instant;

use berth_kube::cluster::Cluster;
use berth_system::directory;

use super::watch::{Stamps, is_yaml};
use super::{Error, Project, replace};
use crate::install;
use crate::wait::manifest::{self, Manifest};

impl Project {
    /// Builds into `plugins` now, and after every save. It ends only if the first build lacks a
    /// tool, or a file cannot be written.
    pub async fn keep_built(&self, plugins: &Path) -> Result<Infallible, Error> {
        let (plugin, mut stamps) = (&self.name, self.sources());
        let mut first = true;
        loop {
            let started = Instant::now();
            tracing::info!(plugin, "building");
            match self.build().await {
                Ok(module) => {
                    replace(&plugins.join(format!("{plugin}.wasm")), &module)?;
                    let seconds = started.elapsed().as_secs_f64();
                    tracing::info!(plugin, bytes = module.len(), seconds, "built");
                }
                Err(error @ Error::Missing { .. }) if first => return Err(error),
                Err(error) => tracing::error!(plugin, %error, "not reloaded; mend it and save"),
            }
            first = false;
            stamps.changed(|| self.sources()).await;
        }
    }

    /// Keeps a copy of the project's settings in `plugins`, under the plugin's name.
    pub async fn keep_settings(&self, plugins: &Path) -> Result<Infallible, Error> {
        let (file, copy) = (self.settings(), plugins.join(format!("{}.yaml", self.name)));
        let look = || Stamps::of([file.clone()]);
        let mut stamps = look();
        loop {
            match std::fs::read(&file) {
                Ok(settings) => replace(&copy, &settings)?,
                Err(_) if !file.exists() => drop(std::fs::remove_file(&copy)),
                Err(error) => tracing::error!(file = %file.display(), %error, "cannot read"),
            }
            stamps.changed(look).await;
        }
    }

    /// Applies the project's CRDs and samples now, and whenever they are saved.
    pub async fn keep_applied(&self, cluster: &Cluster) -> Infallible {
        let look = || Stamps::of(self.manifests());
        let mut stamps = look();
        loop {
            for file in self.manifests() {
                if let Err(error) = apply_file(cluster, &file).await {
                    tracing::error!(error, "not applied; mend it and save");
                }
            }
            stamps.changed(look).await;
        }
    }

    fn manifests(&self) -> Vec<PathBuf> {
        let places = self.language.applied.iter().map(|it| self.root.join(it));
        let files = places.flat_map(|it| directory::files(&it).unwrap_or_else(|_| vec![it]));
        let is_manifest = |file: &PathBuf| {
            is_yaml(file) && file.exists() && file.file_stem() != Some("kustomization".as_ref())
        };
        files.filter(is_manifest).collect()
    }
}

async fn apply_file(cluster: &Cluster, file: &Path) -> Result<(), String> {
    let read = manifest::read(&[file.to_owned()], false, std::io::empty());
    for manifest in read.map_err(|error| error.to_string())?.items {
        let Manifest { kind, name, object, .. } = &manifest;
        let failed = |cause| format!("{}: {kind} {name}: {cause}", file.display());
        install::apply(cluster, object).await.map_err(failed)?;
        tracing::info!(kind, name, "applied");
    }
    Ok(())
}
