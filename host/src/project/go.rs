//! Plugins in Go. The standard toolchain makes a core module, which then gets its WIT metadata.

use std::io;
use std::path::Path;

use serde_json::json;
use tempfile::NamedTempFile;
use tokio::process::Command;
use wit_component::StringEncoding;

use super::language::{APPLIED, SDK, WIT};
use super::operator::ADAPTER;
use super::tool::{self, Tool};
use super::{Error, Language, Project};

const INSTALL: &str = "install Go 1.24 or later from https://go.dev/dl";
pub(super) const COMPILER: Tool = Tool { program: "go", remedy: INSTALL };
/// The SDK's.
pub(super) const MODULE: &str = "berth.dev/berth";
/// Leaves out of the SDK what needs net/http.
const NO_HTTP: &str = "-tags=berth_nohttp";

pub const GO: Language = Language {
    name: "go",
    manifest: "go.mod",
    recognise,
    sdk: SDK,
    kit: "go",
    omitted: &["ctrlplugin"],
    sources: &["go", "mod", "sum", "wit"],
    generated: &[],
    applied: APPLIED,
    build: |project| Box::pin(build(project)),
};

fn recognise(manifest: &str) -> Option<String> {
    let is_plugin = manifest.contains(MODULE) && !manifest.contains(ADAPTER);
    name_in(manifest).filter(|_| is_plugin).map(String::from)
}

/// The last part of the module's path, less any major version. The SDK's own modules have none.
pub(super) fn name_in(manifest: &str) -> Option<&str> {
    let path = manifest.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == "module").and(words.next())
    })?;
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok());
    let name = path.trim_matches('"').rsplit('/').find(|part| !is_version(part)).unwrap_or(path);
    (![MODULE, ADAPTER].contains(&path)).then_some(name)
}

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    require_recent(project).await?;
    compile(project, ".").await
}

pub(super) async fn require_recent(project: &Project) -> Result<(), Error> {
    // From 1.21 on, Go itself fetches or asks for the version in go.mod.
    let version = COMPILER.run(COMPILER.command(project).args(["env", "GOVERSION"])).await?;
    let minor = version.strip_prefix("go1.").and_then(|rest| rest.split('.').next());
    if minor.and_then(|minor| minor.trim().parse::<u32>().ok()).is_some_and(|minor| minor < 21) {
        return Err(Error::Missing { what: "a recent Go", remedy: INSTALL });
    }
    Ok(())
}

/// `main` is the package to build.
pub(super) async fn compile(project: &Project, main: &str) -> Result<Vec<u8>, Error> {
    let packages = ["list", "-deps", "-e", NO_HTTP, "-f", "{{.ImportPath}} {{.Dir}}", main];
    let packages = COMPILER.run(for_wasi(project).args(packages)).await?;
    let directory_of = |package: &str| {
        packages.lines().find_map(|line| line.strip_prefix(package)?.strip_prefix(' '))
    };
    let mut go = for_wasi(project);
    go.arg("build").args(directory_of("net/http").is_none().then_some(NO_HTTP));
    let status_error = project.root.join(SDK).join("_apimachinery/status_error.go");
    let sdk = directory_of(MODULE).filter(|_| status_error.exists());
    let sdk = sdk.filter(|_| directory_of("k8s.io/apimachinery/pkg/api/errors").is_some());
    let overlay = sdk.map(|sdk| overlay(&Path::new(sdk).join("status_error.go"), &status_error));
    let overlay = overlay.transpose().map_err(Error::file("write in", &std::env::temp_dir()))?;
    if let Some(overlay) = &overlay {
        go.arg("-overlay").arg(overlay.path());
    }
    // A panic names its own functions and lines, so the module needs no symbols.
    go.args(["-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o"]);
    let mut module = tool::module_with(&COMPILER, &mut go, &[main]).await?;

    let path = project.root.join(WIT).join("plugin.wit");
    let wit = std::fs::read_to_string(&path).map_err(Error::file("read", &path))?;
    let mut embed = || {
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_str(&path, &wit)?;
        // An SDK has the exports of its own version of the interface, and no later ones.
        let world = match resolve.packages[package].name.version.as_ref().map(|it| it.minor) {
            Some(3..) => "all",
            Some(2) => "full",
            _ => "reconciling",
        };
        let world = resolve.select_world(&[package], Some(world))?;
        wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
    };
    embed().map_err(|error| Error::Build(format!("cannot use {}: {error:#}", path.display())))?;
    Ok(module)
}

pub(super) fn for_wasi(project: &Project) -> Command {
    let mut go = COMPILER.command(project);
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go
}

/// What has Go see the content of `source` at `path`.
fn overlay(path: &Path, source: &Path) -> io::Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    let replaced = json!({"Replace": {path.to_string_lossy(): source.to_string_lossy()}});
    std::fs::write(&file, replaced.to_string()).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_the_end_of_the_module_s_path() {
        let name =
            |path| recognise(&format!("// x\r\nmodule {path}\r\nrequire berth.dev/berth v0"));
        for path in ["a-b", "example.com/team/a-b // ours", "\"example.com/a-b/v2\""] {
            assert_eq!(name(path).as_deref(), Some("a-b"));
        }
        assert_eq!(name("berth.dev/berth"), None);
        assert_eq!(recognise("module a-b"), None);
    }
}
