//! A signed module in a registry, and the Plugin, the grants and the status that go with it.

use berth_model::objects::granted;
use berth_model::objects::status::Status;
use berth_tests::releases::{PLUGINS, stamp, wait_active};
use sha2::{Digest, Sha256};

use super::*;

const STAMP: &str = "hello for ever";

/// A registry that holds what `berth push` and one version of cosign once put in one.
async fn registry(cluster: &Cluster, signature_suffix: &str) -> Registry {
    let (registry, layout) = (Registry::start().await, cluster.temp_dir().join("layout"));
    Command::new("cp").arg("-R").arg(frozen("1.4.0/registry")).arg(&layout).run().await.success();
    let module = fs::read(frozen("1.4.0/plugins/gadgets.wasm")).unwrap();
    fs::write(layout.join(format!("blobs/sha256/{:x}", Sha256::digest(&module))), module).unwrap();
    let status = frozen_json("1.4.0/status.json");
    let digest = status["lastGood"]["manifestDigest"].as_str().unwrap();
    for tag in ["1".into(), digest.replace(':', "-") + signature_suffix] {
        let copy = tool("oras").args(["cp", "--from-oci-layout", "--to-plain-http"]);
        let copy = copy.arg(format!("{}:{tag}", layout.display()));
        copy.arg(format!("{}/frozen/stamper:{tag}", registry.address)).run().await.success();
    }
    registry
}

fn at(registry: &Registry, path: &str) -> String {
    frozen_text(path).replace("registry.example", &registry.address)
}

/// Applies the frozen objects, all of whose fields must be kept, and gives a host for them.
async fn platform(cluster: &Cluster, api: &Api, registry: &Registry) -> HostBuilder {
    let host = berth_tests::releases::host(cluster, registry).await.arg("--group=frozen");
    let login = json!({".dockerconfigjson": registry.docker_config(PASSWORD).to_string()});
    api.create(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "registry"},
        "type": "kubernetes.io/dockerconfigjson", "stringData": login,
    }))
    .await;
    for object in at(registry, "1.4.0/objects.yaml").objects() {
        assert_includes(&api.apply(&object).await, &object);
        if object["kind"] == "PluginGrant" {
            granted(&object["spec"]).unwrap();
        }
    }
    host
}

#[tokio::test]
async fn the_frozen_plugin_object_runs_with_a_signature_of_cosign_3() {
    let (cluster, api) = prepared("1.4.0").await;
    let registry = registry(&cluster, "").await;
    let _host = platform(&cluster, &api, &registry).await.start_ready().await;
    wait_active(&api, "stamper").await;
    assert_eq!(stamp(&api, "stamper").await, STAMP);
}

#[tokio::test]
async fn the_frozen_settings_pull_a_module_with_a_signature_of_cosign_2() {
    let (cluster, api) = prepared("1.4.0").await;
    let registry = registry(&cluster, ".sig").await;
    let host = cluster.host().arg(registry.flag());
    let _host = host.settings("stamper", at(&registry, "1.4.0/pulled.yaml")).start_ready().await;
    assert_eq!(stamp(&api, "stamper").await, "pulled");
}

#[test]
fn the_frozen_status_is_read_whole() {
    let status = frozen_json("1.4.0/status.json");
    let plugin = json!({"metadata": {"uid": status["observedUID"]}, "status": status});
    assert_includes(&json!(Status::of(&plugin)), &status);
}

#[tokio::test]
async fn the_last_good_release_of_the_frozen_status_runs_while_a_newer_one_is_refused() {
    let (cluster, api) = prepared("1.4.0").await;
    let registry = registry(&cluster, "").await;
    let host = platform(&cluster, &api, &registry).await;
    let missing = json!({"spec": {"module": registry.reference("frozen/stamper:2")}});
    let mut plugin = api.patch(PLUGINS, "stamper", missing).await;
    let mut status: Value = at(&registry, "1.4.0/status.json").parse().unwrap();
    status["observedUID"] = plugin["metadata"]["uid"].take();
    assert_includes(&api.patch_status(PLUGINS, "stamper", status.clone()).await["status"], &status);

    let _host = host.start_ready().await;
    assert_eq!(stamp(&api, "stamper").await, STAMP);
    // The host's own report, since the key that failed is not in this cluster.
    let is_new = |it: &Value| it["status"]["failingKeys"] == 0 && it["status"]["state"] == "active";
    let today = api.wait_for(PLUGINS, "stamper", is_new).await["status"].take();
    for kept in ["/digest", "/resolved", "/lastGood/manifestDigest", "/lastGood/spec"] {
        assert_includes(today.pointer(kept).unwrap(), status.pointer(kept).unwrap());
    }
}
