//! The objects of a case, as its host lists and watches them.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;

use berth_kube::informer::{Form, Informer, Object, Spec};
use berth_model::key::Key;
use berth_model::kind::Kind;
use futures_util::Stream;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::mutation::Place;

pub type Objects = BTreeMap<(Kind, Key), Value>;

/// The host takes the version 1 for one that no object has.
pub const FIRST_VERSION: u64 = 2;

pub struct Store {
    inner: watch::Sender<Inner>,
    /// Whether watches hear of changes.
    pub is_live: bool,
}

#[derive(Default)]
struct Inner {
    objects: Objects,
    /// In the order of their versions.
    changes: Vec<Change>,
    /// How many objects have had each name.
    lives: HashMap<(Kind, Key), usize>,
}

struct Change {
    version: u64,
    kind: Kind,
    old: Option<Value>,
    new: Option<Value>,
}

pub fn first_uid(kind: &str, key: &Key) -> String {
    format!("uid-{}-{}", kind.to_lowercase(), key.as_str().replace('/', "-"))
}

fn id(place: &Place) -> (Kind, Key) {
    (place.kind.clone(), place.key.clone())
}

fn selects(spec: &Spec, object: &Value) -> bool {
    let form = Form::whole(None);
    Object::parse(object.to_string().as_bytes(), form)
        .is_ok_and(|it| ["", it.key.namespace()].contains(&&*spec.namespace) && spec.selects(&it))
}

impl Store {
    pub fn still(objects: Objects) -> Self {
        Self { inner: watch::Sender::new(Inner { objects, ..Inner::default() }), is_live: false }
    }

    pub fn live() -> Self {
        Self { is_live: true, ..Self::still(Objects::new()) }
    }

    pub fn version(&self) -> u64 {
        self.inner.borrow().version()
    }

    pub fn get(&self, place: &Place) -> Option<Value> {
        self.inner.borrow().objects.get(&id(place)).cloned()
    }

    pub fn all(&self) -> Objects {
        self.inner.borrow().objects.clone()
    }

    /// The UIDs of the objects that have been deleted.
    pub fn deleted(&self) -> Vec<Value> {
        let inner = self.inner.borrow();
        let deleted = inner.changes.iter().filter(|change| change.new.is_none());
        deleted.flat_map(|it| &it.old).map(|old| old["metadata"]["uid"].clone()).collect()
    }

    /// The UID of the next object to be created there.
    pub fn next_uid(&self, place: &Place) -> String {
        let first = first_uid(place.kind.kind(), &place.key);
        let lives = self.inner.borrow().lives.get(&id(place)).copied();
        lives.map_or(first.clone(), |lives| format!("{first}-{}", lives + 1))
    }

    /// Stores or removes an object, at a version above all others. Says whether that was news.
    pub fn set(&self, place: &Place, new: Option<Value>, version: u64) -> bool {
        self.inner.send_if_modified(|inner| {
            let old = match new.clone() {
                Some(new) => inner.objects.insert(id(place), new),
                None => inner.objects.remove(&id(place)),
            };
            let is_news = old != new;
            if is_news && self.is_live {
                *inner.lives.entry(id(place)).or_default() += usize::from(old.is_none());
                inner.changes.push(Change { version, kind: place.kind.clone(), old, new });
            }
            is_news
        })
    }

    /// A page of at most `limit` objects, whose keys follow `after`.
    pub fn list(&self, spec: &Spec, after: &str, limit: usize) -> Value {
        let inner = self.inner.borrow();
        let mut found = inner.objects.iter().filter(|((kind, key), object)| {
            *kind == spec.kind && key.as_str() > after && selects(spec, object)
        });
        let page = Vec::from_iter(found.by_ref().take(limit));
        let next = found.next().and(page.last()).map_or("", |((_, key), _)| key.as_str());
        let items = Vec::from_iter(page.iter().map(|(_, object)| object));
        let version = inner.version().to_string();
        json!({
            "apiVersion": spec.kind.api_version(), "kind": format!("{}List", spec.kind.kind()),
            "metadata": {"resourceVersion": version, "continue": next}, "items": items,
        })
    }

    /// Whether there is a change that `informer` is to show, and does not yet.
    pub fn is_ahead_of(&self, informer: &Informer) -> bool {
        let inner = self.inner.borrow();
        let mut unseen =
            inner.changes.iter().rev().take_while(|it| !informer.has_passed(it.version));
        unseen.any(|change| change.event(&informer.spec).is_some())
    }

    /// The events after `since`.
    pub fn watch(
        &self,
        spec: Spec,
        since: u64,
    ) -> impl Stream<Item = Result<String, Infallible>> + use<> {
        let start = (self.inner.subscribe(), spec, since);
        futures_util::stream::unfold(start, async |(mut inner, spec, since)| {
            let (lines, version) = {
                let inner = inner.wait_for(|inner| inner.version() > since).await.ok()?;
                let changes =
                    &inner.changes[inner.changes.partition_point(|it| it.version <= since)..];
                let events = changes.iter().filter_map(|it| it.event(&spec));
                (String::from_iter(events.map(|event| format!("{event}\n"))), inner.version())
            };
            Some((Ok(lines), (inner, spec, version)))
        })
    }
}

impl Inner {
    fn version(&self) -> u64 {
        self.changes.last().map_or(FIRST_VERSION, |change| change.version)
    }
}

impl Change {
    fn event(&self, spec: &Spec) -> Option<Value> {
        let [old, new] = [&self.old, &self.new]
            .map(|side| side.as_ref().filter(|it| self.kind == spec.kind && selects(spec, it)));
        let (what, mut object) = match (old, new) {
            (None, Some(new)) => ("ADDED", new.clone()),
            (Some(_), Some(new)) => ("MODIFIED", new.clone()),
            (Some(old), None) => ("DELETED", old.clone()),
            (None, None) => return None,
        };
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        Some(json!({"type": what, "object": object}))
    }
}
