//! Both ends of compiling in a child process, which takes its memory with it when it ends.
//!
//! The child reads the module from standard input and writes the code to standard output. It ends
//! when its input is closed, so it never outlives the host.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use berth_system::memory::Memory;
use bytes::Bytes;
use clap::ValueEnum;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{RwLock, Semaphore};

use super::compile::compile;
use super::trap::one_line;
use super::watchdog::{self, OUT_OF_ROOM, OVER_BUDGET};
use super::{Layout, LoadError, Tier, threads};

const TIMEOUT: Duration = Duration::from_secs(600);
/// Modules from this size on are compiled one at a time, beside the smaller ones.
const LARGE: usize = 4 << 20;
/// About what compiling takes of memory, for each byte of a large module.
const BYTES_TO_A_BYTE: u64 = 16;
/// The child's exit status for a bad module. Standard error then has the reason.
const REFUSED: u8 = 3;

/// Starts compilers, a few at a time.
pub struct Compiler {
    layout: Layout,
    tier: Tier,
    small: Semaphore,
    large: Semaphore,
    /// Read by each compiler, and written by one that needs all the room that there is.
    room: RwLock<()>,
    budget: Option<u64>,
}

impl Compiler {
    pub fn new(layout: Layout, tier: Tier, cores: usize, budget: Option<u64>) -> Self {
        let (small, large) = (Semaphore::new(cores.clamp(2, 4)), Semaphore::new(1));
        Self { layout, tier, small, large, room: RwLock::new(()), budget }
    }

    /// Gives the compiled module in a file without a name.
    pub async fn compile(&self, wasm: Bytes) -> Result<File, LoadError> {
        let permits = if wasm.len() < LARGE { &self.small } else { &self.large };
        let _permit = permits.acquire().await.expect("the semaphore is never closed");
        let shared = self.room.read().await;
        let compiled = self.run(&wasm).await;
        drop(shared);
        if !matches!(compiled, Err(LoadError::OutOfRoom { .. })) {
            return compiled;
        }
        let _alone = self.room.write().await;
        self.run(&wasm).await
    }

    async fn run(&self, wasm: &[u8]) -> Result<File, LoadError> {
        let compiled = nameless_file()?;
        let layout = self.layout.to_possible_value().expect("no layout is skipped");
        let tier = self.tier.to_possible_value().expect("no tier is skipped");
        let mut child = Command::new(this_program()?)
            .arg0("berth")
            .args(["compile-module", "--layout", layout.get_name(), "--tier", tier.get_name()])
            .args(["--length", &wasm.len().to_string()])
            .args(self.budget.map(|bytes| format!("--max-memory={bytes}")))
            // It handles untrusted input, and has no use for the host's credentials or flags.
            .env_clear()
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)))
            // Ctrl-C is for the host, which would otherwise report a crash as it stops.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(compiled.try_clone()?)
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;

        let mut input = child.stdin.take().expect("it is piped");
        // If the child does not read it all, its exit status says why.
        let ended = async { tokio::join!(input.write_all(wasm), child.wait_with_output()).1 };
        let ended = tokio::time::timeout(TIMEOUT, ended).await;
        let output = ended.map_err(|_| LoadError::Timeout(TIMEOUT))??;
        let said = one_line(&String::from_utf8_lossy(&output.stderr));
        let held = said.parse::<u64>().unwrap_or(0);
        let needed = (held + held / 4).max(BYTES_TO_A_BYTE * wasm.len() as u64);
        match output.status.code() {
            Some(0) => Ok(compiled),
            Some(OVER_BUDGET) => {
                Err(LoadError::OverBudget { needed, budget: self.budget.unwrap_or(0) })
            }
            Some(OUT_OF_ROOM) => Err(LoadError::OutOfRoom { needed, limit: Memory::now().limit }),
            Some(code) if code == i32::from(REFUSED) => Err(LoadError::Invalid(said)),
            _ if said.is_empty() => Err(LoadError::Crashed(output.status.to_string())),
            _ => Err(LoadError::Crashed(format!("{}: {said}", output.status))),
        }
    }
}

/// The child's whole work: compiles the `length` bytes on standard input.
pub fn serve(layout: Layout, tier: Tier, length: u64, budget: Option<u64>) -> ExitCode {
    // On Linux it has the priority of the guests' thread that started it.
    if cfg!(target_os = "linux") {
        // If memory runs out, the kernel should end this process and not the host.
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    } else {
        threads::set_niceness(threads::background_niceness());
    }
    let work = || -> io::Result<ExitCode> {
        std::thread::Builder::new().spawn(move || watchdog::watch(budget))?;
        let mut wasm = Vec::new();
        io::stdin().take(length).read_to_end(&mut wasm)?;
        std::thread::Builder::new().spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(1);
        })?;
        match compile(&wasm, layout, tier) {
            Ok(code) => {
                // The file is in memory too.
                watchdog::check(budget, code.len() as u64);
                io::stdout().write_all(&code)?;
                io::stdout().flush().map(|()| ExitCode::SUCCESS)
            }
            Err(error) => writeln!(io::stderr(), "{error}").map(|()| REFUSED.into()),
        }
    };
    work().unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

fn this_program() -> io::Result<PathBuf> {
    // This stays the running program when its file is replaced or removed.
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() { Ok(running) } else { std::env::current_exe() }
}

/// In memory where possible, so that no writable directory is needed.
fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("berth-module", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}
