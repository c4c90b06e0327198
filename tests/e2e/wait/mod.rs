//! `berth wait`.

mod built_in;
mod finished;

use berth_tests::*;

fn wait_as(cluster: &Cluster, access: &Access, manifests: &[Value]) -> Command {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    let command = berth(["wait", "-f", "-", "--kubeconfig"]).arg(cluster.kubeconfig_for(access));
    command.stdin(list.to_string())
}

fn wait(cluster: &Cluster, manifests: &[Value]) -> Command {
    wait_as(cluster, cluster.admin(), manifests)
}

async fn until_said(process: &Process, text: &str) {
    eventually(&format!("{text:?} to be said"), async || {
        let said = process.stdout() + &process.stderr();
        if said.contains(text) { Ok(()) } else { Err(said) }
    })
    .await;
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "app:1"}]})
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn pod(name: &str) -> Value {
    object("v1", "Pod", name, pod_spec())
}

fn deployment(name: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec()});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", "Deployment", name, spec)
}

fn running() -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
}

fn event(name: &str, kind: &str, about: &str, cluster: &Cluster, message: &str) -> Value {
    let about =
        json!({"apiVersion": "v1", "kind": kind, "namespace": cluster.namespace(), "name": about});
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "involvedObject": about,
        "type": "Warning", "reason": "Trouble", "message": message})
}

fn statuses(output: &Output) -> Vec<String> {
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let line = |item: &Value| format!("{} {}", item["name"], item["status"]).replace('"', "");
    report["items"].as_array().unwrap().iter().map(line).collect()
}

