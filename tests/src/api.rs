//! A client that speaks JSON values and YAML text.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::http::BoxError;
use crate::objects::text;
use crate::wait::deadline;
use crate::{Access, Reply, eventually};

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// Objects as a JSON value, or as YAML text with any number of documents.
pub trait Manifest {
    fn objects(self) -> Vec<Value>;
}

/// A client of one API server, as one user, in one namespace.
///
/// A `resource` is `PLURAL` for the core group and `PLURAL.GROUP` for the others: `configmaps`,
/// `deployments.apps`. Objects that name no namespace go to the client's.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// Empty for all namespaces.
    namespace: String,
    /// What discovery has told so far. Forgotten when a CRD is written.
    kinds: Arc<Mutex<Vec<Kind>>>,
}

#[derive(Clone)]
struct Kind {
    api_version: String,
    name: String,
    resource: String,
    namespaced: bool,
}

impl Manifest for Value {
    fn objects(self) -> Vec<Value> {
        match self {
            Value::Array(objects) => objects,
            object => vec![object],
        }
    }
}

impl Manifest for &Value {
    fn objects(self) -> Vec<Value> {
        self.clone().objects()
    }
}

impl Manifest for &str {
    fn objects(self) -> Vec<Value> {
        let documents: Vec<Value> =
            serde_saphyr::from_multiple(self).unwrap_or_else(|e| panic!("bad YAML: {e}\n{self}"));
        documents.into_iter().filter(|document| !document.is_null()).collect()
    }
}

impl Manifest for &String {
    fn objects(self) -> Vec<Value> {
        self.as_str().objects()
    }
}

impl Manifest for String {
    fn objects(self) -> Vec<Value> {
        self.as_str().objects()
    }
}

