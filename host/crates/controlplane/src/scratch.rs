//! A private directory and a process group that do not outlive their owner.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Kills its own process group when its input closes.
const KEEPER: &str = "trap '' HUP INT TERM; read -r line; kill -s KILL 0";

/// Removes a directory when its input closes. A dying process may still add a file, so it retries.
const SWEEPER: &str =
    r#"trap '' HUP INT TERM; read -r line; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A temporary directory, and the processes started in it.
///
/// Both go when this is dropped or this process dies, even by SIGKILL. Two idle shells see to
/// that: one reads a pipe from this process, and the other a pipe from the first. A parent-death
/// signal would not do, since it follows the thread that spawned and leaves the directory.
///
/// The processes are outside the terminal's foreground group, so Ctrl-C does not reach them.
#[derive(Debug)]
pub struct Scratch {
    dir: TempDir,
    /// Leads the process group. Its stdin is the pipe whose closing ends everything.
    keeper: Child,
    sweeper: Child,
}

impl Scratch {
    /// Makes a directory whose name starts with `prefix`, and that only this user can enter.
    pub fn new(prefix: &str) -> io::Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let (keeper_alive, keeper_output) = io::pipe()?;
        let keeper = shell(KEEPER).stdin(Stdio::piped()).stdout(keeper_output).spawn()?;
        let sweeper = shell(SWEEPER).arg(dir.path()).stdin(keeper_alive).spawn()?;
        Ok(Self { dir, keeper, sweeper })
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Starts `command` in the process group.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.keeper.id().cast_signed()).spawn()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the keeper's stdin first.
        let _ = self.keeper.wait();
        let _ = self.sweeper.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "berth-cleanup"]);
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, getpgid, getpgrp};

    use super::*;

    fn sleeper(scratch: &Scratch) -> Child {
        scratch.spawn(Command::new("sleep").arg("600")).unwrap()
    }

    #[test]
    fn dropping_kills_the_processes_and_removes_the_directory() {
        let scratch = Scratch::new("berth-test-").unwrap();
        let dir = scratch.path().to_owned();
        let mut child = sleeper(&scratch);
        drop(scratch);
        assert_eq!(child.wait().unwrap().signal(), Some(9));
        assert!(!dir.exists());
    }

    #[test]
    fn processes_outlive_the_spawning_thread_in_a_group_of_their_own() {
        let scratch = Scratch::new("berth-test-").unwrap();
        let mut child = std::thread::scope(|s| s.spawn(|| sleeper(&scratch)).join().unwrap());
        assert_ne!(getpgid(Some(Pid::from_child(&child))).unwrap(), getpgrp());
        assert_eq!(child.try_wait().unwrap(), None);
        drop(scratch);
        child.wait().unwrap();
    }
}
