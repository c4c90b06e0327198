//! Starting a host: finding its cluster, its flags and variables, its log, and `berth dev`.

use std::fs;
use std::path::{Path, PathBuf};

use berth_tests::*;

use crate::observer::*;

const TOKEN: &str = "hunter2-is-the-token";

/// An address of ours at which nothing listens.
fn nowhere(cluster: &Cluster, port: &ReservedPort) -> Access {
    let server = format!("https://{}", port.address());
    Access { server, token: TOKEN.into(), ..cluster.admin().clone() }
}

/// A directory with the plugin `watcher`.
fn plugins(cluster: &Cluster) -> PathBuf {
    let directory = cluster.temp_dir();
    write_atomically(&directory.join("watcher.wasm"), module("scripted"));
    let settings = observer(cluster, core("ConfigMap"));
    write_atomically(&directory.join("watcher.yaml"), settings.to_string());
    directory
}

/// `berth` with no flags: all else comes from variables.
fn by_variables(subcommand: &str, plugins: &Path) -> Command {
    berth([subcommand])
        .env("BERTH_PLUGINS", plugins)
        .env("BERTH_LISTEN", "127.0.0.1:0")
        .env("BERTH_LOG_FORMAT", "json")
        .env("BERTH_CACHE_DIR", repository().join("target/compile-cache"))
}

async fn assert_refused(command: Command, parts: &[&str]) {
    let output = command.run().await;
    assert_eq!((output.code, output.stderr.lines().count()), (Some(2), 1), "{output:?}");
    assert!(output.stdout.is_empty() && !output.stderr.contains("hunter2"), "{output:?}");
    assert_says(&output.stderr.into(), parts);
}

#[tokio::test]
async fn a_missing_directory_exits_2_with_one_line() {
    let cluster = Cluster::shared().await;
    let (empty, kubeconfig) = (cluster.temp_dir(), cluster.kubeconfig());
    let run = |plugins: &Path| by_variables("run", plugins).env("KUBECONFIG", &kubeconfig);
    let missing = empty.join("missing");
    assert_refused(run(&missing), &["missing", "No such file"]).await;
    assert_refused(run(&kubeconfig), &["kubeconfig", "Not a directory"]).await;
    assert_refused(run(&empty).arg("--members-dir").arg(&missing), &["missing"]).await;
}

#[tokio::test]
async fn an_unusable_kubeconfig_exits_2_with_one_line_and_no_credential() {
    let (cluster, port) = (Cluster::shared().await, ReservedPort::new().unwrap());
    let (run, file) = (by_variables("run", &cluster.temp_dir()), cluster.temp_dir().join("conf"));
    let with_file = run.clone().arg("--kubeconfig").arg(&file);
    assert_refused(run, &["no cluster found", "--kubeconfig"]).await;
    assert_refused(with_file.clone(), &["conf", "No such file"]).await;

    let good = nowhere(&cluster, &port).kubeconfig();
    let with = |place: &str, value: Value| {
        let mut config = good.clone();
        *config.pointer_mut(place).unwrap() = value;
        config.to_string()
    };
    let user = |user| with("/users/0/user", user);
    let helper = |script: &str| {
        let (version, env) =
            ("client.authentication.k8s.io/v1", json!([{"name": "KEY", "value": TOKEN}]));
        user(json!({"exec": {
            "apiVersion": version, "command": "sh", "args": ["-c", script, TOKEN], "env": env,
            "interactiveMode": "Never",
        }}))
    };
    for (text, cause) in [
        (String::new(), "current-context"),
        (format!("users:\n- name: a\n  user: {{token: \"{TOKEN}\n"), "line "),
        (user(TOKEN.into()), "line 1"),
        (with("/current-context", "gone".into()), "\"gone\""),
        (with("/contexts/0/context/cluster", "gone".into()), "gone"),
        (with("/clusters/0/cluster/server", format!("https://a:{TOKEN}@ b").into()), "url"),
        (with("/clusters/0/cluster/certificate-authority-data", TOKEN.into()), "certificate"),
        (user(json!({"client-certificate-data": TOKEN, "client-key-data": TOKEN})), "client"),
        (user(json!({"tokenFile": "lost-token"})), "lost-token"),
        (user(json!({"token": format!("{TOKEN}\n\u{1}")})), "token"),
        (helper("echo $KEY; echo $KEY >&2; exit 3"), "credential helper"),
        (helper("echo $KEY"), "credential helper"),
    ] {
        fs::write(&file, text).unwrap();
        assert_refused(with_file.clone(), &[file.to_str().unwrap(), cause]).await;
    }
}

