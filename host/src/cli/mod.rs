//! The command line, one file a subcommand.

mod remote;
mod screen;
mod status;
mod wait;
mod why;

use std::process::ExitCode;

/// Runs the `berth` command.
pub fn main() -> ExitCode {
    ExitCode::SUCCESS
}
