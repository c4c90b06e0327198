//! The propagator, on three API servers.

use berth_tests::*;

use super::{join, leave, wait_until_forgotten};
use crate::observer::*;

const TYPE_CONFIGS: &str = "typeconfigs.examples.berth.dev";
const MAPS: &str = "configmaps";
const DEPLOYMENTS: &str = "deployments.apps";

/// A control plane of its own, since TypeConfigs have no namespace, with the namespace of `like`.
async fn own_cluster(like: &Api) -> (Cluster, Api) {
    let cluster = Cluster::own().await;
    cluster.install_crds(repository_file("plugins/propagator/crd.yaml")).await;
    let api = same_namespace(&cluster, like).await;
    (cluster, api)
}

async fn same_namespace(cluster: &Cluster, like: &Api) -> Api {
    let name = like.namespace();
    cluster
        .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .await;
    cluster.within(name)
}

/// The settings that the plugin ships with, confined to one namespace.
fn settings(api: &Api) -> Value {
    let mut settings = repository_file("plugins/propagator/settings.yaml").objects().remove(0);
    settings["namespaces"] = json!([api.namespace()]);
    settings
}

fn type_config(name: &str, api_version: &str, kind: &str) -> Value {
    json!({
        "apiVersion": "examples.berth.dev/v1", "kind": "TypeConfig", "metadata": {"name": name},
        "spec": {"apiVersion": api_version, "kind": kind},
    })
}

fn propagated(object: Value) -> Value {
    labelled(object, "berth.dev/propagate", "true")
}

fn source(name: &str, value: &str) -> Value {
    propagated(config_map(name, json!({"value": value})))
}

async fn wait_for_value(member: &Api, name: &str, value: &str) {
    member.wait_for(MAPS, name, |it| it["data"]["value"] == value).await;
}

async fn wait_for_report(hub: &Api, resource: &str, name: &str, have: &str, lack: &str) {
    eventually_eq("the report", [have, lack], async || {
        let annotations = hub.get(resource, name).await["metadata"]["annotations"].take();
        ["berth.dev/propagated-to", "berth.dev/not-propagated-to"]
            .map(|name| annotations[name].as_str().unwrap_or_default().to_owned())
    })
    .await;
}

async fn wait_for_condition(hub: &Api, name: &str, reason: &str, words: &str) {
    let says = |it: &Value| {
        let condition = &it["status"]["conditions"][0];
        condition["reason"] == reason
            && condition["message"].as_str().unwrap_or_default().contains(words)
    };
    hub.wait_for(TYPE_CONFIGS, name, says).await;
}

/// A host that propagates these kinds, in all namespaces, to the one member `east`.
async fn propagate_to(hub: &Cluster, east: &Access, kinds: &[(&str, &str)]) -> Host {
    hub.install_crds(repository_file("plugins/propagator/crd.yaml")).await;
    hub.create_all(
        kinds.iter().map(|(version, kind)| type_config(&kind.to_lowercase(), version, kind)),
    )
    .await;
    let directory = hub.temp_dir();
    join(&directory, "east", east);
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let builder = hub.host().flag("--members-dir", &directory).plugin("propagator");
    builder
        .settings("propagator", json!({"allow": {"members": true, "rules": rules}}))
        .start()
        .await
}

fn deployment(pod: Value) -> Value {
    let labels = json!({"app": "web"});
    propagated(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }))
}

