//! The host's own watches and writes of whole objects.

use std::sync::Arc;
use std::time::Duration;

use berth_kube::cluster::{Cluster, Failure, Request};
use berth_kube::informer::{Informers, Spec, Subscription};
use berth_model::field_selector::FieldSelector;
use berth_model::kind::Kind;
use http::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;

const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Api {
    pub cluster: Arc<Cluster>,
    pub informers: Informers,
    pub owner: Option<String>,
}

pub struct Watched(Subscription);

impl Api {
    /// Of one object if there is a `name`, so that RBAC can allow just that.
    pub fn watch(
        &self,
        (api_version, kind): (&str, &str),
        namespace: &str,
        name: Option<&str>,
        changed: &Arc<Notify>,
    ) -> Watched {
        let kind = Kind::new(api_version, kind, None).expect("it is a built-in kind");
        let fields = name.map(FieldSelector::named).unwrap_or_default();
        let spec = Spec { fields, ..Spec::all(kind, namespace) };
        Watched(self.informers.subscribe(&self.cluster, spec, Vec::new(), changed.clone()))
    }

    /// Replaces `object` if it has a resourceVersion, and else creates it.
    pub async fn save(&self, watched: &Watched, object: &Value) -> Result<(), Failure> {
        let request = match object["metadata"]["resourceVersion"].is_string() {
            true => watched.request(Method::PUT, object),
            false => Request::new(Method::POST, watched.collection()),
        };
        self.send(request.query("fieldManager", "berth").json(object)).await
    }

    /// A merge patch of `object` as it was read.
    pub async fn patch(
        &self,
        watched: &Watched,
        object: &Value,
        mut patch: Value,
    ) -> Result<(), Failure> {
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let request = watched.request(Method::PATCH, object).query("fieldManager", "berth");
        self.send(request.body("application/merge-patch+json", patch.to_string())).await
    }

    /// Only as it was read.
    pub async fn delete(&self, watched: &Watched, object: &Value) -> Result<(), Failure> {
        let metadata = &object["metadata"];
        let preconditions =
            json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
        self.send(
            watched.request(Method::DELETE, object).json(&json!({"preconditions": preconditions})),
        )
        .await
    }

    /// Gives `object` the label and the owner of what the host makes.
    pub async fn claim(&self, object: &mut Value) -> Result<(), Failure> {
        object["metadata"]["labels"]["app.kubernetes.io/managed-by"] = "berth".into();
        let Some(name) = &self.owner else { return Ok(()) };
        let request = Request::get("/apis/rbac.authorization.k8s.io/v1/clusterroles".into());
        let role: Value = self.cluster.fetch(&request.segment(name).timeout(TIMEOUT)).await?;
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": name, "uid": role["metadata"]["uid"],
        }]);
        Ok(())
    }

    /// Whether `object` names the owner, if there is one.
    pub fn owns(&self, object: &Value) -> bool {
        self.owner
            .as_ref()
            .is_none_or(|name| object["metadata"]["ownerReferences"][0]["name"] == *name)
    }

    async fn send(&self, request: Request) -> Result<(), Failure> {
        self.cluster.fetch(&request.timeout(TIMEOUT)).await.map(|IgnoredAny| ())
    }
}

impl Watched {
    /// While it is not synced: why not, unless it is merely listing.
    pub fn objects(&self) -> Result<Vec<Value>, Option<String>> {
        let informer = self.0.informer();
        let objects = informer.is_synced().then(|| informer.select("", &Default::default()));
        let objects = objects.filter(|_| informer.is_synced()).ok_or_else(|| {
            let status = informer.status();
            status.reason.map(|reason| {
                let cause = status.message.unwrap_or_else(|| format!("{reason:?}"));
                format!("cannot watch {}: {cause}; {RIGHTS}", informer.spec.kind.qualified())
            })
        })?;
        Ok(objects.iter().map(|object| object.value()).collect())
    }

    fn collection(&self) -> String {
        let Spec { kind, namespace, .. } = &self.0.informer().spec;
        kind.collection(namespace)
    }

    fn request(&self, method: Method, object: &Value) -> Request {
        Request::new(method, self.collection())
            .segment(object["metadata"]["name"].as_str().unwrap_or_default())
    }
}

const RIGHTS: &str =
    "check that the API server answers, and that the host has the rights that `berth rbac` prints";

/// None if the object had changed, which its watch will bring.
pub fn explain(what: &str, failure: &Failure) -> Option<String> {
    let remedy = match failure.code {
        Some(409) => return None,
        Some(400 | 422) => "mend what the message names",
        _ => RIGHTS,
    };
    Some(format!("cannot write {what}: {failure}; {remedy}"))
}
