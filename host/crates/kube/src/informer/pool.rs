//! The objects of one kind, each held once however many stores have it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::object::Object;

#[derive(Default)]
pub struct Pool {
    objects: Mutex<HashMap<u64, Arc<Object>>>,
    hasher: RandomState,
    /// The bytes of all pools, and of the stores that draw on them.
    total: Arc<AtomicI64>,
}

impl Pool {
    pub fn new(total: Arc<AtomicI64>) -> Self {
        Self { total, ..Self::default() }
    }

    /// The equal object that some store holds, or else what `pack` makes of this one. It must be
    /// put in a store, as only its release takes it out of the pool.
    pub fn share(&self, object: Object, pack: impl FnOnce(Object) -> Arc<Object>) -> Arc<Object> {
        let id = self.id(&object);
        let known = self.objects.lock().get(&id).cloned();
        match known {
            Some(known) if *known == object => known,
            // A version can be given twice, by a restored server or an aggregated one.
            Some(_) => pack(object),
            None => {
                let packed = pack(object);
                let first = self.objects.lock().entry(id).or_insert_with(|| packed.clone()).clone();
                if Arc::ptr_eq(&first, &packed) || first == packed { first } else { packed }
            }
        }
    }

    pub fn hold(&self, object: &Object) {
        if object.holders.fetch_add(1, Relaxed) == 0 {
            self.count(object.footprint() as i64);
        }
    }

    pub fn release(&self, object: &Arc<Object>) {
        if object.holders.fetch_sub(1, Relaxed) > 1 {
            return;
        }
        self.count(-(object.footprint() as i64));
        let (id, mut objects) = (self.id(object), self.objects.lock());
        if objects.get(&id).is_some_and(|known| Arc::ptr_eq(known, object)) {
            objects.remove(&id);
        }
        if objects.len() < objects.capacity() / 8 {
            objects.shrink_to_fit();
        }
    }

    pub fn count(&self, bytes: i64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    /// The size tells a whole object from its metadata.
    fn id(&self, object: &Object) -> u64 {
        self.hasher.hash_one((&object.key, &object.resource_version, object.size()))
    }
}
