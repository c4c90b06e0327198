//! The command line, one file a subcommand.

mod wait;

use std::process::ExitCode;

/// Runs the `berth` command.
pub fn main() -> ExitCode {
    ExitCode::SUCCESS
}
