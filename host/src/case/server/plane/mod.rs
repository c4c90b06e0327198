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

    /// Gives its client, once it serves the CRDs.
    pub(in crate::case) async fn prepare(
        &mut self,
        carried: &[Crd],
    ) -> Result<Arc<Cluster>, Error> {
        let running = match self.running.take() {
            Some(running) => running,
            None => {
                let control = ControlPlane::start(Options::default()).await.map_err(failed)?;
                let source = Source { kubeconfig: Some(control.kubeconfig()), context: None };
                let cluster = Cluster::connect(source).await.map_err(failed)?;
                Running { cluster, installed: Vec::new(), _control: control }
            }
        };
        let Running { cluster, installed, .. } = self.running.insert(running);
        let is_carried = |crd: &&Crd| carried.iter().any(|it| it.name == crd.name);
        for crd in self.crds.iter().filter(|crd| !is_carried(crd)).chain(carried) {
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
