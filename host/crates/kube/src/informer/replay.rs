//! Following a watch that cannot resume, and so begins by repeating every object as ADDED.
//!
//! Such a watch never tells of an object that was deleted before it began. That object is merely
//! not repeated, and nothing marks the end of the repeats, so a list has to settle the doubt.

use std::collections::HashSet;
use std::time::Duration;

use berth_model::key::Key;
use tokio::time::Instant;

/// After this silence the repeats are taken to be over.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Replay {
    /// The stored objects that this watch has not mentioned.
    missing: HashSet<Key>,
    /// It has sent something other than ADDED, which comes only after the repeats.
    is_live: bool,
    /// The last list was made for missing objects. A server that is slow to repeat, or never does,
    /// must not be listed again at once.
    waits_for_end: bool,
}

impl Replay {
    pub fn new(stored: impl IntoIterator<Item = Key>, waits_for_end: bool) -> Self {
        Self { missing: stored.into_iter().collect(), is_live: false, waits_for_end }
    }

    pub fn see(&mut self, key: &Key, is_added: bool) {
        self.missing.remove(key);
        self.is_live |= !is_added;
    }

    pub fn misses_objects(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Whether the store holds all that happened before the watch was asked for.
    pub fn has_caught_up(&self) -> bool {
        self.is_live && !self.misses_objects()
    }

    /// When to give up on the missing objects and list, if no event comes after the one at `heard`.
    pub fn deadline(&self, heard: Instant) -> Option<Instant> {
        let pause = if self.is_live { Duration::ZERO } else { PAUSE };
        (self.misses_objects() && !self.waits_for_end).then_some(heard + pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_not_repeated_is_in_doubt_once_the_repeats_are_over() {
        let (now, [a, b]) = (Instant::now(), ["a", "b"].map(|name| Key::new("", name)));
        let mut replay = Replay::new([a.clone(), b.clone()], false);
        replay.see(&a, true);
        assert_eq!(replay.deadline(now), Some(now + PAUSE));
        replay.see(&a, false);
        assert_eq!((replay.deadline(now), replay.has_caught_up()), (Some(now), false));
        assert_eq!(Replay::new([b], true).deadline(now), None);
    }

    #[test]
    fn repeats_alone_do_not_show_that_no_new_object_is_to_come() {
        let a = Key::new("", "a");
        let mut replay = Replay::new([a.clone()], false);
        replay.see(&a, true);
        assert_eq!((replay.deadline(Instant::now()), replay.has_caught_up()), (None, false));
        replay.see(&a, false);
        assert!(replay.has_caught_up());
    }
}
