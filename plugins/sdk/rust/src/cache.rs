//! Reads of the declared watches.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::decode::{self, encode};
use crate::items::Page;
use crate::kind::Kind;
use crate::{Items, Raw, Resource, Result, Watch, host, mapper};

/// Reads the plugin's watch of `T`'s kind.
///
/// ```no_run
/// # use berth_sdk::prelude::*;
/// # #[derive(serde::Deserialize)] struct Pod { metadata: Metadata }
/// # resource!(Pod, "v1", "Pod");
/// # fn run() -> Result<()> {
/// let one: Option<Pod> = cache::<Pod>().namespace("shop").get("web-0")?;
/// for pod in cache::<Pod>().labels("app=web").list() {
///     info!("found {}", pod?.metadata.name);
/// }
/// # Ok(()) }
/// ```
pub fn cache<T: Resource>() -> Cache<T> {
    Cache::of_kind(&T::kind())
}

/// A view of one watch's objects. [`cache`] makes one.
///
/// In a reconcile every read is a subscription, a miss too: the key is called again when the
/// answer may have changed. A watch that is not synced gives an error, never an empty answer. So
/// does one that is undeclared, unless the plugin's [role](crate::Plugin::role) lets it start.
#[must_use]
pub struct Cache<T> {
    query: Query,
    decodes_to: PhantomData<fn() -> T>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Query {
    #[serde(skip_serializing_if = "Option::is_none")]
    watch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_version: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    member: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_selector: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

impl<T> Cache<T> {
    /// Reads the plugin's watch of a kind that is known only at run time.
    pub fn of_kind(kind: &Kind) -> Self {
        let kind = kind.type_meta();
        let (api_version, kind) = (Some(kind.api_version), Some(kind.kind));
        Self { query: Query { api_version, kind, ..Query::default() }, decodes_to: PhantomData }
    }

    /// Reads a [named](crate::Watch::named) watch, for a plugin with several watches of a kind.
    pub fn named(watch: impl Into<String>) -> Self {
        let query = Query { watch: Some(watch.into()), ..Query::default() };
        Self { query, decodes_to: PhantomData }
    }

    /// Reads in one namespace. Without one, or with an empty one, lists cover all that are watched.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.query.namespace = Some(namespace.into()).filter(|namespace| !namespace.is_empty());
        self
    }

    /// Narrows lists by a label selector, as kubectl takes it. A malformed one gives an error
    /// whose reason is `BadRequest`.
    pub fn labels(mut self, selector: impl Into<String>) -> Self {
        self.query.label_selector = Some(selector.into());
        self
    }

    /// Reads in a member cluster. The watch must be [for members](crate::Watch::in_members).
    pub fn member(mut self, member: impl Into<String>) -> Self {
        self.query.member = Some(member.into());
        self
    }

    /// The object with this name, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        self.get_raw(name)?.map(|raw| raw.decode()).transpose()
    }

    /// As [`get`](Self::get), without decoding.
    pub fn get_raw(&self, name: &str) -> Result<Option<Raw<T>>> {
        let query = Query { name: Some(name.into()), label_selector: None, ..self.query.clone() };
        Ok(host::cache_get(&encode(&query))?.map(Raw::new))
    }

    /// The objects as of one moment, sorted by namespace and name.
    pub fn list(&self) -> Items<T> {
        pages(self.query.clone(), host::cache_list)
    }

    /// The objects that one of the watch's [indexes](crate::Watch::index) holds under `value`.
    pub fn by_index(&self, index: &str, value: &str) -> Items<T> {
        let function = mapper::index_function(|watch| self.query.reads(watch), index);
        let (index, value) = (Some(index.into()), value.to_owned());
        let query = Query { index, value: Some(value.clone()), ..self.query.clone() };
        pages(query, move |query| {
            let mut page = host::cache_by_index(query)?;
            // Berth gives all that may have the value.
            page.items.retain(|json| function.as_ref().is_none_or(|it| it.may_give(json, &value)));
            Ok(page)
        })
    }
}

impl Query {
    fn reads(&self, watch: &Watch) -> bool {
        let kind = watch.kind.type_meta();
        match &self.watch {
            Some(_) => self.watch == watch.name,
            None => {
                self.member.is_none()
                    && self.api_version == Some(kind.api_version)
                    && self.kind == Some(kind.kind)
            }
        }
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { query: self.query.clone(), decodes_to: PhantomData }
    }
}

fn pages<T>(mut query: Query, fetch: impl Fn(&str) -> Result<Page> + 'static) -> Items<T> {
    Items::new(Box::new(move |next| {
        query.next = next;
        fetch(&encode(&query))
    }))
}

/// A member cluster.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Whether all the caller's required member watches are synced there.
    pub ready: bool,
    /// Why it is not ready.
    pub reason: Option<String>,
}

/// The member clusters. Like any read, this is a subscription. It needs `allow.members` in the
/// plugin's settings.
pub fn members() -> Result<Vec<Member>> {
    decode::value("the members", &host::members()?)
}
