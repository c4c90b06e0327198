//! Paging through the keys that are failing now.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use berth_model::history::{FailingKey, KeyPosition};
use http::Uri;
use serde::{Deserialize, Serialize};

use super::{Source, parameters};

const DEFAULT_LIMIT: usize = 100;
/// The most keys of a page.
pub const MAX_LIMIT: usize = 500;

#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Asks for the next page, if there is one.
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

pub struct Query {
    pub plugin: Option<String>,
    /// In lower case.
    search: String,
    limit: usize,
    after: KeyPosition,
}

impl Query {
    /// An empty parameter counts as absent.
    pub fn parse(uri: &Uri) -> Result<Self, &'static str> {
        let given = |name| parameters(uri, name).next().filter(|value| !value.is_empty());
        let limit = given("limit").map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok());
        let after = given("continue").map_or(Some(KeyPosition::default()), |it| decode(&it));
        Ok(Self {
            plugin: given("plugin"),
            search: given("search").unwrap_or_default().to_lowercase(),
            limit: limit
                .filter(|it| *it > 0)
                .ok_or("limit must be a number above 0")?
                .min(MAX_LIMIT),
            after: after
                .ok_or("continue must be as the page before gave it; leave it out to start over")?,
        })
    }

    /// A token is only a place in the order. So it never expires, and a key that fails throughout
    /// is on exactly one page, whatever becomes of the others.
    pub fn page(&self, source: &dyn Source) -> Page<FailingKey> {
        let plugin = self.plugin.clone().unwrap_or_default();
        let after = self.after.clone().max(KeyPosition { plugin, ..KeyPosition::default() });
        let mut keys = source
            .failing_keys(after)
            .take_while(|it| self.plugin.as_ref().is_none_or(|name| *name == it.plugin))
            .filter(|it| self.finds(it));
        let items = Vec::from_iter(keys.by_ref().take(self.limit));
        let has_more = items.len() == self.limit && keys.next().is_some();
        Page { next: items.last().filter(|_| has_more).map(|it| encode(&it.position())), items }
    }

    /// A plugin is also found by the name of its check.
    fn finds(&self, FailingKey { plugin, controller, key, .. }: &FailingKey) -> bool {
        self.search.strip_prefix("plugin-").is_some_and(|rest| plugin.starts_with(rest))
            || key.to_lowercase().contains(&self.search)
            || format!("{plugin}/{controller}").to_lowercase().contains(&self.search)
    }
}

fn encode(position: &KeyPosition) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(position).expect("it has only strings"))
}

fn decode(token: &str) -> Option<KeyPosition> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::examples::{Fixed, failing};

    fn page(source: &Fixed, query: &str) -> (Vec<String>, Option<String>) {
        let Page { items, next } =
            Query::parse(&format!("/?{query}").parse().unwrap()).unwrap().page(source);
        (items.iter().map(|it| format!("{} {}", it.plugin, it.key)).collect(), next)
    }

    #[test]
    fn a_key_that_keeps_failing_is_on_one_page_though_others_are_mended() {
        let (first, next) = page(&Fixed(failing(&[("a", 3), ("b", 1)])), "limit=2");
        assert_eq!(first, ["a shop/k0000", "a shop/k0001"]);
        let mut later = failing(&[("a", 3), ("b", 1)]);
        later.plugins[0].failing.drain(..2);
        let (second, next) = page(&Fixed(later), &format!("limit=2&continue={}", next.unwrap()));
        assert_eq!((second, next), (vec!["a shop/k0002".into(), "b shop/k0000".into()], None));
    }

    #[test]
    fn a_page_is_bounded_and_can_be_narrowed() {
        let source = Fixed(failing(&[("a", 600), ("ab", 2), ("b", 1)]));
        let count = |query| page(&source, query).0.len();
        assert_eq!(["", "limit=", "limit=9999"].map(count), [100, 100, MAX_LIMIT]);
        assert_eq!(["plugin=ab", "plugin=ab&search=1", "plugin=c"].map(count), [2, 1, 0]);
        assert_eq!(["search=K0001", "search=plugin-b", "search=ab%2Fmain"].map(count), [2, 1, 2]);
    }
}
