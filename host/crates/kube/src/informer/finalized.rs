//! Finding the objects that have finalizers, with one list for all who ask at about the same time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use berth_model::key::Key;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::listing::Pages;
use super::spec::Spec;
use crate::cluster::{Cluster, Failure};

/// How long the result of a search is kept.
const KEPT: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(60);

/// By the cluster's address in memory, and the spec.
#[derive(Default)]
pub struct Searches(Mutex<HashMap<(usize, Spec), Last>>);

/// Locked while a search is under way.
type Last = Arc<tokio::sync::Mutex<Option<Search>>>;

struct Search {
    /// Keeps its address taken.
    _cluster: Arc<Cluster>,
    began: Instant,
    ended: Instant,
    /// By finalizer.
    keys: HashMap<String, Vec<Key>>,
}

impl Searches {
    /// The objects of `spec` that had `finalizer` at some moment after `since`.
    pub async fn find(
        &self,
        cluster: &Arc<Cluster>,
        spec: &Spec,
        finalizer: &str,
        since: Instant,
    ) -> Result<Vec<Key>, Failure> {
        let last =
            self.0.lock().entry((Arc::as_ptr(cluster).addr(), spec.clone())).or_default().clone();
        let mut last = last.lock().await;
        let search = match last.take().filter(|search| search.began >= since) {
            Some(search) => search,
            None => search(cluster, spec).await?,
        };
        Ok(last.insert(search).keys.get(finalizer).cloned().unwrap_or_default())
    }

    pub fn expire(&self) {
        self.0.lock().retain(|_, last| match Arc::get_mut(last) {
            Some(unused) => unused.get_mut().as_ref().is_some_and(|it| it.ended.elapsed() < KEPT),
            None => true,
        });
    }
}

async fn search(cluster: &Arc<Cluster>, spec: &Spec) -> Result<Search, Failure> {
    let (began, mut keys) = (Instant::now(), HashMap::<_, Vec<_>>::new());
    let mut pages = Pages::new(cluster, spec, TIMEOUT);
    while let Some(batch) = pages.next().await? {
        for object in batch.items {
            for finalizer in object.finalizers {
                keys.entry(finalizer).or_default().push(object.key.clone());
            }
        }
    }
    Ok(Search { _cluster: cluster.clone(), began, ended: Instant::now(), keys })
}