#[tokio::test]
async fn a_rollout_is_followed_with_the_new_events_of_what_it_owns() {
    let cluster = Cluster::shared_with_controllers().await;
    let (proxy, mut web) = (cluster.proxy(), deployment("web"));
    cluster.apply(json!([web, pod("stranger")])).await;
    let own_pods = async || names(&cluster.list_by("pods", "app=web", "").await);
    let first =
        eventually("two Pods", async || Some(own_pods().await).filter(|it| it.len() == 2)).await;
    cluster.create(event("old", "Pod", &first[0], &cluster, "from before")).await;

    let waiting = wait_as(&cluster, proxy.admin(), &[web.clone()]).spawn();
    proxy.wait_for_watches("events", 1).await;
    cluster.create(event("other", "Pod", "stranger", &cluster, "not ours")).await;
    cluster.create(event("new", "Pod", &first[0], &cluster, "no image\nready: forged")).await;
    cluster.patch("events", "new", json!({"count": 2})).await;
    cluster.create(event("last", "Pod", &first[1], &cluster, "the last")).await;
    until_said(&waiting, "the last").await;
    cluster.patch_status("pods", &first[0], running()).await;
    cluster.wait_for("deployments.apps", "web", |it| it["status"]["readyReplicas"] == 1).await;
    assert_eq!(waiting.exit_status(), None);
    cluster.patch_status("pods", &first[1], running()).await;
    let said = waiting.wait().await.success();
    let line = format!("event: Pod/{}: Warning Trouble: no image\\nready: forged\n", first[0]);
    assert_eq!(said.matches(&line).count(), 1, "{said}");
    assert!(said.contains("\nready: Deployment/web\n"), "{said}");
    assert!(!said.contains("from before") && !said.contains("not ours") && !said.contains('\x1b'));

    // The old Pods are all ready, which must not pass for the new ones.
    web["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
    cluster.apply(&web).await;
    proxy.wait_for_watches("events", 0).await;
    let waiting = wait_as(&cluster, proxy.admin(), &[web]).spawn();
    proxy.wait_for_watches("events", 1).await;
    let mut known = first;
    for _ in 0..2 {
        let is_new = async || own_pods().await.into_iter().find(|pod| !known.contains(pod));
        let pod = eventually("a new Pod", is_new).await;
        assert_eq!(waiting.exit_status(), None);
        cluster.patch_status("pods", &pod, running()).await;
        known.push(pod);
    }
    let said = waiting.wait().await.success();
    assert!(said.contains("event: Deployment/web: Normal ScalingReplicaSet"), "{said}");
    assert_eq!(cluster.get("deployments.apps", "web").await["status"]["updatedReplicas"], 2);
}

#[tokio::test]
async fn objects_and_kinds_that_do_not_exist_yet_are_waited_for() {
    let (cluster, crd) = (Cluster::shared().await, Crd::unique("Goose"));
    let crd = Crd { plural: "geese".into(), ..crd };
    let (map, goose) = (config_map("late", json!({})), crd.object("gus", json!({})));
    let manifests = [crd.definition(), goose.clone(), map.clone()];
    let absent = wait(&cluster, &manifests).args(["--timeout", "0", "-o", "json"]).run().await;
    assert_eq!(absent.code, Some(1));
    assert!(statuses(&absent).iter().all(|it| it.ends_with("NotFound")), "{absent:?}");

    let proxy = cluster.proxy();
    let waiting = wait_as(&cluster, proxy.admin(), &manifests).spawn();
    proxy.wait_for_watches("configmaps", 1).await;
    cluster.apply(map).await;
    until_said(&waiting, "ready: ConfigMap/late\n").await;
    cluster.install_crds(crd.definition()).await;
    cluster.apply(goose).await;
    until_said(&waiting, "ready: CustomResourceDefinition/").await;
    proxy.wait_for_watches("geese", 1).await;
    assert_eq!(waiting.exit_status(), None);
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    cluster.patch_status(&crd.resource(), "gus", ready).await;
    assert!(waiting.wait().await.success().ends_with("ready: Goose/gus\n"));
}

#[tokio::test]
async fn waiting_is_stricter_than_kstatus_and_plugins_get_the_same_verdicts() {
    let (cluster, crd) = (Cluster::shared().await, Crd::unique("Widget"));
    cluster.install_crds(crd.definition()).await;
    let mut spec = pod_spec();
    spec["restartPolicy"] = "Never".into();
    let job = object("batch/v1", "Job", "job", json!({"template": {"spec": spec}}));
    let widget = |name, size: u8| crd.object(name, json!({"size": size}));
    cluster.apply(json!([job, widget("outdated", 1), pod("failed")])).await;
    let ready =
        json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    cluster.patch_status(&crd.resource(), "outdated", ready).await;
    let started = json!({"startTime": "2020-01-01T00:00:00Z", "active": 1});
    let objects = [
        cluster.patch_status("jobs.batch", "job", started).await,
        cluster.apply(widget("silent", 1)).await,
        cluster.apply(widget("outdated", 2)).await,
        cluster.patch_status("pods", "failed", json!({"phase": "Failed"})).await,
    ];

    let plain = wait(&cluster, &objects).args(["--offline", "-o", "json"]).run().await;
    assert_eq!(plain.code, Some(0), "{plain:?}");
    let strict = wait(&cluster, &objects).args(["-o", "json"]).run().await;
    let expected = ["job InProgress", "silent InProgress", "outdated InProgress", "failed Failed"];
    assert_eq!((strict.code, statuses(&strict)), (Some(3), expected.map(String::from).into()));
    let waived = wait(&cluster, &objects[1..2]).args(["--exists", "widget"]).run().await.success();
    assert_eq!(waived, "ready: Widget/silent\nnote: no rule for Widget: it merely exists\n");

    let settings = json!({"handler": {"public": true}, "config": {"descriptor": {"handler": true}, "handler": [
        {"do": "readiness", "args": "${body}"},
        {"do": "answer", "args": {"status": 200, "body": "${last.value}"}},
    ]}});
    let host = cluster.host().serve().confined("scripted", settings).start_ready().await;
    let (url, report) =
        (host.handler_url("/scripted/").await, serde_json::from_str::<Value>(&strict.stdout));
    for (object, item) in objects.iter().zip(report.unwrap()["items"].as_array().unwrap()) {
        let verdict = http::send(http::Request::post(&url).body(object.to_string()).unwrap()).await;
        assert_eq!(verdict.json(), json!({"status": item["status"], "message": item["message"]}));
    }
}

#[tokio::test]
async fn a_failure_ends_the_wait_at_once_even_if_only_the_clock_brings_it() {
    let cluster = Cluster::shared().await;
    let manifests = [pod("stuck"), config_map("missing", json!({}))];
    cluster.apply(&manifests[0]).await;
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    cluster.patch_status("pods", "stuck", json!({"conditions": [unschedulable]})).await;
    let output = wait(&cluster, &manifests).args(["--timeout", "1h"]).run().await;
    let said = "not ready: Pod/stuck (failed): it cannot be scheduled: Unschedulable\n\
                not ready: ConfigMap/missing: it does not exist\n";
    assert_eq!((output.code, output.stdout.as_str()), (Some(3), said));
}

#[tokio::test]
async fn all_must_be_ready_together_and_the_deadline_gives_each_reason() {
    let cluster = Cluster::shared().await;
    let mut held = config_map("held", json!({}));
    held["metadata"]["finalizers"] = json!(["tests.berth.dev/hold"]);
    let manifests = [held.clone(), pod("slow")];
    cluster.apply(json!(manifests)).await;
    let waiting = wait(&cluster, &[held, config_map("late", json!({}))]).spawn();
    until_said(&waiting, "ready: ConfigMap/held").await;
    cluster.delete("configmaps", "held").await;
    cluster.apply(config_map("late", json!({}))).await;
    until_said(&waiting, "ready: ConfigMap/late").await;

    let output = wait(&cluster, &manifests).args(["--timeout", "0"]).run().await;
    let said = "not ready: ConfigMap/held: it is being deleted\nnot ready: Pod/slow: pending\n";
    assert_eq!((output.code, output.stdout.as_str()), (Some(1), said));
    let output =
        wait(&cluster, &manifests[1..]).args(["--timeout", "1s", "-o", "json"]).run().await;
    assert_eq!((output.code, statuses(&output)), (Some(1), vec!["slow InProgress".into()]));
    assert_eq!(waiting.exit_status(), None);
}

#[tokio::test]
async fn it_needs_rights_only_in_the_namespaces_named_and_a_denial_exits_2() {
    let cluster = Cluster::shared().await;
    let (other, user) = (cluster.new_namespace(json!({})).await, cluster.user(json!([])).await);
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]);
    user.set_rules_in(other.namespace(), rules).await;
    let manifests = [config_map("a", json!({}))];

    let denied = wait_as(&cluster, user.access(), &manifests).run().await;
    assert_eq!(denied.code, Some(2));
    assert!(denied.stderr.contains("cannot list resource \"configmaps\""), "{denied:?}");
    let stranger = Access { token: "made-up".into(), ..cluster.admin().clone() };
    assert_eq!(wait_as(&cluster, &stranger, &manifests).run().await.code, Some(2));

    let allowed = wait_as(&cluster, user.access(), &manifests);
    let waiting = allowed.args(["-n", other.namespace(), "-o", "json"]).spawn();
    until_said(&waiting, "note: Events in").await;
    other.apply(&manifests[0]).await;
    let report: Value = serde_json::from_str(&waiting.wait().await.success()).unwrap();
    let item = json!({"kind": "ConfigMap", "namespace": other.namespace(), "name": "a",
        "status": "Current", "message": "this kind is ready once it exists"});
    assert_eq!(report, json!({"items": [item]}));
}

