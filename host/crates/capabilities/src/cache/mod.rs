//! Reads of the stores. Each subscribes the key first, and is an error if a store is unusable.

mod overlay;
mod pages;
mod started;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Read, Source};
use berth_kube::informer::{Informer, Object, index_values};
use berth_model::call::{CallError, Reply};
use berth_model::key::Key;
use berth_model::protocol::Query;
use berth_model::selector::Selector;
use parking_lot::Mutex;
use serde_json::json;

use self::overlay::Overlay;
pub(crate) use self::overlay::Write;
use self::pages::Snapshots;
use self::watches::Stores;
use crate::scope::Scope;
use crate::steps::Note;

/// How long a read waits for the stores to show a write that nothing can stand in for.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Cache {
    scope: Arc<Scope>,
    overlay: Mutex<Overlay>,
    snapshots: Mutex<Snapshots>,
}

impl Cache {
    pub(crate) fn new(scope: Arc<Scope>) -> Self {
        Self { scope, overlay: Mutex::default(), snapshots: Mutex::default() }
    }

    /// Lets the rest of this call read the write, whether or not the store shows it yet.
    pub(crate) fn show(
        &self,
        source: Source,
        informer: &Arc<Informer>,
        key: &Key,
        write: Write<'_>,
    ) {
        self.overlay.lock().add(source, informer, key, write);
    }

    /// Waits for the writes that nothing can stand in for. Call it before each read.
    pub async fn catch_up(&self) {
        let awaited = self.overlay.lock().take_awaited();
        if !awaited.is_empty() {
            let all = async {
                for (informer, version) in awaited {
                    let mut advanced = informer.advanced();
                    while !informer.has_passed(version) {
                        advanced.await;
                        advanced = informer.advanced();
                    }
                }
            };
            Box::pin(tokio::time::timeout(LONGEST_WAIT, all)).await.ok();
        }
        self.overlay.lock().settle();
    }

    pub async fn get(&self, query: Query, note: &mut Note) -> Result<Reply, CallError> {
        let name =
            query.name.as_deref().ok_or_else(|| CallError::bad_request("get needs a name"))?;
        let Stores { view, position, source, informers, namespaced, namespace } =
            self.stores(&query, note).await?;
        let key = Key::new(namespace, name);
        note.subject += key.as_str();
        if namespace.is_empty() && namespaced {
            return Err(CallError::bad_request(format!("a {}needs a namespace", note.subject)));
        }
        if view.watch.fields.name().is_some_and(|only| only != name) {
            let watch = &view.watch.name;
            return Err(CallError::not_declared(format!("the watch {watch:?} cannot hold {key}")));
        }
        self.scope.subscribe(Read::Get(source, &key));
        // A name with a slash must not reach into a namespace that is out of view.
        let stored = informers.first().and_then(|it| it.store().get(&key).cloned());
        self.require_usable(position, query.member.as_deref())?;
        let object = self.overlay.lock().get(source, &key, stored);
        let object = object.filter(|_| !name.contains('/'));
        note.outcome = object.is_none().then_some("absent");
        let shown = &view.watch.chosen.shown;
        Ok(object.map_or(Reply::Nothing, |object| Reply::Json(object.json_of(shown).into_owned())))
    }

    pub async fn list(
        &self,
        query: Query,
        by_index: bool,
        note: &mut Note,
    ) -> Result<Reply, CallError> {
        if let Some(token) = &query.next {
            note.subject = "next page".into();
            return self.snapshots.lock().resume(token, query.limit);
        }
        let selector = query.label_selector.as_deref().unwrap_or_default().parse::<Selector>();
        let selector =
            &selector.map_err(|error| CallError::bad_request(format!("labelSelector: {error}")))?;
        let Stores { view, position, source, namespace, mut informers, .. } =
            self.stores(&query, note).await?;
        note.subject +=
            &format!("{namespace}{}* {selector}", if namespace.is_empty() { "" } else { "/" });
        let mapped =
            view.watch.mapped_indexes.iter().position(|it| Some(it) == query.index.as_ref());
        let mut candidates = None;
        let index = match (by_index, &query.index, &query.value) {
            (false, None, None) => {
                self.scope.subscribe(Read::List { source, namespace, selector });
                None
            }
            (true, Some(index), Some(value)) if let Some(mapped) = mapped => {
                note.subject += &format!("{index}={value}");
                self.scope.subscribe(Read::List { source, namespace, selector });
                candidates =
                    self.scope.set.mapping.candidates((position, mapped), namespace, value);
                None
            }
            (true, Some(index), Some(value)) => {
                note.subject += &format!("{index}={value}");
                let declared = view.watch.indexes.iter().find(|(name, _)| name == index);
                let (_, definition) = declared.ok_or_else(|| {
                    let watch = &view.watch.name;
                    CallError::not_declared(format!(
                        "declare an index {index:?} on the watch {watch:?}"
                    ))
                })?;
                self.scope.subscribe(Read::Index { source, namespace, index, value, selector });
                Some((definition, value))
            }
            _ => {
                return Err(CallError::bad_request("by-index needs `index` and `value`"));
            }
        };
        note.subject.truncate(note.subject.trim_end().len());
        let in_view = |object: &Object| {
            let held_in = object.key.namespace();
            ["", held_in].contains(&namespace)
                && view.covers(held_in)
                && selector.matches(&object.labels)
        };
        // A namespace may have come or gone before the key was subscribed.
        if namespace.is_empty() && self.scope.set.settings.namespace_selector.is_some() {
            informers = view.informers(query.member.as_deref());
        }
        let mut objects = Vec::new();
        for informer in &informers {
            informer.prepare(index.map(|(index, _)| index), selector).await;
            objects.extend(match (index, &candidates) {
                (Some((index, value)), _) => informer.by_index(index, namespace, value),
                (None, Some(keys)) => {
                    let store = informer.store();
                    keys.iter().filter_map(|key| store.get(key).cloned()).collect()
                }
                (None, None) => informer.select(namespace, selector),
            });
        }
        self.require_usable(position, query.member.as_deref())?;
        objects.retain(|object| in_view(object));
        if informers.len() > 1 {
            objects.sort_by(|a, b| a.key.cmp(&b.key));
        }
        let filed = |object: &Object| {
            index.is_none_or(|(index, value)| index_values(index, object).contains(value))
        };
        self.overlay
            .lock()
            .correct(source, &mut objects, |object| in_view(object) && filed(object));
        Ok(self
            .snapshots
            .lock()
            .page((objects.into_iter(), view.watch.chosen.shown.clone()), query.limit))
    }

    pub fn members(&self) -> Result<Reply, CallError> {
        self.scope.require_members()?;
        self.scope.subscribe(Read::Members);
        let members = self.scope.set.members().into_iter().map(|(name, member)| {
            json!({"name": name, "ready": member.ready.is_ok(), "reason": member.ready.err()})
        });
        Ok(Reply::Json(serde_json::Value::from_iter(members).to_string()))
    }
}
