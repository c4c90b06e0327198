//! Admission and conversion, as the API server calls them.

use berth_tests::http::{HeaderMap, Method, Request};
use berth_tests::*;

use crate::language::{Language, PLUGIN};

/// A float cannot hold it.
const LARGE: i64 = (1 << 53) + 1;

/// A kind that the plugin's admission webhooks guard.
struct Gadgets {
    host: Host,
    cluster: Cluster,
    crd: Crd,
}

impl Gadgets {
    async fn guarded(language: &Language) -> Self {
        let (cluster, crd) = (Cluster::shared().await, Crd::unique("Gadget"));
        cluster.install_crds(crd.definition()).await;
        let config = json!({"admission": crd.group, "namespace": cluster.namespace()});
        let host = language.webhooks(&cluster, config, json!({"webhooks": true})).await;
        let it = Self { host: host.start_ready().await, cluster, crd };
        for (action, status) in [("refuse", 403), ("causes", 422)] {
            let asked = async || it.try_out(json!({"do": action, "note": "n"})).await.status;
            eventually_eq("the API server to call the webhooks", status, asked).await;
        }
        it
    }

    /// `path` follows that of the collection.
    async fn send(&self, method: Method, path: &str, body: Value) -> Reply {
        let path = self.cluster.collection(&self.crd.resource()).await + path;
        self.cluster.request(method, &path, Some(&body)).await
    }

    /// Creates a Gadget in a dry run.
    async fn try_out(&self, spec: Value) -> Reply {
        self.send(Method::POST, "?dryRun=All", self.crd.object("g", spec)).await
    }

    /// The entry that the host has registered for a webhook.
    async fn registered(&self, purpose: &str, name: &str) -> Value {
        let resource = format!("{purpose}webhookconfigurations.admissionregistration.k8s.io");
        let all = self.cluster.list(&resource).await;
        let mut entries = all.iter().filter_map(|it| it["webhooks"].as_array()).flatten();
        let found = entries.find(|it| {
            it["rules"][0]["apiGroups"][0] == *self.crd.group
                && it["name"] == format!("{name}.{PLUGIN}.berth.dev")
        });
        found.unwrap_or_else(|| panic!("{name} is not among {all:?}")).clone()
    }
}

fn warnings(headers: &HeaderMap) -> Vec<String> {
    let values = headers.get_all("warning").iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
    values.map(|it| it.trim_start_matches("299 - ").trim_matches('"').to_owned()).collect()
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, words: &str) {
    assert!(reply.status == status && reply.body.contains(words), "{reply:?}");
}

pub async fn webhooks_get_the_operation_both_objects_the_user_and_the_dry_run_flag(
    language: &Language,
) {
    let it = Gadgets::guarded(language).await;
    let collection = it.cluster.collection(&it.crd.resource()).await;
    let shown = async |method: Method, path: &str, body: Value| {
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{collection}{path}"))
            .header("content-type", format!("application/{format}"))
            .header("impersonate-user", "ada")
            .header("impersonate-uid", "7")
            .header("impersonate-group", "system:masters")
            .header("impersonate-group", "system:authenticated")
            .header("impersonate-extra-scope", "a")
            .header("impersonate-extra-scope", "b")
            .body(body.to_string().into_bytes().into());
        let response = it.cluster.kube().send(request.unwrap()).await.unwrap();
        assert!(response.status().is_success(), "{}", response.status());
        warnings(response.headers())
    };
    let expected = |operation: &str, notes: &str, dry_run: bool| {
        let user = "user=ada uid=7 groups=system:masters,system:authenticated extra=a,b";
        [format!("{operation} {}/g {notes} {user} dryRun={dry_run}", it.cluster.namespace())]
    };
    let note = |note: &str| json!({"spec": {"note": note}});

    let gadget = it.crd.object("g", json!({"do": "show", "note": "one"}));
    let tried = shown(Method::POST, "?dryRun=All", gadget.clone()).await;
    assert_eq!(tried, expected("CREATE", "new=one old=-", true));
    assert_eq!(shown(Method::POST, "", gadget).await, expected("CREATE", "new=one old=-", false));
    let updated = shown(Method::PATCH, "/g", note("hold")).await;
    assert_eq!(updated, expected("UPDATE", "new=hold old=one", false));

    assert_refused(&it.send(Method::DELETE, "/g", Value::Null).await, 403, "held");
    it.cluster.patch(&it.crd.resource(), "g", note("日本")).await;
    let deleted = shown(Method::DELETE, "/g", json!({})).await;
    assert_eq!(deleted, expected("DELETE", "new=- old=日本", false));
}

