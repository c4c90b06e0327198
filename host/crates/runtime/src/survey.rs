//! Loading plugins once, with no cluster.

use std::collections::BTreeMap;

use berth_sandbox::Sandbox;
use futures_util::StreamExt;

use crate::fault::Fault;
use crate::load::{Loaded, load};
use crate::source::Listing;

/// Each holds its module's bytes while it waits for the compiler.
const AT_ONCE: usize = 4;

pub struct Survey {
    /// Each plugin as `berth run` would run it, or why that would refuse it.
    pub plugins: BTreeMap<String, Result<Loaded, Fault>>,
    /// Faults that belong to no plugin.
    pub problems: Vec<String>,
    /// For each file that nothing uses, a warning.
    pub unused: Vec<String>,
}

impl Survey {
    /// Compiles, describes and authorises.
    pub async fn of(sandbox: &Sandbox, listing: Listing, require_grants: bool) -> Self {
        let loads = futures_util::stream::iter(listing.plugins).map(|(name, release)| async move {
            let loaded = load(sandbox, &name, &release).await;
            let granted = |mut it: Loaded| it.authorise(&release, require_grants, true).map(|_| it);
            (name, loaded.and_then(granted))
        });
        Self {
            plugins: loads.buffer_unordered(AT_ONCE).collect().await,
            problems: listing.problems,
            unused: listing.unused,
        }
    }
}
