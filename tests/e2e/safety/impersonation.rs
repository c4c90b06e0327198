//! A kubeconfig that impersonates someone itself.

use super::*;

#[tokio::test]
async fn a_service_account_gains_nothing_from_the_identity_that_the_kubeconfig_takes() {
    let cluster = Cluster::shared().await;
    let rules = |verbs| json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    let user = cluster.user(rules(json!(["list", "watch"]))).await;
    let mut config = cluster.admin().kubeconfig();
    let identity = json!({
        "as": "operator", "as-uid": "42", "as-groups": ["system:masters"],
        "as-user-extra": {"example.dev/team": ["a", "b"]},
    });
    config["users"][0]["user"] = with(&config["users"][0]["user"], identity);
    let kubeconfig = cluster.temp_dir().join("kubeconfig");
    write_atomically(&kubeconfig, config.to_string());

    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let mut write = with(&review, json!({"verbs": ["create"], "clusterScoped": true}));
    write["resource"] = "selfsubjectreviews".into();
    let who = json!({"do": "api.create", "args": review, "body": with(&review, json!({"metadata": {"name": "me"}}))});
    let descriptor = json!({"writes": [write], "controllers": [{"name": "main"}]});
    let log = json!({"do": "log", "args": {"message": "known as", "fields": "${last.value.status.userInfo}"}});
    let asking = json!({"config": {"descriptor": descriptor, "steps": [who, log]}});
    let account = json!({"serviceAccount": user.service_account()});
    let host =
        scripted(&cluster, &with(&script(&cluster, json!([stamp("done")])), account.clone()))
            .plugin_as("as-host", "scripted")
            .settings("as-host", &asking)
            .plugin_as("as-account", "scripted")
            .settings("as-account", with(&asking, account));
    let host = host.flag("--kubeconfig", kubeconfig).start().await;
    let identity_of = async |plugin: &str| {
        eventually("the server to say who asks", async || {
            let mut lines = host.logs_saying("known as").into_iter();
            Some(lines.find(|line| line["plugin"] == plugin)?["fields"].clone())
        })
        .await
    };

    let operator = json!({
        "username": "operator", "uid": "42", "groups": ["system:masters", "system:authenticated"],
        "extra": {"example.dev/team": ["a", "b"]},
    });
    assert_eq!(identity_of("as-host").await, operator);
    let in_namespace = format!("system:serviceaccounts:{}", cluster.namespace());
    let groups = ["system:serviceaccounts", &in_namespace, "system:authenticated"];
    assert_eq!(
        identity_of("as-account").await,
        json!({"username": user.username(), "groups": groups})
    );

    cluster.apply(source("a")).await;
    assert_says(failure_of(&host, "a").await, &format!("{:?} cannot patch", user.username()));
    user.set_rules(rules(json!(["list", "watch", "patch"]))).await;
    wait_for_stamp(&cluster, "a", "done").await;
    // The review of its rights to the cache is the account's own too.
    user.set_rules(rules(json!(["list", "patch"]))).await;
    host.wait_for_plugin("scripted", |it| says(&it["message"], "may not watch configmaps")).await;
}
