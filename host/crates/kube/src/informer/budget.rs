//! Keeping the caches within their limits, by choosing which informer must drop its objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use berth_model::quantity::{display_bytes, display_measured};
use berth_model::status::Reason;
use berth_system::memory::Memory;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::handle::Informer;
use super::pool::Pool;
use crate::cluster::Failure;

/// The first list of an informer that starts this soon after the host is no growth.
const START: Duration = Duration::from_secs(30);

/// The process is measured again when the caches have grown by this.
const STEP: u64 = 2 << 20;

pub struct Budget {
    /// For all caches together.
    pub limit: Option<u64>,
    held: Arc<AtomicI64>,
    /// What the caches could hold when the process was last measured, and what they held then.
    fitting: Mutex<(u64, u64)>,
    made: Instant,
    /// By serial.
    informers: Mutex<HashMap<u64, Entry>>,
}

#[derive(Clone)]
struct Entry {
    informer: Arc<Informer>,
    /// The size that it has had for a while. What is above that, it has asked for lately.
    settled: Option<u64>,
}

impl Entry {
    /// That of a projection that is served may be in fields that only others read.
    fn growth(&self) -> u64 {
        let settled = self.settled.filter(|_| self.lender().is_none());
        settled.map_or(0, |settled| self.informer.holding.size().saturating_sub(settled))
    }

    /// Whether memory is about to be freed: its own, or what it shares with one that was evicted.
    fn is_making_room(&self) -> bool {
        self.informer.eviction.borrow().is_some()
            || self.lender().is_some_and(|it| !it.has_synced())
    }

    fn lender(&self) -> Option<Arc<Informer>> {
        self.informer.lender.lock().upgrade()
    }
}

impl Budget {
    pub fn new(limit: Option<u64>) -> Self {
        Self {
            limit,
            held: Arc::default(),
            fitting: Mutex::new((u64::MAX, 0)),
            made: Instant::now(),
            informers: Mutex::default(),
        }
    }

    pub fn pool(&self) -> Pool {
        Pool::new(self.held.clone())
    }

    pub fn held(&self) -> u64 {
        self.held.load(Relaxed).try_into().unwrap_or(0)
    }

    pub fn room(&self) -> u64 {
        self.limit.unwrap_or(u64::MAX).min(self.fitting.lock().0).saturating_sub(self.held())
    }

    pub fn add(&self, informer: &Arc<Informer>) {
        self.informers.lock().insert(
            informer.serial,
            Entry {
                informer: informer.clone(),
                settled: (self.made.elapsed() > START).then_some(0),
            },
        );
    }

    pub fn remove(&self, informer: &Informer) {
        self.informers.lock().remove(&informer.serial);
    }

    /// Call it now and then. Each time, growth counts a sixty-fourth less.
    pub fn settle(&self) {
        for Entry { informer, settled } in self.informers.lock().values_mut() {
            let size = informer.holding.size();
            *settled = match settled.map(|before| before.min(size)) {
                Some(before) => Some(before + (size - before).div_ceil(64)),
                None => informer.has_synced().then_some(size),
            };
        }
        self.measure();
        self.make_room();
    }

    /// The rest of the process takes memory too. That counts only where the caches have a limit.
    fn measure(&self) {
        if self.limit.is_some() {
            let (memory, held) = (Memory::now(), self.held());
            // The cgroup's figure has other processes in it, and the process' own has mapped files.
            let rest = memory.used.min(memory.own).saturating_sub(held);
            let margin = (memory.limit / 16).max(16 << 20);
            *self.fitting.lock() = (memory.limit.saturating_sub(margin + rest), held);
        }
    }

    /// Call it when `informer` may have grown. It fails if that is the one to drop its objects.
    pub fn review(&self, informer: &Informer) -> Result<(), Failure> {
        if !informer.holding.measure() {
            return Ok(());
        }
        if let Some((limit, bytes)) =
            informer.owner.as_ref().and_then(|it| it.limit.zip(it.excess()))
        {
            let (bytes, limit) = (needed(informer, bytes), display_bytes(limit));
            return Err(refusal(format!(
                "the plugin's caches need {bytes}, and its limits.cache is {limit}; raise that"
            )));
        }
        if self.held() > self.fitting.lock().1 + STEP {
            self.measure();
        }
        self.make_room()
            .filter(|(victim, _)| *victim == informer.serial)
            .map_or(Ok(()), |it| Err(it.1))
    }

