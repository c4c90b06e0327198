//! Shares the cores among guests that compute for longer than a tick.
//!
//! Such guests wait here and not in the runtime's queue, which thus stays short for calls that
//! have just begun or had an answer. The order is start-time fair queueing by plugin: more
//! workers buy no more turns, and a plugin that has been quiet goes first for a while.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// The turns by which a quiet plugin may be ahead of the busy ones.
const CREDIT: u64 = 50;

/// A fixed number of turns, and the guests that wait for one.
pub struct Turns(Mutex<Queue>);

struct Queue {
    free: usize,
    /// The highest place that has been served.
    served: u64,
    arrivals: u64,
    /// By place, then by arrival. Empty unless `free` is 0.
    waiting: BTreeMap<(u64, u64), oneshot::Sender<Turn>>,
}

/// One plugin's standing in the queue.
pub struct Share {
    turns: Arc<Turns>,
    /// The place of its next request. Changed only under the queue's lock.
    next: AtomicU64,
}

/// Leave to compute until the next tick. Dropping it passes it on.
pub struct Turn(Option<Arc<Turns>>);

impl Turns {
    pub fn new(count: usize) -> Arc<Self> {
        let queue = Queue { free: count, served: 0, arrivals: 0, waiting: BTreeMap::new() };
        Arc::new(Self(Mutex::new(queue)))
    }

    pub fn share(self: &Arc<Self>) -> Share {
        Share { turns: self.clone(), next: AtomicU64::new(0) }
    }

    fn hand_out(self: &Arc<Self>, queue: &mut Queue) {
        while queue.free > 0
            && let Some(((place, _), waiter)) = queue.waiting.pop_first()
        {
            match waiter.send(Turn(Some(self.clone()))) {
                Ok(()) => {
                    queue.free -= 1;
                    queue.served = queue.served.max(place);
                }
                // Its drop would take the lock that is held here.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

impl Share {
    /// Whether guests wait for turns, and this plugin has asked for more than its part so far.
    pub fn is_spent(&self) -> bool {
        let queue = self.turns.0.lock();
        !queue.waiting.is_empty() && self.next.load(Relaxed) > queue.served
    }

    /// Joins the queue at once. Dropping the receiver leaves it.
    pub fn ask(&self) -> oneshot::Receiver<Turn> {
        let (sender, receiver) = oneshot::channel();
        let mut queue = self.turns.0.lock();
        let place = self.next.load(Relaxed).max(queue.served.saturating_sub(CREDIT));
        self.next.store(place + 1, Relaxed);
        queue.arrivals += 1;
        let arrival = queue.arrivals;
        queue.waiting.insert((place, arrival), sender);
        self.turns.hand_out(&mut queue);
        receiver
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(turns) = self.0.take() {
            let mut queue = turns.0.lock();
            queue.free += 1;
            turns.hand_out(&mut queue);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets guests of these plugins compute for `ticks`, and counts the turns of each.
    fn compete(guests: &[&Share], ticks: usize) -> Vec<usize> {
        let mut asked: Vec<_> = guests.iter().map(|share| share.ask()).collect();
        let mut counts = vec![0; guests.len()];
        for _ in 0..ticks {
            let served = |(at, asked): (usize, &mut oneshot::Receiver<Turn>)| {
                Some((at, asked.try_recv().ok()?))
            };
            let (at, _turn) = asked.iter_mut().enumerate().find_map(served).unwrap();
            counts[at] += 1;
            asked[at] = guests[at].ask();
        }
        counts
    }

    #[test]
    fn more_workers_buy_no_more_turns() {
        let turns = Turns::new(1);
        let (many, one) = (turns.share(), turns.share());
        let counts = compete(&[&many, &many, &many, &many, &one], 400);
        assert!((195..=205).contains(&counts[4]), "{counts:?}");
    }

    #[test]
    fn a_quiet_plugin_goes_first_but_not_for_ever() {
        let turns = Turns::new(1);
        let (busy, quiet) = (turns.share(), turns.share());
        compete(&[&busy], 1000);
        assert_eq!(compete(&[&busy, &quiet], 30), [1, 29]);
        assert!(compete(&[&busy, &quiet], 100)[0] > 30);
    }

    #[test]
    fn a_share_is_spent_only_while_its_plugin_crowds_the_queue() {
        let turns = Turns::new(1);
        let (busy, quiet) = (turns.share(), turns.share());
        compete(&[&busy], 100);
        assert!(!busy.is_spent());
        let _asked = [busy.ask(), busy.ask()];
        assert!(busy.is_spent() && !quiet.is_spent());
    }

    #[test]
    fn a_guest_that_is_cancelled_loses_no_turn() {
        let share = Turns::new(1).share();
        let (served, waiting, mut last) = (share.ask(), share.ask(), share.ask());
        assert!(last.try_recv().is_err());
        drop(waiting);
        drop(served);
        assert!(last.try_recv().is_ok());
    }
}