#[tokio::test]
async fn a_kubeconfig_reads_the_same_however_it_was_saved() {
    let cluster = Cluster::shared().await;
    let (Access { server, certificate, token, .. }, directory) =
        (cluster.admin(), cluster.temp_dir());
    fs::write(directory.join("ca.crt"), certificate).unwrap();
    fs::write(directory.join("token"), format!("{token}\r\n")).unwrap();
    let text = format!(
        "# Mine\n---\ncurrent-context: a\npreferences: {{}}\n\
         contexts:\n- name: a\n  context: {{cluster: a, user: a}}\n\
         clusters:\n- name: a\n  cluster:\n    server: {server}/\n    certificate-authority: ca.crt\n\
         users:\n- name: a\n  user:\n    tokenFile: token  # beside this file\n---\n"
    );
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (file, run) = (directory.join("config"), by_variables("run", &plugins(&cluster)));
    for bytes in [text.into_bytes(), windows.into_bytes(), utf16] {
        fs::write(&file, bytes).unwrap();
        run.clone().env("BERTH_KUBECONFIG", &file).spawn().wait_for_log("plugin synced").await;
    }
}

#[tokio::test]
async fn the_cluster_is_found_as_kubectl_finds_it() {
    let (cluster, port) = (Cluster::shared().await, ReservedPort::new().unwrap());
    let mut other = nowhere(&cluster, &port).kubeconfig().to_string();
    other = other.replace("\"berth\"", "\"other\"");
    let (home, real) = (cluster.temp_dir(), cluster.kubeconfig());
    let decoy = home.join(".kube/config");
    fs::create_dir(home.join(".kube")).unwrap();
    fs::write(&decoy, other).unwrap();
    let both = std::env::join_paths([&home.join("missing"), &decoy, &real]).unwrap();

    let run = by_variables("run", &cluster.temp_dir()).env("HOME", &home);
    let merged = run.clone().env("KUBECONFIG", both);
    let (there, here) =
        (port.address().to_string(), cluster.admin().server.replace("https://", ""));
    for (command, expected) in [
        (run.clone(), &there),
        (run.clone().env("KUBECONFIG", &real), &here),
        (run.env("KUBECONFIG", &decoy).arg("--kubeconfig").arg(&real), &here),
        (merged.clone(), &there),
        (merged.clone().env("BERTH_CONTEXT", "berth"), &here),
        (merged.clone().env("BERTH_CONTEXT", "other").args(["--context", "berth"]), &here),
    ] {
        assert_eq!(command.spawn().wait_for_log("listening").await["cluster"], **expected);
    }
    assert_refused(merged.args(["--context", "typo"]), &["typo", "other", "berth"]).await;
}

#[tokio::test]
async fn an_unreachable_cluster_is_reported_and_waited_for() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let outage = proxy.refuse().await;
    let builder = cluster.host().through(&proxy);
    let host = builder.observing("watcher", observer(&cluster, core("ConfigMap"))).start().await;

    let readyz = host.wait_for_readyz("[-]informer-configmaps failed: Unreachable").await;
    assert_eq!((readyz.status, host.get("/livez").await.status), (500, 200));
    let reminder = host.wait_for_log("plugin is waiting").await;
    assert_eq!(reminder["reason"], "waiting for informer-configmaps");
    assert_says(&reminder["cause"], &["Unreachable", "127.0.0.1", "refused"]);
    assert_eq!(host.logs_saying("informer failed").len(), 1, "retries are not logged");

    outage.lift().await;
    host.wait_ready().await;
    assert!(!host.stderr().contains(&cluster.admin().token));
}

