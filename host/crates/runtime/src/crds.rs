//! Applying the CRDs that a module carries and its settings allow. None is ever deleted.

use berth_kube::cluster::{Cluster, Failure, Request};
use berth_model::child;
use berth_model::crd::Crd;
use berth_model::settings::Settings;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::fault::{Fault, Reason};

const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Another replica may be applying the same.
const ATTEMPTS: usize = 5;

/// Those of `crds` that the host applies.
pub fn allowed<'a>(crds: &'a [Crd], settings: &'a Settings) -> impl Iterator<Item = &'a Crd> {
    crds.iter().filter(|crd| settings.allow.crds.contains(&crd.name))
}

/// With `only_missing`, one that exists is left as it is.
pub async fn apply(
    cluster: &Cluster,
    plugin: &str,
    crd: &Crd,
    only_missing: bool,
) -> Result<(), Fault> {
    let request = |method| Request::new(method, PATH.into()).segment(&crd.name);
    let attempt = async || -> Result<(), Failure> {
        let existing: Value = match cluster.fetch(&request(Method::GET)).await {
            Ok(_) if only_missing => return Ok(()),
            Err(failure) if failure.is_absent() => Value::Null,
            answer => answer?,
        };
        let mut body = crd.over(&existing);
        if let version @ Value::String(_) = &existing["metadata"]["resourceVersion"] {
            body["metadata"]["resourceVersion"] = version.clone();
        }
        let apply = request(Method::PATCH)
            .query("fieldManager", child::field_manager(plugin))
            .query("force", true);
        cluster
            .fetch(&apply.body("application/apply-patch+yaml", body.to_string()))
            .await
            .map(|IgnoredAny| ())
    };
    let mut result = attempt().await;
    for _ in 1..ATTEMPTS {
        if result.as_ref().is_err_and(|failure| failure.code == Some(409)) {
            result = attempt().await;
        }
    }
    result.map_err(|failure| {
        let remedy = match failure.code {
            Some(403) => "give the host the rights that `berth rbac` prints",
            Some(400..500) => "mend it in the module",
            _ => "the host tries again",
        };
        Reason::InvalidCrd
            .because(format!("cannot apply the CRD {}: {failure}; {remedy}", crd.name))
    })
}
