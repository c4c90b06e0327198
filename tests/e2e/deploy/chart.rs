//! What the chart renders and refuses, and the manifests that are made from it.

use berth_tests::*;

use super::{helm, modules, script};

async fn template(mut values: Value) -> Output {
    values.as_object_mut().unwrap().entry("image").or_insert("berth:test".into());
    helm("template").arg("--values=-").stdin(values.to_string()).run().await
}

struct Rendered(Vec<Value>);

impl Rendered {
    async fn with(values: Value) -> Self {
        Self(template(values).await.success().objects())
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    fn spec(&self, kind: &str, name: &str) -> &Value {
        &self.find(kind, name).unwrap_or_else(|| panic!("no {kind} {name}"))["spec"]
    }

    fn pod(&self, deployment: &str) -> &Value {
        &self.spec("Deployment", deployment)["template"]["spec"]
    }

    fn args(&self, deployment: &str) -> String {
        self.pod(deployment)["containers"][0]["args"].to_string()
    }
}

#[tokio::test]
async fn the_defaults_are_two_guarded_replicas_and_nothing_optional() {
    let chart = Rendered::with(json!({})).await;
    let mut kinds = Vec::from_iter(chart.0.iter().map(|object| object["kind"].as_str().unwrap()));
    kinds.sort_unstable();
    let expected =
        "ConfigMap Deployment PodDisruptionBudget Role RoleBinding Service ServiceAccount";
    assert_eq!(kinds.join(" "), expected);
    assert_eq!(chart.spec("Deployment", "berth")["replicas"], 2);
    let container = &chart.pod("berth")["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(container["readinessProbe"]["httpGet"]["path"], "/readyz/started");
    assert!(chart.args("berth").contains("--require-grants"));

    let lint = tool("helm").args(["lint", "--strict", "--set=image=berth:test"]);
    lint.arg(repository().join("deploy/chart")).run().await.success();
    let version = env!("CARGO_PKG_VERSION");
    let chart = &repository_file("deploy/chart/Chart.yaml").objects()[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [version; 2]);
}

#[tokio::test]
async fn a_group_inherits_how_to_run_but_no_plugins_rights_or_credentials() {
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}]);
    let chart = Rendered::with(json!({
        "settings": {"a": {"allow": {"rules": rules}}},
        "rbac": {"roles": [{"rules": rules}]},
        "serviceAccount": {"name": "shared"},
        "members": {"secrets": ["east"]},
        "handlers": {"enabled": true},
        "webhooks": {"enabled": true},
        "env": [{"name": "TOKEN", "value": "vault-token"}],
        "extraVolumes": [{"name": "vault", "secret": {"secretName": "vault"}}],
        "extraVolumeMounts": [{"name": "vault", "mountPath": "/token"}],
        "nodeSelector": {"pool": "system"},
        "groups": {"side": {
            "replicas": 0,
            "requireGrants": false,
            "modules": {"volume": {"persistentVolumeClaim": {"claimName": "c"}}, "dirs": ["/side/"]},
        }},
    }))
    .await;
    let (pod, args) = (chart.pod("berth-side"), chart.args("berth-side"));
    assert_eq!(pod["nodeSelector"]["pool"], "system");
    assert_eq!(pod["serviceAccountName"], "berth-side");
    let credentials = |pod: &Value| pod.to_string().matches("vault").count();
    assert_eq!((credentials(chart.pod("berth")), credentials(pod)), (4, 0));
    assert!(args.contains("--lease=berth-side") && args.contains("=/run/berth/modules/side\""));
    assert!(
        !["--members-dir", "--serve", "--webhook", "--require"].iter().any(|it| args.contains(it)),
        "{args}"
    );
    assert_eq!(chart.spec("Deployment", "berth-side")["replicas"], 0);
    assert_eq!(chart.find("ConfigMap", "berth-side").unwrap()["data"], json!({}));
    assert!(chart.find("ClusterRole", "berth:ops:berth").is_some());
    assert!(chart.find("ClusterRole", "berth:ops:berth-side").is_none());
    assert!(chart.find("PodDisruptionBudget", "berth-side").is_none());
    let selector = |name| &chart.spec("Deployment", name)["selector"];
    assert_ne!(selector("berth"), selector("berth-side"));
}

