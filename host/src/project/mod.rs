//! Plugin projects on a developer's disk: making, recognising and building them.

mod create;
mod develop;
mod go;
mod language;
mod operator;
mod python;
mod rust;
mod tool;
mod typescript;
mod watch;

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use berth_model::name;
pub use create::create;
pub use language::Language;

/// The first is the default.
pub const LANGUAGES: &[&Language] =
    &[&rust::RUST, &go::GO, &python::PYTHON, &typescript::TYPESCRIPT, &operator::OPERATOR];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} cannot name a plugin; use {form}, and start with a letter", form = name::DNS_LABEL)]
    Name(String),
    #[error("{} already exists; choose another name, or move it away", .0.display())]
    Exists(PathBuf),
    #[error("{} is not in a plugin project; `berth new NAME` makes one", .0.display())]
    NoProject(PathBuf),
    #[error("{what} is missing; {remedy}")]
    Missing { what: &'static str, remedy: &'static str },
    /// The project cannot be built as it is laid out.
    #[error("{0}")]
    Unfit(String),
    #[error("the build failed: {0}")]
    Build(String),
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
}

impl Error {
    /// For `map_err`.
    fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }
}

#[derive(Clone, Debug)]
pub struct Project {
    /// An absolute path.
    pub root: PathBuf,
    pub name: String,
    language: &'static Language,
}

impl Project {
    /// The project that `directory` is in.
    pub fn find(directory: &Path) -> Result<Self, Error> {
        let directory = directory.canonicalize().map_err(Error::file("open", directory))?;
        let found = directory.ancestors().find_map(|root| {
            LANGUAGES.iter().find_map(|language| {
                let manifest = std::fs::read_to_string(root.join(language.manifest)).ok()?;
                let name = (language.recognise)(manifest.trim_start_matches('\u{feff}'))?;
                Some(Self { root: root.to_owned(), name: name.replace('_', "-"), language })
            })
        });
        match found {
            Some(project) if name::is_dns_label(&project.name) => Ok(project),
            Some(project) => Err(Error::Name(project.name)),
            None => Err(Error::NoProject(directory)),
        }
    }

    /// Where [`Self::build`] leaves the module.
    pub fn module(&self) -> PathBuf {
        self.root.join(format!("{}.wasm", self.name))
    }

    /// The settings for `berth dev` and `berth test`. The file may be absent.
    pub fn settings(&self) -> PathBuf {
        self.root.join("settings.yaml")
    }

    /// Whether its module holds controller-runtime, and so takes minutes to optimise.
    pub fn is_operator(&self) -> bool {
        self.language.name == operator::OPERATOR.name
    }

    /// Builds the module, with the tools' messages on standard error. The old module stays until
    /// the new one is whole.
    pub async fn build(&self) -> Result<Vec<u8>, Error> {
        let bytes = (self.language.build)(self).await?;
        replace(&self.module(), &bytes)?;
        Ok(bytes)
    }
}

/// Writes a file so that a reader sees the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> Result<(), Error> {
    let write = || {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let mode = path.metadata().map_or(0o644, |old| old.permissions().mode());
        let mut file = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(mode))
            .tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(content)?;
        file.persist(&path)?;
        Ok(())
    };
    write().map_err(Error::file("write", path))
}
