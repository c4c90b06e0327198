//! Finding the plugins in the directories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use berth_capabilities::Config;
use berth_model::settings::{self, Settings};
use berth_model::{name, text};
use berth_registry::Registries;
use berth_system::directory;

use super::files::{self, ModuleFile};
use super::memo::Memo;
use crate::fault::{Fault, Reason};
use crate::source::pulled::Remote;
use crate::source::{Blob, Content, Listing, Release, without_settings};

pub struct Scanner {
    /// Each with its files when it could last be read.
    directories: Vec<(PathBuf, Vec<PathBuf>)>,
    digests: Memo<Result<String, Fault>>,
    settings: Memo<Result<Arc<Settings>, Fault>>,
    last: BTreeMap<String, Release>,
    reads_config_files: bool,
    registries: Registries,
    outlasts_outages: bool,
}

/// The files that share a stem.
#[derive(Default)]
struct Named {
    modules: Vec<PathBuf>,
    settings: Vec<PathBuf>,
}

impl Scanner {
    /// Fails if a directory cannot be read now.
    pub fn new(directories: &[PathBuf], registries: Registries) -> Result<Self, directory::Error> {
        let (mut seen, mut listed) = (BTreeSet::new(), Vec::new());
        for directory in directories {
            if seen.insert(directory.canonicalize().unwrap_or_else(|_| directory.clone())) {
                listed.push((directory.clone(), directory::files(directory)?));
            }
        }
        let (digests, settings, last) = Default::default();
        Ok(Self {
            directories: listed,
            digests,
            settings,
            last,
            reads_config_files: true,
            registries,
            outlasts_outages: false,
        })
    }

    /// If it does not read them, each key of `configFrom` gets a placeholder.
    pub fn reading_config_files(self, reads_config_files: bool) -> Self {
        Self { reads_config_files, ..self }
    }

    /// A tag then keeps its last meaning while its registry is down.
    pub fn outlasting_outages(self) -> Self {
        Self { outlasts_outages: true, ..self }
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        self.directories.iter().map(|(directory, _)| directory.clone()).collect()
    }

    /// It blocks. Plugins with a file in an unreadable directory stay as they were.
    pub fn scan(&mut self) -> Listing {
        let mut scan = Listing::default();
        let (mut stems, mut unreadable) = (BTreeMap::<String, Named>::new(), BTreeSet::new());
        for (directory, files) in &mut self.directories {
            match directory::files(directory) {
                Ok(now) => *files = now,
                Err(error) => {
                    scan.problems.push(error.to_string());
                    unreadable.extend(files.iter().map(|file| stem(file)));
                }
            }
            for file in &*files {
                let named = stems.entry(stem(file)).or_default();
                match file.extension().and_then(|extension| extension.to_str()) {
                    Some("wasm") => named.modules.push(file.clone()),
                    Some("yaml" | "yml") => named.settings.push(file.clone()),
                    _ => {}
                }
            }
        }
        for (name, named) in &stems {
            let release = match unreadable.contains(name) {
                true => self.last.get(name).cloned(),
                false => self.plugin(name, named, &stems, &mut scan.problems),
            };
            scan.plugins.extend(release.map(|release| (name.clone(), release)));
        }
        // A module that other plugins name need not be one itself, so its own name may be anything.
        let named_modules = scan.plugins.values().flat_map(|release| &release.settings);
        let named_modules = BTreeSet::from_iter(named_modules.filter_map(|s| s.module.clone()));
        scan.plugins.retain(|name, _| {
            let Named { modules, settings } = &stems[name];
            let is_named = named_modules.contains(&format!("{name}.wasm"));
            if name::is_dns_label(name) || !(is_named || settings.is_empty()) {
                return true;
            }
            scan.unused.extend(modules.iter().filter(|_| !is_named).map(|file| {
                format!(
                    "{}: unused, as no settings name it as their module; to run it, rename it: a plugin's name is {}",
                    text::printable(&file.display().to_string()),
                    name::DNS_LABEL
                )
            }));
            false
        });
        self.digests.turn();
        self.settings.turn();
        self.last.clone_from(&scan.plugins);
        scan
    }

    fn plugin(
        &mut self,
        name: &str,
        named: &Named,
        stems: &BTreeMap<String, Named>,
        problems: &mut Vec<String>,
    ) -> Option<Release> {
        let file = named.settings.first().or(named.modules.first())?;
        let settings = only(&named.settings, Reason::InvalidSettings).and_then(|file| match file {
            Some(file) => self.settings.get(file, files::read_settings),
            None => Ok(Arc::default()),
        });
        let names_a_module = match &settings {
            Ok(settings) => settings.module.is_some(),
            Err(_) => self.last.contains_key(name) || mentions_module(file),
        };
        if named.modules.is_empty() && !names_a_module {
            problems.push(format!(
                "{}: ignored, as there is no {name}.wasm and it names no module",
                file.display()
            ));
            return None;
        }
        let settings_place = match named.settings.is_empty() {
            true => without_settings(file, &file.with_extension("yaml")),
            false => file.display().to_string(),
        };
        if !name::is_dns_label(name) {
            let cause = format!("rename it: a plugin's name is {}", name::DNS_LABEL);
            let fault = Reason::InvalidName.at(file.display(), cause);
            return Some(Release {
                settings_place,
                settings: Err(fault.clone()),
                content: Err(fault),
                origin: None,
            });
        }
        let content = settings.clone().and_then(|settings| {
            let (module, digest) = self.module(name, &settings, file, stems)?;
            let config = match self.reads_config_files {
                true => Config::load(&settings),
                false => Ok(Config::with_placeholders(&settings)),
            };
            let config =
                config.map_err(|error| Reason::InvalidSettings.at(file.display(), error))?;
            Ok(Content { module, digest, config: config.into() })
        });
        Some(Release { settings_place, settings, content, origin: None })
    }

