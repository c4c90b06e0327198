//! What `berth dev` shows of production.

use berth_tests::*;

use super::{assert_has, offline, script};

#[tokio::test]
async fn with_rbac_a_plugin_has_only_the_rights_that_it_declares_and_jobs_get_pods() {
    let rbac = "rbac.authorization.k8s.io";
    let binding = json!({"apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "namespace": "default", "name": "b"});
    let role = json!({"roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "admin"}});
    let mut config = script(json!([{"do": "api.apply", "args": binding, "body": role}]));
    config["descriptor"]["writes"][1] = json!({"apiVersion": binding["apiVersion"], "kind": "RoleBinding", "verbs": ["create", "patch"]});
    let scratch = Scratch::new("berth-test-").unwrap();
    let (plugins, kubeconfig) = (scratch.path().join("plugins"), scratch.path().join("kubeconfig"));
    std::fs::create_dir(&plugins).unwrap();
    write_atomically(&plugins.join("scripted.wasm"), module("scripted"));
    let configure = |config: &Value| {
        write_atomically(&plugins.join("scripted.yaml"), json!({"config": config}).to_string())
    };
    configure(&config);
    let dev = offline(["dev", "--rbac", "--listen", "127.0.0.1:0", "--log-format", "json"]);
    let dev = dev.arg("--plugins").arg(&plugins).arg("--write-kubeconfig").arg(&kubeconfig).spawn();
    dev.wait_for_log("gate opened").await;
    let kubectl = async |words: &str| {
        Command::new("kubectl")
            .arg("--kubeconfig")
            .arg(&kubeconfig)
            .args(words.split(' '))
            .run()
            .await
    };
    let has = async |what: &str, part: &str| {
        eventually(what, async || kubectl(what).await.stdout.contains(part)).await;
    };

    has("get clusterrole admin -o yaml", "deployments").await;
    kubectl("create configmap a").await.success();
    kubectl("label configmap a role=source").await.success();
    let failure = dev.wait_for_log("reconcile failed").await.to_string();
    assert_has(&failure, &["Forbidden", "permissions not currently held"]);

    config["descriptor"]["rules"] =
        json!([{"apiGroups": [rbac], "resources": ["clusterroles"], "verbs": ["bind"]}]);
    configure(&config);
    has("get rolebinding b", "ClusterRole/admin").await;

    kubectl("create job work --image=none").await.success();
    has("get pods", "work-").await;
    assert_eq!(dev.terminate().await.code, Some(0));
}

#[tokio::test]
async fn webhooks_are_served_and_registered_with_no_flag() {
    let scratch = Scratch::new("berth-test-").unwrap();
    let (plugins, kubeconfig) = (scratch.path().join("plugins"), scratch.path().join("kubeconfig"));
    std::fs::create_dir(&plugins).unwrap();
    let webhook =
        json!({"name": "no", "type": "validating", "apiVersion": "v1", "kind": "ConfigMap"});
    let deny = json!({"result": "deny", "causes": [{"field": "data", "message": "is too small"}]});
    let config = json!({"descriptor": {"webhooks": [webhook]}, "webhooks": {"no": [{"do": "answer", "args": deny}]}});
    write_atomically(&plugins.join("scripted.wasm"), module("scripted"));
    write_atomically(
        &plugins.join("scripted.yaml"),
        json!({"config": config, "allow": {"webhooks": true}}).to_string(),
    );
    let dev = offline(["dev", "--rbac", "--listen", "127.0.0.1:0", "--log-format", "json"]);
    let dev = dev.arg("--plugins").arg(&plugins).arg("--write-kubeconfig").arg(&kubeconfig).spawn();
    dev.wait_for_log("webhooks registered").await;
    let create = Command::new("kubectl").arg("--kubeconfig").arg(&kubeconfig);
    let create = create.args(["create", "configmap", "a", "--dry-run=server"]);
    eventually("kubectl to give the cause", async || {
        create.run().await.stderr.contains("data: is too small")
    })
    .await;
    assert_eq!(dev.terminate().await.code, Some(0));
}

#[tokio::test]
async fn check_does_not_blame_settings_that_do_not_exist() {
    let scratch = Scratch::new("berth-test-").unwrap();
    write_atomically(&scratch.path().join("sample.wasm"), module("sample"));
    for input in [".", "./sample.wasm"] {
        let check = offline(["check", "--require-grants", input]).current_dir(scratch.path());
        let said = "./sample.wasm (it has no settings; they go in ./sample.yaml): it declares more";
        assert_has(&check.run().await.stdout, &[said]);
    }
}