impl Api {
    pub async fn connect(access: &Access) -> Self {
        let client = access.client().await.unwrap_or_else(|e| panic!("{e}"));
        Self { client, namespace: access.namespace.clone(), kinds: Arc::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The same client in another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// The same client, listing across all namespaces.
    pub fn everywhere(&self) -> Self {
        self.within("")
    }

    /// The underlying client, for watches and typed objects.
    pub fn kube(&self) -> kube::Client {
        self.client.clone()
    }

    /// Applies each object by force, as the field manager `test`, and returns the last.
    pub async fn apply(&self, manifest: impl Manifest) -> Value {
        self.apply_as("test", manifest).await
    }

    /// [`apply`](Self::apply), for objects that the server may refuse.
    pub async fn try_apply(&self, manifest: impl Manifest) -> Result<Value, Box<Reply>> {
        self.try_apply_as("test", manifest).await
    }

    /// [`apply`](Self::apply), as another field manager.
    pub async fn apply_as(&self, manager: &str, manifest: impl Manifest) -> Value {
        let applied = self.try_apply_as(manager, manifest).await;
        applied.unwrap_or_else(|reply| panic!("cannot apply: {reply:?}"))
    }

    async fn try_apply_as(
        &self,
        manager: &str,
        manifest: impl Manifest,
    ) -> Result<Value, Box<Reply>> {
        let mut last = Value::Null;
        for object in manifest.objects() {
            let (collection, name) =
                (self.collection_of(&object).await, &object["metadata"]["name"]);
            let path = format!("{collection}/{}?fieldManager={manager}&force=true", text(name));
            last = self
                .send(Method::PATCH, &path, "application/apply-patch+yaml", &object)
                .await
                .ok()?;
        }
        Ok(last)
    }

    /// Creates each object, and returns the last.
    pub async fn create(&self, manifest: impl Manifest) -> Value {
        let mut last = Value::Null;
        for object in manifest.objects() {
            last =
                self.expect(Method::POST, &self.collection_of(&object).await, JSON, &object).await;
        }
        last
    }

    /// Creates many objects, several at a time and in no order.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        let create = |object| self.create(object);
        stream::iter(objects).map(create).buffer_unordered(16).count().await;
    }

    /// Applies a manifest with CRDs in it, and waits until their kinds are served.
    pub async fn install_crds(&self, manifest: impl Manifest) {
        for object in manifest.objects() {
            let object = self.apply(object).await;
            if object["kind"] != "CustomResourceDefinition" {
                continue;
            }
            let resource = text(&object["metadata"]["name"]);
            eventually(&format!("{resource} to be served"), async || {
                let kind = self.find_resource(resource).await?;
                self.request(Method::GET, &kind.collection(""), None).await.ok().ok()
            })
            .await;
        }
    }

    /// Deletes a CRD, and waits until it is gone.
    pub async fn uninstall_crd(&self, resource: &str) {
        self.delete(CRDS, resource).await;
        self.wait_gone(CRDS, resource).await;
    }

    /// An object that must exist.
    pub async fn get(&self, resource: &str, name: &str) -> Value {
        self.expect(Method::GET, &self.path(resource, name).await, JSON, &Value::Null).await
    }

    /// An object that may not exist.
    pub async fn find(&self, resource: &str, name: &str) -> Option<Value> {
        let path = self.path(resource, name).await;
        match self.request(Method::GET, &path, None).await.ok() {
            Ok(object) => Some(object),
            Err(reply) if reply.status == 404 => None,
            Err(reply) => panic!("GET {path}: {reply:?}"),
        }
    }

    pub async fn list(&self, resource: &str) -> Vec<Value> {
        self.list_by(resource, "", "").await
    }

    /// The objects that match a label selector and a field selector, either of which may be empty.
    pub async fn list_by(&self, resource: &str, labels: &str, fields: &str) -> Vec<Value> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("labelSelector", labels), ("fieldSelector", fields)])
            .finish();
        let path = format!("{}?{query}", self.collection(resource).await);
        match self.expect(Method::GET, &path, JSON, &Value::Null).await["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        }
    }

    /// Sends a merge patch: `null` removes a field.
    pub async fn patch(&self, resource: &str, name: &str, patch: Value) -> Value {
        self.expect(Method::PATCH, &self.path(resource, name).await, MERGE_PATCH, &patch).await
    }

    /// Merges `status` into the status subresource.
    pub async fn patch_status(&self, resource: &str, name: &str, status: Value) -> Value {
        self.patch(resource, &format!("{name}/status"), json!({"status": status})).await
    }

    /// Asks for a deletion, which finalizers may hold up.
    pub async fn delete(&self, resource: &str, name: &str) {
        self.expect(Method::DELETE, &self.path(resource, name).await, JSON, &Value::Null).await;
    }

    /// Waits until an object exists and satisfies `condition`, and returns it.
    pub async fn wait_for(
        &self,
        resource: &str,
        name: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{resource}/{name} to meet the condition"), async || {
            match self.find(resource, name).await {
                Some(object) if condition(&object) => Ok(object),
                other => Err(other.map(|object| object.to_string())),
            }
        })
        .await
    }

    /// Waits until an object exists, and returns it.
    pub async fn wait_exists(&self, resource: &str, name: &str) -> Value {
        eventually(&format!("{resource}/{name} to exist"), async || self.find(resource, name).await)
            .await
    }

    /// Waits until an object does not exist.
    pub async fn wait_gone(&self, resource: &str, name: &str) {
        eventually(&format!("{resource}/{name} to go"), async || {
            self.find(resource, name).await.map_or(Ok(()), |object| Err(object.to_string()))
        })
        .await;
    }

    /// The core/v1 Events about an object that came from the server.
    pub async fn events_about(&self, object: &Value) -> Vec<Value> {
        let about = format!("involvedObject.uid={}", text(&object["metadata"]["uid"]));
        self.everywhere().list_by("events", "", &about).await
    }

    /// Waits for an Event about `object` with the given reason, and returns it.
    pub async fn wait_for_event(&self, object: &Value, reason: &str) -> Value {
        eventually(&format!("an event {reason}"), async || {
            let events = self.events_about(object).await;
            let found = events.iter().find(|event| event["reason"] == reason).cloned();
            found.ok_or_else(|| Vec::from_iter(events.iter().map(|e| e["reason"].to_string())))
        })
        .await
    }

    /// Any request, whatever its status. The body of a PATCH is a merge patch.
    pub async fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Reply {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        self.send(method, path, content_type, body.unwrap_or(&Value::Null)).await
    }

    /// The URL path of a resource's objects.
    pub async fn collection(&self, resource: &str) -> String {
        let kind = self.find_resource(resource).await;
        let kind = kind.unwrap_or_else(|| panic!("{resource} is not served; write PLURAL.GROUP"));
        kind.collection(&self.namespace)
    }

    /// The URL path of an object.
    pub async fn path(&self, resource: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(resource).await)
    }

    async fn collection_of(&self, object: &Value) -> String {
        let (api_version, name) = (text(&object["apiVersion"]), text(&object["kind"]));
        let wanted = |kind: &Kind| kind.api_version == api_version && kind.name == name;
        let kind = match self.known(wanted) {
            Some(kind) => Some(kind),
            None => self.discover(api_version).await.into_iter().find(wanted),
        };
        let kind = kind.unwrap_or_else(|| panic!("{api_version} {name} is not served"));
        kind.collection(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace))
    }

    async fn find_resource(&self, resource: &str) -> Option<Kind> {
        let wanted = |kind: &Kind| kind.resource == resource;
        if let Some(kind) = self.known(wanted) {
            return Some(kind);
        }
        let api_version = match resource.split_once('.') {
            None => "v1".to_owned(),
            Some((_, group)) => {
                let group = self.request(Method::GET, &format!("/apis/{group}"), None).await;
                text(&group.ok().ok()?["preferredVersion"]["groupVersion"]).to_owned()
            }
        };
        self.discover(&api_version).await.into_iter().find(wanted)
    }

    fn known(&self, wanted: impl Fn(&Kind) -> bool) -> Option<Kind> {
        self.kinds.lock().iter().find(|kind| wanted(kind)).cloned()
    }

    async fn discover(&self, api_version: &str) -> Vec<Kind> {
        let list = self.request(Method::GET, &root(api_version), None).await;
        assert!([200, 404].contains(&list.status), "cannot discover {api_version}: {list:?}");
        let list = list.ok().unwrap_or_default();
        let group = api_version.split_once('/').map(|(group, _)| format!(".{group}"));
        let entries = list["resources"].as_array().into_iter().flatten();
        let kinds: Vec<_> = entries
            .filter(|entry| !text(&entry["name"]).contains('/'))
            .map(|entry| Kind {
                api_version: api_version.to_owned(),
                name: text(&entry["kind"]).to_owned(),
                resource: [text(&entry["name"]), group.as_deref().unwrap_or_default()].concat(),
                namespaced: entry["namespaced"] == true,
            })
            .collect();
        self.kinds.lock().extend(kinds.iter().cloned());
        kinds
    }

    async fn expect(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Value {
        let reply = self.send(method.clone(), path, content_type, body).await;
        reply.ok().unwrap_or_else(|reply| panic!("{method} {path}: {reply:?}"))
    }

    async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Reply {
        if method != Method::GET && path.contains("/customresourcedefinitions") {
            self.kinds.lock().clear();
        }
        let exchange = async {
            let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
            let request = http::Request::builder()
                .method(&method)
                .uri(path)
                .header("content-type", content_type)
                .header("user-agent", "test")
                .body(body.into())?;
            Reply::read(self.client.send(request).await?).await
        };
        let reply = tokio::time::timeout(deadline(), exchange).await.map_err(BoxError::from);
        reply.flatten().unwrap_or_else(|e| panic!("{method} {path}: {e:?}"))
    }
}

impl Kind {
    fn collection(&self, namespace: &str) -> String {
        let root = root(&self.api_version);
        let plural = self.resource.split('.').next().unwrap_or_default();
        if self.namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        }
    }
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}
