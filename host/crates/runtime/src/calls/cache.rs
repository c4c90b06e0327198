//! Reads of the stores. Each subscribes the key first, and is an error if a store is unusable.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_engine::{Read, Source, View};
use berth_kube::informer::{Informer, Object, index_values};
use berth_model::call::{CallError, Reply};
use berth_model::key::Key;
use berth_model::protocol::Query;
use berth_model::selector::Selector;
use serde_json::json;

use super::invocation::{Invocation, Note};

const DEFAULT_PAGE: usize = 500;
const PAGE_BYTES: usize = 1 << 20;
/// Lists that one call may have begun and not finished. Past it the oldest is dropped.
const MAX_SNAPSHOTS: usize = 32;
/// How long a read waits for the stores to show a write that nothing can stand in for.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The rest of each list that a call is paging through.
#[derive(Default)]
pub struct Snapshots {
    rests: BTreeMap<u64, std::vec::IntoIter<Arc<Object>>>,
    made: u64,
}

impl Snapshots {
    fn page(&mut self, mut rest: std::vec::IntoIter<Arc<Object>>, limit: Option<usize>) -> Reply {
        let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_PAGE);
        let (mut items, mut bytes) = (Vec::new(), 0);
        while items.len() < limit
            && bytes < PAGE_BYTES
            && let Some(object) = rest.next()
        {
            items.push(object.json().into_owned());
            bytes += items[items.len() - 1].len();
        }
        let next = (rest.len() > 0).then(|| {
            if self.rests.len() >= MAX_SNAPSHOTS {
                self.rests.pop_first();
            }
            self.made += 1;
            self.rests.insert(self.made, rest);
            self.made.to_string()
        });
        Reply::Page { items, next }
    }

    fn resume(&mut self, token: &str, limit: Option<usize>) -> Result<Reply, CallError> {
        let rest = token.parse().ok().and_then(|token| self.rests.remove(&token));
        let rest =
            rest.ok_or_else(|| CallError::new(410, "Expired", "no such `continue` value"))?;
        Ok(self.page(rest, limit))
    }
}

/// The stores behind a query.
struct Stores<'a> {
    view: &'a View,
    source: Source,
    informers: Vec<Arc<Informer>>,
    /// Empty for all, and for a cluster-scoped kind.
    namespace: &'a str,
}

impl Invocation {
    /// Call it before each read.
    pub(super) async fn catch_up(&self) {
        let awaited = self.state.lock().overlay.take_awaited();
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
        self.state.lock().overlay.settle();
    }

    pub(super) fn cache_get(&self, query: Query, note: &mut Note) -> Result<Reply, CallError> {
        let name =
            query.name.as_deref().ok_or_else(|| CallError::bad_request("get needs a name"))?;
        let Stores { view, source, informers, namespace } = self.stores(&query, note)?;
        let key = Key::new(namespace, name);
        note.subject += key.as_str();
        if namespace.is_empty() && informers[0].is_namespaced() {
            return Err(CallError::bad_request(format!("a {}needs a namespace", note.subject)));
        }
        if view.watch.fields.name().is_some_and(|only| only != name) {
            let watch = &view.watch.name;
            return Err(CallError::not_declared(format!("the watch {watch:?} cannot hold {key}")));
        }
        self.subscribe(Read::Get(source, &key));
        // A name with a slash must not reach into a namespace that is out of view.
        let stored = informers[0].store().get(&key).cloned();
        let object = self.state.lock().overlay.get(source, &key, stored);
        let object = object.filter(|_| !name.contains('/'));
        note.outcome = object.is_none().then_some("absent");
        Ok(object.map_or(Reply::Nothing, |object| Reply::Json(object.json().into_owned())))
    }

