//! The chart's webhooks, called by a real API server through the Services' names.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use berth_tests::*;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::install::{secret, strict_cluster};
use super::kubelet::Container;
use super::services::Services;
use super::{berth_rbac, helm};

const VALIDATING: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";
const MUTATING: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
const CONFIGURATION: &str = "scripted.berth.ops.berth.dev";

/// Refuses a Secret that has the name of a cached ConfigMap, so an empty cache would admit it, and
/// labels the others.
fn guard() -> Value {
    let hook = |name, kind, reads| json!({"name": name, "type": kind, "apiVersion": "v1", "kind": "Secret", "reads": reads});
    let descriptor = json!({
        "watches": [{"name": "bans", "apiVersion": "v1", "kind": "ConfigMap"}],
        "webhooks": [hook("ban", "validating", json!(["bans"])), hook("mark", "mutating", json!([]))],
    });
    let ban = json!([
        {"do": "cache.get", "args": {"watch": "bans", "namespace": "${namespace}", "name": "${name}"}},
        {"do": "answer", "if": "${last.value}", "args": {"result": "deny", "message": "that name is banned"}},
    ]);
    let marked = json!({"metadata": {"labels": {"seen": "yes"}}});
    let mark = json!([{"do": "answer", "args": {"result": "allow", "unchanged": {"metadata": {}}, "object": marked}}]);
    let rules =
        json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]}]);
    json!({
        "namespaces": ["default"],
        "allow": {"webhooks": true, "rules": rules},
        "config": {"quiet": true, "descriptor": descriptor, "webhooks": {"ban": ban, "mark": mark}},
    })
}

/// The release `berth`, with the test as the kubelet of its Pods.
struct Release {
    cluster: Cluster,
    ops: Api,
    work: PathBuf,
}

impl Release {
    async fn prepare() -> Self {
        let cluster = strict_cluster().await;
        let (ops, work) = (cluster.within("ops"), cluster.temp_dir());
        let mut modules = config_map("modules", json!({}));
        modules["binaryData"] =
            json!({"scripted.wasm": BASE64_STANDARD.encode(module("scripted"))});
        ops.create(modules).await;
        cluster.create(config_map("banned", json!({}))).await;
        Self { cluster, ops, work }
    }

    /// Values that run the scripted plugin with `settings`, under the roles generated for it.
    async fn values(&self, settings: Value) -> Value {
        write_atomically(&self.work.join("scripted.wasm"), module("scripted"));
        write_atomically(&self.work.join("scripted.yaml"), settings.to_string());
        let printed = berth_rbac(&self.work).arg("--output=values").run().await.success();
        let mut values = printed.objects().remove(0);
        values["settings"] = json!({"scripted": settings});
        values["modules"] = json!({"volume": {"configMap": {"name": "modules"}}});
        values["webhooks"] = json!({"enabled": true});
        values
    }

    async fn helm(&self, verb: &str, mut values: Value) {
        (values["image"], values["extraArgs"]) =
            ("berth:test".into(), json!(["--log-format=json"]));
        let command = helm(verb).arg("--kubeconfig").arg(self.cluster.kubeconfig());
        command.arg("--values=-").stdin(values.to_string()).run().await.success();
    }

    /// Waits for a Pod that no container runs yet.
    async fn pending(&self) -> Value {
        let pod = eventually("a new Pod", async || {
            self.ops.list_by("pods", "", "status.phase=Pending").await.pop()
        });
        let name = pod.await["metadata"]["name"].take();
        self.ops.patch_status("pods", name.as_str().unwrap(), json!({"phase": "Running"})).await
    }

    /// Starts the next Pod's container, and gives it to the Services.
    async fn start(&self, services: &Services) -> Container {
        let mut pod = self.pending().await;
        let args = pod["spec"]["containers"][0]["args"].as_array_mut().unwrap();
        let flag =
            args.iter_mut().find(|it| *it == "--webhook-service=ops/berth-webhooks").unwrap();
        *flag = format!("{}:{}", flag.as_str().unwrap(), services.port).into();
        let container = Container::start(&self.cluster, pod).await;
        services.add(&container).await;
        container
    }

