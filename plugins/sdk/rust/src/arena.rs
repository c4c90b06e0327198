//! An allocator for short calls.
//!
//! Growing a fresh instance's memory costs the host more than a typical reconcile does. So the first
//! allocations come from a block that the instance starts with, and only the rest from the heap.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const SIZE: usize = 128 << 10;

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ARENA: Arena = Arena::new();

struct Arena {
    block: UnsafeCell<[u8; SIZE]>,
    /// Everything from this offset on is free. Only the newest allocation is ever given back.
    used: AtomicUsize,
}

// SAFETY: a part of the block is reached only by whoever moved `used` past it.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self { block: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) }
    }

    fn base(&self) -> *mut u8 {
        self.block.get().cast()
    }

    /// None for memory from the heap.
    fn offset(&self, pointer: *mut u8) -> Option<usize> {
        Some(pointer.addr().wrapping_sub(self.base().addr())).filter(|offset| *offset < SIZE)
    }

    /// Fails unless `from` is where the free part begins.
    fn move_end(&self, from: usize, to: usize) -> bool {
        to <= SIZE && self.used.compare_exchange(from, to, AcqRel, Acquire).is_ok()
    }
}

// SAFETY: allocations are aligned, lie within the block or come from `System`, and never overlap.
// A layout's size is at most `isize::MAX`, so the sums cannot wrap.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let used = self.used.load(Acquire);
        let padding = (self.base().addr() + used).wrapping_neg() & (layout.align() - 1);
        if self.move_end(used, (used + padding).saturating_add(layout.size())) {
            return self.base().wrapping_add(used + padding);
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        match self.offset(pointer) {
            Some(offset) => drop(self.move_end(offset + layout.size(), offset)),
            // SAFETY: what is not from the block is from `System`.
            None => unsafe { System.dealloc(pointer, layout) },
        }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = self.offset(pointer) else {
            // SAFETY: as in `dealloc`.
            return unsafe { System.realloc(pointer, layout, size) };
        };
        if self.move_end(offset + layout.size(), offset + size) || size <= layout.size() {
            return pointer;
        }
        // SAFETY: the caller promises that `size` makes a valid layout, and it is the larger.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(pointer, layout.size());
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_are_aligned_and_keep_their_bytes_within_the_block_and_past_it() {
        for seed in 0..20 {
            let (arena, mut random) = (Arena::new(), fastrand::Rng::with_seed(seed));
            let (mut live, mut places) = (Vec::<(*mut u8, Layout, u8)>::new(), [0, 0]);
            for _ in 0..1000 {
                let (size, mark) = (random.usize(1..2000), random.u8(..));
                let at = live.len().saturating_sub(random.usize(1..4));
                let old = (random.bool() && at < live.len()).then(|| live.remove(at));
                let align = old.map_or(1 << random.u8(..8), |(_, layout, _)| layout.align());
                let layout = Layout::from_size_align(size, align).unwrap();
                // SAFETY: each pointer is used with its layout, and only until it is given back.
                unsafe {
                    let holds = |pointer, size, mark| {
                        std::slice::from_raw_parts(pointer, size).iter().all(|it| *it == mark)
                    };
                    let pointer = match old {
                        Some((pointer, old, mark)) if random.bool() => {
                            assert!(holds(pointer, old.size(), mark), "seed {seed}");
                            arena.dealloc(pointer, old);
                            continue;
                        }
                        Some((pointer, old, mark)) => {
                            let pointer = arena.realloc(pointer, old, size);
                            assert!(holds(pointer, old.size().min(size), mark), "seed {seed}");
                            pointer
                        }
                        None => arena.alloc(layout),
                    };
                    assert!(pointer.addr().is_multiple_of(align), "seed {seed}");
                    pointer.write_bytes(mark, size);
                    places[usize::from(arena.offset(pointer).is_some())] += 1;
                    live.push((pointer, layout, mark));
                }
            }
            assert!(places[0] > 0 && places[1] > 0);
        }
    }
}
