//! `berth test`: runs a plugin's cases with no cluster.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use berth_model::settings::{self, Settings};
use berth_model::text::printable;
use berth_model::{diff, name, yaml};
use berth_system::{directory, read};

use super::Unusable;
use super::module::load;
use super::options::SandboxOptions;
use super::screen::indented;
use crate::case::{self, CaseFile, Expect, Harness};
use crate::project::{self, Project};

const ABOUT: &str = "\
A case is one reconcile, in the real sandbox, with the host's own caches and checks. There is no API
server: nothing is validated, defaulted or garbage-collected, an apply merges and never removes a field,
RBAC is not asked, and member clusters, HTTP and run-time controllers are absent.

It exits with 1 if a case fails, and with 2 if a case is malformed or the module cannot be built.

Examples:
  berth test
  berth test tests/greeting.yaml --update
  berth test --module dist/plugins/sample.wasm plugins/sample/tests";

/// The last logs and refusals of a failed case.
const REMARKS_SHOWN: usize = 40;

/// Run a plugin's test cases against its module, with no cluster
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
        let Args { mut paths, module, mut settings, update, sandbox } = args;
        let project = module.is_none().then(|| Project::find(Path::new("."))).transpose()?;
        if let Some(project) = &project {
            settings = settings.or(Some(project.settings()).filter(|file| file.exists()));
            let tests = project.root.join("tests");
            let near = tests.strip_prefix(std::env::current_dir()?).unwrap_or(&tests);
            paths.extend(paths.is_empty().then(|| near.to_owned()));
        }
        let files = read(&paths)?;
        let settings = match settings {
            Some(file) => Settings::parse(&file, &read::file(&file, settings::MAX_BYTES)?)?,
            None => Settings::default(),
        };
        if let Some(project) = &project {
            project.build().await?;
        }
        let path =
            module.or(project.map(|project| project.module())).expect("one of them is there");
        let plugin = path.file_stem().unwrap_or_default().to_string_lossy().replace('_', "-");
        if !name::is_dns_label(&plugin) {
            Err(format!("{}: a module's name is {}", path.display(), name::DNS_LABEL))?;
        }
        let sandbox = sandbox.start()?;
        let harness = Harness { module: load(&sandbox, &path).await?, sandbox, plugin, settings };

        let (started, mut tally) = (Instant::now(), Tally::default());
        for (path, file) in &files {
            run_file(&harness, path, file, update, &mut tally).await?;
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

async fn run_file(
    harness: &Harness,
    path: &Path,
    file: &CaseFile,
    update: bool,
    tally: &mut Tally,
) -> Result<(), Unusable> {
    let mut changes: Vec<(usize, Expect)> = Vec::new();
    for (position, yaml::Document { line, value: case }) in file.cases.iter().enumerate() {
        let title = format!("{} ({}:{line})", case.name, path.display());
        let report = |word: &str, details: &str| {
            super::print(&format!("{word:<8}{}\n{}", printable(&title), indented(details, 8)));
        };
        let ran = match harness.run(&case.given).await {
            Ok(ran) => ran,
            Err(case::Error::Given { field, message }) => Err(file.error(*line, &field, &message))?,
            Err(refusal) => {
                tally.failed += 1;
                report("FAILED", &printable(&refusal.to_string()));
                continue;
            }
        };
        let difference = match &case.expect {
            Some(expect) => expect.diff(&ran.actual),
            None => Some(diff::lines("", &diff::to_yaml(&ran.actual), 0)),
        };
        match difference {
            None => {
                tally.passed += 1;
                report("ok", "");
            }
            Some(difference) if update => {
                tally.updated += 1;
                report("updated", &difference);
                let stated = case.expect.as_ref().map(|expect| expect.as_stated(&ran.actual));
                changes.push((position, stated.unwrap_or(ran.actual)));
            }
            Some(difference) => {
                tally.failed += 1;
                let last = &ran.remarks[ran.remarks.len().saturating_sub(REMARKS_SHOWN)..];
                let remarks =
                    String::from_iter(last.iter().map(|it| format!("{}\n", printable(it))));
                let legend = "(- expected, + actual; --update accepts the actual)";
                report("FAILED", &format!("{legend}\n{difference}{remarks}"));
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
