//! Why a cluster's configuration cannot be used.

use std::path::Path;

use berth_model::{file, text};

/// No message quotes a value that may be a credential.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("kubeconfig {}: {}", text::printable(file), text::printable(cause))]
    Unusable { file: String, cause: String },
    #[error(
        "no cluster found: pass --kubeconfig, set KUBECONFIG, or run in a Pod with a service account"
    )]
    NotFound,
}

impl Error {
    pub(crate) fn in_file(file: &Path, cause: impl ToString) -> Self {
        Self::Unusable { file: file.display().to_string(), cause: cause.to_string() }
    }

    pub(crate) fn in_environment(cause: impl ToString) -> Self {
        Self::Unusable { file: "of the Pod or KUBERNETES_MASTER".into(), cause: cause.to_string() }
    }
}

impl From<file::Error> for Error {
    fn from(error: file::Error) -> Self {
        match error {
            file::Error::Read { file, source } => Self::in_file(&file, source),
            file::Error::NotAFile { file } => Self::in_file(&file, "not a regular file"),
            file::Error::TooLarge { file, max_bytes } => {
                Self::in_file(&file, format!("larger than {} MiB", max_bytes >> 20))
            }
            file::Error::Invalid { file, line, message } => {
                Self::in_file(&file, format!("line {line}: {message}"))
            }
        }
    }
}
