//! The checks that the parts of a descriptor share.

use std::fmt::Display;

use super::Reach;
use crate::kind::{Kind, is_tunnel};
use crate::{name, text};

/// The most entries in any list of a descriptor.
const MAX_ITEMS: usize = 256;

pub fn reach(
    kind: Result<Kind, impl Display>,
    cluster_scoped: bool,
    namespaces: Option<Vec<String>>,
    members: bool,
) -> Result<Reach, String> {
    let kind = kind.map_err(|error| error.to_string())?;
    // A list that config happened to leave empty must not widen the plugin's reach.
    let is_empty = namespaces.as_ref().is_some_and(Vec::is_empty);
    require(!is_empty, "namespaces is empty; name some, or leave it out to mean all")?;
    let namespaces = namespaces.unwrap_or_default();
    require(!cluster_scoped || namespaces.is_empty(), "a cluster-scoped kind has no namespaces")?;
    let mut namespaces =
        each("namespaces", namespaces, |name| dns_label("namespace", &name).map(|()| name))?;
    namespaces.sort();
    namespaces.dedup();
    Ok(Reach { kind, cluster_scoped, namespaces, members })
}

pub fn subresource(name: &str) -> Result<(), String> {
    dns_label("subresource", name)?;
    require(!is_tunnel(name), format_args!("plugins cannot use {name}; see allow.http"))
}

/// Checks a list's items, and puts the place before an error.
pub fn each<A, B>(
    field: &str,
    items: Vec<A>,
    check: impl Fn(A) -> Result<B, String>,
) -> Result<Vec<B>, String> {
    require(items.len() <= MAX_ITEMS, format_args!("{field} has more than {MAX_ITEMS} entries"))?;
    let place = |at, error: String| format!("{field}[{at}]: {}", text::clip(&error, 512));
    items.into_iter().enumerate().map(|(at, item)| check(item).map_err(|e| place(at, e))).collect()
}

pub fn distinct<'a>(
    field: &str,
    mut names: impl Iterator<Item = &'a String>,
) -> Result<(), String> {
    let mut seen = std::collections::BTreeSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("{field}: {:?} stands twice", text::clip(name, 512))),
        None => Ok(()),
    }
}

pub fn parse<T: std::str::FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{field}: {error}"))
}

pub fn dns_label(field: &str, text: &str) -> Result<(), String> {
    let shown = text::clip(text, 80);
    require(name::is_dns_label(text), format_args!("{field} {shown:?} must be {}", name::DNS_LABEL))
}

pub fn require(holds: bool, otherwise: impl Display) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_string()) }
}
