//! What an informer with a watch of its own passes on to those that it serves.
//!
//! It serves them only while all is well. At any failure they are let go with its last version,
//! from which each can watch for itself and miss nothing.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::filter::Filter;
use super::store::Change;

#[derive(Default)]
pub struct Feed {
    /// The resourceVersion that the store stands at.
    version: u64,
    /// The store's last proof. Absent while it takes on no followers.
    as_of: Option<Instant>,
    /// By their namespace.
    followers: HashMap<String, Vec<Follower>>,
}

struct Follower {
    filter: Arc<Filter>,
    sender: UnboundedSender<News>,
    unsent: Vec<Change>,
}

pub enum News {
    /// What one event has changed, and its version.
    Event(Vec<Change>, u64),
    /// What a list has changed, and its version.
    List(Vec<Change>, u64),
    /// The news so far has all that happened before this moment, and all up to this version.
    Proof(Instant, u64),
    /// The last: the news has all up to this version.
    End(u64),
}

impl Feed {
    /// The store's version and its last proof, if it takes on followers.
    pub fn standing(&self) -> Option<(u64, Instant)> {
        Some((self.version, self.as_of?))
    }

    pub fn followers(&self) -> usize {
        self.followers.values().flatten().filter(|it| !it.sender.is_closed()).count()
    }

    pub fn follow(&mut self, namespace: &str, filter: Arc<Filter>) -> UnboundedReceiver<News> {
        let (sender, receiver) = unbounded_channel();
        let followers = self.followers.entry(namespace.to_owned()).or_default();
        followers.retain(|it| !it.sender.is_closed());
        followers.push(Follower { filter, sender, unsent: Vec::new() });
        receiver
    }

    /// `changes` are of one key, and empty for a bookmark.
    pub fn event(&mut self, changes: &[Change], version: u64) {
        self.version = version;
        let Some(first) = changes.first().filter(|_| !self.followers.is_empty()) else { return };
        changes.iter().for_each(|change| self.sort(change));
        self.each_in(first.object().key.namespace(), |follower| {
            if !follower.unsent.is_empty() {
                follower
                    .sender
                    .send(News::Event(std::mem::take(&mut follower.unsent), version))
                    .ok();
            }
        });
    }

    pub fn list(&mut self, changes: &[Change], version: u64) {
        self.version = version;
        changes.iter().for_each(|change| self.sort(change));
        self.tell_all(|follower| News::List(std::mem::take(&mut follower.unsent), version));
    }

    /// Says whether it takes on followers only from now on.
    pub fn prove(&mut self, as_of: Instant, version: u64) -> bool {
        self.version = version;
        self.tell_all(|_| News::Proof(as_of, version));
        self.as_of.replace(as_of).is_none()
    }

    /// Takes on no followers until the next proof, and keeps those that it has.
    pub fn pause(&mut self) {
        self.as_of = None;
    }

    pub fn end(&mut self) {
        let version = self.version;
        self.tell_all(|_| News::End(version));
        (self.as_of, self.followers) = (None, HashMap::new());
    }

    fn sort(&mut self, change: &Change) {
        self.each_in(change.object().key.namespace(), |follower| {
            if change.sides().any(|side| follower.filter.may_admit(side)) {
                follower.unsent.push(change.clone());
            }
        });
    }

    fn each_in(&mut self, namespace: &str, mut visit: impl FnMut(&mut Follower)) {
        for namespace in [""].into_iter().chain(Some(namespace).filter(|it| !it.is_empty())) {
            self.followers.get_mut(namespace).into_iter().flatten().for_each(&mut visit);
        }
    }

    fn tell_all(&mut self, mut news: impl FnMut(&mut Follower) -> News) {
        self.followers.retain(|_, followers| {
            followers.retain_mut(|follower| {
                let news = news(follower);
                follower.sender.send(news).is_ok()
            });
            !followers.is_empty()
        });
    }
}
