//! Stands in for the scheduler and the kubelets of three Nodes, each in a rack of its own.

use ::http::Method;
use berth_tests::*;

use super::values::text;

const RACK: &str = "example.com/rack";
/// A Pod that asks for no rack goes to that of its group, so that each run places it alike.
const GROUPS: [&str; 2] =
    ["leaderworkerset.sigs.k8s.io/group-index", "jobset.sigs.k8s.io/job-global-index"];

pub async fn add_nodes(api: &Api) {
    for rack in 0..3 {
        let labels = json!({RACK: format!("rack-{rack}")});
        let metadata = json!({"name": format!("node-of-rack-{rack}"), "labels": labels});
        api.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await;
    }
}

/// Takes each Pod one step further: it is bound, then it runs, and once deleted it goes.
pub async fn tend_pods(api: &Api) {
    for pod in api.list("pods").await {
        let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
        let this =
            json!({"name": metadata["name"], "resourceVersion": metadata["resourceVersion"]});
        let (method, subresource, body) = if metadata["deletionTimestamp"].is_string() {
            if metadata["deletionGracePeriodSeconds"] == 0 {
                continue;
            }
            let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
            (Method::DELETE, "", now)
        } else if spec["nodeName"].is_null() {
            let group = GROUPS.map(|label| text(&metadata["labels"][label])).concat();
            let rack =
                spec["nodeSelector"][RACK].as_str().map_or(format!("rack-{group}"), String::from);
            let target = json!({"name": format!("node-of-{rack}")});
            (Method::POST, "/binding", json!({"metadata": this, "target": target}))
        } else if pod["status"]["phase"] == "Pending" {
            let status =
                json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            (Method::PATCH, "/status", json!({"metadata": this, "status": status}))
        } else {
            continue;
        };
        let path = api.path("pods", text(&metadata["name"])).await + subresource;
        let reply = api.request(method, &path, Some(&body)).await;
        // It may have changed since the list.
        assert!([200, 201, 404, 409].contains(&reply.status), "{path}: {reply:?}");
    }
}
