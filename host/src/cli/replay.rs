//! `berth replay`: repeats a recorded call with no cluster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use berth_model::settings::Settings;
use berth_model::text::printable;

use super::Unusable;
use super::module::load;
use super::options::SandboxOptions;
use super::screen::indented;
use crate::case::{self, Harness};
use crate::record::{self, Recording};

const EXAMPLES: &str = "\
It exits with 0 if the call goes as recorded, a failure included, and with 1 if it diverges.

Examples:
  berth replay recordings/FILE.json
  berth replay recordings/FILE.json --module greeter.wasm
  berth replay recordings/FILE.json --module greeter.wasm --to-test > tests/regression.yaml";

/// Repeat a call that --record saved, with its logs and backtrace
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording
    file: PathBuf,

    /// The module to call [default: the recorded one, which lies beside the recording]
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,

    /// Print a case for `berth test`, which expects what the module does now
    #[arg(long)]
    to_test: bool,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let recording = Arc::new(Recording::read(&args.file)?);
        let path = args.module.map_or_else(|| recorded_module(&args.file, &recording), Ok)?;
        let sandbox = args.sandbox.start()?;
        let module = load(&sandbox, &path).await?;
        if args.to_test {
            let settings = Settings { limits: recording.limits.into(), ..Settings::default() };
            let plugin = recording.plugin.clone();
            let mut harness =
                Harness { sandbox, module, plugin, settings, grants_all: true, plane: None };
            let case = case::from_recording(&mut harness, &recording).await;
            super::print(&case.map_err(|error| format!("{}: {error}", args.file.display()))?);
            return Ok(ExitCode::SUCCESS);
        }

        let subject = recording.title();
        let which = if module.digest() == recording.module { "the recorded" } else { "another" };
        let Recording { plugin, time, .. } = &*recording;
        let title = format!("{plugin}, {subject}, at {time:.3}, with {which} module");
        let mut out = format!("{}\n", printable(&title));
        let replay = sandbox.threads().spawn(record::replay(recording.clone(), module)).await?;
        replay.story.iter().for_each(|line| out += &format!("  {}\n", printable(line)));
        if let Some(divergence) = &replay.divergence {
            out += &format!("Diverges at step {} (- recorded, + now):\n", divergence.step);
            out += &indented(&divergence.diff, 2);
        }
        if let Some(backtrace) = &replay.backtrace {
            out += &format!("Backtrace:\n{}", indented(backtrace, 2));
        }
        if replay.divergence.is_none() {
            out += "The call went as recorded.\n";
        } else if recording.single {
            out += "The plugin has a single instance, whose memory and goroutines are not in a \
                    recording. --to-test makes a case of the objects that the call read.\n";
        } else if recording.reused {
            out += "The recorded instance may have remembered earlier calls. \
                    With --record-all, each call gets a fresh one.\n";
        }
        super::print(&out);
        Ok(ExitCode::from(u8::from(replay.divergence.is_some())))
    })
}

fn recorded_module(file: &Path, recording: &Recording) -> Result<PathBuf, Unusable> {
    let path = record::module_beside(file, recording);
    if !path.exists() {
        let (path, digest) = (path.display(), &recording.module);
        Err(format!("{path} is missing; copy it too, or name the module {digest} with --module"))?;
    }
    Ok(path)
}