#[tokio::test]
async fn a_network_policy_admits_only_the_peers_named_and_a_monitor_finds_the_status_port() {
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]);
    let chart = Rendered::with(json!({
        "handlers": {"enabled": true},
        "networkPolicy": {"enabled": true, "statusFrom": peers},
        "serviceMonitor": {"enabled": true},
    }))
    .await;
    let policy = chart.spec("NetworkPolicy", "berth");
    assert_eq!(policy["ingress"], json!([{"from": peers, "ports": [{"port": "status"}]}]));
    assert_eq!(policy["policyTypes"], json!(["Ingress"]));

    let (monitor, service) =
        (chart.spec("ServiceMonitor", "berth"), chart.find("Service", "berth"));
    assert_eq!(monitor["endpoints"][0]["port"], service.unwrap()["spec"]["ports"][0]["name"]);
    for (label, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service.unwrap()["metadata"]["labels"][label], *value);
    }
}

#[tokio::test]
async fn the_webhook_port_is_open_to_all_unless_peers_are_named_and_is_not_scraped() {
    let peers = json!([{"ipBlock": {"cidr": "192.0.2.0/24"}}]);
    let chart = Rendered::with(json!({
        "webhooks": {"enabled": true},
        "networkPolicy": {"enabled": true},
        "serviceMonitor": {"enabled": true},
        "groups": {
            "near": {"webhooks": {"enabled": true}, "networkPolicy": {"webhooksFrom": peers}},
            "plain": {},
        },
    }))
    .await;
    let ingress = |name| &chart.spec("NetworkPolicy", name)["ingress"];
    let ports = json!([{"port": "webhooks"}]);
    assert_eq!(*ingress("berth"), json!([{"ports": ports}]));
    assert_eq!(*ingress("berth-near"), json!([{"from": peers, "ports": ports}]));
    assert_eq!(*ingress("berth-plain"), json!([]));

    let scraped = &chart.spec("ServiceMonitor", "berth")["endpoints"][0]["port"];
    for name in ["berth-webhooks", "berth-conversion"] {
        let ports = chart.spec("Service", name)["ports"].as_array().unwrap();
        assert!(ports.iter().all(|port| port["name"] != *scraped), "{name}");
    }
}

#[tokio::test]
async fn a_certificate_or_roles_of_the_owners_replace_the_charts_own() {
    let longest = "g".repeat(46);
    let chart = Rendered::with(json!({
        // As after `helm upgrade --reuse-values` from a chart that had no such defaults.
        "webhooks": {"enabled": true, "tlsSecret": "tls", "injectCABundle": null, "ownerClusterRole": null},
        "groups": {
            "injected": {"webhooks": {"enabled": true, "tlsSecret": "tls", "injectCABundle": false}},
            "manual": {"webhooks": {"enabled": true, "ownerClusterRole": "mine"}, "rbac": {"create": false}},
            &longest: {"webhooks": {"enabled": true}},
        },
    }))
    .await;
    assert!(chart.args("berth").contains("--webhook-tls-ca="));
    assert!(chart.find("Role", "berth:ops:berth:webhooks").is_none());
    let injected = chart.args("berth-injected");
    assert!(injected.contains("--webhook-tls-key=") && !injected.contains("--webhook-tls-ca"));
    assert!(chart.args("berth-manual").contains("--webhook-owner=mine"));
    let mut roles = chart.0.iter().filter(|it| it["kind"].as_str().unwrap().contains("Role"));
    assert!(roles.all(|it| !it.to_string().contains("manual")));
    assert!(chart.find("Service", &format!("berth-{longest}-conversion")).is_some());

    let old = Rendered::with(json!({"webhooks": null, "groups": {"webhooks": {}}})).await;
    assert!(!old.args("berth").contains("--webhook"));
}

