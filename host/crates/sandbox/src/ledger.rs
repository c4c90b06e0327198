//! Decides which instance may start or grow.
//!
//! Instances are charged what they hold and not their limit, so that many small ones fit. They
//! cannot deadlock, because memory is granted only if there remains an order in which each could
//! grow to its limit and finish (the banker's algorithm). The same rule keeps the instances of one
//! tenant within its share.

use std::collections::HashMap;

/// What an instance asks for.
#[derive(Clone, Copy, Debug)]
pub enum Ask {
    /// Slots of the pool. An instance asks once, before anything else.
    Start(u32),
    /// More bytes, within its limit.
    Grow(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// Must wait for the tenant's other instances.
    Wait,
    /// Must wait for the slots or memory of any tenant.
    Crowded,
}

/// The memory and slots of all instances.
pub struct Ledger {
    capacity: u64,
    slots: u32,
    total: Holding,
    /// Only tenants that have a started instance.
    tenants: HashMap<u64, Holding>,
    accounts: HashMap<u64, Account>,
}

#[derive(Clone, Copy, Default)]
struct Holding {
    bytes: u64,
    slots: u32,
}

struct Account {
    tenant: u64,
    limit: u64,
    held: Holding,
}

impl Ledger {
    pub fn new(capacity: u64, slots: u32) -> Self {
        let (tenants, accounts) = Default::default();
        Self { capacity, slots, total: Holding::default(), tenants, accounts }
    }

    pub fn in_use(&self) -> u64 {
        self.total.bytes
    }

    /// Adds an instance that holds nothing yet. `limit` must be within the capacity.
    pub fn open(&mut self, id: u64, tenant: u64, limit: u64) {
        self.accounts.insert(id, Account { tenant, limit, held: Holding::default() });
    }

    /// Takes back all that an instance holds.
    pub fn close(&mut self, id: u64) {
        let Some(Account { tenant, held, .. }) = self.accounts.remove(&id) else { return };
        let Some(theirs) = self.tenants.get_mut(&tenant) else { return };
        for holding in [&mut self.total, &mut *theirs] {
            holding.bytes -= held.bytes;
            holding.slots -= held.slots;
        }
        if theirs.slots == 0 {
            self.tenants.remove(&tenant);
        }
    }

    /// Grants what is asked if it can. While an earlier request is `crowded` out, a tenant starts
    /// no second instance: so that request gets its turn, and yet every tenant keeps running.
    pub fn ask(&mut self, id: u64, ask: Ask, crowded: bool) -> Verdict {
        let account = &self.accounts[&id];
        let theirs = self.tenants.get(&account.tenant).copied().unwrap_or_default();
        let more = match ask {
            Ask::Start(slots) => {
                let free = self.slots - self.total.slots;
                let quarter = self.slots / 4;
                // A tenant gets a quarter at most, and the last quarter is for first instances.
                let further = theirs.slots > 0;
                if further && (crowded || theirs.slots + slots > quarter) {
                    return Verdict::Wait;
                }
                if slots + (if further { quarter } else { 0 }) > free {
                    return Verdict::Crowded;
                }
                Holding { bytes: 0, slots }
            }
            Ask::Grow(bytes) => {
                let share = account.limit.max(self.capacity / 2);
                let fellow = |other: &Account| other.tenant == account.tenant;
                if !self.all_can_finish(id, bytes, share - theirs.bytes, fellow) {
                    return Verdict::Wait;
                }
                if !self.all_can_finish(id, bytes, self.capacity - self.total.bytes, |_| true) {
                    return Verdict::Crowded;
                }
                Holding { bytes, slots: 0 }
            }
        };
        let account = self.accounts.get_mut(&id).expect("it was found above");
        let theirs = self.tenants.entry(account.tenant).or_default();
        for holding in [&mut self.total, theirs, &mut account.held] {
            holding.bytes += more.bytes;
            holding.slots += more.slots;
        }
        Verdict::Granted
    }

    /// Whether the instances `among` could still all finish if `id` took `bytes` of `free`.
    fn all_can_finish(
        &self,
        id: u64,
        bytes: u64,
        free: u64,
        among: impl Fn(&Account) -> bool,
    ) -> bool {
        let asker = &self.accounts[&id];
        if asker.limit - asker.held.bytes <= free {
            // It can finish first, which leaves the others no worse off than now.
            return true;
        }
        let Some(mut free) = free.checked_sub(bytes) else { return false };
        let mut needs: Vec<_> = (self.accounts.iter().filter(|(_, account)| among(account)))
            .map(|(other, account)| {
                let held = account.held.bytes + if *other == id { bytes } else { 0 };
                (account.limit - held, held)
            })
            .collect();
        needs.sort_unstable();
        needs.into_iter().all(|(need, held)| {
            let fits = need <= free;
            free += held;
            fits
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    fn start(ledger: &mut Ledger, id: u64, tenant: u64, limit: u64) -> Verdict {
        ledger.open(id, tenant, limit);
        ledger.ask(id, Ask::Start(1), false)
    }

    #[test]
    fn instances_are_charged_what_they_hold_and_not_their_limit() {
        let mut ledger = Ledger::new(256, 256);
        for id in 0..100 {
            assert_eq!(start(&mut ledger, id, id / 4, 64), Granted);
            assert_eq!(ledger.ask(id, Ask::Grow(1), false), Granted);
        }
        assert_eq!(ledger.in_use(), 100);
    }

    #[test]
    fn one_tenant_gets_half_of_the_memory() {
        let mut ledger = Ledger::new(256, 256);
        for (id, tenant, verdict) in
            [(0, 0, Granted), (1, 0, Granted), (2, 0, Wait), (3, 1, Granted)]
        {
            start(&mut ledger, id, tenant, 64);
            assert_eq!(ledger.ask(id, Ask::Grow(64), false), verdict);
        }
    }

    #[test]
    fn busy_tenants_leave_slots_for_the_first_instance_of_others() {
        let mut ledger = Ledger::new(256, 16);
        let started = (0..32).filter(|id| start(&mut ledger, *id, id / 8, 1) == Granted).count();
        assert_eq!(started, 4 + 4 + 4 + 1);
        assert_eq!(start(&mut ledger, 99, 99, 1), Granted);
    }

    #[test]
    fn in_a_crowd_only_first_instances_start() {
        let mut ledger = Ledger::new(256, 256);
        for (id, verdict) in [(0, Granted), (1, Wait)] {
            ledger.open(id, 0, 64);
            assert_eq!(ledger.ask(id, Ask::Start(1), true), verdict);
        }
    }

    #[test]
    fn instances_that_all_grow_to_their_limits_never_deadlock_or_pass_the_cap() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::new(100, 256);
            let limits: Vec<_> = (0..4).map(|_| rng.u64(1..=100)).collect();
            let mut left: Vec<_> = (0..12).map(|id| (id, limits[id as usize % 4])).collect();
            for &(id, limit) in &left {
                assert_eq!(start(&mut ledger, id, id % 4, limit), Granted);
            }
            while !left.is_empty() {
                rng.shuffle(&mut left);
                let grown = left.iter_mut().any(|(id, need)| {
                    let bytes = rng.u64(1..=*need);
                    let granted = ledger.ask(*id, Ask::Grow(bytes), false) == Granted;
                    *need -= if granted { bytes } else { 0 };
                    granted
                });
                assert!(grown && ledger.in_use() <= 100, "seed {seed}");
                left.extract_if(.., |(_, need)| *need == 0).for_each(|(id, _)| ledger.close(id));
            }
            assert!(ledger.in_use() == 0 && ledger.tenants.is_empty(), "seed {seed}");
        }
    }
}
