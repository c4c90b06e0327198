//! Finding a cluster's address and credentials as kubectl and in-cluster clients do.

use std::path::{Path, PathBuf};

use berth_model::text;
use berth_system::read;
use kube::Config;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

pub(super) const MAX_BYTES: usize = 8 << 20;

/// Where a cluster's configuration is read from, at the start and when credentials rotate.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// Default: `$KUBECONFIG`, then `~/.kube/config`, then the Pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// Default: the current one.
    pub context: Option<String>,
}

/// No message quotes the file, which holds credentials.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("kubeconfig {file}: {cause}")]
    Unusable { file: String, cause: String },
    #[error(
        "no cluster found: pass --kubeconfig, set KUBECONFIG, or run in a Pod with a service account"
    )]
    NotFound,
}

impl Source {
    fn files(&self) -> Vec<PathBuf> {
        if let Some(file) = &self.kubeconfig {
            return vec![file.clone()];
        }
        let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
            let home = std::env::home_dir().map(|home| home.join(".kube/config"));
            return home.filter(|file| file.exists()).into_iter().collect();
        };
        // As kubectl does, pass over missing files; but if all are missing, say so.
        let files = Vec::from_iter(std::env::split_paths(&list).filter(|file| file.exists()));
        if files.is_empty() { vec![list.into()] } else { files }
    }

    pub(super) fn unusable(&self, cause: impl ToString) -> Error {
        let files = Vec::from_iter(self.files().iter().map(|file| file.display().to_string()));
        let file = if files.is_empty() { "of the Pod".into() } else { files.join(":") };
        Error::Unusable { file, cause: cause.to_string() }
    }

    /// Reads the configuration, and pins the context: a later `kubectl config use-context` must
    /// not move a running host to another cluster.
    pub(super) async fn load(&mut self) -> Result<Config, Error> {
        let files = self.files();
        if files.is_empty() && self.context.is_none() {
            return Config::incluster().map_err(|_| Error::NotFound);
        }
        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = merged.merge(read(file)?).map_err(|error| self.unusable(error))?;
        }
        let contexts = Vec::from_iter(merged.contexts.iter().map(|context| context.name.clone()));
        let context = self.context.clone().or_else(|| merged.current_context.clone());
        let Some(context) = context.filter(|context| contexts.contains(context)) else {
            let wanted = self.context.as_ref().or(merged.current_context.as_ref());
            return Err(self.unusable(match wanted {
                Some(name) => format!("no context is named {name:?}; it has {contexts:?}"),
                None => format!("no current-context is set; it has the contexts {contexts:?}"),
            }));
        };
        self.context = Some(context);
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = Config::from_custom_kubeconfig(merged, &options).await;
        let mut config = config.map_err(|error| self.unusable(text::chain(&error)))?;
        trim_token(&mut config.auth_info).map_err(|cause| self.unusable(cause))?;
        Ok(config)
    }
}

/// kubectl takes a token file that ends in a newline, as nearly all do, and kube does not. So the
/// file is read here, each time that the configuration is.
fn trim_token(user: &mut AuthInfo) -> Result<(), String> {
    let token = match (&user.token, &user.token_file) {
        (Some(token), _) if !token.expose_secret().is_empty() => token.expose_secret().to_owned(),
        (_, Some(file)) => {
            let bytes = read::file(file.as_ref(), MAX_BYTES).map_err(|error| error.to_string())?;
            String::from_utf8_lossy(&bytes).into_owned()
        }
        _ => String::new(),
    };
    let token = token.trim_start_matches('\u{feff}').trim();
    if !token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        return Err("its token must be one line of ASCII text".into());
    }
    (user.token, user.token_file) = ((!token.is_empty()).then(|| token.into()), None);
    Ok(())
}

fn read(file: &Path) -> Result<Kubeconfig, Error> {
    let unusable = |cause| Error::Unusable { file: file.display().to_string(), cause };
    let metadata = file.metadata().map_err(|error| unusable(error.to_string()))?;
    if metadata.len() > MAX_BYTES as u64 {
        return Err(unusable(format!("larger than {} MiB", MAX_BYTES >> 20)));
    }
    Kubeconfig::read_from(file).map_err(|error| {
        unusable(match error {
            KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
            KubeconfigError::Parse(cause) => {
                let line = cause.location().map(|at| format!("line {}: ", at.line()));
                let line = line.unwrap_or_default();
                format!("{line}not a valid kubeconfig; `kubectl config view` says more")
            }
            other => other.to_string(),
        })
    })
}