    /// With its digest, if it is a file. `file` is the one to blame.
    fn module(
        &mut self,
        name: &str,
        settings: &Settings,
        file: &Path,
        stems: &BTreeMap<String, Named>,
    ) -> Result<(Arc<dyn Blob>, Option<String>), Fault> {
        if let Some(reference) = settings.reference() {
            let mut remote = Remote::new(&self.registries, reference, settings);
            remote.pull.outlasts_outage = self.outlasts_outages;
            return Ok((Arc::new(remote), None));
        }
        let module = settings.module.clone().unwrap_or_else(|| format!("{name}.wasm"));
        let candidates = stems.get(&stem(Path::new(&module))).map_or(&[][..], |n| &n.modules);
        let missing = || {
            Reason::InvalidModule.at(file.display(), format!("no plugin directory has {module}"))
        };
        let module_file = only(candidates, Reason::InvalidModule)?.ok_or_else(missing)?.clone();
        let digest = self.digests.get(&module_file, files::read_digest)?;
        Ok((Arc::new(ModuleFile(module_file)), Some(digest)))
    }
}

fn stem(file: &Path) -> String {
    text::printable(&file.file_stem().unwrap_or_default().to_string_lossy()).into_owned()
}

fn only(files: &[PathBuf], reason: Reason) -> Result<Option<&PathBuf>, Fault> {
    match files {
        [first, second, ..] => {
            Err(reason.at(first.display(), format!("{} exists too; keep one", second.display())))
        }
        _ => Ok(files.first()),
    }
}

/// Whether a file that does not parse was meant to name a module, rather than being other YAML.
/// One that cannot be read may have been.
fn mentions_module(file: &Path) -> bool {
    let head = || -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        File::open(file)?.take(settings::MAX_BYTES as u64).read_to_end(&mut head)?;
        Ok(head)
    };
    // Opening a FIFO would block.
    let Some(Ok(mut bytes)) = file.is_file().then(head) else { return true };
    // This makes ASCII of UTF-16.
    bytes.retain(|byte| *byte != 0);
    let text = String::from_utf8_lossy(&bytes);
    let is_pulled = |line: &str| {
        line.trim_start_matches(|c: char| !c.is_ascii()).starts_with("module")
            && line.contains("oci://")
    };
    text.contains(".wasm") || text.lines().any(is_pulled)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scanner(modules: &tempfile::TempDir, settings: &tempfile::TempDir) -> Scanner {
        let registries = Registries::new(Default::default()).unwrap();
        Scanner::new(&[modules.path().into(), settings.path().into()], registries).unwrap()
    }

    fn directory(files: &[(&str, &str)]) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(directory.path().join(name), content).unwrap();
        }
        directory
    }

    fn verdicts(scan: &Listing) -> Vec<(&str, Option<Reason>)> {
        let verdict = |release: &Release| release.content.as_ref().err().map(|fault| fault.reason);
        scan.plugins.iter().map(|(name, release)| (name.as_str(), verdict(release))).collect()
    }

    #[test]
    fn modules_and_settings_that_name_one_are_plugins() {
        let modules = directory(&[
            ("a.wasm", ""),
            ("v1.2.wasm", ""),
            ("v1.1.wasm", ""),
            ("B.wasm", ""),
            (".c.wasm", ""),
        ]);
        let settings = directory(&[
            ("a.yml", "workers: 2"),
            ("B.yaml", ""),
            ("d.yaml", "module: v1.2.wasm"),
            ("e.yaml", "module: gone.wasm"),
            ("f.yaml", "modle: a.wasm"),
            ("g.yaml", &"modle: a.wasm".replace("", "\0")[1..]),
            ("h.yaml", "module: oci://r.example/h:1\nworker: 2"),
            ("crd.yaml", "kind: CustomResourceDefinition"),
            ("flux.yaml", "spec:\n  url: oci://r.example/charts"),
        ]);
        let scan = scanner(&modules, &settings).scan();
        let expected = [
            ("B", Some(Reason::InvalidName)),
            ("a", None),
            ("d", None),
            ("e", Some(Reason::InvalidModule)),
            ("f", Some(Reason::InvalidSettings)),
            ("g", Some(Reason::InvalidSettings)),
            ("h", Some(Reason::InvalidSettings)),
        ];
        assert_eq!(verdicts(&scan), expected);
        assert_eq!(scan.plugins["a"].settings.as_ref().unwrap().workers, 2);
        assert!(scan.problems[0].contains("crd.yaml"), "{:?}", scan.problems);
        assert!(
            matches!(&scan.unused[..], [it] if it.contains("v1.1.wasm: unused")),
            "{:?}",
            scan.unused
        );
    }

    #[test]
    fn an_unreadable_directory_takes_away_neither_a_plugin_nor_its_settings() {
        let (modules, settings) =
            (directory(&[("a.wasm", "")]), directory(&[("a.yaml", "namespaces: [n]")]));
        let mut scanner = scanner(&modules, &settings);
        let before = scanner.scan();
        drop(settings);
        let after = scanner.scan();
        assert!(before.plugins == after.plugins && after.problems.len() == 1);
    }
}
