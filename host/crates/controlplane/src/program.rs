//! Finding and running the programs of a control plane.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::{Error, Scratch};

const START_TIMEOUT: Duration = Duration::from_secs(180);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
const LOG_LINES_SHOWN: usize = 10;

/// An installed program.
#[derive(Debug)]
pub(super) struct Program {
    name: &'static str,
    path: PathBuf,
}

/// A program that is killed when this is dropped.
#[derive(Debug)]
pub(super) struct Running {
    name: &'static str,
    child: Child,
    log: PathBuf,
}

impl Program {
    /// Looks in `first`, then in `KUBEBUILDER_ASSETS`, then on `PATH`.
    pub(super) fn find(name: &'static str, first: &[PathBuf]) -> Result<Self, Error> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|dir| !dir.is_empty());
        let path = env::var_os("PATH").unwrap_or_default();
        let dirs = first.iter().cloned().chain(assets.map(PathBuf::from));
        Self::find_in(name, dirs.chain(env::split_paths(&path)))
    }

    fn find_in(name: &'static str, dirs: impl Iterator<Item = PathBuf>) -> Result<Self, Error> {
        dirs.filter_map(|dir| std::path::absolute(dir.join(name)).ok())
            .find(|path| {
                path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
            })
            .map(|path| Self { name, path })
            .ok_or(Error::Find { program: name })
    }

    /// Starts the program in the scratch directory, with its output in `NAME.log` there.
    pub(super) fn start(&self, scratch: &Scratch, args: &[String]) -> Result<Running, Error> {
        let log = scratch.path().join(format!("{}.log", self.name));
        let spawn = || {
            let output = File::create(&log)?;
            let mut command = Command::new(&self.path);
            command.args(args).current_dir(scratch.path());
            // The user's ETCD_*, KUBECONFIG and proxy variables are meant for other clusters.
            // Collecting garbage less often trades some memory for a cheaper start.
            command.env_clear().env("GOGC", "300");
            scratch.spawn(command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output))
        };
        let child = spawn().map_err(|source| Error::Spawn { path: self.path.clone(), source })?;
        Ok(Running { name: self.name, child, log })
    }
}

impl Running {
    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until `ready` says so. Fails at once if the program exits.
    pub(super) async fn wait_until<F>(&mut self, ready: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = bool>,
    {
        let deadline = Instant::now() + START_TIMEOUT;
        while tokio::time::timeout(PROBE_TIMEOUT, ready()).await != Ok(true) {
            if let Ok(Some(status)) = self.child.try_wait() {
                return Err(self.failure(format!("ended with {status}")));
            }
            if Instant::now() > deadline {
                return Err(self.failure(format!("was not ready after {START_TIMEOUT:?}")));
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
        Ok(())
    }

    /// Runs `work` while the program is stopped, so that its files hold still.
    pub(super) fn while_stopped(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP)?;
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let result = waitid(WaitId::Pid(pid), stopped).map_err(Into::into).and_then(|_| work());
        kill_process(pid, Signal::CONT)?;
        result
    }

    fn failure(&self, what: String) -> Error {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        Error::Start { program: self.name, what, log }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_run_is_not_found_and_the_error_says_where_to_put_one() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("etcd"), "").unwrap();
        let error = Program::find_in("etcd", [dir.path().to_owned()].into_iter()).unwrap_err();
        assert!(error.to_string().starts_with("etcd is neither on PATH nor in KUBEBUILDER_ASSETS"));
    }

    #[tokio::test]
    async fn a_program_that_exits_is_reported_with_its_last_words() {
        let scratch = Scratch::new("berth-test-").unwrap();
        let args = ["-c", "echo no room >&2; exit 3"].map(String::from);
        let mut running = Program::find("sh", &[]).unwrap().start(&scratch, &args).unwrap();
        let error = running.wait_until(|| async { false }).await.unwrap_err();
        assert_eq!(error.to_string(), "sh ended with exit status: 3. Its log ends:\nno room");
    }
}
