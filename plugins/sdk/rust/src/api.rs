//! Requests to an API server.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::decode::{self, encode};
use crate::kind::Kind;
use crate::{Error, Items, Raw, Resource, Result, ResultExt, host};

/// Makes requests about `T`'s kind. The plugin must have declared the [`Access`](crate::Access).
///
/// ```no_run
/// # use berth_sdk::prelude::*;
/// # struct Deployment;
/// # resource!(Deployment, "apps/v1", "Deployment");
/// # fn run() -> Result<()> {
/// api::<Deployment>().namespace("shop").patch("web", &json!({"spec": {"paused": true}}))?;
/// # Ok(()) }
/// ```
pub fn api<T: Resource>() -> Api<T> {
    Api::of_kind(&T::kind())
}

/// Writes and live reads of one kind. [`api`] and [`Context::children`](crate::Context::children)
/// make one.
///
/// A body is anything that serializes: a `T`, a smaller struct, or [`json!`](crate::json). It may
/// leave out `apiVersion` and `kind`. Writes give the object as it is afterwards, undecoded.
#[must_use]
pub struct Api<T> {
    /// All the options. Each request takes those that the host accepts for it.
    options: Target,
    decodes_to: PhantomData<fn() -> T>,
}

/// What becomes of the objects that a deleted object owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted after it.
    Background,
    /// They are deleted before it.
    Foreground,
    /// They stay.
    Orphan,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subresource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    force: Option<bool>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    child: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    adopt: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replace: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    once: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    owner_reference_if_possible: bool,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    propagation: Option<Propagation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field_selector: Option<String>,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

impl<T> Api<T> {
    /// Makes requests about a kind that is known only at run time.
    pub fn of_kind(kind: &Kind) -> Self {
        let names = kind.type_meta();
        let target =
            Target { api_version: names.api_version, kind: names.kind, ..Target::default() };
        Self { options: target, decodes_to: PhantomData }
    }

    /// Writes children of a key.
    pub(crate) fn children(kind: &Kind, namespace: &str) -> Self {
        let mut api = Self::of_kind(kind);
        api.options.child = true;
        api.options.owner_reference_if_possible = true;
        if kind.is_cluster_scoped() { api } else { api.namespace(namespace) }
    }