    pub(super) fn cache_list(
        &self,
        query: Query,
        by_index: bool,
        note: &mut Note,
    ) -> Result<Reply, CallError> {
        if let Some(token) = &query.next {
            note.subject = "next page".into();
            return self.state.lock().snapshots.resume(token, query.limit);
        }
        let selector = query.label_selector.as_deref().unwrap_or_default().parse::<Selector>();
        let selector =
            &selector.map_err(|error| CallError::bad_request(format!("labelSelector: {error}")))?;
        let Stores { view, source, informers, namespace } = self.stores(&query, note)?;
        note.subject +=
            &format!("{namespace}{}* {selector}", if namespace.is_empty() { "" } else { "/" });
        let index = match (by_index, &query.index, &query.value) {
            (false, None, None) => {
                self.subscribe(Read::List { source, namespace, selector });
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
                self.subscribe(Read::Index { source, namespace, index, value, selector });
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
        let wanted = |object: &&Arc<Object>| in_view(object);
        let mut objects = Vec::new();
        for informer in &informers {
            let store = informer.store();
            match index {
                Some((index, value)) => {
                    objects
                        .extend(store.by_index(index, value).into_iter().filter(wanted).cloned());
                }
                None => objects.extend(store.list(namespace).filter(wanted).cloned()),
            }
        }
        if informers.len() > 1 {
            objects.sort_by(|a, b| a.key.cmp(&b.key));
        }
        let filed = |object: &Object| {
            index.is_none_or(|(index, value)| index_values(index, object).contains(value))
        };
        let mut state = self.state.lock();
        state.overlay.correct(source, &mut objects, |object| in_view(object) && filed(object));
        Ok(state.snapshots.page(objects.into_iter(), query.limit))
    }

    pub(super) fn members(&self) -> Result<Reply, CallError> {
        self.require_members()?;
        self.subscribe(Read::Members);
        let members = self.set.members().into_iter().map(|(name, member)| {
            json!({"name": name, "ready": member.ready.is_ok(), "reason": member.ready.err()})
        });
        Ok(Reply::Json(serde_json::Value::from_iter(members).to_string()))
    }

    pub(super) fn require_members(&self) -> Result<(), CallError> {
        let refusal = || CallError::not_granted("member clusters need `allow: {members: true}`");
        self.set.settings.allow.members.then_some(()).ok_or_else(refusal)
    }

    fn stores<'a>(&'a self, query: &'a Query, note: &mut Note) -> Result<Stores<'a>, CallError> {
        let member = query.member.as_deref();
        let position = self.find_watch(query)?;
        let view = &self.set.views[position];
        let place = member.map(|member| format!("{member}: ")).unwrap_or_default();
        note.subject = format!("{place}{} ", view.watch.reach.kind.kind());
        let mut informers = self.usable(position, member)?;
        let namespace = query.namespace.as_deref().filter(|_| informers[0].is_namespaced());
        let namespace = namespace.unwrap_or_default();
        if !namespace.is_empty() {
            informers =
                vec![view.informer(member, namespace).ok_or_else(|| self.unseen(view, namespace))?];
        }
        Ok(Stores { view, source: Source::new(position, member), informers, namespace })
    }

    pub(super) fn unseen(&self, view: &View, namespace: &str) -> CallError {
        let confinement = &self.set.settings.namespaces;
        if !confinement.is_empty() && !confinement.iter().any(|allowed| allowed == namespace) {
            return CallError::not_granted(format!(
                "{namespace:?} is not among the plugin's namespaces"
            ));
        }
        let watch = &view.watch.name;
        CallError::not_declared(format!("add the namespace {namespace:?} to the watch {watch:?}"))
    }

    /// A watch's informers in one cluster, at least one, if they may be read.
    pub(super) fn usable(
        &self,
        position: usize,
        member: Option<&str>,
    ) -> Result<Vec<Arc<Informer>>, CallError> {
        let view = &self.set.views[position];
        if member.is_some() {
            self.require_members()?;
        }
        // The gate answers for the required ones.
        if !view.watch.is_required() {
            self.subscribe(Read::State(Source::new(position, member)));
            if let Some(denial) = view.denial() {
                return Err(CallError::not_synced(format!(
                    "its serviceAccount is refused: {denial}"
                )));
            }
        }
        let informers = view.informers(member);
        let unsynced = (!view.watch.is_required()).then(|| view.unsynced(member)).flatten();
        let unsynced = unsynced.and_then(|informer| informer.status().explanation());
        match unsynced {
            Some(message) => Err(CallError::not_synced(message)),
            None if informers.is_empty() => Err(CallError::not_synced(format!(
                "there is no member {:?}",
                member.unwrap_or_default()
            ))),
            None => Ok(informers),
        }
    }

    fn find_watch(&self, query: &Query) -> Result<usize, CallError> {
        let in_members = query.member.is_some();
        let api_version = query.api_version.as_deref().unwrap_or_default();
        let kind = query.kind.as_deref().unwrap_or_default();
        let watches = self.set.descriptor.watches.iter().enumerate();
        let mut found = watches.filter(|(_, watch)| match &query.watch {
            Some(name) => watch.name == *name,
            None => watch.reach.kind.is(api_version, kind) && watch.reach.members == in_members,
        });
        match (found.next(), found.next(), &query.watch) {
            (Some((position, watch)), None, _) if watch.reach.members == in_members => Ok(position),
            (Some((_, watch)), None, _) => Err(CallError::bad_request(format!(
                "a query has `member` exactly if its watch, {:?}, is for members",
                watch.name
            ))),
            (Some((_, first)), Some((_, second)), _) => Err(CallError::bad_request(format!(
                "both {:?} and {:?} watch {kind}; name the watch to read",
                first.name, second.name
            ))),
            (None, _, Some(name)) => {
                Err(CallError::not_declared(format!("declare a watch {name:?}")))
            }
            (None, _, None) => Err(CallError::not_declared(format!(
                "{kind} is not watched; declare a watch of {api_version} {kind}{} in describe",
                if in_members { " for members" } else { "" }
            ))),
        }
    }
}
