//! Reading a list page by page, with the server at work on one page ahead.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::object::Object;
use super::spec::Spec;
use super::wire::{Items, ListMetadata, Page};
use crate::cluster::{Cluster, Failure, Response};

/// Pages are sized to about this many bytes, so that large objects do not burden the server.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE: usize = 250;
const LARGEST_PAGE: usize = 500;

pub struct Pages<'a> {
    cluster: &'a Arc<Cluster>,
    spec: &'a Spec,
    timeout: Duration,
    /// The objects to a page, once a page has shown their size.
    limit: Option<usize>,
    /// Absent after the last page. Its body waits in the connection until its turn.
    coming: Option<AbortOnDropHandle<Result<Response, Failure>>>,
    reading: Option<Reading>,
    items: Items,
}

/// The page that is arriving, and how much of it has.
struct Reading {
    response: Response,
    bytes: usize,
    items: usize,
}

pub struct Batch {
    pub items: Vec<Object>,
    pub end_of_page: Option<ListMetadata>,
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Arc<Cluster>, spec: &'a Spec, timeout: Duration) -> Self {
        let (limit, coming, reading, items) = Default::default();
        let mut pages = Self { cluster, spec, timeout, limit, coming, reading, items };
        pages.ask("");
        pages
    }

    pub async fn next(&mut self) -> Result<Option<Batch>, Failure> {
        let mut page = match self.reading.take() {
            Some(page) => page,
            None => {
                let Some(coming) = self.coming.take() else { return Ok(None) };
                Reading {
                    response: coming.await.map_err(Failure::unreachable)??,
                    bytes: 0,
                    items: 0,
                }
            }
        };
        while let Some(chunk) = page.response.chunk(self.timeout).await? {
            if let Some(next) =
                self.limit.filter(|_| page.bytes == 0).and_then(|_| Page::peek_next(&chunk))
            {
                self.ask(&next);
            }
            let items = self.items.feed(&chunk, self.spec.form())?;
            (page.bytes, page.items) = (page.bytes + chunk.len(), page.items + items.len());
            if !items.is_empty() {
                self.reading = Some(page);
                return Ok(Some(Batch { items, end_of_page: None }));
            }
        }
        let Page { items, metadata } = self.items.finish(self.spec.form())?;
        let fitting = PAGE_BYTES * (page.items + items.len()).max(1) / page.bytes;
        self.limit = Some(fitting.clamp(10, LARGEST_PAGE));
        drop(page);
        if self.coming.is_none() && !metadata.next.is_empty() {
            self.ask(&metadata.next);
            // The request goes out before this thread is busy with the page.
            tokio::task::yield_now().await;
        }
        Ok(Some(Batch { items, end_of_page: Some(metadata) }))
    }

    fn ask(&mut self, next: &str) {
        let request = self.spec.list(self.limit.unwrap_or(FIRST_PAGE), next);
        let (cluster, request) = (self.cluster.clone(), request.timeout(self.timeout));
        let sent = tokio::spawn(async move { cluster.send(&request).await });
        self.coming = Some(AbortOnDropHandle::new(sent));
    }
}
