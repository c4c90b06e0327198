//! Operators that are written for controller-runtime, and have a main package for `ctrlplugin`.

mod adopt;
mod go_mod;

use self::go_mod::GoMod;
use super::go::{self, COMPILER, for_wasi};
use super::language::SDK;
use super::{Error, Language, Project};

const RUNTIME: &str = "sigs.k8s.io/controller-runtime";
/// The module and the package that run an operator as a plugin.
pub(super) const ADAPTER: &str = "berth.dev/berth/ctrlplugin";

pub const OPERATOR: Language = Language {
    name: "controller-runtime",
    manifest: "go.mod",
    recognise,
    sdk: SDK,
    kit: "go",
    omitted: &[],
    // Its main package embeds manifests.
    sources: &["go", "mod", "sum", "work", "wit", "yaml", "yml"],
    generated: &["bin", "vendor"],
    applied: &["config/crd/bases", "config/samples"],
    build: |project| Box::pin(build(project)),
};

/// Also one that knows nothing of Berth yet. Its module was not named with plugins in mind.
fn recognise(manifest: &str) -> Option<String> {
    let requires_runtime = manifest.lines().any(|line| {
        line.split_whitespace().find(|word| *word != "require").is_some_and(|word| word == RUNTIME)
    });
    let is_operator =
        manifest.contains(ADAPTER) || (requires_runtime && !manifest.contains(go::MODULE));
    let name = go::name_in(manifest).filter(|_| is_operator)?;
    Some(name.to_lowercase().replace('.', "-"))
}

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    go::require_recent(project).await?;
    let go_mod = GoMod::read(project, &project.root.join("go.mod")).await?;
    go_mod.require_supported(project)?;
    let setting =
        COMPILER.run(COMPILER.command(project).args(["env", "GOWORK", "GOFLAGS"])).await?;
    let (workspace, flags) = setting.split_once('\n').unwrap_or_default();
    let workspace = Some(workspace).filter(|it| !["", "off"].contains(it));
    let is_vendored = adopt::is_vendored(project, workspace, flags);
    if is_vendored && !go_mod.has_sdk() {
        return Err(adopt::vendor_refusal(project, workspace));
    }

    let sdk = adopt::write_sdk(project)?;
    // With -mod=mod in GOFLAGS, a list would look for the SDK on the network.
    let mode = if is_vendored { "-mod=vendor" } else { "-mod=readonly" };
    if let Some(workspace) = workspace {
        go_mod::require_supported_in(project, workspace, mode).await?;
    }
    let package = main_package(project, mode).await?;
    let changes = match go_mod.has_sdk() {
        true => Vec::new(),
        false => adopt::add_sdk(project, &go_mod, workspace.is_none().then_some(&package)).await?,
    };
    sdk.keep().into_iter().chain(changes).for_each(|change| eprintln!("{change}"));
    go::compile(project, &package).await
}

/// The import path of the one main package that imports the adapter.
async fn main_package(project: &Project, mode: &str) -> Result<String, Error> {
    let format = format!(
        r#"{{{{if eq .Name "main"}}}}{{{{range .Imports}}}}{{{{if eq . "{ADAPTER}"}}}}{{{{$.ImportPath}}}}{{{{end}}}}{{{{end}}}}{{{{end}}}}"#
    );
    let list = ["list", "-e", mode, "-f", &format, "./..."];
    let found = COMPILER.run(for_wasi(project).args(list)).await?;
    let root = project.root.display();
    match Vec::from_iter(found.split_whitespace())[..] {
        [package] => Ok(package.to_owned()),
        [] => Err(Error::Unfit(format!(
            "no main package in {root} imports {ADAPTER}; add a main.go at the top that calls \
             ctrlplugin.Register, like that of `berth new NAME --lang controller-runtime`"
        ))),
        ref several => Err(Error::Unfit(format!(
            "several main packages in {root} import {ADAPTER}: {}; a project makes one plugin, so \
             join them, or put a build tag on all but one",
            several.join(", ")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::super::go::GO;
    use super::*;

    #[test]
    fn a_module_is_an_operator_or_a_plugin_in_go_and_never_both() {
        let runtime = format!("require (\n\t{RUNTIME} v0.25.0\n)");
        for (manifest, operator, plain) in [
            (format!("module a.io/My.Shop/v2\n{runtime}"), Some("my-shop"), None),
            (format!("module shop\nrequire {RUNTIME} v0.23.0"), Some("shop"), None),
            (format!("module shop\n{runtime}\nrequire {ADAPTER} v0.0.0"), Some("shop"), None),
            (format!("module shop\n{runtime}\nrequire berth.dev/berth v0.0.0"), None, Some("shop")),
            (format!("module shop\nrequire {RUNTIME}/tools/setup-envtest v0.1.0"), None, None),
            (format!("module {ADAPTER}\n{runtime}"), None, None),
        ] {
            assert_eq!(recognise(&manifest).as_deref(), operator, "{manifest}");
            assert_eq!((GO.recognise)(&manifest).as_deref(), plain, "{manifest}");
        }
    }
}
