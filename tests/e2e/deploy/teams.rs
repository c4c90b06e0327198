//! Two teams release through the chart's host, as the manual tells them and the platform's owners to.

use berth_tests::releases::{self, PLUGINS, stamp, wait_active, wait_for_reason};
use berth_tests::*;

use super::helm;
use super::install::{pods, strict_cluster};
use super::kubelet::Container;

const FOOS: &str = "foos.samplecontroller.k8s.io";

/// The block of a page that begins with `# FILE`.
fn manual(page: &str, file: &str, registry: &Registry) -> String {
    let page = repository_file(format!("docs/{page}.md"));
    let block =
        page.split("```yaml\n").find(|it| it.starts_with(&format!("# {file}\n"))).expect(file);
    block.split("```").next().unwrap().replace("registry.example", &registry.address)
}

/// Someone with the role `edit` in one namespace, and nothing else.
struct Team {
    api: Api,
    kubeconfig: std::path::PathBuf,
}

impl Team {
    async fn new(cluster: &Cluster, name: &str) -> Self {
        cluster
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        let (admin, metadata) = (cluster.within(name), json!({"name": "member"}));
        admin
            .create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
            .await;
        let (role, subject) = (
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}),
            json!({"kind": "ServiceAccount", "name": "member"}),
        );
        admin.create(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [subject]})).await;
        let access = cluster.service_account_access(name, "member").await;
        Self { api: Api::connect(&access).await, kubeconfig: cluster.kubeconfig_for(&access) }
    }

    fn kubectl(&self, args: &[&str]) -> Command {
        Command::new("kubectl").arg("--kubeconfig").arg(&self.kubeconfig).args(args)
    }

    /// Applies a Plugin, and gives what `kubectl wait` and `berth wait` say of it.
    async fn release(&self, name: &str, manifest: &str, timeout: &str) -> [Output; 2] {
        eventually("the Plugin to be applied", async || {
            self.kubectl(&["apply", "-f", "-"]).stdin(manifest).run().await.code == Some(0)
        })
        .await;
        let ours = berth(["wait", "-f", "-", "--timeout=120s", "--kubeconfig"])
            .arg(&self.kubeconfig)
            .stdin(manifest);
        let theirs = self.kubectl(&[
            "wait",
            "--for=condition=Ready",
            &format!("plugin/{name}"),
            "--timeout",
            timeout,
        ]);
        tokio::join!(theirs.run(), ours.run()).into()
    }

    async fn release_well(&self, name: &str, manifest: &str) {
        for output in self.release(name, manifest, "120s").await {
            output.success();
        }
    }
}

