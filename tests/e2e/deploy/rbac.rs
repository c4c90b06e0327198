//! `berth rbac`.

use std::fs;

use berth_tests::*;

use super::{berth_rbac, examples, scratch};

#[tokio::test]
async fn a_confined_plugin_runs_and_leads_under_the_printed_roles_and_can_do_no_more() {
    let cluster = Cluster::shared().await;
    let (user, namespace) = (cluster.user(json!([])).await, cluster.namespace());
    let directory = examples(&cluster.temp_dir(), "plugins", &["sample"]);
    fs::write(directory.join("sample.yaml"), format!("namespaces: [{namespace}]")).unwrap();

    let command = berth_rbac(&directory).args(["--service-account", &user.service_account()]);
    let objects = command.run().await.success().objects();
    assert_eq!(Vec::from_iter(objects.iter().map(|it| &it["kind"])), ["Role", "RoleBinding"]);
    cluster.apply(json!(objects)).await;

    let host = cluster.host().user(user.access()).flag("--plugins", &directory);
    let _host = host.arg("--leader-elect").start_ready().await;
    cluster.apply(repository_file("plugins/sample/sample.yaml")).await;
    cluster.wait_exists("deployments.apps", "example-foo").await;

    let api = user.api().await;
    for path in [
        "/apis/apps/v1/deployments".to_owned(),
        format!("/api/v1/namespaces/{namespace}/secrets"),
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/another"),
    ] {
        assert_eq!(api.request(http::Method::GET, &path, None).await.status, 403, "{path}");
    }
}

#[tokio::test]
async fn an_unused_grant_is_left_out_unless_the_module_can_declare_controllers() {
    let scratch = scratch();
    for (plugin, granted) in [("protector", false), ("propagator", true)] {
        let directory = examples(scratch.path(), plugin, &[plugin]);
        let file = directory.join(format!("{plugin}.yaml"));
        let rule = "    - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}\n";
        fs::write(&file, fs::read_to_string(&file).unwrap() + rule).unwrap();
        let printed = berth_rbac(&directory).arg("--no-lease").run().await.success();
        assert_eq!(printed.contains("cronjobs"), granted, "{printed}");
        assert!(!printed.contains("leases") && !printed.contains("tokenreviews"), "{printed}");
    }
}

#[tokio::test]
async fn a_config_file_that_only_the_pod_has_can_be_left_unread() {
    let scratch = scratch();
    let directory = examples(scratch.path(), "plugins", &["protector"]);
    fs::write(directory.join("protector.yaml"), "configFrom: {token: {file: absent}}").unwrap();
    assert_eq!(berth_rbac(&directory).run().await.code, Some(1));
    let printed = berth_rbac(&directory).arg("--no-config-files").run().await.success();
    assert!(printed.contains("profiles"), "{printed}");
}

#[tokio::test]
async fn nothing_is_printed_if_a_plugin_is_refused_or_there_is_none() {
    let scratch = scratch();
    let broken = examples(scratch.path(), "broken", &["sample", "protector"]);
    fs::write(broken.join("sample.yaml"), "worker: 1").unwrap();
    let empty = examples(scratch.path(), "empty", &[]);
    for (command, code, complaint) in [
        (berth_rbac(&broken), 1, "sample.yaml:1"),
        (berth_rbac(&empty), 2, "no plugins found"),
        (berth_rbac(&empty.join("absent")), 2, "absent"),
        (berth_rbac(&broken).arg("--service-account=berth"), 2, "NAMESPACE/NAME"),
        (berth_rbac(&broken).arg("--group=a"), 2, "-o values"),
    ] {
        let output = command.run().await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(code), ""), "{output:?}");
        assert!(output.stderr.contains(complaint), "{output:?}");
    }
}