    /// Works in this namespace. Without one, or with an empty one, an apply, a create or an update
    /// takes the body's, and a list covers all.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.options.namespace = Some(namespace.into()).filter(|name| !name.is_empty());
        self
    }

    /// Works in a member cluster.
    pub fn member(mut self, member: impl Into<String>) -> Self {
        self.options.member = Some(member.into());
        self
    }

    /// Works on a subresource, such as `status`, `scale` or `eviction`.
    pub fn subresource(mut self, subresource: impl Into<String>) -> Self {
        self.options.subresource = Some(subresource.into());
        self
    }

    /// Makes an apply, a patch or a delete fail unless the object has this UID.
    pub fn if_uid(mut self, uid: impl Into<String>) -> Self {
        self.options.uid = Some(uid.into());
        self
    }

    /// Makes an apply, a patch or a delete fail unless the object has this resourceVersion.
    pub fn if_resource_version(mut self, version: impl Into<String>) -> Self {
        self.options.resource_version = Some(version.into());
        self
    }

    /// Makes an apply fail with `Conflict` where it would take a field from another manager.
    pub fn without_force(mut self) -> Self {
        self.options.force = Some(false);
        self
    }

    /// Lets an apply of a child take over an object that is not this key's child.
    pub fn adopt(mut self) -> Self {
        self.options.adopt = true;
        self
    }

    /// Lets an apply of a child delete it and make it anew, if an immutable field would change and
    /// the API server would accept the new object. Whatever the old child held is lost. While
    /// finalizers hold it, the apply fails with `Conflict`, and its going wakes the key.
    pub fn replace_if_immutable(mut self) -> Self {
        self.options.replace = true;
        self
    }

    /// Gives children no owner reference, so that Kubernetes' garbage collector ignores them.
    pub fn without_owner_reference(mut self) -> Self {
        self.options.owner_reference_if_possible = false;
        self
    }

    /// Sets what a delete does to dependants. The default is [`Propagation::Background`].
    pub fn propagation(mut self, propagation: Propagation) -> Self {
        self.options.propagation = Some(propagation);
        self
    }

    /// Narrows a live list or a [`delete_collection`](Self::delete_collection) by a label selector.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.options.label_selector = Some(selector.into());
        self
    }

    /// Narrows a live list or a [`delete_collection`](Self::delete_collection) by a field selector.
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.options.field_selector = Some(selector.into());
        self
    }

    /// Creates or updates an object by server-side apply. Berth sends nothing if the object is
    /// still as the same apply left it.
    pub fn apply(&self, object: &impl Serialize) -> Result<Raw<T>> {
        let body = self.options.complete(serialize(object)?)?;
        host::apply(&encode(&self.options.for_apply()), &body).map(Raw::new)
    }

    /// Creates an object, or fails with `AlreadyExists`.
    pub fn create(&self, object: &impl Serialize) -> Result<Raw<T>> {
        let body = self.options.complete(serialize(object)?)?;
        host::create(&encode(&self.options.for_create()), &body).map(Raw::new)
    }

    /// Creates a child if there is none with its name, and otherwise gives the existing one
    /// unchanged. Either way this call does not [prune](crate::Action::prune) it. Use it for what
    /// must be made only once, such as a password.
    ///
    /// It works only on [children](crate::Context::children), and the object must have a name.
    pub fn create_once(&self, object: &impl Serialize) -> Result<Raw<T>> {
        let body = self.options.complete(serialize(object)?)?;
        let target = Target { once: true, ..self.options.for_create() };
        host::create(&encode(&target), &body).map(Raw::new)
    }

    /// Spares a [child](crate::Context::children) from this call's
    /// [pruning](crate::Action::prune), and sends no request. It is no error if there is none.
    pub fn keep(&self, name: &str) -> Result<()> {
        host::keep(&encode(&Target { subresource: None, ..self.options.plain(Some(name)) }))
    }

    /// Replaces an object that was read, or fails with `Conflict` if it has changed since. The body
    /// needs its `uid` and `resourceVersion`. Fields that the body's type lacks are dropped.
    pub fn update(&self, object: &impl Serialize) -> Result<Raw<T>> {
        let body = self.options.complete(serialize(object)?)?;
        host::update(&encode(&self.options.plain(None)), &body).map(Raw::new)
    }

    /// Changes an object by a JSON merge patch, in which `null` removes a field.
    pub fn patch(&self, name: &str, patch: &impl Serialize) -> Result<Raw<T>> {
        self.options.patch(name, "merge", &serialize(patch)?).map(Raw::new)
    }

    /// Changes an object by a JSON patch: a list of operations.
    pub fn json_patch(&self, name: &str, operations: &impl Serialize) -> Result<Raw<T>> {
        self.options.patch(name, "json", &serialize(operations)?).map(Raw::new)
    }

    /// Changes an object of a built-in kind by a strategic merge patch.
    pub fn strategic_patch(&self, name: &str, patch: &impl Serialize) -> Result<Raw<T>> {
        self.options.patch(name, "strategic", &serialize(patch)?).map(Raw::new)
    }

    /// Deletes an object. It is no error if there is none.
    pub fn delete(&self, name: &str) -> Result<()> {
        let propagation = self.options.propagation;
        host::delete(&encode(&Target { propagation, ..self.options.guarded(Some(name)) }))
    }

    /// Deletes all objects in the namespace that match [`labels`](Self::labels) and
    /// [`fields`](Self::fields), children or not. It needs one of the two.
    pub fn delete_collection(&self) -> Result<()> {
        let propagation = self.options.propagation;
        host::delete_collection(&encode(&Target { propagation, ..self.options.selected() }))
    }

    /// Asks the API server for an object. Unlike a cache read, this subscribes to nothing.
    pub fn live_get(&self, name: &str) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        let object = host::live_get(&encode(&self.options.plain(Some(name))))?;
        object.map(|json| decode::object(&json)).transpose()
    }

    /// Asks the API server for a list. Unlike a cache read, this subscribes to nothing.
    pub fn live_list(&self) -> Items<T> {
        let mut target = self.options.selected();
        Items::new(Box::new(move |next| {
            target.next = next;
            host::live_list(&encode(&target))
        }))
    }
}

