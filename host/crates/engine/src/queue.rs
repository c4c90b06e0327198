//! The order in which keys are called. A key is in the queue once, and is held by one call at most.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use berth_model::descriptor::Debounce;
use berth_model::key::Key;
use tokio::time::Instant;

use crate::causes::Causes;

#[derive(Default)]
pub struct Queue {
    /// Only keys that are held, due or timed.
    entries: HashMap<Key, Entry>,
    /// Due keys by priority: real changes, requeues, and the rest. Each is in order of arrival.
    ready: [BTreeMap<u64, Key>; 3],
    timers: BTreeSet<(Instant, Key)>,
    arrivals: u64,
    turn: u8,
}

struct Entry {
    /// Empty only while the key is held and nothing more has come.
    causes: Causes,
    due: Instant,
    /// When the changes that are being debounced began.
    first_change: Option<Instant>,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Ready { priority: usize, arrival: u64 },
    Timer(Instant),
    Held,
}

/// A key that is held until it is released.
pub struct Taken {
    pub key: Key,
    pub causes: Causes,
    pub waited: Duration,
}

impl Queue {
    /// Makes `key` due at once, or after its call if it is held.
    pub fn add(&mut self, key: &Key, causes: Causes, now: Instant) {
        self.add_change(key, causes, None, now, now);
    }

    /// Makes `key` due when `debounce` allows, and no sooner than `earliest`. A key that is due
    /// already stays so. A backoff or a requeue is cut short.
    pub fn add_change(
        &mut self,
        key: &Key,
        causes: Causes,
        debounce: Option<Debounce>,
        earliest: Instant,
        now: Instant,
    ) {
        let fresh = Entry { causes, due: now, first_change: None, place: Place::Timer(now) };
        let entry = self.entries.entry(key.clone()).or_insert(fresh);
        if matches!(entry.place, Place::Ready { .. }) {
            entry.causes |= causes;
        } else {
            entry.causes = entry.causes.without(Causes::REQUEUE) | causes;
            let first = *entry.first_change.get_or_insert(now);
            let quiet = debounce.map_or(now, |wait| (now + wait.quiet).min(first + wait.longest));
            entry.due = quiet.max(earliest);
        }
        if entry.place != Place::Held {
            self.place(key, now);
        }
    }

    /// Makes `key` due at `due`, unless it is so sooner.
    pub fn add_at(&mut self, key: &Key, due: Instant, now: Instant) {
        let (causes, place) = (Causes::default(), Place::Timer(now));
        let fresh = Entry { causes, due, first_change: None, place };
        let entry = self.entries.entry(key.clone()).or_insert(fresh);
        if entry.causes.is_empty() || due < entry.due {
            (entry.causes, entry.due) = (entry.causes | Causes::REQUEUE, due);
            if entry.place != Place::Held {
                self.place(key, now);
            }
        }
    }

    /// How many keys are held, due or timed.
    pub fn size(&self) -> usize {
        self.entries.len()
    }

