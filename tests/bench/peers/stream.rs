//! Seeing the contenders' writes as they happen.

use berth_tests::Api;
use http_body_util::BodyExt;
use kube::client::Body;

/// A watch, read as text.
pub struct Stream {
    body: Body,
    unread: Vec<u8>,
}

impl Stream {
    /// Watches `resource` in the namespace of `api`, from now on.
    pub async fn open(api: &Api, resource: &str, fields: &str) -> Self {
        let path = format!("{}?fieldSelector={fields}", api.collection(resource).await);
        let list = api.request(http::Method::GET, &format!("{path}&limit=1"), None).await.json();
        let version = list["metadata"]["resourceVersion"].as_str().expect("a list has a version");
        let request = http::Request::get(format!("{path}&watch=1&resourceVersion={version}"));
        let request = request.body(Body::empty()).expect("the path is valid");
        let body = api.kube().send(request).await.expect("the watch opens").into_body();
        Self { body, unread: Vec::new() }
    }

    /// Reads up to the next event that has all of `parts`.
    pub async fn until(&mut self, parts: &[&str]) {
        loop {
            while let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let has = |part: &&str| {
                    memchr::memmem::find(&self.unread[..end], part.as_bytes()).is_some()
                };
                let found = parts.iter().all(has);
                self.unread.drain(..=end);
                if found {
                    return;
                }
            }
            let frame = tokio::time::timeout(berth_tests::seconds(120), self.body.frame()).await;
            let frame = frame.ok().flatten().and_then(Result::ok);
            let frame = frame.unwrap_or_else(|| panic!("no event came with {parts:?}"));
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}
