//! Applying the CRDs that a module carries and its settings allow. None is ever deleted.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::Gate;
use berth_kube::cluster::Request;
use berth_model::child;
use berth_model::crd::{Converter, Crd, keep_storage, set_conversion};
use berth_model::settings::Settings;
use berth_model::webhook::Conversion;
use berth_system::pace;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::fault::{Fault, Reason};
use crate::host::Host;

const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Another replica may be applying the same.
const ATTEMPTS: usize = 5;
const RETRIES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));

/// Those of `crds` that the host applies.
pub fn allowed<'a>(crds: &'a [Crd], settings: &'a Settings) -> impl Iterator<Item = &'a Crd> {
    crds.iter().filter(|crd| settings.allow.crds.contains(&crd.name))
}

/// Applies the CRDs of one release.
pub struct Applier {
    pub host: Arc<Host>,
    pub plugin: String,
    pub conversions: Vec<Conversion>,
    /// The CRDs of the optional conversions that it cannot have.
    pub unavailable: Vec<String>,
}

/// How much of a CRD that exists is applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Nothing,
    /// A converted CRD keeps its storage version. Objects in the new one could be read only through
    /// a release that may yet be withdrawn, and that other replicas may lack.
    Provisional,
    Whole,
}

impl Applier {
    /// Applies the rest of `crds` once the leader runs the release, whose gate that is.
    pub async fn complete(self, crds: Vec<Crd>, gate: Arc<Gate>) {
        let mut changes = gate.changes();
        for crd in &crds {
            for failures in 1.. {
                while gate.admit().is_none() {
                    changes.next().await;
                }
                let Err(fault) = self.apply(crd, Extent::Whole).await else { break };
                tracing::warn!(
                    plugin = self.plugin,
                    error = fault.message,
                    "the storage version is not changed yet"
                );
                tokio::time::sleep(pace::backoff(RETRIES.0, RETRIES.1, failures)).await;
            }
        }
    }

    /// Says whether a part of it is left for [`Self::complete`].
    pub async fn apply(&self, crd: &Crd, extent: Extent) -> Result<bool, Fault> {
        let Self { host, plugin, conversions, unavailable } = self;
        let (cluster, conversion) =
            (&host.environment.cluster, conversions.iter().find(|it| it.crd() == crd.name));
        // In the same write as its versions, so that the server never converts them by itself.
        let registered = match host.webhooks.as_ref().filter(|_| conversion.is_some()) {
            Some(webhooks) => webhooks.endpoint().zip(Some(webhooks.authorities().await)),
            None => None,
        };
        let converter = |existing: &Value| match conversion {
            Some(conversion) => {
                let stanza = registered.as_ref().map(|(endpoint, authorities)| {
                    endpoint.conversion(&conversion.path(plugin), authorities.as_deref(), existing)
                });
                Converter::Plugin(conversion, stanza)
            }
            None if unavailable.contains(&crd.name) => Converter::Unavailable,
            None => Converter::Undeclared,
        };
        let request = |method| Request::new(method, PATH.into()).segment(&crd.name);
        let refusal = |cause: &dyn Display, remedy| {
            Reason::InvalidCrd
                .because(format!("cannot apply the CRD {}: {cause}; {remedy}", crd.name))
        };
        let mut attempts = 1..ATTEMPTS;
        let failure = loop {
            let existing: Value = match cluster.fetch(&request(Method::GET)).await {
                Ok(_) if extent == Extent::Nothing => return Ok(false),
                Ok(existing) => existing,
                Err(failure) if failure.is_absent() => Value::Null,
                Err(failure) => break failure,
            };
            let mut body = crd.over(&existing);
            set_conversion(&mut body, &existing, plugin, converter(&existing["spec"]["conversion"])).map_err(|cause| {
            refusal(&cause, "declare a conversion for each, and have the host serve webhooks, with allow.webhooks set")
        })?;
            let is_partial = extent == Extent::Provisional
                && conversion.is_some()
                && keep_storage(&mut body, &existing);
            if let version @ Value::String(_) = &existing["metadata"]["resourceVersion"] {
                body["metadata"]["resourceVersion"] = version.clone();
            }
            let apply = request(Method::PATCH)
                .query("fieldManager", child::field_manager(plugin))
                .query("force", true);
            match cluster.fetch(&apply.body("application/apply-patch+yaml", body.to_string())).await
            {
                Ok(IgnoredAny) => return Ok(is_partial),
                Err(failure) if failure.code == Some(409) && attempts.next().is_some() => {}
                Err(failure) => break failure,
            }
        };
        let remedy = match failure.code {
            Some(403) => "give the host the rights that `berth rbac` prints",
            Some(400..500) => "mend it in the module",
            _ => "the host tries again",
        };
        Err(refusal(&failure, remedy))
    }
}
