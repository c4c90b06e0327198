//! `berth compile`: fills a cache for a host.

use std::process::ExitCode;

use berth_system::cache::{Cache, Shelf};

use super::inputs::Inputs;
use super::screen::{Screen, Tone};
use super::{Unusable, print};

const AFTER_HELP: &str = "\
A host uses the cache only if it is the same build of berth, as the same user, on the same kind of processor.

Examples:
  berth compile ./plugins --cache-dir /var/cache/berth
  berth compile plugin.yaml grant.yaml --cache-dir /var/cache/berth

Exit codes: 0 all are compiled, 1 one is refused, 2 an argument or the cache cannot be used.";

/// Pull and compile modules into a cache, so that a host starts without doing so
#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(Args { inputs }: Args) -> ExitCode {
    super::block_on(compile(inputs))
}

async fn compile(inputs: Inputs) -> Result<ExitCode, Unusable> {
    let cache = Cache::new(inputs.sandbox.cache_dir.clone(), Shelf::Compiled);
    cache.check().map_err(|error| {
        format!("cannot write to the cache: {error}; give --cache-dir a writable directory")
    })?;
    let ((listing, _), sandbox, mut failed) = (inputs.read(false)?, inputs.sandbox.start()?, false);
    if listing.plugins.is_empty() {
        Err("no plugins found; each is a NAME.wasm, or a Plugin in a file")?;
    }
    for (name, release) in listing.plugins {
        let compiled = async {
            let module = release.content.map_err(|fault| fault.message)?.module;
            let wasm = module.fetch().await.map_err(|fault| fault.message)?;
            sandbox.load(wasm.into()).await.map_err(|error| format!("{}: {error}", module.place()))
        };
        let (compiled, mut screen) = (compiled.await, Screen::for_stdout());
        failed |= compiled.is_err();
        screen.line(match compiled {
            Ok(module) => {
                [Tone::Good.of("ok      "), Tone::Plain.of(format!("{name} {}", module.digest()))]
            }
            Err(cause) => [Tone::Bad.of("failed  "), Tone::Plain.of(format!("{name}: {cause}"))],
        });
        print(&screen.into_text());
    }
    Ok(u8::from(failed).into())
}
