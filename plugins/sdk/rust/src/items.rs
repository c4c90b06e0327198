//! Lists, fetched a page at a time.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use crate::{Raw, Result};

pub(crate) struct Page {
    pub items: Vec<String>,
    pub next: Option<String>,
}

type Fetch = Box<dyn FnMut(Option<String>) -> Result<Page>>;

/// The objects of a list. Pages are fetched and objects decoded only as the iterator reaches them.
///
/// An item is an error if a page could not be fetched, which ends the list, or if that one object
/// could not be decoded.
#[must_use = "nothing is read until the list is iterated"]
pub struct Items<T> {
    pages: Pages,
    decodes_to: PhantomData<fn() -> T>,
}

struct Pages {
    /// `None` once the last page has been fetched.
    fetch: Option<Fetch>,
    next: Option<String>,
    page: std::vec::IntoIter<String>,
}

impl Iterator for Pages {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(item) = self.page.next() {
                return Some(Ok(item));
            }
            // Free the old page's buffer before the host asks for room for the next.
            self.page = Vec::new().into_iter();
            let mut fetch = self.fetch.take()?;
            match fetch(self.next.take()) {
                Ok(Page { items, next }) => {
                    self.fetch = next.is_some().then_some(fetch);
                    self.next = next;
                    self.page = items.into_iter();
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl<T> Items<T> {
    pub(crate) fn new(fetch: Fetch) -> Self {
        let pages = Pages { fetch: Some(fetch), next: None, page: Vec::new().into_iter() };
        Self { pages, decodes_to: PhantomData }
    }

    /// The objects, not decoded. An error always means that the list is incomplete.
    pub fn raw(self) -> impl Iterator<Item = Result<Raw<T>>> {
        self.pages.map(|json| json.map(Raw::new))
    }
}

impl<T: DeserializeOwned> Items<T> {
    /// All the objects, or the first error.
    pub fn to_vec(self) -> Result<Vec<T>> {
        self.collect()
    }

    /// Leaves out objects that cannot be decoded, with a warning in the log, so that one odd
    /// object does not fail a key that serves many. An error always means that the list is
    /// incomplete.
    pub fn skip_undecodable(self) -> impl Iterator<Item = Result<T>> {
        self.raw().filter_map(|raw| match raw.map(|raw| raw.decode()) {
            Ok(Err(error)) => {
                crate::warn!("skipping an object: {error}");
                None
            }
            other => Some(other.flatten()),
        })
    }
}

impl<T: DeserializeOwned> Iterator for Items<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.pages.next()?.and_then(|json| crate::decode::object(&json)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    /// Serves the pages in turn, and fails when asked for one more.
    fn items(pages: &'static [&[&str]], complete: bool) -> Items<u8> {
        Items::new(Box::new(move |token| {
            let index: usize = token.map_or(0, |token| token.parse().unwrap());
            let page = pages.get(index).ok_or_else(|| Error::new("no such page"))?;
            let last = complete && index + 1 == pages.len();
            let items = page.iter().map(|item| item.to_string()).collect();
            Ok(Page { items, next: (!last).then(|| (index + 1).to_string()) })
        }))
    }

    #[test]
    fn pages_are_joined_even_across_an_empty_one() {
        assert_eq!(items(&[&["1", "2"], &[], &["3"]], true).to_vec().unwrap(), [1, 2, 3]);
    }

    #[test]
    fn a_page_is_not_fetched_before_it_is_needed() {
        let first: Result<Vec<_>> = items(&[&["1", "2"]], false).take(2).collect();
        assert_eq!(first.unwrap(), [1, 2]);
    }

    #[test]
    fn skipping_drops_a_bad_object_but_not_a_failed_page() {
        let seen: Vec<_> = items(&[&["1", "{}", "3"]], false)
            .skip_undecodable()
            .map(|item| item.map_err(|error| error.to_string()))
            .collect();
        assert_eq!(seen, [Ok(1), Ok(3), Err("no such page".into())]);
    }
}
