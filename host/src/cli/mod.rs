//! The command line, one file a subcommand.

mod address;
mod build;
mod check;
mod compile;
mod compiler;
mod crds;
mod dev;
mod election;
mod heap;
mod inputs;
mod inspect;
mod least_rights;
mod module;
mod new;
mod options;
mod paging;
mod process;
mod progress;
mod push;
mod rbac;
mod record;
mod release;
mod remote;
mod replay;
mod run;
mod screen;
mod serve;
mod status;
mod test;
mod wait;
mod webhooks;
mod why;

use std::fmt::Display;
use std::process::ExitCode;

use berth_model::text;
use clap::{CommandFactory, Parser, Subcommand};

use crate::telemetry::stderr;

const EXAMPLES: &str = "\
Examples:
  berth new greeter                  Start a plugin of your own
  berth dev --plugins dist/plugins   Try plugins on a throw-away control plane
  berth run --plugins /plugins       Run them against the current cluster
  berth status                       See what a running host is waiting for";

/// Runs many Kubernetes reconcilers as sandboxed WebAssembly plugins in one process
#[derive(Parser)]
#[command(name = "berth", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Dev(dev::Args),
    Rbac(rbac::Args),
    Replay(replay::Args),
    Status(status::Args),
    Why(why::Args),
    Wait(wait::Args),
    Inspect(inspect::Args),
    Check(check::Args),
    Push(push::Args),
    Crds(crds::Args),
    Compile(compile::Args),
    Release(release::Args),
    /// Print a script that completes berth's arguments in a shell
    #[command(after_help = "Examples:\n  source <(berth completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    CompileModule(compiler::Args),
}

/// Runs the `berth` command.
pub fn main() -> ExitCode {
    let _flush = stderr::Flush;
    match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::New(args) => new::run(args),
        Command::Build(args) => build::run(args),
        Command::Test(args) => test::run(args),
        Command::Dev(args) => dev::run(args),
        Command::Rbac(args) => rbac::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Status(args) => status::run(args),
        Command::Why(args) => why::run(args),
        Command::Wait(args) => wait::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Check(args) => check::run(args),
        Command::Push(args) => push::run(args),
        Command::Crds(args) => crds::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Release(args) => release::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
            print(&String::from_utf8_lossy(&script));
            ExitCode::SUCCESS
        }
        Command::CompileModule(args) => compiler::run(args),
    }
}

/// Why a command could not do its work at all. It exits with 2.
struct Unusable(String);

impl<E: Display> From<E> for Unusable {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Runs a command on the threads that serve watches, probes and the lease.
fn block_on(command: impl Future<Output = Result<ExitCode, Unusable>>) -> ExitCode {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 4);
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let result = runtime.map_err(Unusable::from).and_then(|runtime| {
        let result = runtime.block_on(command);
        // A scan of a hung mount, or a credential helper, must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|Unusable(cause)| {
        stderr::write_last(&format!("error: {}\n", text::printable(&cause)));
        ExitCode::from(2)
    })
}

/// Writes to standard output. A reader such as `head` may have left, which is no error.
fn print(text: &str) {
    std::io::Write::write_all(&mut std::io::stdout(), text.as_bytes()).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        let names = Cli::command().get_subcommands().count();
        Cli::command().debug_assert();
        assert!(names > 1);
    }
}
