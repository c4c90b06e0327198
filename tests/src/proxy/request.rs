//! What a request to the API server asks for, and choosing requests by that.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::Value;

/// A request's verb, as RBAC sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Discovery,
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    /// A path outside `/api` and `/apis`.
    Other,
}

/// A request that reached the proxy. Parts that it lacks are empty.
#[derive(Clone)]
pub struct Request {
    pub at: Instant,
    pub verb: Verb,
    pub uri: String,
    pub group: String,
    /// The plural, without the group.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub subresource: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// `None` until it is answered.
    pub status: Option<u16>,
}

type Condition = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

/// A choice of requests. A `resource` is `PLURAL` or `PLURAL.GROUP`.
#[derive(Clone)]
pub struct Match {
    /// All must hold.
    conditions: Vec<Condition>,
    pub(super) times: usize,
}

impl Request {
    pub(super) fn parse(head: &http::request::Parts, body: Bytes) -> Self {
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query: BTreeMap<_, _> = query.into_owned().collect();
        let segments: Vec<_> = head.uri.path().split('/').filter(|s| !s.is_empty()).collect();
        let (group, rest) = match segments[..] {
            ["api", _, ref rest @ ..] => ("", rest),
            ["apis", group, _, ref rest @ ..] => (group, rest),
            ["apis", group] => (group, &[][..]),
            _ => ("", &[][..]),
        };
        let (namespace, rest) = match *rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, _, ..] => (namespace, &rest[2..]),
            _ => ("", rest),
        };
        let watch = query.get("watch").is_some_and(|value| value == "true" || value == "1");
        let verb = match head.method {
            _ if !matches!(segments[..], ["api" | "apis", ..]) => Verb::Other,
            _ if rest.is_empty() => Verb::Discovery,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if watch => Verb::Watch,
            _ if rest.len() == 1 => Verb::List,
            _ => Verb::Get,
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        Self {
            at: Instant::now(),
            verb,
            uri: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            group: group.to_owned(),
            resource: part(0),
            namespace: namespace.to_owned(),
            name: part(1),
            subresource: part(2),
            query,
            headers: head.headers.clone(),
            body,
            status: None,
        }
    }

    /// The body, or `null` if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn is_later_page(&self) -> bool {
        self.query.get("continue").is_some_and(|token| !token.is_empty())
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.map_or("unanswered".into(), |status| status.to_string());
        write!(f, "{:?} {} ({status})", self.verb, self.uri)
    }
}

impl Match {
    pub fn any() -> Self {
        Self { conditions: Vec::new(), times: usize::MAX }
    }

    pub fn discovery() -> Self {
        Self::any().verb(Verb::Discovery)
    }

    pub fn get(resource: &str) -> Self {
        Self::any().verb(Verb::Get).resource(resource)
    }

    /// Each page of a list is a request.
    pub fn list(resource: &str) -> Self {
        Self::any().verb(Verb::List).resource(resource)
    }

    pub fn watch(resource: &str) -> Self {
        Self::any().verb(Verb::Watch).resource(resource)
    }

    /// Creates, updates, patches and deletes, of Events and Leases too. Reviews store nothing, and
    /// are left out.
    pub fn writes() -> Self {
        Self::any().filter(|r| {
            matches!(r.verb, Verb::Create | Verb::Update | Verb::Patch | Verb::Delete)
                && !matches!(&*r.group, "authentication.k8s.io" | "authorization.k8s.io")
        })
    }

    pub fn verb(self, verb: Verb) -> Self {
        self.filter(move |r| r.verb == verb)
    }

    pub fn resource(self, resource: &str) -> Self {
        let (this, plural) = match resource.split_once('.') {
            Some((plural, group)) => (self.group(group), plural),
            None => (self, resource),
        };
        this.part(plural, |r| &r.resource)
    }

    pub fn group(self, group: &str) -> Self {
        self.part(group, |r| &r.group)
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.part(namespace, |r| &r.namespace)
    }

    /// The name in the path. A create has none.
    pub fn name(self, name: &str) -> Self {
        self.part(name, |r| &r.name)
    }

    pub fn subresource(self, subresource: &str) -> Self {
        self.part(subresource, |r| &r.subresource)
    }

    /// Requests without a continue token: one for each whole list.
    pub fn first_page(self) -> Self {
        self.filter(|r| !r.is_later_page())
    }

    /// Requests with a continue token.
    pub fn later_pages(self) -> Self {
        self.filter(Request::is_later_page)
    }

    pub fn filter(mut self, condition: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Limits a fault to the first `count` requests that it meets.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    pub(super) fn matches(&self, request: &Request) -> bool {
        self.conditions.iter().all(|condition| condition(request))
    }

    fn part(self, wanted: &str, part: fn(&Request) -> &String) -> Self {
        let wanted = wanted.to_owned();
        self.filter(move |r| *part(r) == wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_api_server_reads_them() {
        for (method, uri, expected) in [
            ("GET", "/apis", "Discovery ||||"),
            ("GET", "/apis/apps/v1", "Discovery apps||||"),
            ("GET", "/version", "Other ||||"),
            ("GET", "/api/v1/namespaces", "List |namespaces|||"),
            ("GET", "/api/v1/namespaces/a", "Get |namespaces||a|"),
            ("PUT", "/api/v1/namespaces/a/status", "Update |namespaces||a|status"),
            ("GET", "/api/v1/namespaces/a/pods?&watch=true", "Watch |pods|a||"),
            ("PATCH", "/apis/g/v1/namespaces/a/foos/b/status", "Patch g|foos|a|b|status"),
        ] {
            let (head, ()) =
                http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts();
            let r = Request::parse(&head, Bytes::new());
            let parts = [r.group, r.resource, r.namespace, r.name, r.subresource].join("|");
            assert_eq!(format!("{:?} {parts}", r.verb), expected, "{method} {uri}");
        }
    }
}