#[tokio::test]
async fn settings_given_as_a_map_can_have_grants_selectors_and_limits() {
    let settings = json!({
        "keys": ["a key"],
        "namespaceSelector": {"matchLabels": {"team": "a"}},
        "failureEvents": true,
        "limits": {"cache": "64Mi"},
        "allow": {"rules": [], "crds": ["foos.example.com"], "webhooks": true, "systemWebhooks": true},
    });
    let chart =
        Rendered::with(json!({"settings": {"a": settings}, "rbac": {"create": false}})).await;
    let file = chart.find("ConfigMap", "berth").unwrap()["data"]["a.yaml"].as_str().unwrap();
    assert_eq!(file.objects(), [settings]);
}

#[tokio::test]
async fn the_flow_schema_takes_the_lease_out_of_the_queue_that_lists_are_in() {
    let api_server_flags = vec!["--enable-priority-and-fairness=true".into()];
    let cluster = Cluster::own_with(Options { api_server_flags, ..Options::default() }).await;
    let user = cluster.user(json!([])).await;
    let (account, values) =
        (user.service_account(), json!({"image": "berth:test", "flowSchema": {"enabled": true}}));
    let (namespace, name) = account.split_once('/').unwrap();
    let helm = helm("template")
        .args(["--values=-", "--namespace", namespace])
        .arg(format!("--set=serviceAccount.name={name}"));
    let chart = Rendered(helm.stdin(values.to_string()).run().await.success().objects());
    cluster.create(chart.find("FlowSchema", &format!("berth.{namespace}.berth")).unwrap()).await;

    let level = cluster
        .get("prioritylevelconfigurations.flowcontrol.apiserver.k8s.io", "leader-election")
        .await;
    let is_favoured = async |path: String| {
        let reply = user.api().await.request(::http::Method::GET, &path, None).await;
        reply.header("x-kubernetes-pf-prioritylevel-uid") == level["metadata"]["uid"].as_str()
    };
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/berth");
    eventually("the schema to hold", async || is_favoured(lease.clone()).await).await;
    assert!(!is_favoured(format!("/api/v1/namespaces/{namespace}/secrets")).await);
}

#[tokio::test]
async fn settings_given_as_text_arrive_unchanged() {
    let text = "\u{feff}# {{ .Release.Name }}\r\nconfig: {big: 12345678901234567890}\r\nallow: {rules: []}\r\n";
    let chart = Rendered::with(json!({"settings": {"a": text}, "rbac": {"create": false}})).await;
    assert_eq!(chart.find("ConfigMap", "berth").unwrap()["data"]["a.yaml"], text);
}

