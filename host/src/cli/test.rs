//! `berth test`: runs a plugin's cases.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use berth_model::crd::Crd;
use berth_model::settings::{self, Settings};
use berth_model::text::printable;
use berth_model::{name, yaml};
use berth_sandbox::Tier;
use berth_system::{directory, read};

use super::Unusable;
use super::module::load;
use super::options::SandboxOptions;
use super::screen::indented;
use crate::case::{self, CaseFile, Harness, Plane, Remark, Report};
use crate::project::{self, Project};
use crate::wait::manifest;

const ABOUT: &str = "\
A case is one reconcile, or a story of several steps, in the real sandbox, with the host's own caches and
checks. Offline nothing is validated or defaulted; with --cluster a local API server does both.

It exits with 1 if a case fails, and with 2 if a case is malformed or the module cannot be built.

Examples:
  berth test
  berth test tests/greeting.yaml --update
  berth test --cluster
  berth test --module dist/plugins/sample.wasm plugins/sample/tests";

/// The last logs and refusals of a failed case.
const REMARKS_SHOWN: usize = 40;

/// Run a plugin's test cases against its module
#[derive(Debug, clap::Args)]
#[command(after_help = ABOUT)]
pub struct Args {
    /// Files of cases, or directories of them [default: the project's tests/]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// The module, whose file names the plugin [default: build the project]
    #[arg(long, value_name = "FILE", requires = "paths")]
    module: Option<PathBuf>,

    /// The plugin's settings [default: the project's settings.yaml, unless --module is given]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,

    /// Rewrite each failing case to expect what the module does
    #[arg(long)]
    update: bool,

    /// Send the writes to a throw-away etcd and kube-apiserver, from PATH or $KUBEBUILDER_ASSETS
    #[arg(long)]
    cluster: bool,

    /// CRDs for it, besides the module's; repeat it for several [default: crd.yaml or config/crd/bases beside the cases' directory]
    #[arg(long, value_name = "PATH", requires = "cluster")]
    crds: Vec<PathBuf>,

    #[command(flatten)]
    sandbox: SandboxOptions,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    updated: usize,
}

pub fn run(args: Args) -> ExitCode {
    super::block_on(async {
        let Args { mut paths, module, mut settings, update, cluster, crds, mut sandbox } = args;
        let project = module.is_none().then(|| Project::find(Path::new("."))).transpose()?;
        if let Some(project) = &project {
            settings = settings.or(Some(project.settings()).filter(|file| file.exists()));
            let tests = project.root.join("tests");
            let near = tests.strip_prefix(std::env::current_dir()?).unwrap_or(&tests);
            paths.extend(paths.is_empty().then(|| near.to_owned()));
        }
        let files = read(&paths)?;
        let plane = cluster.then(|| read_crds(crds, &files).map(Plane::new)).transpose()?;
        let grants_all = settings.is_none();
        let settings = match settings {
            Some(file) => Settings::parse(&file, &read::file(&file, settings::MAX_BYTES)?)?,
            None => Settings::default(),
        };
        if let Some(project) = &project {
            project.build().await?;
            if project.is_operator() {
                sandbox.tier = Tier::Baseline;
            }
        }
        let path =
            module.or(project.map(|project| project.module())).expect("one of them is there");
        let plugin = path.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        if !name::is_dns_label(&plugin) {
            Err(format!("{}: a module's name is {}", path.display(), name::DNS_LABEL))?;
        }
        let sandbox = sandbox.start()?;
        let module = load(&sandbox, &path).await?;
        let mut harness = Harness { sandbox, module, plugin, settings, grants_all, plane };

        let (started, mut tally) = (Instant::now(), Tally::default());
        for (path, file) in &files {
            run_file(&mut harness, path, file, update, &mut tally).await?;
        }
        let Tally { passed, failed, updated } = tally;
        let updated = if update { format!(", {updated} updated") } else { String::new() };
        let millis = started.elapsed().as_millis();
        super::print(&format!("{passed} passed, {failed} failed{updated}, in {millis} ms\n"));
        Ok(ExitCode::from(u8::from(failed > 0)))
    })
}

fn read(paths: &[PathBuf]) -> Result<Vec<(PathBuf, CaseFile)>, Unusable> {
    let is_yaml = |file: &PathBuf| {
        let extension = file.extension().unwrap_or_default();
        extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
    };
    let mut files = Vec::new();
    for path in paths {
        let found = match path.is_dir() {
            true => directory::files(path)?.into_iter().filter(is_yaml).collect(),
            false => vec![path.clone()],
        };
        let known = files.len();
        for path in found {
            files.push((path.clone(), CaseFile::read(&path)?));
        }
        if files[known..].iter().all(|(_, file)| file.cases.is_empty()) {
            Err(format!("{}: no cases found; they are YAML documents in *.yaml", path.display()))?;
        }
    }
    Ok(files)
}

