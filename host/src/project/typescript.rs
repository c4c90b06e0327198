//! Plugins in TypeScript. jco bundles them, and packs them with a JavaScript engine.

use std::path::Path;

use super::language::{APPLIED, SDK, WIT, WORLD};
use super::tool::{self, Tool};
use super::{Error, Language, Project};

const NODE: Tool = Tool {
    program: "node",
    remedy: "install Node.js 22 or later from https://nodejs.org, then run `npm install` in the project",
};
const JCO: Tool = Tool { program: "jco", remedy: "run `npm install` in the project" };

pub const TYPESCRIPT: Language = Language {
    name: "ts",
    manifest: "package.json",
    recognise,
    sdk: SDK,
    kit: "ts",
    omitted: &[],
    sources: &["ts", "js", "json", "wit"],
    generated: &["node_modules"],
    applied: APPLIED,
    build: |project| Box::pin(build(project)),
};

/// The package's name, less any scope, names the plugin.
fn recognise(manifest: &str) -> Option<String> {
    let manifest: serde_json::Value = serde_json::from_str(manifest).ok()?;
    manifest["imports"].get("#berth")?;
    manifest["name"].as_str()?.rsplit('/').next().map(String::from)
}

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    NODE.run(NODE.command(project).arg("--version")).await?;
    let mut jco = JCO.command(project);
    tool::look_first_in(&mut jco, project.root.join("node_modules/.bin"));
    // An SDK for an interface before 1.2.0 has no entry of its own.
    let entry = Some(Path::new(SDK).join("entry.ts")).filter(|it| project.root.join(it).exists());
    jco.arg("componentize").arg(entry.unwrap_or("src/plugin.ts".into()));
    jco.args(["--wit", WIT, "--world-name", WORLD]);
    jco.arg("--bundle-config").arg(project.root.join(SDK).join("bundle.mjs"));
    // The host refuses a module that imports wasi:http.
    jco.args(["--disable", "http", "fetch-event", "--out"]);
    tool::module_from(&JCO, &mut jco).await
}
