//! Plugins in Rust.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::language::{APPLIED, toml_name};
use super::tool::Tool;
use super::{Error, Language, Project};

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str = "install Rust 1.95 or later from https://rustup.rs, \
    then run `rustup target add wasm32-unknown-unknown`";
const CARGO: Tool = Tool { program: "cargo", remedy: INSTALL };
const RUSTC: Tool = Tool { program: "rustc", remedy: INSTALL };

pub const RUST: Language = Language {
    name: "rust",
    manifest: "Cargo.toml",
    recognise: |manifest| {
        let is_plugin = manifest.contains("berth-sdk") && manifest.contains("cdylib");
        toml_name(manifest, "[package]").filter(|_| is_plugin)
    },
    sdk: "berth-sdk",
    kit: "rust",
    omitted: &[],
    sources: &["rs", "toml", "wit"],
    generated: &["target"],
    applied: APPLIED,
    build: |project| Box::pin(build(project)),
};

/// The part of cargo's messages that says where a crate's output is.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    let ask = ["--print", "target-libdir", "--target", TARGET];
    if !Path::new(RUSTC.run(RUSTC.command(project).args(ask)).await?.trim_end()).is_dir() {
        return Err(Error::Missing {
            what: "Rust's target wasm32-unknown-unknown",
            remedy: "run `rustup target add wasm32-unknown-unknown`",
        });
    }

    let mut cargo = CARGO.command(project);
    cargo.args(["build", "--release", "--lib", "--target", TARGET]);
    let messages = CARGO.run(cargo.arg("--message-format=json-render-diagnostics")).await?;
    // The project's own crate is the last to be built.
    let module = (messages.lines().rev())
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    let module = module.ok_or_else(|| {
        Error::Build("cargo made no module; set crate-type = [\"cdylib\"] under [lib]".into())
    })?;
    std::fs::read(&module).map_err(Error::file("read", &module))
}
