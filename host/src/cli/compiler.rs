//! `berth compile-module`: the hidden subcommand that the sandbox runs as its compiler.

use std::process::ExitCode;

use berth_sandbox::{self, Layout, Tier};

/// Compiles the module on standard input to standard output, for the host that started it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How that host places its guests' memories.
    #[arg(long)]
    layout: Layout,
    #[arg(long, value_enum, default_value_t)]
    tier: Tier,
    /// The module's size in bytes. The input must stay open after it.
    #[arg(long)]
    length: u64,
    /// The most bytes of memory to take.
    #[arg(long)]
    max_memory: Option<u64>,
}

pub fn run(args: Args) -> ExitCode {
    berth_sandbox::serve_compile(args.layout, args.tier, args.length, args.max_memory)
}