impl<T> Clone for Api<T> {
    fn clone(&self) -> Self {
        Self { options: self.options.clone(), decodes_to: PhantomData }
    }
}

fn serialize(body: &impl Serialize) -> Result<String> {
    serde_json::to_string(body).context("cannot encode the body")
}

impl Target {
    fn plain(&self, name: Option<&str>) -> Target {
        let Target { api_version, kind, namespace, subresource, member, .. } = self.clone();
        let name = name.map(Into::into);
        Target { api_version, kind, namespace, name, subresource, member, ..Target::default() }
    }

    fn guarded(&self, name: Option<&str>) -> Target {
        let (uid, resource_version) = (self.uid.clone(), self.resource_version.clone());
        Target { uid, resource_version, ..self.plain(name) }
    }

    fn selected(&self) -> Target {
        let Target { label_selector, field_selector, .. } = self.clone();
        Target { label_selector, field_selector, ..self.plain(None) }
    }

    fn for_create(&self) -> Target {
        let Target { child, owner_reference_if_possible, .. } = *self;
        Target { child, owner_reference_if_possible, ..self.plain(None) }
    }

    fn for_apply(&self) -> Target {
        let Target { force, child, adopt, replace, owner_reference_if_possible, .. } = *self;
        let (adopt, replace) = (adopt && child, replace && child);
        Target { force, child, adopt, replace, owner_reference_if_possible, ..self.guarded(None) }
    }

    fn patch(&self, name: &str, patch_type: &'static str, patch: &str) -> Result<String> {
        let target = Target { patch_type: Some(patch_type), ..self.guarded(Some(name)) };
        host::patch(&encode(&target), patch)
    }

    /// Adds `apiVersion` and `kind` to a body that lacks them.
    fn complete(&self, body: String) -> Result<String> {
        let Target { api_version, kind, .. } = self;
        let api_version = format!("\"apiVersion\":{},", encode(api_version));
        let kind = format!("\"kind\":{},", encode(kind));
        let Some(fields) = body.strip_prefix('{').filter(|fields| *fields != "}") else {
            return Err(Error::new("the body must be an object with metadata"));
        };
        // Most types write these two first, which saves a scan of the whole body.
        if fields.strip_prefix(&api_version).is_some_and(|rest| rest.starts_with(&kind)) {
            return Ok(body);
        }
        let has = |name| decode::field(&body, &[name]).is_some();
        let api_version = if has("apiVersion") { "" } else { &api_version };
        let kind = if has("kind") { "" } else { &kind };
        Ok(format!("{{{api_version}{kind}{fields}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod() -> Kind {
        Kind::new("v1", "Pod")
    }

    #[test]
    fn a_body_gets_its_kind_exactly_once() {
        let options = Api::<()>::of_kind(&pod()).options;
        let whole = r#"{"apiVersion":"v1","kind":"Pod","spec":{"kind":"x"}}"#;
        for body in [whole, r#"{"spec":{"kind":"x"}}"#, r#"{"kind":"Pod","spec":{"kind":"x"}}"#] {
            assert_eq!(options.complete(body.into()).unwrap(), whole);
        }
        assert!(options.complete("[]".into()).is_err() && options.complete("{}".into()).is_err());
    }

    #[test]
    fn a_request_carries_only_the_options_that_it_takes() {
        let api = Api::<()>::children(&pod(), "a")
            .without_owner_reference()
            .if_uid("u")
            .labels("x=y")
            .adopt();
        assert!(!api.options.for_apply().replace);
        let api = api.replace_if_immutable();
        let target: Value = serde_json::to_value(api.options.for_create()).unwrap();
        assert_eq!(
            target,
            json!({"apiVersion": "v1", "kind": "Pod", "namespace": "a", "child": true})
        );
        assert!(api.options.for_apply().adopt && api.options.for_apply().replace);
        let plain = Api::<()>::of_kind(&pod()).adopt().replace_if_immutable().options.for_apply();
        assert!(!plain.adopt && !plain.replace);
    }
}