#[tokio::test]
async fn an_outage_of_the_api_server_is_waited_out() {
    let cluster = Cluster::shared().await;
    let (proxy, manifests) = (cluster.proxy(), [config_map("a", json!({}))]);
    let outage = proxy.fail(Match::any(), 503);
    let once = wait_as(&cluster, proxy.admin(), &manifests).args(["--timeout", "0"]).run().await;
    assert!(once.code == Some(1) && once.stdout.contains("it cannot be read"), "{once:?}");
    let (hits, waiting) = (outage.hits(), wait_as(&cluster, proxy.admin(), &manifests).spawn());
    outage.wait_for_hits(hits + 1).await;
    outage.lift().await;
    proxy.wait_for_watches("configmaps", 1).await;
    proxy.cut_connections();
    cluster.apply(&manifests[0]).await;
    assert_eq!(waiting.wait().await.success(), "ready: ConfigMap/a\n");
}

#[tokio::test]
async fn a_thousand_manifests_of_one_kind_open_one_watch_for_it() {
    let cluster = Cluster::shared().await;
    let maps = Vec::from_iter((0..1000).map(|n| config_map(&format!("map-{n}"), json!({}))));
    cluster.create_all(maps[1..].to_vec()).await;
    let proxy = cluster.proxy();
    let waiting = wait_as(&cluster, proxy.admin(), &[&maps[..], &maps[..10]].concat()).spawn();
    until_said(&waiting, "ready: ConfigMap/map-999\n").await;
    assert_eq!(proxy.open_watches("configmaps"), 1);
    cluster.create(&maps[0]).await;
    assert_eq!(waiting.wait().await.success().lines().count(), 1000);
    assert_eq!(proxy.count(Match::list("configmaps").first_page()), 1);
    assert_eq!(proxy.count(Match::get("configmaps")), 0);
}

