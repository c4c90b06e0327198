//! The chart on a real API server, and its Pods run from the image.

use std::fs;

use berth_tests::*;

use super::kubelet::{Container, Image, dockerfile};
use super::{berth_rbac, examples, helm};

const GROUPS: [(&str, &[&str]); 3] = [
    ("", &["sample", "replicator", "reloader", "protector", "ingress"]),
    ("gateway", &["functions"]),
    ("fleet", &["propagator"]),
];

fn example(plugin: &str, file: &str) -> String {
    repository_file(format!("plugins/{plugin}/{file}.yaml"))
}

pub fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// A cluster with the namespace `ops` under the restricted profile.
pub async fn strict_cluster() -> Cluster {
    let api_server_flags =
        vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
    let options = Options { audit: true, api_server_flags, ..Options::default() };
    let cluster = Cluster::own_with(options).await;
    cluster.start_controller_manager().await;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": "ops", "labels": labels});
    cluster.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
    cluster
}

/// Helm's arguments for each group's settings and generated RBAC, and the kubeconfig of `member`
/// under the RBAC generated for it.
async fn generate(cluster: &Cluster, member: &Cluster) -> (Vec<String>, Value) {
    let (work, mut args) = (cluster.temp_dir(), Vec::new());
    for (group, plugins) in GROUPS {
        let directory = examples(&work, &format!("plugins-{group}"), plugins);
        let mut command = berth_rbac(&directory).arg("--output=values");
        let mut prefix = String::new();
        if group.is_empty() {
            let settings = example("reloader", "settings") + "serviceAccount: default/roller\n";
            fs::write(directory.join("reloader.yaml"), settings).unwrap();
        } else {
            (command, prefix) = (command.args(["--group", group]), format!("groups.{group}."));
        }
        let values = work.join(format!("rbac-{group}.yaml"));
        fs::write(&values, command.run().await.success()).unwrap();
        args.push(format!("--values={}", values.display()));
        for (at, plugin) in plugins.iter().enumerate() {
            let file = directory.join(format!("{plugin}.yaml"));
            args.push(format!("--set-file={prefix}settings.{plugin}={}", file.display()));
            args.push(format!("--set={prefix}modules.dirs[{at}]=/examples/{plugin}"));
        }
    }
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "hub"}});
    member.create(account).await;
    let command = berth_rbac(&work.join("plugins-fleet"));
    let rbac = command.args(["--members", "--service-account=default/hub"]).run().await.success();
    member.apply(rbac).await;
    (args, member.service_account_access("default", "hub").await.kubeconfig())
}

/// Waits until both of a Deployment's Pods are admitted, and gives them.
pub async fn pods(cluster: &Cluster, deployment: &str) -> [Value; 2] {
    let (ops, selector) =
        (cluster.within("ops"), format!("app.kubernetes.io/component={deployment}"));
    eventually(&format!("the Pods of {deployment}"), async || {
        match <[Value; 2]>::try_from(ops.list_by("pods", &selector, "").await) {
            Ok(pods) => Ok(pods),
            Err(_) => Err(ops.get("deployments.apps", deployment).await["status"].to_string()),
        }
    })
    .await
}

#[tokio::test]
async fn the_chart_runs_every_example_plugin_in_a_restricted_namespace_with_generated_rbac() {
    let (cluster, member) = tokio::join!(strict_cluster(), Cluster::own());
    for plugin in ["sample", "protector", "propagator"] {
        cluster.install_crds(example(plugin, "crd")).await;
    }
    let ops = cluster.within("ops");
    let (args, kubeconfig) = generate(&cluster, &member).await;
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (certificate, key) = (tls.cert.pem(), tls.signing_key.serialize_pem());
    ops.create(secret("tls", json!({"tls.crt": certificate, "tls.key": key}))).await;
    ops.create(secret("east", json!({"east.yaml": kubeconfig.to_string()}))).await;
    let values = json!({
        "image": "berth:test",
        "extraArgs": ["--log-format=json"],
        "networkPolicy": {"enabled": true, "handlersFrom": [{"podSelector": {}}]},
        "groups": {
            "gateway": {"modules": {"image": "modules:test"}, "handlers": {"enabled": true, "tlsSecret": "tls"}},
            "fleet": {"members": {"secrets": ["east"]}},
        },
    });
    let release = |verb| {
        let command = helm(verb).arg("--kubeconfig").arg(cluster.kubeconfig());
        command.arg("--values=-").stdin(values.to_string()).args(&args)
    };
    release("install").run().await.success();

    let start =
        async |name| Container::start(&cluster, pods(&cluster, name).await[0].clone()).await;
    let (main, gateway, fleet) =
        tokio::join!(start("berth"), start("berth-gateway"), start("berth-fleet"));
    for container in [&main, &gateway, &fleet] {
        container.wait_ready().await;
    }
    let leases = async || names(&ops.list("leases.coordination.k8s.io").await);
    eventually_eq("the Leases", ["berth", "berth-fleet", "berth-gateway"], leases).await;

    for plugin in GROUPS.iter().flat_map(|(_, plugins)| *plugins) {
        cluster.apply(example(plugin, "sample")).await;
    }
    controllers_do_their_work(&cluster).await;
    member.wait_exists("configmaps", "everywhere").await;
    handlers_answer_over_tls(&cluster, &gateway, certificate).await;

    let refused = cluster.audit_events().await.into_iter().filter(|event| {
        let user = event["user"]["username"].as_str().unwrap_or_default();
        user.starts_with("system:serviceaccount:ops:") && event["responseStatus"]["code"] == 403
    });
    assert_eq!(Vec::from_iter(refused), [] as [Value; 0]);

    // New settings reach the running process, and change no Pod.
    let paused = cluster.temp_dir().join("paused.yaml");
    fs::write(&paused, example("sample", "settings") + "paused: true\n").unwrap();
    let upgrade =
        release("upgrade").arg(format!("--set-file=settings.sample={}", paused.display()));
    upgrade.run().await.success();
    main.refresh_volumes(&cluster).await;
    let state = async || main.get("/v1/plugins/sample").await.json()["state"].clone();
    eventually_eq("the sample plugin", json!("paused"), state).await;
    assert_eq!(ops.get("deployments.apps", "berth").await["metadata"]["generation"], 1);

    main.process.terminate().await.success();
    let lease = ops.get("leases.coordination.k8s.io", "berth").await;
    assert_eq!(lease["spec"]["holderIdentity"], Value::Null);
}

