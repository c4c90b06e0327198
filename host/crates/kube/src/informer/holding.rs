//! The memory of one informer: its store, the list that is to replace that, and reads by index.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use berth_model::descriptor::Index;
use berth_model::selector::Selector;
use parking_lot::{Mutex, RwLock};

use super::object::Object;
use super::pool::Pool;
use super::store::{Draft, Filing, Store};

/// A store with no more objects than this is searched or indexed on the spot.
const FEW: usize = 256;

pub struct Holding {
    pub pool: Arc<Pool>,
    /// Empty for all.
    pub namespace: String,
    pub store: RwLock<Store>,
    pub aside: Mutex<Store>,
    /// The memory of the larger of the two, when it was last measured.
    size: AtomicU64,
    /// Those of each subscriber.
    declared: Mutex<Vec<Index>>,
    building: tokio::sync::Mutex<()>,
}

impl Holding {
    pub fn new(pool: Arc<Pool>, namespace: String) -> Self {
        let (store, aside) = (Store::new(pool.clone()).into(), Store::new(pool.clone()).into());
        let (size, declared, building) = Default::default();
        Self { pool, namespace, store, aside, size, declared, building }
    }

    pub fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// Says whether it has grown.
    pub fn measure(&self) -> bool {
        let aside = self.aside.lock().memory();
        let size = self.store.read().memory().max(aside);
        self.size.swap(size, Relaxed) < size
    }

    /// The objects that its size stands for.
    pub fn objects(&self) -> Vec<Arc<Object>> {
        let (aside, store) = (self.aside.lock(), self.store.read());
        let larger = if aside.memory() > store.memory() { &*aside } else { &*store };
        larger.list("").cloned().collect()
    }

    pub fn clear_aside(&self) {
        let listed = std::mem::replace(&mut *self.aside.lock(), Store::new(self.pool.clone()));
        drop(listed);
        self.measure();
    }

    pub fn clear(&self) {
        let stored = std::mem::replace(&mut *self.store.write(), Store::new(self.pool.clone()));
        drop(stored);
        self.clear_aside();
    }

    pub fn declare(&self, indexes: &[Index]) {
        self.declared.lock().extend_from_slice(indexes);
    }

    /// Undoes [`Self::declare`], and drops the indexes that no one else has declared.
    pub fn renounce(&self, indexes: &[Index]) {
        let mut declared = self.declared.lock();
        for index in indexes {
            declared.iter().position(|it| it == index).map(|at| declared.swap_remove(at));
        }
        if !indexes.is_empty() {
            let is_unwanted =
                |it: &Filing| matches!(it, Filing::Declared(it) if !declared.contains(it));
            self.store.write().keep_indexes(|filing| !is_unwanted(filing));
        }
    }

    /// Builds the index that a read will use, on a thread that nothing else waits for.
    pub async fn prepare(self: &Arc<Self>, index: Option<&Index>, selector: &Selector) {
        let filing = match index {
            Some(index) => Filing::Declared(index.clone()),
            None if selector.required().next().is_some() => Filing::Labels,
            None => return,
        };
        let is_due = || {
            let store = self.store.read();
            store.len() > FEW && !store.has_index(&filing)
        };
        if is_due() {
            let _alone = self.building.lock().await;
            if is_due() {
                let holding = self.clone();
                tokio::task::spawn_blocking(move || holding.build(filing)).await.ok();
            }
        }
    }

    pub fn by_index(&self, index: &Index, namespace: &str, value: &str) -> Vec<Arc<Object>> {
        let filing = Filing::Declared(index.clone());
        loop {
            if let Some(found) = self.store.read().look_up(&filing, namespace, value) {
                return found;
            }
            self.build(filing.clone());
        }
    }

    fn build(&self, filing: Filing) {
        let objects = self.store.read().list("").cloned().collect();
        let draft = Draft::new(filing, objects);
        self.store.write().add_index(draft);
    }
}