#[tokio::test]
async fn bad_values_fail_by_name() {
    let plugin = |settings: Value| json!({"settings": {"a": settings}, "rbac": {"create": false}});
    let hooks = json!({"enabled": true});
    let role = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    for (values, name) in [
        (json!({"image": ""}), "image: required"),
        (json!({"replica": 3}), "replica"),
        (json!({"replicas": "two"}), "/replicas"),
        (json!({"maxPluginMemory": "lots"}), "/maxPluginMemory"),
        (json!({"modules": {"image": "a", "volume": {"nfs": {}}}}), "modules: set image or volume"),
        (json!({"modules": {"dirs": ["relative"]}}), "/modules/dirs/0"),
        (json!({"handlers": {"tlsSecret": "tls"}}), "handlers.tlsSecret"),
        (json!({"serviceAccount": {"create": false}}), "serviceAccount.name"),
        (json!({"podLabels": {"app.kubernetes.io/name": "a"}}), "podLabels"),
        (json!({"settings": {"Big": {}}}), "Big"),
        (json!({"settings": {"a": {"allow": {"rules": []}}}}), "rbac.roles: empty"),
        (json!({"rbac": {"roles": [role, role]}}), "rbac.roles: two"),
        (plugin(json!({"worker": 1})), "worker"),
        (plugin(json!({})), "settings.a.allow.rules"),
        (plugin(json!("")), "settings.a.allow.rules"),
        (plugin(json!("a: [")), "settings.a:"),
        (json!({"groups": {"g": {"replicas": -1}}}), "/groups/g/replicas"),
        (json!({"groups": {"g": plugin(json!({}))}}), "groups.g.settings.a.allow.rules"),
        (json!({"webhooks": {"tlsSecret": "tls"}}), "webhooks.tlsSecret"),
        (
            json!({"webhooks": {"enabled": true, "injectCABundle": false}}),
            "webhooks.injectCABundle",
        ),
        (
            json!({"webhooks": {"enabled": true, "ownerClusterRole": "mine"}}),
            "webhooks.ownerClusterRole: only",
        ),
        (
            json!({"webhooks": hooks, "rbac": {"create": false}}),
            "webhooks.ownerClusterRole: required",
        ),
        (json!({"webhooks": hooks, "groups": {"conversion": {}}}), "groups.conversion"),
        (json!({"groups": {"g": {"webhooks": hooks}, "g-webhooks": {}}}), "groups.g-webhooks"),
        (json!({"groups": {"g".repeat(47): {"webhooks": hooks}}}), "at most 52"),
        (json!({"groups": {"handlers": {}}}), "groups.handlers"),
        (json!({"groups": {"g".repeat(50): {}}}), "at most 54"),
    ] {
        let output = template(values.clone()).await;
        assert!(output.code != Some(0) && output.stderr.contains(name), "{values}: {output:?}");
    }
}

#[tokio::test]
async fn the_plain_manifests_are_what_the_chart_makes_and_the_api_server_takes_them() {
    let made = script("hack/manifests.sh").args([berth_binary(), modules()]);
    let made = made.env("BERTH_CACHE_DIR", repository().join("target/compile-cache"));
    let made = made.run().await.success();
    assert!(made == repository_file("deploy/manifests/berth.yaml"), "run `make manifests`");

    let cluster = Cluster::shared_with_controllers().await;
    let built = tool("kustomize").arg("build").arg(repository().join("deploy/manifests"));
    cluster.apply(built.run().await.success()).await;
    let pods = cluster.within("berth");
    eventually_eq("the admitted Pods", 2, async || pods.list("pods").await.len()).await;
    let image = &pods.list("pods").await[0]["spec"]["containers"][0]["image"];
    assert_eq!(image, concat!("berth:", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn a_group_runs_plugin_objects_with_a_cache_of_its_own() {
    let groups = json!({"edge": {"pluginObjects": {"enabled": true}}, "nodes": {"cacheVolume": {"hostPath": {"path": "/cache"}}}});
    let mut values = json!({"groups": groups, "cacheClaim": {"enabled": true}, "registries": {"caConfigMap": "ca"}});
    let chart = Rendered::with(values.clone()).await;
    for flag in ["--plugin-objects", "--group=edge", "--registry-ca="] {
        assert!(chart.args("berth-edge").contains(flag), "{flag}");
    }
    assert!(!chart.args("berth").contains("--plugin-objects"));
    let has = |kind, name| chart.find(kind, name).is_some();
    assert!(
        has("ClusterRole", "berth:ops:berth-edge:objects")
            && !has("ClusterRole", "berth:ops:berth:objects")
    );
    assert!(
        has("PersistentVolumeClaim", "berth-edge-cache")
            && !has("PersistentVolumeClaim", "berth-nodes-cache")
    );
    assert_eq!(chart.pod("berth-nodes")["volumes"][1]["hostPath"]["path"], "/cache");
    assert_eq!(chart.pod("berth-edge")["securityContext"]["fsGroup"], 65532);
    assert!(has("CustomResourceDefinition", "plugins.berth.dev"));

    values["pluginObjects"] = json!({"crds": false});
    assert!(
        Rendered::with(values)
            .await
            .find("CustomResourceDefinition", "plugins.berth.dev")
            .is_none()
    );
}