async fn controllers_do_their_work(cluster: &Cluster) {
    let deployments = "deployments.apps";
    cluster.wait_exists(deployments, "example-foo").await;
    let reported = |it: &Value| it["status"].is_object();
    cluster.wait_for("foos.samplecontroller.k8s.io", "example-foo", reported).await;

    cluster.within("team-a").wait_exists("configmaps", "proxy").await;

    let routed = |output: &Value| output["data"].to_string().contains("shop.example.com");
    cluster.wait_for("configmaps", "nginx-conf", routed).await;

    let recorded =
        |it: &Value| it["metadata"]["annotations"]["berth.dev/reload-hashes"].is_string();
    let greeter = cluster.wait_for(deployments, "greeter", recorded).await;
    cluster.patch("configmaps", "greeter", json!({"data": {"GREETING": "hi"}})).await;
    cluster.wait_for_event(&greeter, "Reloaded").await;

    let profiles = "profiles.examples.berth.dev";
    let held = |profile: &Value| profile["metadata"]["finalizers"].is_array();
    let profile = cluster.wait_for(profiles, "small", held).await;
    cluster.delete(profiles, "small").await;
    cluster.wait_for_event(&profile, "InUse").await;
    cluster.delete("workloads.examples.berth.dev", "web").await;
    cluster.wait_gone(profiles, "small").await;
}

async fn handlers_answer_over_tls(cluster: &Cluster, gateway: &Container, certificate: String) {
    let listener = gateway.process.wait_for_log("serving handlers").await;
    let server = format!("https://{}", listener["address"].as_str().unwrap());
    let caller = cluster.service_account_access("default", "function-caller").await;
    let caller = Api::connect(&Access { server, certificate, ..caller }).await;
    let function = json!({"image": "nginx:latest"});
    let put =
        async || caller.request(http::Method::PUT, "/functions/web", Some(&function)).await.ok();
    eventually("the function to be accepted", put).await;
    cluster.wait_exists("services", "web").await;

    let service = cluster.within("ops").get("services", "berth-gateway-handlers").await;
    assert_eq!(service["spec"]["ports"][0]["appProtocol"], "https");
}

#[test]
fn images_for_different_platforms_share_no_build_cache() {
    let file = repository_file("Dockerfile");
    let (_, build) = file.split_once("\nARG TARGETPLATFORM\n").unwrap();
    let own = |mount: &&str| {
        mount.split(',').any(|it| it.starts_with("id=") && it.ends_with("$TARGETPLATFORM"))
    };
    assert_eq!(build.split_whitespace().filter(own).count(), file.matches("type=cache").count());
}

#[tokio::test]
async fn the_image_has_one_program_and_runs_it_without_privileges() {
    let image = Image::assemble().await;
    assert!(repository_file("Dockerfile").contains("deploy/image/rootfs.sh"));
    assert_eq!(dockerfile("COPY"), "--from=build /rootfs /");
    assert_eq!(image.private_files(), [] as [std::path::PathBuf; 0]);
    assert!(!image.path("/bin").exists() && !image.path("/usr/bin").exists());

    // Compiling starts the binary again, and writes to a temporary file and to the cache.
    let process = image.command(&["/tmp"], &[]).args(["rbac", "/examples/protector"]).spawn();
    assert!(process.wait().await.success().contains("profiles"));

    // With no cluster to find, the default command stops at once and says so.
    let mut default: Vec<String> = serde_json::from_str(&dockerfile("CMD")).unwrap();
    default.retain(|arg| !arg.starts_with("--listen="));
    let output = image.command(&[], &[]).args(default).arg("--listen=127.0.0.1:0").run().await;
    assert!(output.stderr.contains("no cluster found"), "{output:?}");
}
