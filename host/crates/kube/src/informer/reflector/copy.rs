//! Whether an informer holds a wider one's objects, or smaller copies of its own.

use std::sync::{Arc, Weak};

use super::Reflector;
use crate::informer::filter::Filter;
use crate::informer::object::Object;
use crate::informer::store::Origin;

/// How many objects are copied before they are packed.
const BATCH: usize = 250;

impl Reflector<'_> {
    /// A tenant with a limit is not charged for the fields that others read.
    pub(super) fn copies(&self, filter: &Filter) -> bool {
        filter.strips
            || (self.informer.owner.is_some() && !self.informer.spec.projection.is_whole())
    }

    pub(super) fn study(&mut self) {
        let store = self.informer.store();
        self.packer.study(store.list("").map(Arc::as_ref), store.bytes());
    }

    pub(super) fn in_own_form(&self, filter: &Filter, object: &Arc<Object>) -> Arc<Object> {
        match self.copies(filter) {
            true => self.pooled(object.reduced(self.informer.spec.form())),
            false => object.clone(),
        }
    }

    /// The objects as its own list would have stored them.
    pub(super) fn copies_of(&mut self, objects: Vec<Arc<Object>>) -> Vec<Arc<Object>> {
        let (form, mut copies) = (self.informer.spec.form(), Vec::<Arc<Object>>::new());
        let mut bytes = 0;
        for batch in objects.chunks(BATCH) {
            let own = Vec::from_iter(batch.iter().map(|it| it.reduced(form)));
            bytes += own.iter().map(Object::size).sum::<usize>();
            self.packer.study(copies.iter().map(Arc::as_ref).chain(&own), bytes);
            copies.extend(own.into_iter().map(|own| self.pooled(own)));
        }
        copies
    }

    /// Drops the fields that only a wider informer needed. While there is one that may serve it
    /// again, that waits until a watch of its own has ended, as copies would only take more memory.
    pub(super) fn give_back(&mut self) {
        let informer = self.informer;
        let may_return = || self.family.wider(informer).any(|(it, _)| it.has_synced());
        if self.has_borrowed && (self.accepted || !may_return()) {
            // Those that it serves have the same objects. They join again, and get the smaller ones.
            informer.feed.lock().end();
            let borrowed = informer.store().list("").cloned().collect();
            let own = self.copies_of(borrowed);
            self.exchange(own);
            self.has_borrowed = false;
        }
        *informer.lender.lock() = Weak::new();
    }

    /// Stores the same versions of the same objects in another form, which is news to no one.
    pub(super) fn exchange(&self, objects: Vec<Arc<Object>>) {
        let holding = &self.informer.holding;
        for object in objects {
            holding.store.write().put(object, Origin::Relist, &mut Vec::new());
        }
        holding.measure();
    }
}
