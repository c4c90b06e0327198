//! Plugins in Python. componentize-py packs them with an interpreter that has already imported them.

use super::language::{APPLIED, SDK, WIT, WORLD, toml_name};
use super::tool::{self, Tool};
use super::{Error, Language, Project};

const COMPONENTIZE: Tool = Tool {
    program: "componentize-py",
    remedy: "with Python 3.11 or later, run \
        `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt` in the project",
};

pub const PYTHON: Language = Language {
    name: "python",
    manifest: "pyproject.toml",
    recognise: |manifest| toml_name(manifest, "[project]").filter(|_| manifest.contains(SDK)),
    sdk: SDK,
    kit: "python",
    omitted: &[],
    sources: &["py", "txt", "wit"],
    generated: &[".venv", ".mypy_cache", "**/__pycache__"],
    applied: APPLIED,
    build: |project| Box::pin(build(project)),
};

async fn build(project: &Project) -> Result<Vec<u8>, Error> {
    let mut command = COMPONENTIZE.command(project);
    let environment = project.root.join(".venv");
    if environment.is_dir() {
        // It takes the plugin's dependencies from there.
        command.env("VIRTUAL_ENV", &environment);
        tool::look_first_in(&mut command, environment.join("bin"));
    }
    command.args(["--quiet", "--wit-path", WIT, "--world", WORLD, "componentize", "berth_exports"]);
    command.args(["--python-path", "src", "--python-path", SDK, "--output"]);
    tool::module_from(&COMPONENTIZE, &mut command).await
}
