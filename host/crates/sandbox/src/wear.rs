//! When a reused instance has served long enough. Its memory never shrinks, so a leak or a heap that
//! fragments would one day fail a call that a fresh instance could serve.

/// For what grows outside its memory.
const MOST_CALLS: u32 = 10_000;

#[derive(Default)]
pub struct Wear {
    calls: u32,
    /// Its bytes after its first call, and after its last.
    first: u64,
    last: u64,
}

impl Wear {
    /// Counts a call that left it with `memory` of `limit`. Says whether it may serve another.
    pub fn outlasts(&mut self, memory: u64, limit: u64) -> bool {
        if self.calls == 0 {
            (self.first, self.last) = (memory, memory);
        }
        self.calls += 1;
        let growth = memory.saturating_sub(std::mem::replace(&mut self.last, memory));
        let (grown, left) = (memory.saturating_sub(self.first), limit.saturating_sub(memory));
        self.calls < MOST_CALLS && grown <= left && 2 * growth <= left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_leak_of_any_size_is_recycled_before_it_meets_the_limit() {
        for (start, leak) in
            (0..64).flat_map(|start| (1..=64 - start).map(move |leak| (start, leak)))
        {
            let (mut wear, mut memory) = (Wear::default(), start + leak);
            // One call says nothing of growth, so only leaks that fit twice can be foreseen.
            while start + 2 * leak <= 64 && wear.outlasts(memory, 64) {
                memory += leak;
                assert!(memory <= 64, "{start} + {leak} a call");
            }
        }
    }

    #[test]
    fn a_large_instance_that_does_not_grow_is_kept_for_long() {
        let mut wear = Wear::default();
        assert_eq!((0..).take_while(|_| wear.outlasts(63, 64)).count(), 9_999);
    }
}
