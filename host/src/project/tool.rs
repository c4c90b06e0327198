//! Running a language's tools.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::Command;

use super::{Error, Project};

/// A program that a build needs.
pub(super) struct Tool {
    pub program: &'static str,
    /// What to do if it is not on `PATH`.
    pub remedy: &'static str,
}

impl Tool {
    /// A command that runs in the project's root, and ends if the build is abandoned.
    pub fn command(&self, project: &Project) -> Command {
        let mut command = Command::new(self.program);
        command.current_dir(&project.root).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Runs the command and gives its standard output. Its standard error goes to the user.
    pub async fn run(&self, command: &mut Command) -> Result<String, Error> {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn();
        let failed = |error: std::io::Error| match error.kind() {
            ErrorKind::NotFound => Error::Missing { what: self.program, remedy: self.remedy },
            _ => Error::Build(format!("cannot run {}: {error}", self.program)),
        };
        let output = child.map_err(failed)?.wait_with_output().await.map_err(failed)?;
        if !output.status.success() {
            return Err(Error::Build(format!("{} ended with {}", self.program, output.status)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Prefers the programs that the project has installed for itself.
pub(super) fn look_first_in(command: &mut Command, directory: PathBuf) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = [directory].into_iter().chain(std::env::split_paths(&path));
    command.env("PATH", std::env::join_paths(directories).unwrap_or_else(|_| path.clone()));
}

/// Runs a command that lacks only the file to write a module to, and gives that module.
pub(super) async fn module_from(tool: &Tool, command: &mut Command) -> Result<Vec<u8>, Error> {
    module_with(tool, command, &[]).await
}

/// The same for a command whose `last` arguments follow that file.
pub(super) async fn module_with(
    tool: &Tool,
    command: &mut Command,
    last: &[&str],
) -> Result<Vec<u8>, Error> {
    let scratch = tempfile::tempdir().map_err(Error::file("write in", &std::env::temp_dir()))?;
    let module = scratch.path().join("module.wasm");
    tool.run(command.arg(&module).args(last)).await?;
    std::fs::read(&module).map_err(Error::file("read", &module))
}
