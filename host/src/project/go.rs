//! Plugins in Go. The standard toolchain makes a core module, which then gets its WIT metadata.

use wit_component::StringEncoding;

use super::language::{SDK, WIT};
use super::tool::{self, Tool};
use super::{Error, Language, Project};

const INSTALL: &str = "install Go 1.24 or later from https://go.dev/dl";
const COMPILER: Tool = Tool { program: "go", remedy: INSTALL };

pub const GO: Language = Language {
    name: "go",
    manifest: "go.mod",
    recognise,
    sdk: SDK,
    sources: &["go", "mod", "sum", "wit"],
    generated: &[],
    build: |project| Box::pin(build(project)),
};

/// The last part of the module's path, less any major version, names the plugin.
fn recognise(manifest: &str) -> Option<String> {
    let path = manifest.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == "module").and(words.next())
    })?;
    let is_version = |part: &str| part.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok());
    let name = path.trim_matches('"').rsplit('/').find(|part| !is_version(part)).unwrap_or(path);
    (path != "berth.dev/berth" && manifest.contains("berth.dev/berth")).then(|| name.into())
}

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    // From 1.21 on, Go itself fetches or asks for the version in go.mod.
    let version = COMPILER.run(COMPILER.command(project).args(["env", "GOVERSION"])).await?;
    let minor = version.strip_prefix("go1.").and_then(|rest| rest.split('.').next());
    if minor.and_then(|minor| minor.trim().parse::<u32>().ok()).is_some_and(|minor| minor < 21) {
        return Err(Error::Missing { what: "a recent Go", remedy: INSTALL });
    }

    let mut go = COMPILER.command(project);
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    // A panic names its own functions and lines, so the module needs no symbols.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o"]);
    let mut module = tool::module_from(&COMPILER, &mut go).await?;

    let path = project.root.join(WIT).join("plugin.wit");
    let wit = std::fs::read_to_string(&path).map_err(Error::file("read", &path))?;
    let mut embed = || {
        let mut resolve = wit_parser::Resolve::default();
        let package = resolve.push_str(&path, &wit)?;
        let world = resolve.select_world(&[package], Some("reconciling"))?;
        wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
    };
    embed().map_err(|error| Error::Build(format!("cannot use {}: {error:#}", path.display())))?;
    Ok(module)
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