/// Other objects in the files are passed over.
fn read_crds(mut paths: Vec<PathBuf>, cases: &[(PathBuf, CaseFile)]) -> Result<Vec<Crd>, Unusable> {
    if paths.is_empty() {
        let places = ["../crd.yaml", "../config/crd/bases"];
        let beside =
            places.iter().flat_map(|it| cases.iter().map(move |(path, _)| path.with_file_name(it)));
        paths.extend(beside.filter(|file| file.exists()));
        paths.dedup();
    }
    let mut crds = Vec::new();
    for path in paths {
        let found = manifest::read(std::slice::from_ref(&path), false, std::io::empty())?.items;
        for manifest in found.into_iter().filter(|it| it.kind == "CustomResourceDefinition") {
            let invalid = |cause| format!("{}: {}: {cause}", path.display(), manifest.name);
            crds.extend(Crd::all_in(manifest.object).map_err(invalid)?);
        }
    }
    Ok(crds)
}

async fn run_file(
    harness: &mut Harness,
    path: &Path,
    file: &CaseFile,
    update: bool,
    tally: &mut Tally,
) -> Result<(), Unusable> {
    let mut changes = Vec::new();
    for (position, yaml::Document { line, value: case }) in file.cases.iter().enumerate() {
        let title = format!("{} ({}:{line})", case.name, path.display());
        let report = |word: &str, details: &str| {
            super::print(&format!("{word:<8}{}\n{}", printable(&title), indented(details, 8)));
        };
        // The file, the line and the step that a remark is about.
        let place = |Remark { field, .. }: &Remark| {
            let mut steps = case.steps.iter().flatten().enumerate();
            let step = steps.find(|(at, _)| *field == format!("steps[{at}]"));
            let name = step.and_then(|(_, step)| step.name.as_ref()).map(|it| format!(" ({it})"));
            let (line, name) = (file.line_of(*line, field), name.unwrap_or_default());
            let place = format!("{}:{line}: {field}{name}: ", path.display());
            if field.is_empty() { String::new() } else { printable(&place).into_owned() }
        };
        let said = |remark: &Remark| format!("{}{}\n", place(remark), printable(&remark.text));
        let Report { mismatches, fault, warning } = match harness.run(case).await {
            Ok(report) => report,
            Err(case::Error::Malformed { field, message }) => {
                Err(file.error(*line, &field, &message))?
            }
            Err(error @ case::Error::Plane(_)) => Err(error)?,
            Err(refusal) => {
                tally.failed += 1;
                report("FAILED", &printable(&refusal.to_string()));
                continue;
            }
        };
        let warning = warning.map(|it| format!("warning: {}", said(&it))).unwrap_or_default();
        // In a story, the first step that went wrong explains the rest.
        let first = mismatches.first().map(|it| &it.remark);
        let first = first.filter(|it| fault.is_none() || !(update || it.field.is_empty()));
        match (first, &fault) {
            (None, None) => {
                tally.passed += 1;
                report("ok", &warning);
            }
            (None, Some(fault)) => {
                tally.failed += 1;
                report("FAILED", &(said(fault) + &last_of(&fault.log)));
            }
            (Some(_), _) if update => {
                tally.updated += 1;
                let diff = |it: &Remark| {
                    format!("{}\n{}", place(it).trim_end(), it.text)
                        .trim_start_matches('\n')
                        .to_owned()
                };
                report(
                    "updated",
                    &(String::from_iter(mismatches.iter().map(|it| diff(&it.remark))) + &warning),
                );
                changes.extend(mismatches.into_iter().map(|it| (position, it.update)));
            }
            (Some(first), _) => {
                tally.failed += 1;
                let legend = "(- expected, + actual; --update accepts the actual)";
                let fault = fault.as_ref().map(said).unwrap_or_default();
                report(
                    "FAILED",
                    &format!(
                        "{}{legend}\n{}{}{fault}",
                        place(first),
                        first.text,
                        last_of(&first.log)
                    ),
                );
            }
        }
    }
    if !changes.is_empty() {
        if !file.is_current(path) {
            Err(format!("{}: not updated, as it was edited meanwhile; run again", path.display()))?;
        }
        project::replace(path, file.updated(&changes)?.as_bytes())?;
    }
    Ok(())
}

fn last_of(log: &[String]) -> String {
    let last = &log[log.len().saturating_sub(REMARKS_SHOWN)..];
    last.iter().map(|line| format!("{}\n", printable(line))).collect()
}