#[tokio::test]
async fn text_and_json_logs_give_sync_times_and_the_keys_queued() {
    let cluster = Cluster::shared().await;
    cluster.create_all(["a", "b", "c"].map(|name| config_map(name, json!({})))).await;
    let run = by_variables("run", &plugins(&cluster)).env("KUBECONFIG", cluster.kubeconfig());

    let json = run.spawn();
    let informer = json.wait_for_log("informer synced").await;
    assert_eq!(
        (&informer["informer"], &informer["objects"]),
        (&json!("informer-configmaps"), &json!(3))
    );
    assert!(informer["seconds"].is_f64());
    assert!(json.wait_for_log("plugin synced").await["seconds"].is_f64());
    assert_eq!(json.wait_for_log("gate opened").await["queued"], 3);
    assert_eq!(json.terminate().await.stderr.lines().count(), json.logs().len());

    let text = run.args(["--log-format", "text"]).spawn();
    for parts in [
        ["informer synced", "objects=3", "seconds="],
        ["plugin synced", "plugin=watcher", "seconds="],
        ["gate opened", "plugin=watcher", "queued=3"],
    ] {
        let says = |line: &str| parts.iter().all(|part| line.contains(part));
        eventually(parts[0], async || text.stderr().lines().any(says)).await;
    }
    assert!(text.logs().is_empty() && !text.stderr().contains('\u{1b}'));
}

#[tokio::test]
async fn a_variable_is_checked_like_its_flag() {
    let cluster = Cluster::shared().await;
    let run = by_variables("run", &plugins(&cluster)).env("KUBECONFIG", cluster.kubeconfig());
    let output = run.clone().env("BERTH_STALE_AFTER", "1s").run().await;
    assert_eq!(output.code, Some(2));
    assert_says(&output.stderr.into(), &["--stale-after", "3s to 24h"]);

    let strict = run.env("BERTH_REQUIRE_GRANTS", "yes").env("BERTH_LOG_LEVEL", "error").spawn();
    assert_says(&strict.wait_for_log("plugin failed").await["error"], &["allow.rules"]);
    assert!(strict.logs_saying("listening").is_empty());
}

/// The live processes whose working directory is in `directory`.
fn processes_in(directory: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|it| it.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(directory)))
        .collect()
}

#[tokio::test]
async fn dev_runs_plugins_on_its_own_control_plane_and_leaves_nothing_behind() {
    let cluster = Cluster::shared().await;
    for signal in [Signal::INT, Signal::KILL] {
        let temporary = cluster.temp_dir();
        let dev = by_variables("dev", &plugins(&cluster)).env("TMPDIR", &temporary).spawn();
        dev.wait_for_log("plugin synced").await;
        let printed = dev.stdout();
        let kubeconfig = printed.trim().strip_prefix("export KUBECONFIG=").expect(&printed);
        let kubectl = Command::new("kubectl").args(["--kubeconfig", kubeconfig]);
        kubectl.clone().args(["create", "namespace", cluster.namespace()]).run().await.success();
        kubectl.args(["-n", cluster.namespace(), "create", "configmap", "a"]).run().await.success();
        dev.wait_for_log("scripted call").await;
        assert!(processes_in(&temporary).len() >= 3);

        dev.signal(signal);
        assert_eq!(dev.wait().await.code, (signal == Signal::INT).then_some(0));
        eventually_eq("its processes", 0, async || processes_in(&temporary).len()).await;
        eventually_eq("its files", 0, async || temporary.read_dir().unwrap().count()).await;
    }
}

#[tokio::test]
async fn a_bare_port_answers_over_ipv4_and_ipv6() {
    let story = async {
        let (port, certificate) = (ReservedPort::new().unwrap(), Identity::generate().certificate);
        let server = format!("https://{}", port.address());
        let access =
            Access { server, certificate, token: TOKEN.into(), namespace: "default".into() };
        let host = HostBuilder::new(&access).flag("--listen", ":0").flag("--serve", ":0");
        let host = host.start().await;
        for (url, status) in [(host.url("/livez"), 200), (host.handler_url("/none/").await, 404)] {
            for loopback in ["127.0.0.1", "[::1]"] {
                assert!(url.contains("[::]"), "{url}");
                let url = url.replace("[::]", loopback);
                eventually_eq(&url, status, async || http::get(&url).await.status).await;
            }
        }
    };
    in_own_network("start::a_bare_port_answers_over_ipv4_and_ipv6", [192, 0, 2, 1].into(), story)
        .await;
}
