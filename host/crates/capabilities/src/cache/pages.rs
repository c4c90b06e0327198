//! Handing out a list in pages that all show the same moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use berth_kube::informer::Object;
use berth_model::call::{CallError, Reply};
use berth_model::projection::Projection;

const DEFAULT_PAGE: usize = 500;
const PAGE_BYTES: usize = 1 << 20;
/// Lists that one call may have begun and not finished. Past it the oldest is dropped.
const MAX_SNAPSHOTS: usize = 32;

/// Objects, and the fields of them that the plugin gets.
type Rest = (std::vec::IntoIter<Arc<Object>>, Projection);

/// The rest of each list that a call is paging through.
#[derive(Default)]
pub struct Snapshots {
    rests: BTreeMap<u64, Rest>,
    made: u64,
}

impl Snapshots {
    pub fn page(&mut self, (mut rest, shown): Rest, limit: Option<usize>) -> Reply {
        let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_PAGE);
        let (mut items, mut bytes) = (Vec::new(), 0);
        while items.len() < limit
            && bytes < PAGE_BYTES
            && let Some(object) = rest.next()
        {
            items.push(object.json_of(&shown).into_owned());
            bytes += items[items.len() - 1].len();
        }
        let next = (rest.len() > 0).then(|| {
            if self.rests.len() >= MAX_SNAPSHOTS {
                self.rests.pop_first();
            }
            self.made += 1;
            self.rests.insert(self.made, (rest, shown));
            self.made.to_string()
        });
        Reply::Page { items, next }
    }

    pub fn resume(&mut self, token: &str, limit: Option<usize>) -> Result<Reply, CallError> {
        let rest = token.parse().ok().and_then(|token| self.rests.remove(&token));
        let rest =
            rest.ok_or_else(|| CallError::new(410, "Expired", "no such `continue` value"))?;
        Ok(self.page(rest, limit))
    }
}
