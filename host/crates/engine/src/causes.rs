//! Why a key is called.

use std::ops::{BitOr, BitOrAssign};

/// A set of causes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Causes(u8);

impl Causes {
    pub const INITIAL: Self = Self(1);
    pub const ADDED: Self = Self(1 << 1);
    pub const MODIFIED: Self = Self(1 << 2);
    pub const DELETED: Self = Self(1 << 3);
    pub const DEPENDENCY: Self = Self(1 << 4);
    pub const RESYNC: Self = Self(1 << 5);
    pub const REQUEUE: Self = Self(1 << 6);
    /// Those that stand for a real change.
    pub const CHANGES: Self = Self(0b1_1110);

    pub const NAMES: [&'static str; 7] =
        ["initial", "added", "modified", "deleted", "dependency", "resync", "requeue"];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().position(|known| *known == name).map(|bit| Self(1 << bit))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has_any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    pub fn without(self, these: Self) -> Self {
        Self(self.0 & !these.0)
    }

    pub fn names(self) -> Vec<&'static str> {
        let held = Self::NAMES.into_iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        held.map(|(_, name)| name).collect()
    }
}

impl BitOr for Causes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Causes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
