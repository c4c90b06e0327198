//! Applying the CRDs that a module carries and its settings allow. None is ever deleted.

use std::fmt::Display;

use berth_kube::cluster::Request;
use berth_model::child;
use berth_model::crd::{Converter, Crd, set_conversion};
use berth_model::settings::Settings;
use berth_model::webhook::Conversion;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::fault::{Fault, Reason};
use crate::host::Host;

const PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Another replica may be applying the same.
const ATTEMPTS: usize = 5;

/// Those of `crds` that the host applies.
pub fn allowed<'a>(crds: &'a [Crd], settings: &'a Settings) -> impl Iterator<Item = &'a Crd> {
    crds.iter().filter(|crd| settings.allow.crds.contains(&crd.name))
}

/// `conversions` are the plugin's, and `unavailable` names the CRDs of those that it cannot have.
/// With `only_missing`, one that exists is left as it is.
pub async fn apply(
    host: &Host,
    plugin: &str,
    crd: &Crd,
    (conversions, unavailable): (&[Conversion], &[String]),
    only_missing: bool,
) -> Result<(), Fault> {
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
        Reason::InvalidCrd.because(format!("cannot apply the CRD {}: {cause}; {remedy}", crd.name))
    };
    let mut attempts = 1..ATTEMPTS;
    let failure = loop {
        let existing: Value = match cluster.fetch(&request(Method::GET)).await {
            Ok(_) if only_missing => return Ok(()),
            Ok(existing) => existing,
            Err(failure) if failure.is_absent() => Value::Null,
            Err(failure) => break failure,
        };
        let mut body = crd.over(&existing);
        set_conversion(&mut body, &existing, plugin, converter(&existing["spec"]["conversion"])).map_err(|cause| {
            refusal(&cause, "declare a conversion for each, and have the host serve webhooks, with allow.webhooks set")
        })?;
        if let version @ Value::String(_) = &existing["metadata"]["resourceVersion"] {
            body["metadata"]["resourceVersion"] = version.clone();
        }
        let apply = request(Method::PATCH)
            .query("fieldManager", child::field_manager(plugin))
            .query("force", true);
        match cluster.fetch(&apply.body("application/apply-patch+yaml", body.to_string())).await {
            Ok(IgnoredAny) => return Ok(()),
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