    async fn start_ready(&self, services: &Services) -> Container {
        let container = self.start(services).await;
        container.wait_ready().await;
        services.set_ready(&container, true);
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        self.ops.patch_status("pods", container.name(), status).await;
        container
    }

    /// Waits until the Pod of one of `running` is deleted, and ends its container.
    async fn stop_deleted(&self, services: &Services, running: &mut Vec<Container>) {
        let deleted = eventually("a Pod to be deleted", async || {
            let pods = names(&self.ops.list("pods").await);
            running.iter().position(|it| !pods.iter().any(|name| name == it.name()))
        });
        let container = running.remove(deleted.await);
        let pre_stop = &container.pod["spec"]["containers"][0]["lifecycle"]["preStop"];
        let kubelet = async {
            sleep(seconds(pre_stop["sleep"]["seconds"].as_u64().unwrap_or(0))).await;
            container.process.terminate().await.success();
        };
        let late_proxy = async {
            services.favour(&container);
            sleep(seconds(3)).await;
            services.set_ready(&container, false);
        };
        tokio::join!(kubelet, late_proxy);
        services.remove(&container);
    }

    async fn write(&self, name: &str) -> Reply {
        let path = "/api/v1/namespaces/default/secrets";
        self.cluster.request(::http::Method::POST, path, Some(&secret(name, json!({})))).await
    }

    /// Makes one write that both hooks must pass, and one that must be refused.
    async fn is_guarded(&self) -> Result<(), Reply> {
        let allowed = self.write(&unique("allowed")).await;
        if allowed.status != 201 || allowed.json()["metadata"]["labels"]["seen"] != "yes" {
            return Err(allowed);
        }
        // A dry run is reviewed too, and leaves nothing behind if the hook is not yet registered.
        let path = "/api/v1/namespaces/default/secrets?dryRun=All";
        let body = secret("banned", json!({}));
        let banned = self.cluster.request(::http::Method::POST, path, Some(&body)).await;
        match banned.status == 403 && banned.body.contains("that name is banned") {
            true => Ok(()),
            false => Err(banned),
        }
    }

    async fn wait_guarded(&self) {
        eventually("the hooks to be called", async || self.is_guarded().await).await;
    }

    async fn assert_nothing_was_forbidden(&self) {
        let refused = self.cluster.audit_events().await.into_iter().filter(|it| {
            it["user"]["username"] == "system:serviceaccount:ops:berth"
                && it["responseStatus"]["code"] == 403
        });
        assert_eq!(Vec::from_iter(refused), [] as [Value; 0]);
    }
}

#[tokio::test]
async fn hooks_guard_every_write_through_a_rolling_upgrade_and_go_with_the_release() {
    let release = Release::prepare().await;
    let mut values = release.values(guard()).await;
    release.helm("install", values.clone()).await;
    let services = Services::forward(&release.ops).await;
    let mut running =
        vec![release.start_ready(&services).await, release.start_ready(&services).await];
    release.wait_guarded().await;
    let configuration = release.cluster.get(VALIDATING, CONFIGURATION).await;
    assert_eq!(configuration["webhooks"][0]["clientConfig"]["service"]["name"], "berth-webhooks");

    let (upgraded, rounds) = (Cell::new(false), Cell::new(0));
    let write = async || {
        while !upgraded.get() {
            release.is_guarded().await.unwrap();
            rounds.set(rounds.get() + 1);
            sleep(Duration::from_millis(50)).await;
        }
    };
    let upgrade = async {
        let old = Vec::from_iter(running.iter().map(|it| it.name().to_owned()));
        values["podAnnotations"] = json!({"release": "second"});
        release.helm("upgrade", values).await;
        for _ in &old {
            running.push(release.start_ready(&services).await);
            release.stop_deleted(&services, &mut running).await;
        }
        assert!(running.iter().all(|it| !old.iter().any(|name| name == it.name())));
        let leads = |lease: &Value| {
            let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
            running.iter().any(|it| holder.starts_with(it.name()))
        };
        release.ops.wait_for("leases.coordination.k8s.io", "berth", leads).await;
        let goal = rounds.get() + 100;
        eventually("writes under the new leader", async || rounds.get() >= goal).await;
        upgraded.set(true);
    };
    tokio::join!(join_all([write(), write(), write()]), upgrade);
    assert_eq!(release.cluster.get(VALIDATING, CONFIGURATION).await, configuration);
    release.assert_nothing_was_forbidden().await;

    // The hosts outlive their roles by the preStop sleep, and must put nothing back.
    release.ops.get("secrets", "berth-webhook-ca").await;
    let uninstall = tool("helm").args(["uninstall", "berth", "--namespace=ops", "--kubeconfig"]);
    uninstall.arg(release.cluster.kubeconfig()).run().await.success();
    while !running.is_empty() {
        release.stop_deleted(&services, &mut running).await;
    }
    for resource in [VALIDATING, MUTATING, "secrets"] {
        let left = async || names(&release.ops.list(resource).await);
        eventually_eq(resource, [] as [&str; 0], left).await;
    }
    eventually("writes to work", async || release.write("banned").await.ok()).await;
}

