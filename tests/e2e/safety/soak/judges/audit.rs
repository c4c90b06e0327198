//! The host's writes, as the API server logged them.

use berth_tests::*;
use jiff::Timestamp;

use crate::safety::soak::owner::Place;
use crate::safety::soak::plugins::TESTIMONY;

pub struct Write {
    pub at: Timestamp,
    pub verb: String,
    pub place: Place,
    pub succeeded: bool,
    /// Only of the witness's testimony.
    pub body: Value,
}

/// A control plane whose audit log has only what the judges read, and is never rotated.
/// The host is the only service account that makes requests.
pub fn options(scratch: &Scratch) -> Options {
    let testimony =
        json!([{"group": "", "resources": ["configmaps"], "resourceNames": [TESTIMONY]}]);
    let accounts = ["system:serviceaccounts"];
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "Request", "userGroups": accounts, "verbs": ["patch"], "resources": testimony},
            {"level": "Metadata", "userGroups": accounts, "verbs": ["delete", "deletecollection"]},
        ],
    });
    let path = scratch.path().join("audit-policy.json");
    write_atomically(&path, policy.to_string());
    let api_server_flags = vec![
        format!("--audit-policy-file={}", path.display()),
        "--audit-log-maxsize=100000".into(),
    ];
    Options { audit: true, api_server_flags, ..Options::default() }
}

pub async fn writes_by(cluster: &Cluster, username: &str) -> Vec<Write> {
    let events = cluster.audit_events().await.into_iter();
    events.filter(|event| event["user"]["username"] == username).map(Write::from).collect()
}

impl From<Value> for Write {
    fn from(mut event: Value) -> Self {
        let body = event["requestObject"].take();
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let resource = format!("{}.{}", text("/objectRef/resource"), text("/objectRef/apiGroup"));
        let (namespace, name) = (text("/objectRef/namespace"), text("/objectRef/name"));
        Self {
            at: text("/requestReceivedTimestamp").parse().expect("an audit event has a time"),
            verb: text("/verb").into(),
            place: Place::new(resource.trim_end_matches('.'), namespace, name),
            succeeded: event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300),
            body,
        }
    }
}