#[tokio::test]
async fn two_teams_release_and_roll_back_through_an_outage_and_a_crash_without_touching_each_other()
{
    let (cluster, mut registry, key) =
        tokio::join!(strict_cluster(), Registry::start(), Cosign::generate(3));
    let (a, b) = tokio::join!(Team::new(&cluster, "team-a"), Team::new(&cluster, "team-b"));
    key.sign(&registry.push("team-a/sample:1.0.0", module("sample")).await).await;
    registry.push("team-b/stamper:1", module("scripted")).await;
    registry.push("team-b/stamper:2", module("misbehave")).await;

    let work = cluster.temp_dir();
    let body = key.public_key().lines().filter(|it| !it.starts_with('-')).collect::<String>();
    let grants = manual("platform", "grants/sample.yaml", &registry)
        .replace("THE-KEY-FROM-COSIGN.PUB", &body);
    let grants = format!("{grants}---\n{}", releases::grant("stamper", "team-b", &registry));
    write_atomically(&work.join("grants.yaml"), &grants);
    write_atomically(&work.join("values.yaml"), manual("platform", "values.yaml", &registry));
    write_atomically(
        &work.join("rbac.yaml"),
        berth(["rbac", "grants.yaml", "-o", "values"]).current_dir(&work).run().await.success(),
    );
    let values = json!({"image": "berth:test", "extraArgs": ["--log-format=json"], "registries": {"plainHTTP": [registry.address]}});
    let install = helm("install").arg("--kubeconfig").arg(cluster.kubeconfig()).args([
        "--values=values.yaml",
        "--values=rbac.yaml",
        "--values=-",
    ]);
    install.current_dir(&work).stdin(values.to_string()).run().await.success();
    eventually("the grants to be applied", async || {
        Command::new("kubectl")
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig())
            .args(["apply", "-f", "-"])
            .stdin(&*grants)
            .run()
            .await
            .code
            == Some(0)
    })
    .await;
    cluster.within("ops").get("persistentvolumeclaims", "berth-cache").await;

    let [first, second] = pods(&cluster, "berth").await;
    let leader = Container::start(&cluster, first).await;
    leader.wait_ready().await;
    cluster.within("ops").wait_exists("leases.coordination.k8s.io", "berth").await;
    let standby = Container::start(&cluster, second).await;
    standby.wait_ready().await;

    let story = async {
        let sample = manual("releasing", "plugin.yaml", &registry);
        a.release_well("sample", &sample).await;
        let stamper = |tag: &str| {
            releases::plugin(
                "stamper",
                &registry.reference(&format!("team-b/stamper:{tag}")),
                "one",
            )
            .to_string()
        };
        b.release_well("stamper", &stamper("1")).await;
        assert_eq!(stamp(&b.api, "stamper").await, "one");
        assert!(
            b.kubectl(&["get", "plugins"])
                .run()
                .await
                .success()
                .contains("stamper   True    Active")
        );
        for args in [
            &["get", "plugins", "--namespace=team-a"][..],
            &["delete", "plugingrant", "sample"],
            &[
                "patch",
                "plugin",
                "stamper",
                "--subresource=status",
                "--type=merge",
                "--patch={\"status\":{\"state\":\"x\"}}",
            ],
        ] {
            assert!(b.kubectl(args).run().await.stderr.contains("Forbidden"), "{args:?}");
        }

        let mut fatal = config_map("fatal", json!({}));
        fatal["metadata"]["labels"] = json!({"berth.dev/misbehave": "panic"});
        b.api.create(fatal).await;
        let [theirs, ours] = b.release("stamper", &stamper("2"), "3s").await;
        assert!(
            theirs.code == Some(1)
                && ours.code == Some(3)
                && (ours.stdout.clone() + &ours.stderr).contains("asked to panic"),
            "{theirs:?} {ours:?}"
        );
        let described = b.kubectl(&["describe", "plugin", "stamper"]).run().await.success();
        assert!(
            described.contains("Stalled") && described.contains("asked to panic by fatal"),
            "{described}"
        );
        cluster.wait_for_event(&b.api.get(PLUGINS, "stamper").await, "Trapped").await;

        b.release_well("stamper", &stamper("1")).await;
        let running = b.api.get(PLUGINS, "stamper").await["status"]["digest"].take();
        eventually_eq("the standby's module", running, async || {
            standby.get("/v1/plugins/stamper").await.json()["digest"].take()
        })
        .await;

        registry.stop().await;
        let [theirs, ours] = b.release("stamper", &stamper("3"), "1s").await;
        assert!(theirs.code == Some(1) && ours.code == Some(3), "{theirs:?} {ours:?}");
        wait_for_reason(&b.api, "stamper", "PullFailed", "cannot reach the registry").await;

        assert_eq!(leader.get("/readyz").await.status, 200);
        leader.process.kill().await;
        assert_eq!(stamp(&b.api, "stamper").await, "one");
        cluster.within("team-a").apply(repository_file("plugins/sample/sample.yaml")).await;
        cluster.within("team-a").wait_for(FOOS, "example-foo", |it| it["status"].is_object()).await;
        a.release_well("sample", &sample).await;
    };
    let probes = async {
        loop {
            for container in [&leader, &standby] {
                container.probe().await;
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    tokio::select! { () = story => {}, _ = probes => {} }

    registry.resume().await;
    registry.push("team-b/stamper:4", module("scripted")).await;
    b.api
        .patch(
            PLUGINS,
            "stamper",
            json!({"spec": {"module": registry.reference("team-b/stamper:4")}}),
        )
        .await;
    wait_active(&b.api, "stamper").await;
    for container in [&leader, &standby] {
        let loads = container
            .process
            .logs()
            .into_iter()
            .filter(|it| it["plugin"] == "sample" && it["digest"].is_string());
        assert_eq!(loads.count(), 1);
    }
    let reasons = cluster.events_about(&a.api.get(PLUGINS, "sample").await).await;
    assert_eq!(reasons.iter().filter(|it| it["reason"] == "Active").count(), 1);
    let refused = cluster.audit_events().await.into_iter().filter(|it| {
        it["user"]["username"] == "system:serviceaccount:ops:berth"
            && it["responseStatus"]["code"] == 403
    });
    assert_eq!(Vec::from_iter(refused), [] as [Value; 0]);
}