#[tokio::test]
async fn a_member_that_was_stopped_converges_when_it_returns() {
    let west = Cluster::shared().await;
    let ((hub_cluster, hub), (east_cluster, east)) =
        tokio::join!(own_cluster(&west), own_cluster(&west));
    let directory = west.temp_dir();
    join(&directory, "east", east_cluster.admin());
    join(&directory, "west", west.admin());
    let theirs = west.create(config_map("taken", json!({"value": "theirs"}))).await;
    let builder = hub_cluster.host().flag("--members-dir", &directory).plugin("propagator");
    let mut host = builder.settings("propagator", settings(&hub)).start_ready().await;

    hub.apply(type_config("maps", "v1", "ConfigMap")).await;
    let sources = ["changed", "deleted", "unlabelled", "taken", "orphaned"];
    hub.create_all(sources.map(|name| source(name, "one"))).await;
    for name in ["changed", "deleted", "unlabelled", "orphaned"] {
        wait_for_report(&hub, MAPS, name, "east,west", "").await;
    }
    wait_for_report(&hub, MAPS, "taken", "east", "west=NotOwned").await;
    hub.wait_for_event(&hub.get(MAPS, "taken").await, "PropagationFailed").await;

    east.patch(MAPS, "changed", json!({"data": {"value": "drifted"}})).await;
    west.delete(MAPS, "changed").await;
    wait_for_value(&east, "changed", "one").await;
    wait_for_value(&west, "changed", "one").await;

    east_cluster.stop_api_server().await;
    host.wait_for_readyz("[-]federatedinformer-east-configmaps failed: Unreachable").await;
    hub.apply(json!([source("changed", "two"), source("added", "two")])).await;
    hub.delete(MAPS, "deleted").await;
    hub.patch(MAPS, "unlabelled", json!({"metadata": {"labels": null}})).await;
    wait_for_value(&west, "changed", "two").await;
    wait_for_report(&hub, MAPS, "added", "west", "east=NotReady").await;
    west.wait_gone(MAPS, "deleted").await;
    west.wait_gone(MAPS, "unlabelled").await;

    east_cluster.start_api_server().await;
    wait_for_report(&hub, MAPS, "added", "east,west", "").await;
    wait_for_value(&east, "changed", "two").await;
    east.wait_gone(MAPS, "deleted").await;
    east.wait_gone(MAPS, "unlabelled").await;
    wait_for_report(&hub, MAPS, "unlabelled", "", "").await;

    // Now nobody sees the deletion: the host is down for it, and the member is frozen at the start.
    host.kill().await;
    east_cluster.signal_api_server(Signal::STOP).await;
    hub.delete(MAPS, "orphaned").await;
    hub.delete(MAPS, "taken").await;
    host.restart().await;
    west.wait_gone(MAPS, "orphaned").await;
    wait_for_report(&hub, MAPS, "added", "west", "east=NotReady").await;
    east_cluster.signal_api_server(Signal::CONT).await;
    eventually_eq("what east has", ["added", "changed"], async || names(&east.list(MAPS).await))
        .await;
    assert_eq!(west.get(MAPS, "taken").await, theirs);

    leave(&directory, "east");
    wait_for_report(&hub, MAPS, "added", "west", "").await;
    hub.delete(MAPS, "added").await;
    west.wait_gone(MAPS, "added").await;
    assert_eq!(names(&east.list(MAPS).await), ["added", "changed"]);
    host.wait_ready().await;
}

#[tokio::test]
async fn type_configs_and_members_crds_come_and_go_while_it_runs() {
    let (west, east_cluster) = (Cluster::shared().await, Cluster::shared_with_controllers().await);
    let ((hub_cluster, hub), east) =
        (own_cluster(&west).await, same_namespace(&east_cluster, &west).await);
    let (directory, proxy, crd) = (west.temp_dir(), west.proxy(), Crd::unique("Widget"));
    join(&directory, "east", east_cluster.admin());
    join(&directory, "west", proxy.admin());
    let mut settings = settings(&hub);
    let rule = json!({"apiGroups": [crd.group], "resources": ["*"], "verbs": ["*"]});
    settings["allow"]["rules"].as_array_mut().unwrap().push(rule);
    let builder = hub_cluster.host().flag("--members-dir", &directory).plugin("propagator");
    let host = builder.settings("propagator", &settings).start_ready().await;
    let (widgets, check) =
        (crd.resource(), |member| format!("federatedinformer-{member}-{}", crd.resource()));

    hub.apply(type_config("secrets", "v1", "Secret")).await;
    wait_for_condition(&hub, "secrets", "NotGranted", "secrets").await;
    hub.apply(type_config("malformed", "a/b/c", "Thing")).await;
    wait_for_condition(&hub, "malformed", "BadRequest", "a/b/c").await;
    hub.apply(type_config("widgets", &crd.api_version(), &crd.kind)).await;
    wait_for_condition(&hub, "widgets", "Waiting", "KindNotServed").await;
    hub.apply(type_config("widgets-too", &crd.api_version(), &crd.kind)).await;
    wait_for_condition(&hub, "widgets-too", "Duplicate", "widgets").await;
    hub.delete(TYPE_CONFIGS, "widgets-too").await;

    hub.install_crds(crd.definition()).await;
    west.install_crds(crd.definition()).await;
    wait_for_condition(&hub, "widgets", "Propagating", "").await;
    hub.apply(propagated(crd.object("a", json!({"size": 1})))).await;
    wait_for_report(&hub, &widgets, "a", "west", "east=NotReady").await;
    host.wait_for_readyz(&format!(
        "[-]{} failed: KindNotServed\n[+]{} ok",
        check("east"),
        check("west")
    ))
    .await;

    east.install_crds(crd.definition()).await;
    wait_for_report(&hub, &widgets, "a", "east,west", "").await;
    host.wait_ready().await;
    east.uninstall_crd(&widgets).await;
    wait_for_report(&hub, &widgets, "a", "west", "east=NotReady").await;
    let unsynced = [("member", "east"), ("reason", "KindNotServed")];
    assert_eq!(host.metrics().await.sum("berth_informer_unsynced", &unsynced), Some(1.0));

    let lists = || proxy.count(Match::list(&widgets).filter(|it| it.query.contains_key("limit")));
    let (lists_before, writes_before) = (lists(), proxy.count(Match::writes()));
    settings["workers"] = 2.into();
    host.put_settings("propagator", &settings);
    host.wait_for_log("plugin reloaded").await;
    hub.apply(propagated(crd.object("a", json!({"size": 2})))).await;
    west.wait_for(&widgets, "a", |it| it["spec"]["size"] == 2).await;
    assert_eq!((lists(), proxy.count(Match::writes())), (lists_before, writes_before + 1));

    hub.delete(TYPE_CONFIGS, "widgets").await;
    wait_until_forgotten(&host, "widget").await;
    proxy.wait_for_watches(&widgets, 0).await;
    assert!(west.find(&widgets, "a").await.is_some());
    host.wait_ready().await;
}

