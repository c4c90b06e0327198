//! What Berth knows of a language. Each has a file of its own beside this one.

use futures_util::future::BoxFuture;

use super::{Error, Project};

/// Where a project has its copy of the SDK, and of the interface that the SDK was written for.
pub(super) const SDK: &str = "berth-sdk";
pub(super) const WIT: &str = "berth-sdk/wit";
/// The world of the SDKs for Python and TypeScript.
pub(super) const WORLD: &str = "interpreted";

pub(super) const APPLIED: &[&str] = &["crd.yaml", "sample.yaml"];

/// Builds a project, and gives the module.
pub(super) type Build = for<'a> fn(&'a Project) -> BoxFuture<'a, Result<Vec<u8>, Error>>;

#[derive(Debug)]
pub struct Language {
    /// The value of `--lang`, and the directory in `kits/templates`.
    pub name: &'static str,
    /// The file that marks a project's root.
    pub(super) manifest: &'static str,
    /// Gives the plugin's name, if the manifest's text is that of a plugin.
    pub(super) recognise: fn(&str) -> Option<String>,
    /// The directory in a new project that gets the SDK.
    pub(super) sdk: &'static str,
    /// The SDK's directory in `kits/sdk`, and the parts of it that a project does not get.
    pub(super) kit: &'static str,
    pub(super) omitted: &'static [&'static str],
    /// The extensions of the files that a build reads.
    pub(super) sources: &'static [&'static str],
    /// What a build leaves in the project's root. Git and `berth dev` ignore it.
    pub(super) generated: &'static [&'static str],
    /// The manifests that `berth dev` applies, in this order: files, or directories of them.
    pub(super) applied: &'static [&'static str],
    pub(super) build: Build,
}

/// The `name` in a table of a TOML manifest, such as `[package]`.
pub(super) fn toml_name(manifest: &str, table: &str) -> Option<String> {
    let lines = manifest.lines().map(str::trim).skip_while(|line| !line.starts_with(table)).skip(1);
    lines.take_while(|line| !line.starts_with('[')).find_map(|line| {
        let value = line.strip_prefix("name")?.trim_start().strip_prefix('=')?;
        value.split(['"', '\'']).nth(1).map(String::from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_comes_from_its_own_table() {
        let manifest =
            "[lib]\nname = \"x\"\n[package] # ours\r\n# name = \"y\"\r\n name='a-b' # z\r\n";
        assert_eq!(toml_name(manifest, "[package]").as_deref(), Some("a-b"));
        assert_eq!(toml_name("[package]\n[lib]\nname = \"x\"", "[package]"), None);
    }
}
