//! Which keys have read what.
//!
//! A read is remembered only as a hash. Two reads that share one wake each other's keys, which
//! is allowed; an event computes the hashes that it could alter, and so costs what it matches.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use berth_kube::informer::{Change, Object, index_values};
use berth_model::descriptor::Watch;
use berth_model::key::Key;
use berth_model::selector::Selector;

/// Past this many reads, a key's further reads subscribe it to their whole watch.
const MAX_READS: usize = 1024;

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// One watch in one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source(u64);

impl Source {
    pub fn new(watch: usize, member: Option<&str>) -> Self {
        Self(hash((watch, member)))
    }
}

/// A namespace is empty for all.
#[derive(Clone, Copy, Hash)]
pub enum Read<'a> {
    Get(Source, &'a Key),
    List {
        source: Source,
        namespace: &'a str,
        selector: &'a Selector,
    },
    Index {
        source: Source,
        namespace: &'a str,
        index: &'a str,
        value: &'a str,
        selector: &'a Selector,
    },
    Everything(Source),
    /// Whether it can be read at all.
    State(Source),
    Members,
    /// Whether the plugin may work there.
    Namespace(&'a str),
    /// A turn at that slow member.
    Turn(&'a str),
}

#[derive(Default)]
pub struct Reads {
    readers: BTreeSet<(u64, Key)>,
    of_key: HashMap<Key, ReadSet>,
    /// The selectors that some key lists or looks up by, each once.
    selectors: HashMap<u64, Listed>,
    /// Each of `selectors` under the hashes of which a matching object has at least one.
    anchors: BTreeSet<(u64, u64)>,
}

#[derive(Default)]
struct ReadSet {
    /// Sorted. The flag is set on those that the running call has made.
    reads: Vec<(u64, bool)>,
    /// How many flags are set.
    current: usize,
    /// It is left out of `readers`.
    suspended: bool,
}

struct Listed {
    selector: Selector,
    anchors: Vec<u64>,
    /// Those that are suspended too.
    readers: usize,
}

fn anchor(source: Source, namespace: &str, label: Option<(&str, &str)>) -> u64 {
    hash((source, namespace, label))
}

fn look_up(source: Source, namespace: &str, index: &str, value: &str) -> u64 {
    hash(Read::Index { source, namespace, index, value, selector: &Selector::default() })
}

impl Reads {
    /// Call it before reading: a change in between then wakes the key instead of being missed.
    pub fn register(&mut self, key: &Key, read: Read<'_>) {
        let set = self.of_key.entry(key.clone()).or_default();
        // Failures only add to a set, so that it has a limit of its own.
        let full = set.current >= MAX_READS || set.reads.len() >= 2 * MAX_READS;
        let read = match read {
            Read::Get(source, _) | Read::List { source, .. } | Read::Index { source, .. }
                if full =>
            {
                Read::Everything(source)
            }
            _ => read,
        };
        let id = hash(read);
        match set.reads.binary_search_by_key(&id, |(id, _)| *id) {
            Ok(at) => set.current += usize::from(!std::mem::replace(&mut set.reads[at].1, true)),
            Err(at) => {
                set.reads.insert(at, (id, true));
                set.current += 1;
                self.readers.insert((id, key.clone()));
                self.selectors.entry(id).and_modify(|listed| listed.readers += 1);
            }
        }
        if self.selectors.contains_key(&id) {
            return;
        }
        let (selector, anchors) = match read {
            Read::List { source, namespace, selector } => {
                (selector, self.rarest_anchors(source, namespace, selector))
            }
            // It is filed under the same look-up without a selector.
            Read::Index { source, namespace, index, value, selector } if !selector.is_empty() => {
                (selector, vec![look_up(source, namespace, index, value)])
            }
            _ => return,
        };
        self.anchors.extend(anchors.iter().map(|anchor| (*anchor, id)));
        self.selectors.insert(id, Listed { selector: selector.clone(), anchors, readers: 1 });
    }

    /// Of `app=shop,instance=7`, the label that fewer other selectors are filed under.
    fn rarest_anchors(&self, source: Source, namespace: &str, selector: &Selector) -> Vec<u64> {
        let choices = selector.anchors().map(|(label, values)| {
            Vec::from_iter(
                values.iter().map(|value| anchor(source, namespace, Some((label, value)))),
            )
        });
        let crowd =
            |anchors: &Vec<u64>| anchors.iter().flat_map(|a| self.filed(*a)).take(8).count();
        choices.min_by_key(crowd).unwrap_or_else(|| vec![anchor(source, namespace, None)])
    }

    fn filed(&self, anchor: u64) -> impl Iterator<Item = u64> {
        self.anchors.range((anchor, 0)..=(anchor, u64::MAX)).map(|(_, id)| *id)
    }

    /// Ends a call. Its reads replace the earlier ones, or with `keep_earlier` add to them.
    pub fn settle(&mut self, key: &Key, keep_earlier: bool) {
        let Some(mut set) = self.of_key.remove(key) else { return };
        set.reads.retain_mut(|(id, current)| {
            let keep = std::mem::take(current) || keep_earlier;
            if !keep {
                self.unregister(*id, key);
            }
            keep
        });
        set.current = 0;
        if !set.reads.is_empty() {
            self.of_key.insert(key.clone(), set);
        }
    }

    /// Keeps events from finding a key that is due anyway, until [`Self::resume`].
    pub fn suspend(&mut self, key: &Key) {
        if let Some(set) = self.of_key.get_mut(key).filter(|set| !set.suspended) {
            set.suspended = true;
            for (id, _) in &set.reads {
                self.readers.remove(&(*id, key.clone()));
            }
        }
    }

    pub fn resume(&mut self, key: &Key) {
        if let Some(set) = self.of_key.get_mut(key).filter(|set| set.suspended) {
            set.suspended = false;
            self.readers.extend(set.reads.iter().map(|(id, _)| (*id, key.clone())));
        }
    }

    pub fn forget(&mut self, key: &Key) {
        for (id, _) in self.of_key.remove(key).unwrap_or_default().reads {
            self.unregister(id, key);
        }
    }

    fn unregister(&mut self, id: u64, key: &Key) {
        self.readers.remove(&(id, key.clone()));
        let Some(listed) = self.selectors.get_mut(&id) else { return };
        listed.readers -= 1;
        if listed.readers == 0 {
            for anchor in self.selectors.remove(&id).into_iter().flat_map(|listed| listed.anchors) {
                self.anchors.remove(&(anchor, id));
            }
        }
    }

    fn readers_of(&self, id: u64) -> impl Iterator<Item = &Key> {
        let from_here = self.readers.range((id, Key::default())..);
        from_here.take_while(move |(read, _)| *read == id).map(|(_, key)| key)
    }

    pub fn readers(&self, read: Read<'_>) -> Vec<Key> {
        self.readers_of(hash(read)).cloned().collect()
    }

    /// The keys, perhaps repeated, for which `change` could alter an answer. If the watch's filter
    /// finds it not `notable`, it counts only where it moves the object into or out of one.
    pub fn affected(
        &self,
        source: Source,
        watch: &Watch,
        change: &Change,
        notable: bool,
    ) -> Vec<Key> {
        if self.readers.is_empty() {
            return Vec::new();
        }
        let object = change.object();
        let ids_of =
            |side: &Option<_>| side.as_deref().map(|o| self.answers_with(source, watch, o));
        let (old, new) =
            (ids_of(&change.old).unwrap_or_default(), ids_of(&change.new).unwrap_or_default());
        let mut ids = match notable {
            true => Vec::from_iter(old.union(&new).copied()),
            false => Vec::from_iter(old.symmetric_difference(&new).copied()),
        };
        let relabelled = change.sides().any(|side| side.labels != object.labels);
        ids.extend(notable.then(|| hash(Read::Get(source, &object.key))));
        if notable || relabelled || !watch.indexes.is_empty() {
            ids.push(hash(Read::Everything(source)));
        }
        ids.into_iter().flat_map(|id| self.readers_of(id)).cloned().collect()
    }

    /// The lists and index look-ups whose answer has `object`.
    fn answers_with(&self, source: Source, watch: &Watch, object: &Object) -> BTreeSet<u64> {
        let mut ids = BTreeSet::new();
        let namespaces = ["", object.key.namespace()];
        for (index, definition) in &watch.indexes {
            for value in &index_values(definition, object) {
                ids.extend(namespaces.map(|namespace| look_up(source, namespace, index, value)));
            }
        }
        if !self.selectors.is_empty() {
            let labels = object.labels.iter().map(Some).chain([None]);
            let anchors = labels.flat_map(|label| namespaces.map(|ns| anchor(source, ns, label)));
            let filed = anchors.chain(ids.clone()).flat_map(|anchor| self.filed(anchor));
            ids.extend(filed.filter(|id| self.selectors[id].selector.matches(&object.labels)));
        }
        ids
    }
}