#[tokio::test]
async fn duplicates_that_an_apply_refuses_are_propagated_with_their_meaning() {
    let east = Cluster::shared_with_controllers().await;
    let hub_cluster = Cluster::own().await;
    let hub = same_namespace(&hub_cluster, &east).await;
    let _host = propagate_to(&hub_cluster, east.admin(), &[("apps/v1", "Deployment")]).await;
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let port = |name: &str| json!({"name": name, "containerPort": 80, "protocol": "TCP"});
    let alias = |names: &[&str]| json!({"ip": "192.0.2.1", "hostnames": names});
    let pod = |env: Value, ports: Value| {
        json!({
            "containers": [{"name": "web", "image": "web", "env": env, "ports": ports}],
            "hostAliases": [alias(&["a"]), alias(&["b"])],
            "imagePullSecrets": [{"name": "pull"}, {"name": "pull"}],
        })
    };
    let wait_for_container = async |env: Value, ports: Value| {
        eventually_eq("the copy's lists", [env, ports], async || {
            let copy = east.find(DEPLOYMENTS, "web").await.unwrap_or_default();
            ["env", "ports"].map(|it| copy["spec"]["template"]["spec"]["containers"][0][it].clone())
        })
        .await;
    };
    let change = async |env: Value, ports: Value| {
        hub.patch(DEPLOYMENTS, "web", json!({"spec": {"template": {"spec": pod(env, ports)}}}))
            .await
    };

    let env = json!([
        variable("MODE", "test"),
        variable("PATH", "/bin"),
        variable("FIRST", "$(PATH) $$(PATH)"),
        variable("PATH", "$(PATH):/opt"),
        variable("MODE", "live"),
        variable("LAST", "$(PATH)"),
    ]);
    let ports = json!([port("http"), {"containerPort": 80}, port("metrics")]);
    hub.create(deployment(pod(env, ports.clone()))).await;
    let env = json!([
        variable("BERTH_1_PATH", "/bin"),
        variable("FIRST", "$(BERTH_1_PATH) $$(PATH)"),
        variable("PATH", "$(BERTH_1_PATH):/opt"),
        variable("MODE", "live"),
        variable("LAST", "$(PATH)"),
    ]);
    wait_for_container(env, json!([port("http"), port("metrics")])).await;
    wait_for_report(&hub, DEPLOYMENTS, "web", "east", "").await;
    let copy = east.wait_for(DEPLOYMENTS, "web", |it| it["status"]["replicas"] == 1).await;
    let spec = &copy["spec"]["template"]["spec"];
    assert_eq!(spec["hostAliases"], json!([alias(&["a", "b"])]));
    assert_eq!(spec["imagePullSecrets"], json!([{"name": "pull"}]));

    // Later applies meet the port twice in the copy, and can keep it so or remove either entry.
    for (mode, ports) in [
        ("both", json!([port("http"), port("metrics")])),
        ("one", json!([port("metrics")])),
        ("again", json!([port("http"), port("metrics")])),
        ("other", json!([{"containerPort": 81, "protocol": "TCP"}])),
    ] {
        let env = json!([variable("MODE", mode)]);
        change(env.clone(), ports.clone()).await;
        wait_for_container(env, ports).await;
    }

    // Only the node knows which of these two counts.
    let optional = json!({"secretKeyRef": {"name": "mode", "key": "mode", "optional": true}});
    let env = json!([variable("MODE", "default"), {"name": "MODE", "valueFrom": optional}]);
    let source = change(env, ports).await;
    let event = hub.wait_for_event(&source, "PropagationFailed").await;
    assert_says(&event["message"], &["duplicate", "MODE"]);
}

