//! On whose account informers run, and what they cost it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use berth_system::files;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::holding::Holding;
use super::pool::Pool;

/// The lists of one kind that it may have under way.
const LISTS: usize = 2;

pub struct Tenant {
    /// The most bytes that its informers may hold.
    pub limit: Option<u64>,
    pub files: files::Account,
    /// By their address, each with how often it has subscribed.
    holdings: Mutex<HashMap<usize, (Arc<Holding>, usize)>>,
    counted: Mutex<Count>,
    /// By the address of the kind's pool.
    turns: Mutex<HashMap<usize, Arc<Semaphore>>>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    /// Of the informers' sizes.
    sum: u64,
    /// The part of that which is the same objects again.
    overlap: u64,
}

impl Tenant {
    pub fn new(limit: Option<u64>, files: files::Account) -> Arc<Self> {
        let (holdings, counted, turns) = Default::default();
        Arc::new(Self { limit, files, holdings, counted, turns })
    }

    pub fn add(&self, holding: &Arc<Holding>) {
        self.holdings
            .lock()
            .entry(Arc::as_ptr(holding).addr())
            .or_insert((holding.clone(), 0))
            .1 += 1;
    }

    pub fn remove(&self, holding: &Arc<Holding>) {
        let (mut holdings, address) = (self.holdings.lock(), Arc::as_ptr(holding).addr());
        if holdings.get_mut(&address).is_some_and(|(_, count)| {
            *count -= 1;
            *count == 0
        }) {
            holdings.remove(&address);
        }
    }

    pub fn turns(&self, pool: &Arc<Pool>) -> Arc<Semaphore> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turns| Arc::strong_count(turns) > 1);
        turns
            .entry(Arc::as_ptr(pool).addr())
            .or_insert_with(|| Semaphore::new(LISTS).into())
            .clone()
    }

    fn sum(&self) -> u64 {
        self.holdings.lock().values().map(|(holding, _)| holding.size()).sum()
    }

    /// What its informers hold, each object once. How far they overlap is as it was last counted.
    pub fn bytes(&self) -> u64 {
        let (now, Count { sum, overlap }) = (self.sum(), *self.counted.lock());
        now - (u128::from(overlap) * u128::from(now.min(sum)) / u128::from(sum.max(1))) as u64
    }

    /// Counts the overlap again if the informers have changed much since.
    pub fn refresh(&self) {
        let (now, then) = (self.sum(), self.counted.lock().sum);
        if now.abs_diff(then) > then / 16 {
            self.recount();
        }
    }

    /// Its bytes, if they are over its limit. Counting is dear where watches overlap, and so they
    /// may be over by a sixteenth before that is found.
    pub fn excess(&self) -> Option<u64> {
        let (limit, counted) = (self.limit?, *self.counted.lock());
        let slack = if counted.overlap > 0 { limit / 16 } else { 0 };
        let was = (counted.sum - counted.overlap).min(limit);
        if self.sum().saturating_sub(counted.overlap) <= limit.max(was + slack) {
            return None;
        }
        Some(self.recount()).filter(|bytes| *bytes > limit)
    }

    fn recount(&self) -> u64 {
        let mut by_kind = HashMap::<_, Vec<_>>::new();
        for (holding, _) in self.holdings.lock().values() {
            by_kind.entry(Arc::as_ptr(&holding.pool)).or_default().push(holding.clone());
        }
        let sum = by_kind.values().flatten().map(|holding| holding.size()).sum::<u64>();
        let overlap = by_kind.values().map(|holdings| overlap(holdings)).sum::<u64>().min(sum);
        *self.counted.lock() = Count { sum, overlap };
        sum - overlap
    }
}

/// The bytes of the objects that more than one of `holdings` has, for each further time.
pub fn overlap(holdings: &[Arc<Holding>]) -> u64 {
    let namespaces = HashSet::<&str>::from_iter(holdings.iter().map(|it| it.namespace.as_str()));
    if holdings.len() < 2 || (namespaces.len() == holdings.len() && !namespaces.contains("")) {
        return 0;
    }
    let mut seen = HashSet::new();
    let objects = holdings.iter().flat_map(|holding| holding.objects());
    objects.filter(|it| !seen.insert(Arc::as_ptr(it))).map(|object| object.footprint()).sum()
}
