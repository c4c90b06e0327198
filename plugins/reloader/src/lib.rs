//! Rolls an annotated Deployment when the data of a ConfigMap or Secret that it uses changes.
//!
//! What the Pods last saw is recorded on the Deployment, outside its template. So recording rolls
//! nothing, and a change made while Berth is down is still noticed.

mod deployment;
mod record;

use berth_sdk::prelude::*;

use deployment::{Deployment, Source};
use record::{Data, Record};

const RELOAD: &str = "berth.dev/reload";
const RECORD: &str = "berth.dev/reload-hashes";
/// On the template. Changing it is what rolls the Pods.
const STAMP: &str = "berth.dev/reloaded";

struct ConfigMap;
resource!(ConfigMap, "v1", "ConfigMap");

struct Secret;
resource!(Secret, "v1", "Secret");

plugin!(describe);

fn describe() -> Result<Plugin> {
    let deployments = Watch::of::<Deployment>().on_generation().on_annotations();
    let controller = Controller::watching("deployments", deployments, reconcile)
        .reads_watch(Watch::of::<ConfigMap>().on_field("data").on_field("binaryData"))
        .reads_watch(Watch::of::<Secret>().on_field("data"))
        .access(Access::to::<Deployment>().patch());
    Ok(Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .controller(controller))
}

fn reconcile(deployment: Deployment, cx: &Context) -> Result<Action> {
    let deployments = api::<Deployment>().namespace(cx.namespace());
    let recorded = deployment.metadata.annotation(RECORD);
    match deployment.metadata.annotation(RELOAD) {
        Some("true") => {}
        None | Some("false") => {
            // Left there, the record would roll the Deployment as soon as it opted in again.
            if recorded.is_some() {
                deployments
                    .patch(cx.name(), &json!({"metadata": {"annotations": {RECORD: null}}}))?;
            }
            return Ok(Action::done());
        }
        Some(_) => return Err(refuse(format!("{RELOAD} must be \"true\" or \"false\""))),
    }
    let before: Record = serde_json::from_str(recorded.unwrap_or("{}"))
        .map_err(|_| refuse(format!("{RECORD} is malformed; remove it to start afresh")))?;

    let salt = format!("{}/{}", cx.namespace(), cx.name());
    let mut hashes = Vec::new();
    for source in deployment.sources() {
        let data = read(cx.namespace(), source)?;
        hashes.push((source.to_string(), data.map(|data| data.hash(&salt))));
    }
    let (after, changed) = before.updated(hashes);
    if after == before {
        return Ok(Action::done());
    }

    let record = serde_json::to_string(&after)?;
    let mut patch = json!({"metadata": {"annotations": {RECORD: record}}});
    if !changed.is_empty() {
        let last = deployment.spec.template.metadata.annotation(STAMP).unwrap_or_default();
        patch["spec"]["template"]["metadata"]["annotations"][STAMP] =
            record::hash([last, &record]).into();
    }
    // One patch records and rolls, so that neither can happen without the other.
    deployments.patch(cx.name(), &patch)?;
    if !changed.is_empty() {
        Event::normal("Reloaded", format!("rolling for changes to {}", changed.join(", ")))
            .record();
    }
    Ok(Action::done())
}

fn read(namespace: &str, source: Source) -> Result<Option<Data>> {
    let (kind, name) = match source {
        Source::ConfigMap(name) => (ConfigMap::kind(), name),
        Source::Secret(name) => (Secret::kind(), name),
    };
    Cache::of_kind(&kind).namespace(namespace).get(name)
}

fn refuse(message: String) -> Error {
    Event::warning("InvalidAnnotation", &message).record();
    Error::terminal(message)
}