/// Objects with what their own cluster's controllers would have filled in.
const FILLED_IN: &str = r#"
{apiVersion: v1, kind: Service, metadata: {name: web},
 spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: web},
 spec: {ttlSecondsAfterFinished: 0, completions: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {nodeName: of-the-hub, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, secrets: [{name: of-the-hub}]}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, data: {token: aHVi},
 metadata: {name: web, annotations: {kubernetes.io/service-account.name: web, kubernetes.io/service-account.uid: of-the-hub}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: web, annotations: {pv.kubernetes.io/bind-completed: "yes"}},
 spec: {volumeName: of-the-hub, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: web, annotations: {pv.kubernetes.io/bound-by-controller: "yes"}},
 spec: {claimRef: {namespace: default, name: other, uid: of-the-hub},
        accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: example.com, volumeHandle: a}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: web},
 aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]},
 rules: [{apiGroups: [of-the-hub], resources: [things], verbs: [get]}]}
"#;

#[tokio::test]
async fn what_a_member_s_own_controllers_fill_in_is_not_fought_over() {
    let (hub, east) = tokio::join!(Cluster::own(), Cluster::own());
    east.start_controller_manager().await;
    let _further_controllers = Command::new("kube-controller-manager")
        .args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"])
        .arg(east.kubeconfig())
        .arg("--controllers=job,ttl-after-finished,persistentvolume-binder,clusterrole-aggregation,horizontalpodautoscaling")
        .spawn();
    let kinds = [
        (DEPLOYMENTS, "apps/v1", "Deployment"),
        ("services", "v1", "Service"),
        ("jobs.batch", "batch/v1", "Job"),
        ("pods", "v1", "Pod"),
        ("serviceaccounts", "v1", "ServiceAccount"),
        ("secrets", "v1", "Secret"),
        ("persistentvolumeclaims", "v1", "PersistentVolumeClaim"),
        ("persistentvolumes", "v1", "PersistentVolume"),
        ("clusterroles.rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1", "ClusterRole"),
    ];
    let proxy = east.proxy();
    let _host =
        propagate_to(&hub, proxy.admin(), &kinds.map(|(_, version, kind)| (version, kind))).await;

    // This one was itself copied from a member, and has a finalizer's mark too.
    let mut web = deployment(json!({"containers": [{"name": "a", "image": "a"}]}));
    web["metadata"]["labels"]["berth.dev/owner"] = "of-the-hub".into();
    for name in [
        "deployment.kubernetes.io/revision",
        "berth.dev/child",
        "berth.dev/seal",
        "selector.berth.dev/other",
    ] {
        web["metadata"]["annotations"][name] = "of-the-hub".into();
    }
    hub.create(web).await;
    for object in FILLED_IN.objects() {
        // A member deletes a token whose account it lacks.
        if object["kind"] == "Secret" {
            east.wait_exists("serviceaccounts", "web").await;
        }
        hub.create(propagated(object)).await;
    }
    east.create(json!({
        "apiVersion": "autoscaling/v1", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {
            "minReplicas": 3, "maxReplicas": 3,
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        },
    }))
    .await;

    let filled_in = async || {
        let mut seen = Vec::new();
        for ((resource, ..), field) in kinds.iter().zip([
            "/metadata/annotations/deployment.kubernetes.io~1revision",
            "/spec/healthCheckNodePort",
            "/status/completionTime",
            "/spec",
            "/metadata/uid",
            "/data/token",
            "/spec/volumeName",
            "/spec/claimRef/uid",
            "/rules/0",
        ]) {
            let copy = east.wait_for(resource, "web", |it| it.pointer(field).is_some()).await;
            assert!(!copy.to_string().contains("of-the-hub"), "{copy}");
            seen.push((copy["metadata"]["uid"].clone(), copy.pointer(field).cloned()));
        }
        seen
    };
    let before = filled_in().await;
    east.wait_for(DEPLOYMENTS, "web", |it| it["status"]["replicas"] == 3).await;
    assert_ne!(east.get("secrets", "web").await["data"]["token"], "aHVi");

    // Each is applied again, over what the member has filled in.
    for (resource, ..) in kinds {
        hub.patch(resource, "web", json!({"metadata": {"labels": {"round": "2"}}})).await;
        east.wait_for(resource, "web", |it| it["metadata"]["labels"]["round"] == "2").await;
        wait_for_report(&hub, resource, "web", "east", "").await;
    }
    eventually("the writes to end", async || {
        let writes = proxy.count(Match::writes());
        filled_in().await;
        proxy.count(Match::writes()) == writes
    })
    .await;
    let writes = proxy.count(Match::writes());
    consistently(seconds(2), "no write", async || proxy.count(Match::writes()) == writes).await;
    assert_eq!(filled_in().await, before);
    let scaled = east.get(DEPLOYMENTS, "web").await;
    assert_eq!(scaled["spec"]["replicas"], 3);

    // Scaling by hand is drift.
    east.delete("horizontalpodautoscalers.autoscaling", "web").await;
    east.patch(DEPLOYMENTS, "web", json!({"spec": {"replicas": 5}})).await;
    east.wait_for(DEPLOYMENTS, "web", |it| it["spec"]["replicas"] == 1).await;
}
