//! The member clusters: one for each kubeconfig in a directory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use berth_kubeconfig::MAX_BYTES;
use berth_model::name;
use berth_system::{directory, read};
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::client::{Health, NO_CREDENTIAL_YET};
use super::{Cluster, Source};

/// How long a scan waits for credential helpers. Slower ones are heard at a later scan.
const HELPER_TIMEOUT: Duration = Duration::from_secs(2);

/// The members now, by name. It is also sent again when one stops or starts answering.
pub type Members = Arc<BTreeMap<String, Arc<Cluster>>>;

pub struct MemberDirectory {
    directory: PathBuf,
    files: BTreeMap<String, File>,
    members: watch::Sender<Members>,
}

struct File {
    source: Source,
    /// To notice rotation.
    digest: Vec<u8>,
    /// The attempt to use it that has not been heard yet.
    joining: Option<AbortOnDropHandle<Arc<Cluster>>>,
}

impl MemberDirectory {
    pub fn new(directory: PathBuf, members: watch::Sender<Members>) -> Self {
        Self { directory, files: BTreeMap::new(), members }
    }

    pub fn path(&self) -> &Path {
        &self.directory
    }

    /// Brings the members in line with the files, and says what is wrong with the directory.
    /// An unreadable one removes nothing.
    pub async fn rescan(&mut self) -> Vec<String> {
        let (paths, problems) = match self.paths() {
            Ok(found) => found,
            Err(error) => return vec![error.to_string()],
        };
        let old = self.members.borrow().clone();
        for (member, _) in self.files.extract_if(.., |member, _| !paths.contains_key(member)) {
            tracing::info!(member, "member left");
        }
        let changed = Vec::from_iter(
            paths.into_iter().map(|(member, path)| self.look_at(&member, path, old.get(&member))),
        );
        let (mut new, now) = (BTreeMap::new(), Instant::now());
        for ((member, file), changed) in self.files.iter_mut().zip(changed) {
            let deadline = if changed { now + HELPER_TIMEOUT } else { now };
            new.insert(member.clone(), file.cluster(member, old.get(member), deadline).await);
        }
        if !old.values().map(Arc::as_ptr).eq(new.values().map(Arc::as_ptr)) {
            self.members.send_replace(Arc::new(new));
        }
        problems
    }

    /// Each member's file, and what is wrong with the others.
    fn paths(&self) -> Result<(BTreeMap<String, PathBuf>, Vec<String>), directory::Error> {
        let (mut paths, mut problems) = (BTreeMap::new(), Vec::new());
        for path in directory::files(&self.directory)?.into_iter().filter(|p| may_be_kubeconfig(p))
        {
            let member = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            if !name::is_dns_label(&member) {
                problems.push(format!(
                    "{}: a member's name is {}",
                    path.display(),
                    name::DNS_LABEL
                ));
            } else if let Entry::Vacant(place) = paths.entry(member.clone()) {
                place.insert(path);
            } else {
                problems.push(format!("{}: another file is named {member} too", path.display()));
            }
        }
        Ok((paths, problems))
    }

    /// Starts an attempt to use the file if one is due, and says whether the file has changed.
    fn look_at(&mut self, member: &str, path: PathBuf, old: Option<&Arc<Cluster>>) -> bool {
        let digest = Sha256::digest(read::file(&path, MAX_BYTES).unwrap_or_default()).to_vec();
        let known = self.files.get(member).filter(|f| f.source.path() == Some(&path));
        let changed = known.is_none_or(|file| file.digest != digest);
        let usable = old.filter(|old| known.is_some() && old.error().is_none()).cloned();
        // A broken one is tried at every scan: the fault may be in a file that it names.
        if changed || known.is_some_and(|file| usable.is_none() && file.joining.is_none()) {
            // The old source knows how often its helper has failed.
            let source =
                known.filter(|_| !changed).map_or(Source::file(path), |it| it.source.clone());
            let members = self.members.clone();
            let health = Health::new(move || members.send_modify(|_| {}));
            let join = Cluster::join(member.to_owned(), source.clone(), health);
            let joining = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                match usable {
                    Some(old) if old.reconnect().await => old,
                    _ => join.await,
                }
            })));
            self.files.insert(member.to_owned(), File { source, digest, joining });
        }
        changed
    }
}

impl File {
    /// The member as it is at `deadline`.
    async fn cluster(
        &mut self,
        member: &str,
        old: Option<&Arc<Cluster>>,
        deadline: Instant,
    ) -> Arc<Cluster> {
        let mut heard = None;
        if let Some(joining) = &mut self.joining
            && let Ok(joined) = timeout_at(deadline, joining).await
        {
            (heard, self.joining) = (joined.ok(), None);
        }
        let new = heard.or_else(|| old.cloned()).unwrap_or_else(|| {
            let error = self.source.unusable(NO_CREDENTIAL_YET);
            Cluster::unusable(member.to_owned(), self.source.clone(), error)
        });
        match (new.error(), old) {
            (_, Some(old)) if Arc::ptr_eq(old, &new) => {}
            (Some(error), Some(old)) if old.error() == Some(error) => return old.clone(),
            (Some(error), _) => tracing::warn!(member, %error, "member cannot be used"),
            (None, _) => {
                tracing::info!(member, address = new.address(), "member joined");
                new.keep_checking();
            }
        }
        new
    }
}

/// Certificates, tokens, notes and editors' backups may lie beside the kubeconfigs.
fn may_be_kubeconfig(file: &Path) -> bool {
    let known = ["yaml", "yml", "json", "conf", "config", "kubeconfig"];
    file.extension().is_none_or(|extension| known.iter().any(|known| extension == *known))
}
