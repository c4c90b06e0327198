//! The real API server of `berth test --cluster`. It has no controllers, so only a case writes.

mod visit;

use std::sync::Arc;

use berth_controlplane::{ControlPlane, Options};
use berth_kube::cluster::{Cluster, Request, Source};
use berth_model::crd::Crd;
use serde_json::Value;

pub use self::visit::Visit;
use super::routes::Served;
use crate::case::Error;
use crate::install;

pub const NO_SUCH_KIND: &str = "the API server has no such kind; give its CRD with --crds";

/// It starts when the first case needs it.
#[derive(Default)]
pub struct Plane {
    /// Besides those that the module carries.
    crds: Vec<Crd>,
    running: Option<Running>,
}

struct Running {
    cluster: Arc<Cluster>,
    installed: Vec<Crd>,
    _control: ControlPlane,
}

fn failed(cause: impl ToString) -> Error {
    Error::Plane(cause.to_string())
}

impl Plane {
    pub fn new(crds: Vec<Crd>) -> Self {
        Self { crds, running: None }
    }

    /// Gives its client, once it serves the CRDs. Those that `converted` names are served only
    /// in the version that `kinds` has.
    pub(in crate::case) async fn prepare(
        &mut self,
        carried: &[Crd],
        converted: &[String],
        kinds: &[Served],
    ) -> Result<Arc<Cluster>, Error> {
        let is_carried = |crd: &&Crd| carried.iter().any(|it| it.name == crd.name);
        let mut crds = Vec::from_iter(self.crds.iter().filter(|crd| !is_carried(crd)).cloned());
        crds.extend_from_slice(carried);
        for crd in crds.iter_mut().filter(|crd| converted.contains(&crd.name)) {
            keep_one_version(crd, kinds)?;
            // A server that is told of another storage version goes on with the old one for a moment.
            let differs = |older: &Crd| older.name == crd.name && older != crd;
            self.running.take_if(|running| running.installed.iter().any(differs));
        }
        let running = match self.running.take() {
            Some(running) => running,
            None => {
                let control = ControlPlane::start(Options::default()).await.map_err(failed)?;
                let source = Source::file(control.kubeconfig());
                let cluster = Cluster::connect(source).await.map_err(failed)?;
                Running { cluster, installed: Vec::new(), _control: control }
            }
        };
        let Running { cluster, installed, .. } = self.running.insert(running);
        for crd in &crds {
            if !installed.contains(crd) {
                let refused =
                    |cause| failed(format!("cannot install the CRD {}: {cause}", crd.name));
                install::crd(cluster, crd).await.map_err(refused)?;
                installed.retain(|older| older.name != crd.name);
                installed.push(crd.clone());
            }
        }
        Ok(cluster.clone())
    }

    /// The next case gets a new one.
    pub(in crate::case) fn discard(&mut self) {
        self.running = None;
    }
}

/// Has `crd` serve and store the version that is used. The server cannot call the plugin, and by
/// itself it would convert by dropping fields.
fn keep_one_version(crd: &mut Crd, kinds: &[Served]) -> Result<(), Error> {
    let used = kinds.iter().filter(|it| it.kind.qualified() == crd.name);
    let used = Vec::from_iter(used.map(|it| it.kind.version()));
    if let [first, second, ..] = used[..] {
        return Err(failed(format!(
            "the plugin uses {} in {first} and in {second}, and --cluster converts nothing; \
             run its cases without that flag",
            crd.name
        )));
    }
    let served = crd.served();
    let kept = used.first().filter(|used| served.iter().any(|(it, _)| it.version() == **used));
    let spec = &mut crd.object["spec"];
    spec.as_object_mut().map(|spec| spec.remove("conversion"));
    let versions = spec["versions"].as_array_mut().into_iter().flatten();
    for version in versions.filter(|version| version.is_object()) {
        let is_kept = kept.map_or(version["storage"] == true, |kept| version["name"] == *kept);
        (version["served"], version["storage"]) = (is_kept.into(), is_kept.into());
    }
    Ok(())
}

/// Each of `kinds` as the server has it. Those that it lacks are left out.
pub async fn served_by(cluster: &Cluster, kinds: Vec<Served>) -> Result<Vec<Served>, Error> {
    let mut found = Vec::new();
    for Served { kind, .. } in kinds {
        let real = match cluster.resolve(&kind).await {
            Ok(real) => real,
            Err(failure) if failure.code == Some(404) => continue,
            Err(failure) => return Err(failed(failure)),
        };
        let group: Value = cluster.fetch(&Request::get(kind.root())).await.map_err(failed)?;
        let names = group["resources"].as_array().into_iter().flatten();
        let prefix = format!("{}/", kind.resource());
        let subresources = names.filter_map(|it| it["name"].as_str()?.strip_prefix(&prefix));
        let subresources = subresources.map(String::from).collect();
        found.push(Served {
            kind,
            namespaced: real.namespaced,
            subresources,
            lacks_status: !real.has_status,
        });
    }
    Ok(found)
}
