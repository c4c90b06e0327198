//! `berth wait`: says whether the objects in manifests are ready.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::Timestamp;

use crate::wait::report::{Item, Narrator, Report};
use crate::wait::{Mode, judge, manifest};

const BAD_INPUT: u8 = 2;

/// Say whether the objects in manifests are ready
#[derive(Debug, clap::Args)]
#[command(after_help = "Exit codes: 0 all ready, 1 not all ready, 2 bad input, 3 one has failed.")]
pub struct Args {
    /// Manifests in YAML or JSON: files, directories, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// Read the subdirectories of a directory too
    #[arg(short = 'R', long)]
    recursive: bool,

    /// Judge the objects as they stand in the files, by plain kstatus rules, with no cluster
    #[arg(long, required = true)]
    offline: bool,

    /// The form of the report
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

pub fn run(args: Args) -> ExitCode {
    let manifests = match manifest::read(&args.paths, args.recursive, io::stdin()) {
        Ok(manifests) => manifests,
        Err(error) => {
            eprintln!("error: {error}");
            return BAD_INPUT.into();
        }
    };
    for note in &manifests.notes {
        eprintln!("note: {note}");
    }
    let now = Timestamp::now();
    let items = manifests.items.iter().map(|it| Item::new(it, judge(&it.object, Mode::Plain, now)));
    let report = Report { items: items.collect() };
    match print(&report, args.output) {
        // A reader such as `head` may leave early; the verdict stands.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the report: {error}");
            BAD_INPUT.into()
        }
        _ => report.outcome().exit_code().into(),
    }
}

fn print(report: &Report, output: Output) -> io::Result<()> {
    let text = match output {
        Output::Json => serde_json::to_string_pretty(report)? + "\n",
        Output::Text => {
            let mut narrator = Narrator::new(report);
            report.items.iter().map(|item| narrator.lines(item)).collect()
        }
    };
    io::stdout().write_all(text.as_bytes())
}