pub async fn webhooks_read_their_caches_and_deny_with_a_message_or_causes(language: &Language) {
    let it = Gadgets::guarded(language).await;
    let read = async || it.try_out(json!({"do": "read", "note": "map"})).await;
    assert_refused(&read().await, 403, "no ConfigMap map");
    it.cluster.apply(config_map("map", json!({"note": "cached"}))).await;
    eventually_eq("the cache to show it", 201, async || read().await.status).await;
    assert_eq!(warnings(&read().await.headers), ["cached"]);

    let denied = it.try_out(json!({"do": "causes", "note": "a \"part\" 🦀"})).await;
    let causes = json!([
        {"field": "spec.size", "message": "too large", "reason": "FieldValueInvalid"},
        {"field": "spec.parts", "message": "a \"part\" 🦀", "reason": "FieldValueRequired"},
    ]);
    assert_refused(&denied, 422, "bad gadget");
    assert_eq!(denied.json()["details"]["causes"], causes);
    assert_eq!(warnings(&denied.headers), ["think again"]);
}

pub async fn webhooks_that_err_or_panic_fail_that_request_alone(language: &Language) {
    let it = Gadgets::guarded(language).await;
    for action in ["error", "panic"] {
        let note = format!("the cause of this {action}");
        let failed = it.try_out(json!({"do": action, "note": note})).await;
        assert_refused(&failed, 500, "failed calling webhook");
        eventually("the cause in the log", async || it.host.stderr().contains(&note)).await;
        let next = it.try_out(json!({})).await;
        assert_eq!((next.status, warnings(&next.headers)), (201, Vec::new()));
    }
}

pub async fn mutating_webhooks_change_only_what_they_mean_to(language: &Language) {
    let it = Gadgets::guarded(language).await;
    let unknown = json!({"large": i64::MAX, "ratio": 0.1, "nested": [{"a": null}]});
    let counted = json!({"name": "counted", "count": LARGE, "colour": "red"});
    let bare = json!({"name": "bare", "colour": "blue"});
    let parts = json!([counted, {"name": "drop", "colour": "green"}, bare]);

    let untouched = json!({"parts": parts, "unknown": unknown});
    assert_eq!(it.try_out(untouched.clone()).await.json()["spec"], untouched);

    let mut gadget = it.crd.object("g", json!({"do": "fill", "parts": parts, "unknown": unknown}));
    gadget["metadata"]["labels"] = json!({"again": "yes"});
    let created = it.send(Method::POST, "", gadget).await;
    let parts = json!([{"name": "first", "count": 1}, counted, bare]);
    let mut spec = json!({"do": "fill", "size": 3, "parts": parts, "unknown": unknown});
    assert_eq!(created.json()["spec"], spec, "{created:?}");
    assert_eq!(created.json()["metadata"]["labels"], json!({"again": "yes"}));
    assert_eq!(warnings(&created.headers), ["filled on CREATE"]);

    it.cluster.apply(config_map("defaults", json!({"note": "by default"}))).await;
    (spec["note"], spec["size"]) = ("by default".into(), LARGE.into());
    let update = async || it.send(Method::PATCH, "/g", json!({"spec": {"size": LARGE}})).await;
    eventually_eq("the cached default", spec, async || update().await.json()["spec"].take()).await;
    assert_eq!(warnings(&update().await.headers), ["filled on UPDATE"]);

    assert_refused(&it.try_out(json!({"do": "refuse", "note": "not so"})).await, 403, "not so");
}

pub async fn webhooks_are_registered_with_each_option(language: &Language) {
    let it = Gadgets::guarded(language).await;
    let entry = it.registered("validating", "options").await;
    let expected = [
        ("/rules/0/resources", json!(["gadgets/status"])),
        ("/rules/0/operations", json!(["UPDATE"])),
        ("/matchConditions", json!([{"name": "has-status", "expression": "has(object.status)"}])),
        ("/failurePolicy", json!("Ignore")),
        ("/timeoutSeconds", json!(7)),
        (
            "/namespaceSelector/matchExpressions/0",
            json!({"key": "skip", "operator": "DoesNotExist"}),
        ),
    ];
    for (pointer, value) in expected {
        assert_eq!(entry.pointer(pointer), Some(&value), "{pointer} of {entry}");
    }
    for (name, policy) in [("again", "IfNeeded"), ("fill", "Never")] {
        let entry = it.registered("mutating", name).await;
        assert_eq!(entry["reinvocationPolicy"], policy);
        assert_eq!(
            (&entry["failurePolicy"], &entry["timeoutSeconds"]),
            (&json!("Fail"), &json!(10))
        );
    }

    let resource = it.crd.resource();
    it.cluster.create(it.crd.object("g", json!({}))).await;
    it.cluster.patch_status(&resource, "g", json!({"step": 1})).await;
    it.cluster.patch(&resource, "g", json!({"metadata": {"labels": {"guarded": "yes"}}})).await;
    let denied = it.send(Method::PATCH, "/g/status", json!({"status": {"step": 2}})).await;
    assert_refused(&denied, 403, "denied the request: options");

    // The settings put their own namespaces in the selector, so only a refusal shows this option.
    let config = json!({"admission": it.crd.group, "namespace": "elsewhere"});
    let namespaces = [it.cluster.namespace()];
    let settings = json!({"config": config, "allow": {"webhooks": true}, "namespaces": namespaces});
    it.host.put_settings(PLUGIN, settings);
    let refuses = |line: &str| line.contains("elsewhere") && line.contains("namespaces");
    eventually("the refusal in the log", async || it.host.stderr().lines().any(refuses)).await;
}

