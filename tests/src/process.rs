//! Running `berth` and other programs, apart from the user's own clusters and settings.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::time::Duration;
use std::{env, io};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{Scratch, berth_binary, eventually};

const LINES_SHOWN_ON_FAILURE: usize = 150;

/// Variables that start with one of these are not inherited.
const PRIVATE_VARIABLES: [&str; 11] = [
    "BERTH_",
    "KUBECONFIG",
    "KUBERNETES_",
    "OTEL_",
    "DOCKER_",
    "REGISTRY_",
    "XDG_",
    "NO_COLOR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
];

/// A program to run. Its home and working directory are a new, empty directory.
#[derive(Clone, Debug)]
pub struct Command {
    program: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    stdin: Vec<u8>,
    current_dir: Option<PathBuf>,
}

/// A started program. Dropping it kills it and its children, and in a failing test shows its output.
pub struct Process {
    title: String,
    child: Mutex<Child>,
    scratch: Scratch,
}

/// How a program ended.
#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// What a process holds and has used. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub rss: u64,
    pub peak_rss: u64,
    pub pss: u64,
    pub cpu: Duration,
    pub threads: u64,
    pub files: usize,
    pub mappings: usize,
}

/// The `berth` under test, with these arguments.
pub fn berth(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    Command::new(berth_binary()).args(args)
}

/// Where the programs of hack/tools.txt are installed.
pub fn tools_dir() -> PathBuf {
    let home_cache = || env::home_dir().unwrap_or_default().join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty());
    cache.map_or_else(home_cache, PathBuf::from).join("berth/tools")
}

/// A program of hack/tools.txt.
pub fn tool(name: &str) -> Command {
    Command::new(tools_dir().join("bin").join(name))
}

/// The pinned geckodriver, able to start the pinned Firefox.
pub fn geckodriver() -> Command {
    let tools = tools_dir();
    tool("geckodriver")
        .arg("--binary")
        .arg(tools.join("bin/FirefoxApp/firefox"))
        // Firefox does not look for GTK in its own environment.
        .env("LD_LIBRARY_PATH", tools.join("lib"))
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let program = program.as_ref().to_owned();
        Self { program, args: Vec::new(), env: Vec::new(), stdin: Vec::new(), current_dir: None }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Has Go use the caches and the settings of the user who runs the tests, as its home is new.
    pub fn with_go_caches(self) -> Self {
        const NAMES: [&str; 3] = ["GOCACHE", "GOMODCACHE", "GOENV"];
        let go =
            std::process::Command::new(tools_dir().join("bin/go")).arg("env").args(NAMES).output();
        let values = String::from_utf8(go.expect("`make tools` installs Go").stdout).unwrap();
        NAMES.into_iter().zip(values.lines()).fold(self, |it, (name, value)| it.env(name, value))
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.current_dir = Some(dir.into());
        self
    }

    /// Runs the program to its end, whatever its exit code.
    pub async fn run(&self) -> Output {
        self.spawn().wait().await
    }

    pub fn spawn(&self) -> Process {
        self.try_spawn().unwrap_or_else(|e| panic!("cannot run {:?}: {e}", self.program))
    }

    fn try_spawn(&self) -> io::Result<Process> {
        let scratch = Scratch::new("berth-test-")?;
        let file = |name| scratch.path().join(name);
        fs::create_dir(file("home"))?;
        fs::write(file("stdin"), &self.stdin)?;

        let mut command = std::process::Command::new(&self.program);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if PRIVATE_VARIABLES.iter().any(|prefix| upper.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.args(&self.args).env("HOME", file("home")).envs(self.env.iter().cloned());
        command.current_dir(self.current_dir.as_ref().unwrap_or(&file("home")));
        // Files, unlike pipes, never make the program wait for the test.
        command.stdin(File::open(file("stdin"))?);
        command.stdout(File::create(file("stdout"))?).stderr(File::create(file("stderr"))?);
        let child = Mutex::new(scratch.spawn(&mut command)?);
        Ok(Process { title: format!("{:?} {:?}", self.program, self.args), child, scratch })
    }
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Signals the program, which must still be running.
    pub fn signal(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "{} has already ended", self.title);
        kill_process(Pid::from_child(&self.child.lock()), signal).expect("the child is ours");
    }

    /// `None` while the program runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the child is ours")
    }

    /// Waits for the program to end.
    pub async fn wait(&self) -> Output {
        let what = format!("{} to end", self.title);
        let status = eventually(&what, async || self.exit_status()).await;
        Output { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&self) -> Output {
        self.signal(Signal::TERM);
        self.wait().await
    }

    /// Sends SIGKILL, and waits for the end.
    pub async fn kill(&self) -> Output {
        self.signal(Signal::KILL);
        self.wait().await
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        read(&self.scratch.path().join("stdout"))
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        read(&self.scratch.path().join("stderr"))
    }

    /// The lines of standard error that are JSON.
    pub fn logs(&self) -> Vec<Value> {
        self.stderr().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The log lines whose message contains `message`.
    pub fn logs_saying(&self, message: &str) -> Vec<Value> {
        let mut logs = self.logs();
        logs.retain(|line| line["message"].as_str().is_some_and(|text| text.contains(message)));
        logs
    }

    /// Waits for a log line whose message contains `message`, and returns the first.
    pub async fn wait_for_log(&self, message: &str) -> Value {
        eventually(&format!("the log line {message:?}"), async || {
            let ended = self.exit_status();
            let line = self.logs_saying(message).into_iter().next();
            if let (None, Some(status)) = (&line, ended) {
                panic!("{} ended with {status} before it logged {message:?}", self.title);
            }
            line
        })
        .await
    }

    /// Reads the program's use of resources from /proc.
    pub fn usage(&self) -> Usage {
        let proc = self.proc();
        let number = |file: &str, field: &str| -> u64 {
            let text = read(&proc.join(file));
            let value = text.lines().find_map(|line| line.strip_prefix(field));
            let value = value.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
            value.unwrap_or_else(|| panic!("no {field} in {file}: has {} ended?", self.title))
        };
        // utime and stime are the 12th and 13th fields after the name, which may hold spaces.
        let stat = read(&proc.join("stat"));
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).filter_map(|n| n.parse::<u64>().ok()).sum();
        Usage {
            rss: number("status", "VmRSS:") * 1024,
            peak_rss: number("status", "VmHWM:") * 1024,
            pss: number("smaps_rollup", "Pss:") * 1024,
            cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
            threads: number("status", "Threads:"),
            files: fs::read_dir(proc.join("fd")).expect("the child is ours").count(),
            mappings: read(&proc.join("maps")).lines().count(),
        }
    }

    /// Starts [`Usage::peak_rss`] again from the present size.
    pub fn reset_peak_rss(&self) {
        fs::write(self.proc().join("clear_refs"), "5").expect("the child is ours");
    }

    fn proc(&self) -> PathBuf {
        format!("/proc/{}", self.pid()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        let _ = child.kill();
        let _ = child.wait();
        if std::thread::panicking() {
            for stream in ["stdout", "stderr"] {
                let text = fs::read(self.scratch.path().join(stream)).unwrap_or_default();
                let text = String::from_utf8_lossy(&text);
                let lines: Vec<_> = text.lines().collect();
                let last = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
                if !last.is_empty() {
                    eprintln!("--- {stream} of {}\n{}", self.title, last.join("\n"));
                }
            }
        }
    }
}

impl Output {
    /// Standard output, after checking that the exit code is 0.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self.stdout
    }
}

fn read(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_else(|e| panic!("cannot read {}: {e}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}
