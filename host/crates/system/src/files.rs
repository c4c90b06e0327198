//! Sharing out the files that the process may have open, so that it always has some of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The streams that share one connection. RFC 9113 advises servers to allow at least 100.
pub const STREAMS: u64 = 96;
/// The least that is kept for probes, the Lease, modules and requests to API servers.
const KEPT_BACK: u64 = 128;
/// An account may hold this many times what is still free, so that some is left for the next.
const GREED: u64 = 8;

/// Raises the soft limit on open files to the hard one, where the system allows that.
pub fn raise_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}

/// The files that may be spent on plugins, counted in streams.
#[derive(Clone)]
pub struct Files {
    limit: u64,
    free: Arc<AtomicU64>,
}

/// What one plugin holds of them.
#[derive(Clone)]
pub struct Account {
    files: Files,
    held: Arc<AtomicU64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Socket,
    /// Of a connection that is shared.
    Stream,
}

/// Dropping it gives it back.
pub struct Held {
    account: Account,
    pub of: Use,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the plugin has its share of the host's {0} open files; raise the hard limit on them, or have \
     the plugin do less at once"
)]
pub struct Exhausted(u64);

impl Files {
    pub fn of_process() -> Self {
        Self::new(getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into()))
    }

    pub fn new(limit: u64) -> Self {
        let spare = limit - (limit / 8).max(KEPT_BACK).min(limit / 2);
        Self { limit, free: Arc::new(spare.saturating_mul(STREAMS).into()) }
    }

    pub fn account(&self) -> Account {
        Account { files: self.clone(), held: Arc::default() }
    }
}

impl Use {
    fn streams(self) -> u64 {
        if self == Self::Socket { STREAMS } else { 1 }
    }
}

impl Account {
    pub fn take(&self, of: Use) -> Result<Held, Exhausted> {
        let held = self.held.load(Relaxed);
        let take = |free: u64| free.checked_sub(of.streams()).filter(|left| held / GREED <= *left);
        self.files
            .free
            .try_update(Relaxed, Relaxed, take)
            .map_err(|_| Exhausted(self.files.limit))?;
        self.held.fetch_add(of.streams(), Relaxed);
        Ok(Held { account: self.clone(), of })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.account.held.fetch_sub(self.of.streams(), Relaxed);
        self.account.files.free.fetch_add(self.of.streams(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_account_leaves_some_to_the_next_and_half_to_the_host() {
        let files = Files::new(256);
        let all = |of| {
            let account = files.account();
            Vec::from_iter(std::iter::from_fn(|| account.take(of).ok()))
        };
        let (first, second) = (all(Use::Socket), all(Use::Socket));
        assert!(first.len() > 100 && second.len() > 10 && first.len() + second.len() <= 128);
        drop((first, second));
        assert!(all(Use::Stream).len() > 10_000);
    }
}
