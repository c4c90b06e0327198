//! The module and the settings of interface 1.4.0 on a cluster, and what the host stores for them.

use berth_tests::http::Method;

use super::*;

const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
const GADGETS: &str = "gadgets.frozen.example";

fn host(cluster: &Cluster, plugin: &str) -> HostBuilder {
    let settings = frozen_text(&format!("1.4.0/plugins/{plugin}.yaml"));
    // With a dot in its name, the module is no plugin of its own.
    let settings = settings.replace("gadgets.wasm", "gadgets.v1.wasm");
    let host = cluster.host().arg("--require-grants").settings(plugin, settings);
    host.file("gadgets.v1.wasm", fs::read(frozen("1.4.0/plugins/gadgets.wasm")).unwrap())
}

fn gadget(name: &str) -> Value {
    let spec = json!({"member": "east", "weight": 1});
    json!({"apiVersion": "frozen.example/v1", "kind": "Gadget", "metadata": {"name": name}, "spec": spec})
}

/// The objects without what differs from one run to the next.
fn settled(objects: &Value, owner: &Value, url: &str) -> Value {
    fn settle(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                let passing =
                    "uid resourceVersion generation creationTimestamp caBundle berth.dev/applied";
                fields.retain(|name, _| !passing.split(' ').any(|it| it == name));
                if let Some(Value::Array(entries)) = fields.get_mut("managedFields") {
                    entries.iter_mut().for_each(|it| *it = json!({"manager": it["manager"]}));
                    entries.dedup();
                }
                fields.values_mut().for_each(settle);
            }
            Value::Array(items) => items.iter_mut().for_each(settle),
            _ => {}
        }
    }
    let text = objects.to_string().replace(owner["metadata"]["uid"].as_str().unwrap(), "OWNER-UID");
    let mut objects = text.replace(url, "https://host.example").parse().unwrap();
    settle(&mut objects);
    objects
}

#[tokio::test]
async fn gadgets_are_admitted_converted_and_reconciled_and_the_same_objects_are_stored() {
    let (cluster, api) = prepared("1.4.0").await;
    let host = host(&cluster, "gadgets").flag("--members-dir", members(&cluster));
    let host = host.serve().webhooks().args(["--leader-elect", "--lease=default/berth"]);
    let host = host.start_ready().await;
    host.wait_for_readyz("[+]federatedinformer-east-configmaps ok").await;

    let path = |version| format!("/apis/frozen.example/{version}/namespaces/frozen/gadgets");
    let offer = async |name| {
        api.request(Method::POST, &(path("v1") + "?dryRun=All"), Some(&gadget(name))).await
    };
    eventually("the webhooks to be called", async || {
        let reply = offer("a").await;
        reply.header("warning").is_some_and(|it| it.contains("CREATE is allowed"))
            && reply.json()["spec"]["colour"] == "grey"
    })
    .await;
    api.create(gadget("a")).await;
    let owner = api.wait_for(GADGETS, "a", |it| it["status"].is_object()).await;
    assert_eq!(owner["spec"], json!({"colour": "grey", "member": "east", "weight": 1}));
    let status = json!({"refused": "data[a b]", "conditions": [{"reason": "Copied", "observedGeneration": 1}]});
    assert_includes(&owner["status"], &status);
    assert_eq!(names(&api.list("configmaps").await), ["a-copy", "a-once", "a-remote"]);
    eventually_eq("a denial", 422, async || offer("a-copy").await.status).await;
    eventually_eq("a conversion", json!({"shade": "grey"}), async || {
        api.request(Method::GET, &(path("v2") + "/a"), None).await.json()["spec"].take()
    })
    .await;
    assert_eq!(http::get(&host.handler_url("/gadgets/all").await).await.body, r#"/all: ["a"]"#);
    assert!(host.metrics().await.sum("berth_observed_sizes_sum", &[]) >= Some(3.0));

    let configuration = async |kind: &str| {
        let resource = format!("{kind}webhookconfigurations.admissionregistration.k8s.io");
        cluster.get(&resource, "gadgets.berth.default.berth.dev").await
    };
    let mut authority = cluster.within("default").get("secrets", "berth-webhook-ca").await;
    authority["data"].as_object_mut().unwrap().values_mut().for_each(|it| *it = "".into());
    let mut stored = json!({
        "validating": configuration("validating").await,
        "mutating": configuration("mutating").await,
        "authority": authority,
        "conversion": cluster.get(CRDS, GADGETS).await["spec"]["conversion"],
        "finalizers": owner["metadata"]["finalizers"],
        "selection": owner["metadata"]["annotations"],
        "children": api.list("configmaps").await,
    });
    api.delete(GADGETS, "a").await;
    api.wait_gone(GADGETS, "a").await;
    assert_eq!(names(&api.list("configmaps").await), [""; 0]);

    host.remove_file("gadgets.yaml");
    let crd =
        cluster.wait_for(CRDS, GADGETS, |it| it["spec"]["versions"][1]["served"] == false).await;
    stored["unserved"] = crd["metadata"]["annotations"].clone();
    let url = stored["mutating"]["webhooks"][0]["clientConfig"]["url"].as_str().unwrap();
    let stored = settled(&stored, &owner, &url[..url.find("/mutate").unwrap()]);
    assert_includes(&stored, &frozen_json("1.4.0/stored.json"));
}

#[tokio::test]
async fn a_single_instance_maps_indexes_and_sends_requests_within_its_role() {
    let (cluster, api) = prepared("1.4.0").await;
    let host = host(&cluster, "operator").start_ready().await;
    let point = async |name, data| {
        let mut pointer = config_map(name, data);
        pointer["metadata"]["labels"] = json!({"role": "pointer"});
        api.create(pointer).await
    };
    point("p", json!({"to": "sum"})).await;
    point("q", json!({"to": "sum"})).await;
    let data = json!({"pointers": r#"["p","q"]"#, "accounts": r#"["frozen"]"#});
    let sum = api.wait_for("configmaps", "sum", |it| it["data"] == data).await;
    assert_eq!(sum["metadata"]["managedFields"][0]["manager"], "counter");
    point("r", json!({})).await;
    host.wait_for_finding("Unmapped", "ConfigMap frozen/r").await;
}
