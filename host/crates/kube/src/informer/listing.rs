//! Reading a list page by page, with the server at work on one page ahead.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::spec::Spec;
use super::wire::Page;
use crate::cluster::{Cluster, Failure, Response};

/// Pages are sized to about this many bytes, so that large objects do not make a peak.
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
    body: Vec<u8>,
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Arc<Cluster>, spec: &'a Spec, timeout: Duration) -> Self {
        let mut pages =
            Self { cluster, spec, timeout, limit: None, coming: None, body: Vec::new() };
        pages.ask("");
        pages
    }

    pub async fn next(&mut self) -> Result<Option<Page>, Failure> {
        let Some(coming) = self.coming.take() else { return Ok(None) };
        let mut response = coming.await.map_err(Failure::unreachable)??;
        self.body.clear();
        if let Some(start) = response.chunk(self.timeout).await? {
            self.body.extend_from_slice(&start);
            if let Some(next) = self.limit.and_then(|_| Page::peek_next(&start)) {
                self.ask(&next);
            }
            response.read_into(&mut self.body).await?;
        }
        let page = Page::parse(&self.body, self.spec.form())?;
        let fitting = PAGE_BYTES * page.items.len().max(1) / self.body.len();
        self.limit = Some(fitting.clamp(10, LARGEST_PAGE));
        if self.coming.is_none() && !page.metadata.next.is_empty() {
            self.ask(&page.metadata.next);
            // The request goes out before this thread is busy with the page.
            tokio::task::yield_now().await;
        }
        Ok(Some(page))
    }

    fn ask(&mut self, next: &str) {
        let request = self.spec.list(self.limit.unwrap_or(FIRST_PAGE), next);
        let (cluster, request) = (self.cluster.clone(), request.timeout(self.timeout));
        let sent = tokio::spawn(async move { cluster.send(&request).await });
        self.coming = Some(AbortOnDropHandle::new(sent));
    }
}