/// Installs a kind with three versions, which is stored as the first.
async fn gizmos() -> (Cluster, Crd) {
    let (cluster, crd) = (Cluster::shared().await, Crd::unique("Gizmo"));
    let mut definition = crd.definition();
    let versions = definition["spec"]["versions"].as_array_mut().unwrap();
    for name in ["v2", "v3"] {
        let mut version = versions[0].clone();
        (version["name"], version["storage"]) = (name.into(), false.into());
        versions.push(version);
    }
    cluster.install_crds(definition).await;
    (cluster, crd)
}

pub async fn webhooks_convert_between_all_versions_and_keep_every_digit(language: &Language) {
    let (cluster, crd) = gizmos().await;
    let allow = json!({"webhooks": true, "crds": [crd.resource()]});
    let host = language.webhooks(&cluster, json!({"conversion": crd.group}), allow).await;
    let host = host.start_ready().await;
    let send = async |method: Method, version: &str, path: &str, body: Value| {
        let (group, namespace) = (&crd.group, cluster.namespace());
        let path = format!("/apis/{group}/{version}/namespaces/{namespace}/gizmos{path}");
        cluster.request(method, &path, Some(&body)).await
    };
    let get = async |version: &str, path: &str| send(Method::GET, version, path, Value::Null).await;
    let spec = |version: &str, bytes: i64| match version {
        "v1" => json!({"address": "[::1]:80", "bytes": bytes}),
        "v2" => json!({"host": "[::1]", "port": 80, "bytes": bytes}),
        _ => json!({"endpoint": {"host": "[::1]", "port": 80}, "limit": bytes}),
    };
    let (labels, status) = (json!({"a": "b"}), json!({"used": LARGE + 2}));
    // The first two are one number as floats.
    let written = [("v1", LARGE), ("v2", LARGE - 1), ("v3", i64::MAX)];
    for (version, bytes) in written {
        let mut gizmo = crd.object(version, spec(version, bytes));
        gizmo["apiVersion"] = format!("{}/{version}", crd.group).into();
        gizmo["metadata"]["labels"] = labels.clone();
        send(Method::POST, version, "", gizmo).await.ok().unwrap();
        let path = format!("/{version}/status");
        send(Method::PATCH, version, &path, json!({"status": status})).await.ok().unwrap();
        let in_hub = async || get("v2", &format!("/{version}")).await.json()["spec"].take();
        eventually_eq("the object in the hub's version", spec("v2", bytes), in_hub).await;
    }

    for version in ["v1", "v2", "v3"] {
        let list = get(version, "").await.ok().unwrap();
        let items = list["items"].as_array().unwrap().iter();
        let seen = items.map(|it| json!([it["spec"], it["status"], it["metadata"]["labels"]]));
        let expected = written.map(|(_, bytes)| json!([spec(version, bytes), status, labels]));
        assert_eq!(Vec::from_iter(seen), expected, "in {version}");
    }

    let bad = crd.object("bad", json!({"address": "nowhere", "bytes": 0}));
    send(Method::POST, "v1", "", bad).await.ok().unwrap();
    assert_refused(&get("v3", "/bad").await, 500, "conversion webhook");
    eventually("the cause in the log", async || host.stderr().contains("no port in nowhere")).await;
    assert_eq!(get("v3", "/v1").await.json()["spec"], spec("v3", LARGE));
    send(Method::DELETE, "v1", "/bad", Value::Null).await.ok().unwrap();
}

pub async fn only_an_optional_conversion_runs_without_a_grant_of_webhooks(language: &Language) {
    let (cluster, crd) = gizmos().await;
    let config = json!({"conversion": crd.group});
    let host = language.webhooks(&cluster, config, json!({})).await.start().await;
    let plugin = host.wait_for_state(PLUGIN, "failed").await.to_string();
    assert!(plugin.contains("allow.webhooks"), "{plugin}");

    host.put_settings(PLUGIN, json!({"config": {"conversion": crd.group, "optional": true}}));
    host.wait_for_state(PLUGIN, "active").await;
    let definition =
        cluster.get("customresourcedefinitions.apiextensions.k8s.io", &crd.resource()).await;
    assert_eq!(definition["spec"]["conversion"], json!({"strategy": "None"}));
}