    /// Gives the serial of the informer that has been told to drop its objects, and why.
    fn make_room(&self) -> Option<(u64, Failure)> {
        let (limit, held, fitting) = (self.limit?, self.held(), self.fitting.lock().0);
        if held <= limit.min(fitting) {
            return None;
        }
        // Within their limit, the caches of running plugins are to blame only if they have grown much.
        let victim = self.victim(if held > limit { 0 } else { limit / 32 })?;
        let size = victim.holding.size();
        let (needed, others) = (needed(&victim, size), display_measured(held.saturating_sub(size)));
        let bound = match held > limit {
            true => format!("is {}; raise that and", display_bytes(limit)),
            false => format!(
                "is more than the {} that the rest of the host leaves; raise",
                display_measured(fitting)
            ),
        };
        let failure = refusal(format!(
            "this cache needs {needed}, the others hold {others}, and --max-cache-memory {bound} the \
             host's memory"
        ));
        victim.eviction.send_replace(Some((failure.clone(), size)));
        Some((victim.serial, failure))
    }

    /// One that no running plugin reads, of the tenant that holds most. Failing that, one of the
    /// tenant that has lately grown most, and by `least_growth`. None while the last victim has yet to make room.
    fn victim(&self, least_growth: u64) -> Option<Arc<Informer>> {
        let mut entries = Vec::from_iter(self.informers.lock().values().cloned());
        entries.retain(|it| it.informer.holding.size() > 0);
        if entries.iter().any(Entry::is_making_room) {
            return None;
        }
        let (mut bytes, mut growth) = (HashMap::new(), HashMap::<_, u64>::new());
        for entry in &entries {
            let tenants = HashSet::<_>::from_iter(
                entry.informer.subscribers().iter().map(|it| Arc::as_ptr(&it.tenant)),
            );
            tenants
                .into_iter()
                .for_each(|tenant| *growth.entry(tenant).or_default() += entry.growth());
        }
        // An informer that several share ranks as the most modest of them.
        let mut rank = |entry: &Entry| {
            let (subscribers, size) = (entry.informer.subscribers(), entry.informer.holding.size());
            let tenants = subscribers.iter().map(|it| (Arc::as_ptr(&it.tenant), &it.tenant));
            match entry.informer.has_synced()
                && !subscribers.iter().all(|it| it.listener.is_waiting())
            {
                true => (
                    false,
                    tenants.map(|(id, _)| growth.get(&id).copied()).min().flatten(),
                    entry.growth(),
                ),
                false => (
                    true,
                    tenants.map(|(id, it)| *bytes.entry(id).or_insert_with(|| it.bytes())).min(),
                    size,
                ),
            }
        };
        let ranked = entries.into_iter().map(|entry| (rank(&entry), entry.informer));
        let ((is_unread, amount, _), victim) = ranked.max_by_key(|(rank, _)| *rank)?;
        (is_unread || amount >= Some(least_growth)).then_some(victim)
    }
}

/// `bytes`, and what the rest of the informer's list would add.
fn needed(informer: &Informer, bytes: u64) -> String {
    let listing = informer.progress.lock().listing;
    let listed = informer.holding.aside.lock().len() as u64;
    match listing.and_then(|(_, expected)| expected).filter(|_| listed > 0) {
        Some(expected) => {
            let rest = informer.holding.size() / listed * (expected as u64).saturating_sub(listed);
            format!("about {}", display_measured(bytes + rest))
        }
        None => format!("at least {}", display_measured(bytes)),
    }
}

fn refusal(cause: String) -> Failure {
    let remedy = "or narrow the watch with namespaces, a selector, a projection or metadataOnly";
    Failure::over_limit(Reason::CacheTooLarge, format!("{cause}, {remedy}"))
}
