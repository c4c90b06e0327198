//! The member clusters: one for each kubeconfig in a directory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{Cluster, Source};
use crate::model::{directory, name, yaml};

/// The members now, by name.
pub type Members = Arc<BTreeMap<String, Arc<Cluster>>>;

pub struct MemberDirectory {
    directory: PathBuf,
    /// Of each member's file, to notice rotation.
    digests: BTreeMap<String, Vec<u8>>,
    members: watch::Sender<Members>,
}

impl MemberDirectory {
    pub fn new(directory: PathBuf, members: watch::Sender<Members>) -> Self {
        Self { directory, digests: BTreeMap::new(), members }
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// Brings the members in line with the files, and says what is wrong with the directory.
    /// An unreadable one removes nothing.
    pub async fn rescan(&mut self) -> Vec<String> {
        let files = match directory::files(&self.directory) {
            Ok(files) => files,
            Err(error) => return vec![error.to_string()],
        };
        let old = self.members.borrow().clone();
        let (mut new, mut problems) = (BTreeMap::new(), Vec::new());
        for file in files {
            let member = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            if !may_be_kubeconfig(&file) {
                continue;
            }
            if !name::is_dns_label(&member) {
                problems.push(format!(
                    "{}: a member's name is {}",
                    file.display(),
                    name::DNS_LABEL
                ));
            } else if let Entry::Vacant(place) = new.entry(member.clone()) {
                place.insert(self.refresh(&member, file, old.get(&member)).await);
            } else {
                problems.push(format!("{}: another file is named {member} too", file.display()));
            }
        }
        for member in old.keys().filter(|member| !new.contains_key(*member)) {
            tracing::info!(member, "member left");
            self.digests.remove(member);
        }
        if !old.values().map(Arc::as_ptr).eq(new.values().map(Arc::as_ptr)) {
            self.members.send_replace(Arc::new(new));
        }
        problems
    }

    async fn refresh(
        &mut self,
        member: &str,
        file: PathBuf,
        old: Option<&Arc<Cluster>>,
    ) -> Arc<Cluster> {
        let digest = Sha256::digest(yaml::read(&file, 8 << 20).unwrap_or_default()).to_vec();
        let unchanged = self.digests.insert(member.to_owned(), digest.clone()) == Some(digest);
        if let Some(old) = old.filter(|old| old.error().is_none())
            && (unchanged || old.reconnect().await)
        {
            return old.clone();
        }
        // A broken one is tried at every scan: the fault may be in a file that it names.
        let source = Source { kubeconfig: Some(file), context: None };
        let new = Cluster::new(Some(member.to_owned()), source).await;
        match (new.error(), old) {
            (Some(error), Some(old)) if old.error() == Some(error) => return old.clone(),
            (Some(error), _) => tracing::warn!(member, %error, "member cannot be used"),
            (None, _) => tracing::info!(member, address = new.address(), "member joined"),
        }
        new
    }
}

/// Certificates, tokens, notes and editors' backups may lie beside the kubeconfigs.
fn may_be_kubeconfig(file: &Path) -> bool {
    let known = ["yaml", "yml", "json", "conf", "config", "kubeconfig"];
    file.extension().is_none_or(|extension| known.iter().any(|known| extension == *known))
}
