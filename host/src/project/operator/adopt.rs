//! Giving the SDK to an operator that has none. What fails leaves the project as it was.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::go_mod::{GoMod, Module};
use super::{ADAPTER, RUNTIME};
use crate::project::create::{sdk_files, write_new};
use crate::project::go::{COMPILER, MODULE, for_wasi};
use crate::project::language::SDK;
use crate::project::{Error, Project, replace};

/// The copy of the SDK that this build has written, if any. It goes again unless it is kept.
pub struct WrittenSdk(Option<PathBuf>);

impl WrittenSdk {
    /// Gives a line for the user.
    pub fn keep(mut self) -> Option<String> {
        self.0.take().map(|_| format!("{SDK}/: wrote the SDK"))
    }
}

impl Drop for WrittenSdk {
    fn drop(&mut self) {
        self.0.take().map(std::fs::remove_dir_all);
    }
}

pub fn write_sdk(project: &Project) -> Result<WrittenSdk, Error> {
    let directory = project.root.join(SDK);
    if directory.join("ctrlplugin/go.mod").exists() {
        return Ok(WrittenSdk(None));
    }
    if directory.symlink_metadata().is_ok() {
        return Err(Error::Unfit(format!(
            "{} has no ctrlplugin; move it away, and the build writes the SDK there",
            directory.display()
        )));
    }
    let write = || -> io::Result<()> {
        let scratch = tempfile::Builder::new().prefix(".berth-").tempdir_in(&project.root)?;
        let whole = scratch.path().join(SDK);
        sdk_files(project.language).try_for_each(|(path, it)| write_new(&whole.join(path), it))?;
        std::fs::rename(whole, &directory)
    };
    write().map_err(Error::file("write", &directory))?;
    Ok(WrittenSdk(Some(directory)))
}

fn vendor(project: &Project, workspace: Option<&str>) -> PathBuf {
    workspace.map_or(project.root.join("vendor"), |file| Path::new(file).with_file_name("vendor"))
}

/// Whether Go takes the dependencies from `vendor/`. `flags` are its GOFLAGS.
pub fn is_vendored(project: &Project, workspace: Option<&str>, flags: &str) -> bool {
    vendor(project, workspace).is_dir()
        && !flags.contains("-mod=mod")
        && !flags.contains("-mod=readonly")
}

/// Vendoring anew would undo any patches there, so that is left to the user.
pub fn vendor_refusal(project: &Project, workspace: Option<&str>) -> Error {
    Error::Unfit(format!(
        "{} would no longer match go.mod once that has the SDK; run \
         `GOFLAGS=-mod=readonly berth build` once, and then `go {} vendor`",
        vendor(project, workspace).display(),
        if workspace.is_some() { "work" } else { "mod" }
    ))
}

/// Has Go change copies of go.mod and go.sum, and then takes those. Gives lines for the user.
/// `main` is the plugin's package, unless that may import other modules of a workspace.
pub async fn add_sdk(
    project: &Project,
    before: &GoMod,
    main: Option<&str>,
) -> Result<Vec<String>, Error> {
    let scratch = tempfile::tempdir().map_err(Error::file("write in", &std::env::temp_dir()))?;
    let read = |file: &Path| match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(Error::file("read", file)),
    };
    for name in ["go.mod", "go.sum"] {
        replace(&scratch.path().join(name), &read(&project.root.join(name))?)?;
    }
    let copy = scratch.path().join("go.mod");
    let go = |words: &[&str]| {
        let mut go = for_wasi(project);
        go.env("GOWORK", "off").args(words).arg("-modfile").arg(&copy);
        go
    };

    let (mut first, mut last) = (go(&["mod", "edit", "-fmt"]), go(&["mod", "edit", "-fmt"]));
    let mut changes = Vec::new();
    for (path, place) in [(MODULE, format!("./{SDK}")), (ADAPTER, format!("./{SDK}/ctrlplugin"))] {
        let version = before.version_of(path).unwrap_or("v0.0.0");
        if before.replacement_of(path).is_none() {
            // Go requires what the package imports in the version that is replaced, each in its block.
            first.arg(format!("-replace={path}@{version}={place}"));
            last.arg(format!("-replace={path}={place}"));
            changes.push(format!("go.mod: added replace {path} => {place}"));
        }
        first.args(main.is_none().then(|| format!("-require={path}@{version}")));
    }
    COMPILER.run(&mut first).await?;
    // Unlike `go mod tidy`, this removes nothing.
    COMPILER.run(go(&["list", "-mod=mod", "-deps"]).arg(main.unwrap_or(ADAPTER))).await?;
    COMPILER.run(&mut last).await?;

    let after = GoMod::read(project, &copy).await?;
    if after.go != before.go {
        changes.push(format!("go.mod: raised go from {} to {}", before.go, after.go));
    }
    for Module { path, version, .. } in after.required() {
        match before.version_of(path) {
            None => changes.push(format!("go.mod: added require {path} {version}")),
            Some(old) if old == version => {}
            Some(old) if path == RUNTIME => {
                return Err(Error::Unfit(format!(
                    "{}: with the SDK, Go would raise controller-runtime from {old} to {version}; \
                     run `go mod tidy`, and check the operator with the version that it takes",
                    project.root.join("go.mod").display()
                )));
            }
            Some(old) => {
                // The operator's other packages may need its sum.
                COMPILER.run(go(&["mod", "download"]).arg(path)).await?;
                changes.push(format!("go.mod: raised {path} from {old} to {version}"));
            }
        }
    }
    let (sums, file) = (read(&scratch.path().join("go.sum"))?, project.root.join("go.sum"));
    if sums != read(&file)? {
        replace(&file, &sums)?;
        changes.push("go.sum: added the missing sums".into());
    }
    replace(&project.root.join("go.mod"), &read(&copy)?)?;
    Ok(changes)
}
