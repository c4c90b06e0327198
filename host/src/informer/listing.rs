//! Reading a list page by page. The server works on each page while the one before is stored.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::spec::Spec;
use super::wire::Page;
use crate::cluster::{Cluster, Failure};

/// Pages are sized to about this many bytes, so that large objects do not make a peak.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE: usize = 250;
const LARGEST_PAGE: usize = 500;

pub struct Pages<'a> {
    cluster: &'a Arc<Cluster>,
    spec: &'a Spec,
    patience: Duration,
    /// Absent after the last page.
    coming: Option<AbortOnDropHandle<Result<Vec<u8>, Failure>>>,
}

impl<'a> Pages<'a> {
    pub fn new(cluster: &'a Arc<Cluster>, spec: &'a Spec, patience: Duration) -> Self {
        let mut pages = Self { cluster, spec, patience, coming: None };
        pages.ask(FIRST_PAGE, "", Vec::new());
        pages
    }

    pub async fn next(&mut self) -> Result<Option<Page>, Failure> {
        let Some(coming) = self.coming.take() else { return Ok(None) };
        let body = coming.await.map_err(Failure::unreachable)??;
        let page = Page::parse(&body, self.spec.form())?;
        if !page.metadata.next.is_empty() {
            let limit = (PAGE_BYTES * page.items.len().max(1) / body.len()).clamp(10, LARGEST_PAGE);
            self.ask(limit, &page.metadata.next, body);
            // The request goes out before this thread is busy with the page.
            tokio::task::yield_now().await;
        }
        Ok(Some(page))
    }

    fn ask(&mut self, limit: usize, next: &str, mut body: Vec<u8>) {
        let (cluster, request) =
            (self.cluster.clone(), self.spec.list(limit, next).patience(self.patience));
        body.clear();
        self.coming = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            cluster.send(&request).await?.read_into(&mut body).await?;
            Ok(body)
        })));
    }
}
