//! What an operator's go.mod says, as Go reads it.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{ADAPTER, RUNTIME};
use crate::project::go::{COMPILER, MODULE};
use crate::project::{Error, Project};

/// The versions of controller-runtime that the adapter works with, the newest first.
const SUPPORTED: [&str; 2] = ["0.25", "0.24"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct GoMod {
    #[serde(default)]
    pub go: String,
    require: Option<Vec<Module>>,
    replace: Option<Vec<Replacement>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Module {
    pub path: String,
    /// Empty for a directory, and on the left of a replacement for every version.
    #[serde(default)]
    pub version: String,
    /// Only from `go list`.
    replace: Option<Box<Module>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Replacement {
    old: Module,
    new: Module,
}

async fn ask<T: DeserializeOwned>(go: &mut tokio::process::Command) -> Result<T, Error> {
    serde_json::from_str(&COMPILER.run(go).await?)
        .map_err(|error| Error::Build(format!("cannot read what go says of go.mod: {error}")))
}

impl GoMod {
    pub async fn read(project: &Project, file: &Path) -> Result<Self, Error> {
        ask(COMPILER.command(project).args(["mod", "edit", "-json"]).arg(file)).await
    }

    pub fn required(&self) -> &[Module] {
        self.require.as_deref().unwrap_or_default()
    }

    pub fn version_of(&self, path: &str) -> Option<&str> {
        self.required().iter().find(|it| it.path == path).map(|it| it.version.as_str())
    }

    pub fn replacement_of(&self, path: &str) -> Option<&Module> {
        let versions = [Some(""), self.version_of(path)];
        let all = self.replace.iter().flatten();
        let fitting =
            all.filter(|it| it.old.path == path && versions.contains(&Some(&it.old.version)));
        fitting.max_by_key(|it| !it.old.version.is_empty()).map(|it| &it.new)
    }

    pub fn has_sdk(&self) -> bool {
        let has = |path| self.version_of(path).is_some() && self.replacement_of(path).is_some();
        has(MODULE) && has(ADAPTER)
    }

    pub fn require_supported(&self, project: &Project) -> Result<(), Error> {
        let (file, version) = (project.root.join("go.mod"), self.version_of(RUNTIME));
        check(&file, version.unwrap_or("(none)"), self.replacement_of(RUNTIME))
    }
}

/// Another module of a workspace may ask for a later version.
pub async fn require_supported_in(
    project: &Project,
    workspace: &str,
    mode: &str,
) -> Result<(), Error> {
    let list = ["list", "-m", "-json", mode, RUNTIME];
    let used: Module = ask(COMPILER.command(project).args(list)).await?;
    check(Path::new(workspace), &used.version, used.replace.as_deref())
}

/// A fork has versions of its own, so it is taken for the one that is required.
fn check(file: &Path, required: &str, replacement: Option<&Module>) -> Result<(), Error> {
    let replaced = replacement.filter(|it| it.path == RUNTIME).map(|it| it.version.as_str());
    // What comes before a first release, such as v0.24.0-beta.0, is not of its series yet.
    let is_of = |version: &str, series: &str| {
        version.strip_prefix(&format!("v{series}.")).is_some_and(|patch| !patch.starts_with("0-"))
    };
    let mut versions = replaced.into_iter().chain([required]);
    match versions.find(|version| !SUPPORTED.iter().any(|series| is_of(version, series))) {
        None => Ok(()),
        Some(found) => {
            let [newer, older] = SUPPORTED;
            Err(Error::Unfit(format!(
                "{}: it has controller-runtime {found}, and Berth supports {newer}.x and {older}.x; \
                 move the operator to one of them, as with `go get {RUNTIME}@v{newer}`",
                file.display()
            )))
        }
    }
}
