//! `berth wait`: waits until the objects in manifests are ready.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Source};
use berth_kube::readiness::{Mode, judge};
use berth_model::text::printable;
use berth_model::{name, quantity};
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::Unusable;
use super::options::ClusterOptions;
use super::progress::{Progress, unless_reader_left};
use crate::wait::manifest::{self, Manifest};
use crate::wait::report::{Item, Narrator, Outcome, Report};
use crate::wait::{Options, Waiter};

/// How long `--timeout 0` may take to read each object once.
const ONE_LOOK: Duration = Duration::from_secs(30);
/// However short the wait is, a busy machine has this long to read the kubeconfig.
const LEAST_TO_CONNECT: Duration = Duration::from_secs(5);
/// How long after the start a failure is kept back for the other objects to be read.
const FIRST_LOOK: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
Exit codes: 0 all ready, 1 not all ready in time, 2 bad input or denied access, 3 one has failed.

Examples:
  kubectl apply -f app/ && berth wait -f app/
  helm get manifest shop -n shop | berth wait -f - -n shop --timeout 10m
  kubectl get deployments -o yaml | berth wait --offline -f -";

/// Wait until the objects in manifests are ready
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Manifests in YAML or JSON: files, directories, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// Read the subdirectories of a directory too
    #[arg(short = 'R', long)]
    recursive: bool,

    /// How long to wait; 0 looks once
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = quantity::parse_duration)]
    timeout: Duration,

    /// The namespace of manifests that name none [default: the context's]
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,

    /// A kind that need report no status; repeat it, or join several with ','
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    exists: Vec<String>,

    /// Judge the objects as they stand in the files, by plain kstatus rules, with no cluster
    #[arg(long)]
    offline: bool,

    /// The form of the report
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t = Output::Text)]
    output: Output,

    #[command(flatten)]
    cluster: ClusterOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = name::is_dns_label(text).then(|| text.to_owned());
    valid.ok_or("expected a namespace's name: at most 63 of a-z, 0-9 and -")
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let manifests = manifest::read(&args.paths, args.recursive, io::stdin())?;
        for note in &manifests.notes {
            eprintln!("note: {note}");
        }
        let output = args.output;
        let report = match args.offline {
            true => offline(&manifests.items, output)?,
            false => live(manifests.items, args).await?,
        };
        if output == Output::Json {
            print(&(serde_json::to_string_pretty(&report)? + "\n"))?;
        }
        Ok(report.outcome().exit_code().into())
    })
}

fn offline(manifests: &[Manifest], output: Output) -> Result<Report, Unusable> {
    let now = Timestamp::now();
    let items = manifests.iter().map(|it| Item::new(it, judge(&it.object, Mode::Plain, now)));
    let report = Report { items: items.collect() };
    if output == Output::Text {
        let mut narrator = Narrator::new(&report);
        print(&String::from_iter(report.items.iter().map(|item| narrator.lines(item))))?;
    }
    Ok(report)
}

async fn live(manifests: Vec<Manifest>, args: Args) -> Result<Report, Unusable> {
    for word in &args.exists {
        if !manifests.iter().any(|it| Options::names(word, &it.api_version, &it.kind)) {
            eprintln!("note: --exists {}: no manifest has this kind", printable(word));
        }
    }
    let (source, started) = (Source::from(args.cluster), Instant::now());
    let late = source.unusable("its credential helper gave no answer before --timeout");
    let patience = deadline(started, args.timeout).max(started + LEAST_TO_CONNECT);
    let cluster = timeout_at(patience, Cluster::connect(source)).await.unwrap_or(Err(late))?;
    let namespace = args.namespace.map_or_else(|| namespace(&cluster.object_namespace()), Ok);
    let namespace = namespace.map_err(|error| format!("the context's namespace: {error}"))?;
    let mut waiter = Waiter::start(cluster, manifests, Options { namespace, exists: args.exists })?;
    let mut progress = match args.output {
        Output::Text => Progress::new(io::stdout()),
        Output::Json => Progress::new(io::stderr()),
    };
    let mut narrator = Narrator::new(&waiter.report()?.0);
    let ended = follow(&mut waiter, started, args.timeout, &mut narrator, &mut progress).await;
    let mut last = String::from_iter(waiter.finish().await.iter().map(|it| format!("{it}\n")));
    last.extend(ended.as_ref().map(|report| narrator.unready(report)));
    progress.finish(&last).map_err(unwritten)?;
    ended
}

fn deadline(started: Instant, timeout: Duration) -> Instant {
    started + if timeout.is_zero() { ONE_LOOK } else { timeout }
}

/// Tells what happens, and gives the report that ends the wait.
async fn follow(
    waiter: &mut Waiter,
    started: Instant,
    timeout: Duration,
    narrator: &mut Narrator,
    progress: &mut Progress,
) -> Result<Report, Unusable> {
    let deadline = deadline(started, timeout);
    loop {
        let notice = timeout_at(deadline, waiter.next()).await.unwrap_or(Ok(None))?;
        let ((report, whole), now) = (waiter.report()?, Instant::now());
        let lines =
            notice.map(|it| format!("{it}\n")).unwrap_or_default() + &narrator.news(&report);
        let summary = |rows| narrator.summary(&report, now - started, rows);
        progress.show(&lines, summary).map_err(unwritten)?;
        let is_over = match report.outcome() {
            Outcome::Ready => true,
            Outcome::Failed => whole || now - started >= FIRST_LOOK,
            Outcome::NotReady => whole && timeout.is_zero(),
        };
        if is_over || now >= deadline {
            return Ok(report);
        }
    }
}

fn print(text: &str) -> Result<(), Unusable> {
    unless_reader_left(io::stdout().write_all(text.as_bytes())).map_err(unwritten)
}

fn unwritten(error: io::Error) -> Unusable {
    format!("cannot write the report: {error}").into()
}