#[tokio::test]
async fn an_upgrade_can_turn_webhooks_on_and_off() {
    let release = Release::prepare().await;
    release.helm("install", json!({"replicas": 1})).await;
    let old = Container::start(&release.cluster, release.pending().await).await;
    old.wait_ready().await;
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    release.ops.patch_status("pods", old.name(), status).await;
    release.ops.wait_exists("leases.coordination.k8s.io", "berth").await;

    // The leader knows nothing of webhooks, and stays until the new Pod is ready.
    let mut values = release.values(guard()).await;
    values["replicas"] = 1.into();
    release.helm("upgrade", values).await;
    let services = Services::forward(&release.ops).await;
    let _new = release.start_ready(&services).await;
    release.ops.wait_gone("pods", old.name()).await;
    old.process.terminate().await.success();
    release.wait_guarded().await;

    release.helm("upgrade", json!({"replicas": 1})).await;
    release.ops.wait_gone("secrets", "berth-webhook-ca").await;
    eventually("writes to work", async || release.write("banned").await.ok()).await;
}

#[tokio::test]
async fn a_pod_that_is_not_ready_converts_what_its_cache_needs_with_a_certificate_of_the_owners() {
    let (release, crd) = (Release::prepare().await, Crd::unique("Widget"));
    let mut definition = crd.definition();
    let mut second = definition["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    release.cluster.install_crds(definition).await;
    release.cluster.create(crd.object("stored", json!({}))).await;

    let hosts = ["berth-webhooks.ops.svc", "berth-conversion.ops.svc"].map(String::from);
    let tls = rcgen::generate_simple_self_signed(hosts).unwrap();
    let (certificate, key) = (tls.cert.pem(), tls.signing_key.serialize_pem());
    let files = json!({"tls.crt": certificate, "tls.key": key, "ca.crt": certificate});
    release.ops.create(secret("tls", files)).await;

    let versions = [crd.api_version(), format!("{}/v2", crd.group)];
    let descriptor = json!({
        "watches": [{"name": "widgets", "apiVersion": versions[1], "kind": "Widget"}],
        "controllers": [{"name": "main", "primary": "widgets"}],
        "conversions": [{"apiVersions": versions, "kind": "Widget"}],
    });
    let convert = json!([{"do": "answer", "args": {"spec": {"converted": true}}}]);
    let rules = json!([{"apiGroups": [crd.group], "resources": ["widgets"], "verbs": ["*"]}]);
    let settings = json!({
        "allow": {"webhooks": true, "rules": rules},
        "config": {"descriptor": descriptor, "conversion": convert},
    });
    let mut values = release.values(settings).await;
    (values["replicas"], values["webhooks"]["tlsSecret"]) = (1.into(), "tls".into());
    release.helm("install", values).await;
    let services = Services::forward(&release.ops).await;

    // The Services never hear that it is ready.
    let container = release.start(&services).await;
    let path = format!("/apis/{}/namespaces/default/widgets/stored", versions[1]);
    eventually("the conversion", async || {
        let reply = release.cluster.request(::http::Method::GET, &path, None).await;
        if reply.json()["spec"]["converted"] == true { Ok(()) } else { Err(reply) }
    })
    .await;
    container.wait_ready().await;
    assert_eq!(release.ops.find("secrets", "berth-webhook-ca").await, None);
    release.assert_nothing_was_forbidden().await;
}