    /// Takes the next key that is due.
    pub fn take(&mut self, now: Instant) -> Option<Taken> {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.place(&key, now);
        }
        // One turn in eight goes to each lower priority, so that neither starves.
        let first = match self.turn % 8 {
            3 => 1,
            7 => 2,
            _ => 0,
        };
        let (_, key) =
            [first, 0, 1, 2].into_iter().find_map(|priority| self.ready[priority].pop_first())?;
        self.turn = self.turn.wrapping_add(1);
        let entry = self.entries.get_mut(&key).expect("a key that is ready has an entry");
        (entry.place, entry.first_change) = (Place::Held, None);
        let waited = now.saturating_duration_since(entry.due);
        Some(Taken { causes: std::mem::take(&mut entry.causes), key, waited })
    }

    /// Ends the hold. `again` asks for another call, which anything that came meanwhile hastens.
    pub fn release(&mut self, key: &Key, again: Option<(Causes, Instant)>, now: Instant) {
        let entry = self.entries.get_mut(key).expect("a held key has an entry");
        match again {
            None if entry.causes.is_empty() => {
                self.entries.remove(key);
                // A burst of keys does not keep its memory.
                if self.entries.is_empty() {
                    self.entries.shrink_to(16);
                }
                return;
            }
            None => {}
            Some((causes, due)) if entry.causes.is_empty() => {
                (entry.causes, entry.due) = (causes, due)
            }
            Some((causes, due)) => {
                entry.causes |= causes.without(Causes::REQUEUE);
                entry.due = entry.due.min(due);
            }
        }
        self.place(key, now);
    }

    /// Makes due every key that waits for anything but its requeue or its backoff.
    pub fn hasten_changes(&mut self, now: Instant) {
        for (_, key) in self.timers.clone() {
            let entry = self.entries.get_mut(&key).expect("a key with a timer has an entry");
            if !entry.causes.has_any(Causes::REQUEUE) {
                entry.due = now;
                self.place(&key, now);
            }
        }
    }

    /// Drops a key that is not held.
    pub fn forget(&mut self, key: &Key) {
        if let Some(place) = self.place_of(key).filter(|place| *place != Place::Held) {
            self.vacate(key, place);
            self.entries.remove(key);
        }
    }

    /// Gives a key the priority or the timer that its entry calls for.
    fn place(&mut self, key: &Key, now: Instant) {
        let entry = self.entries.get_mut(key).expect("only keys with an entry are placed");
        let ranked = [Causes::CHANGES, Causes::REQUEUE];
        let priority = ranked.iter().position(|causes| entry.causes.has_any(*causes)).unwrap_or(2);
        let new = match entry.place {
            Place::Ready { priority: current, .. } if current == priority => return,
            _ if entry.due > now => Place::Timer(entry.due),
            _ => Place::Ready { priority, arrival: self.arrivals },
        };
        let old = std::mem::replace(&mut entry.place, new);
        self.vacate(key, old);
        self.arrivals += 1;
        match new {
            Place::Ready { priority, arrival } => {
                drop(self.ready[priority].insert(arrival, key.clone()))
            }
            Place::Timer(due) => drop(self.timers.insert((due, key.clone()))),
            Place::Held => {}
        }
    }

    fn vacate(&mut self, key: &Key, place: Place) {
        match place {
            Place::Ready { priority, arrival } => drop(self.ready[priority].remove(&arrival)),
            Place::Timer(due) => drop(self.timers.remove(&(due, key.clone()))),
            Place::Held => {}
        }
    }

    pub fn place_of(&self, key: &Key) -> Option<Place> {
        self.entries.get(key).map(|entry| entry.place)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// How many keys are due.
    pub fn due(&self, now: Instant) -> usize {
        let late = self.timers.iter().take_while(|(due, _)| *due <= now).count();
        self.ready.iter().map(BTreeMap::len).sum::<usize>() + late
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn key(n: usize) -> Key {
        Key::new("", &n.to_string())
    }

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    #[test]
    fn changes_go_first_without_starving_the_rest() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        (0..100).for_each(|n| queue.add(&key(n), Causes::INITIAL, now));
        (50..100).for_each(|n| queue.add(&key(n), Causes::MODIFIED, now));
        let first = Vec::from_iter((0..16).map(|_| queue.take(now).unwrap()));
        assert_eq!(first[0].causes.names(), ["initial", "modified"]);
        assert_eq!(first.iter().filter(|taken| taken.causes == Causes::INITIAL).count(), 2);
    }

    #[test]
    fn a_debounce_waits_for_quiet_but_no_longer_than_its_limit() {
        let (mut queue, start) = (Queue::default(), Instant::now());
        let debounce = Some(Debounce { quiet: ms(100), longest: ms(250) });
        for (at, due) in [(0, 100), (90, 190), (180, 250)] {
            queue.add_change(&key(0), Causes::MODIFIED, debounce, start, start + ms(at));
            assert!(queue.take(start + ms(at)).is_none());
            assert_eq!(queue.next_timer(), Some(start + ms(due)));
        }
        assert!(queue.take(start + ms(250)).is_some());
    }

    #[test]
    fn a_change_cuts_a_backoff_short() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.add(&key(0), Causes::ADDED, now);
        queue.take(now).unwrap();
        queue.release(&key(0), Some((Causes::ADDED | Causes::REQUEUE, now + ms(1000))), now);
        assert!(queue.take(now).is_none());
        queue.add(&key(0), Causes::MODIFIED, now);
        assert_eq!(queue.take(now).unwrap().causes.names(), ["added", "modified"]);
    }

    #[test]
    fn no_key_is_lost_and_none_is_held_twice() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut queue, mut now) = (Queue::default(), Instant::now());
            let (mut owed, mut held) = (HashSet::new(), Vec::new());
            for step in 0..600 {
                let settling = step >= 400;
                now += ms(if settling { 100 } else { random.u64(..10) });
                let action = if settling { 1 + step % 2 } else { random.u8(..3).into() };
                if action == 0 {
                    let key = key(random.usize(..8));
                    let causes = random.choice([Causes::RESYNC, Causes::MODIFIED]).unwrap();
                    let wait = random.bool().then_some(Debounce { quiet: ms(20), longest: ms(50) });
                    queue.add_change(&key, causes, wait, now + ms(random.u64(..2) * 30), now);
                    owed.insert(key);
                } else if let Some(taken) = (action == 1).then(|| queue.take(now)).flatten() {
                    assert!(!held.contains(&taken.key) && !taken.causes.is_empty(), "seed {seed}");
                    assert!(owed.remove(&taken.key), "seed {seed}: called for nothing");
                    held.push(taken.key);
                } else if !held.is_empty() {
                    let key = held.swap_remove(random.usize(..held.len()));
                    let again =
                        (!settling && random.bool()).then(|| (Causes::REQUEUE, now + ms(40)));
                    queue.release(&key, again, now);
                    owed.extend(again.map(|_| key));
                }
            }
            assert!(owed.is_empty() && queue.entries.is_empty(), "seed {seed}");
        }
    }
}
