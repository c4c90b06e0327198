//! Measures the host against its own targets, and prints a Markdown table.
//!
//! The arguments name the groups to run; with none, all run. Each checks that the work was done.

mod authoring;
mod cache;
mod growth;
mod members;
mod releases;
mod serving;
mod sharing;
mod table;
mod tenants;

use std::pin::Pin;

type Group = (&'static str, fn() -> Pin<Box<dyn Future<Output = ()>>>);

const GROUPS: [Group; 14] = [
    ("cache", || Box::pin(cache::pods())),
    ("replicate", || Box::pin(cache::replication())),
    ("selectors", || Box::pin(tenants::selectors())),
    ("greed", || Box::pin(tenants::greed())),
    ("plugins", || Box::pin(growth::plugins())),
    ("keys", || Box::pin(growth::keys())),
    ("reload", || Box::pin(sharing::reload())),
    ("releases", || Box::pin(releases::among_many())),
    ("loops", || Box::pin(sharing::beside_loops())),
    ("takeover", || Box::pin(sharing::takeover())),
    ("members", || Box::pin(members::hundred())),
    ("handler", || Box::pin(serving::look_ups())),
    ("wait", || Box::pin(serving::wait())),
    ("save", || Box::pin(authoring::save())),
];

#[tokio::main]
async fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let names = GROUPS.map(|(name, _)| name);
    assert!(chosen.iter().all(|name| names.contains(&&**name)), "the groups are {names:?}");
    table::head();
    for (name, group) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            group().await;
        }
    }
}