#[tokio::test]
async fn a_terminal_shows_live_progress_and_is_left_with_only_the_outcome() {
    let cluster = Cluster::shared().await;
    let file = cluster.temp_dir().join("pod.json");
    write_atomically(&file, pod("slow").to_string());
    cluster.apply(pod("slow")).await;
    let line = r#"exec "$BERTH" wait -f "$FILE" --kubeconfig "$CONFIG""#;
    let terminal = Command::new("script").args(["-qec", line, "/dev/null"]).env("SHELL", "/bin/sh");
    let terminal = terminal.env("BERTH", berth_binary()).env("CONFIG", cluster.kubeconfig());
    let waiting = terminal.env("FILE", file).env("TERM", "xterm").spawn();
    until_said(&waiting, "waiting: 0 of 1 ready after").await;
    until_said(&waiting, "  Pod/slow: pending").await;
    cluster.patch_status("pods", "slow", running()).await;
    let said = waiting.wait().await.success();
    assert!(said.contains("\x1b[Jready: Pod/slow") && said.ends_with("\x1b[J"), "{said:?}");
}

#[tokio::test]
async fn manifests_are_read_as_people_write_them_and_bad_ones_exit_2() {
    let cluster = Cluster::shared().await;
    cluster.apply(json!([config_map("a", json!({})), config_map("b", json!({}))])).await;
    let dir = cluster.temp_dir();
    let written = "\u{feff}---\n# Source: empty.yaml\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  \
                   labels: {app: &name a}\n  name: *name\n---\n";
    write_atomically(&dir.join("a.yaml"), written.replace('\n', "\r\n"));
    write_atomically(&dir.join("b.json"), config_map("b", json!({})).to_string());
    write_atomically(&dir.join("values.yaml"), "replicas: 2\n");
    write_atomically(&dir.join("README.md"), "# Notes: {\n");
    let command = berth(["wait", "--kubeconfig"]).arg(cluster.kubeconfig()).arg("-f");
    let said = command.clone().arg(&dir).run().await.success();
    assert_eq!(said, "ready: ConfigMap/a\nready: ConfigMap/b\n");

    write_atomically(
        &dir.join("c.yaml"),
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: 7\n",
    );
    for (path, cause) in [
        (dir, "c.yaml:4: metadata.name"),
        (cluster.temp_dir(), "no manifests"),
        ("-".into(), "no manifests"),
    ] {
        let output = command.clone().arg(path).run().await;
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{output:?}");
    }
}
