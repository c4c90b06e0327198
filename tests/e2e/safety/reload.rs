//! Adding, replacing and removing plugins while the host runs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use super::*;

fn patient(cluster: &Cluster, steps: Value) -> Value {
    with(&script(cluster, steps), json!({"limits": {"timeout": "1h", "cpu": "1h"}}))
}

/// The names for which the step `log` has said `message`.
fn logged(host: &Host, message: &str) -> Vec<String> {
    let lines = host.logs_saying(message);
    let name = |line: &Value| line["key"].as_str().unwrap().split_once('/').unwrap().1.to_owned();
    Vec::from_iter(std::collections::BTreeSet::from_iter(lines.iter().map(name)))
}

#[tokio::test]
async fn a_reload_waits_for_calls_in_flight_and_loses_no_event_and_lists_nothing_again() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let old = with(&patient(&cluster, json!([latch(), stamp("old")])), json!({"workers": 1}));
    let host = scripted(&cluster, &old).through(&proxy).start_ready().await;
    cluster.apply(source("busy")).await;
    host.wait_for_log("scripted call").await;
    cluster.apply(json!([source("deleted-before"), source("deleted-during")])).await;
    cluster.delete("configmaps", "deleted-before").await;
    cluster.apply(source("added-before")).await;
    host.wait_for_plugin("scripted", |plugin| plugin["queued"] == 3).await;

    let farewell = json!({"do": "log", "if": "${gone}", "args": "farewell"});
    host.put_settings("scripted", script(&cluster, json!([farewell, stamp("new")])));
    host.wait_for_state("scripted", "draining").await;
    cluster.delete("configmaps", "deleted-during").await;
    cluster.apply(source("added-during")).await;
    consistently(seconds(1), "no write", async || proxy.count(Match::writes()) == 0).await;

    open_latch(&cluster).await;
    for name in ["busy", "added-before", "added-during"] {
        wait_for_stamp(&cluster, name, "new").await;
    }
    let deleted = ["deleted-before", "deleted-during"];
    eventually_eq("the deletions", deleted, async || logged(&host, "farewell")).await;
    let writes = proxy.requests(Match::writes());
    let marks = Vec::from_iter(writes.iter().map(|write| write.json()["data"]["mark"].clone()));
    assert!(marks[0] == "old" && marks[1..].iter().all(|mark| mark == "new"), "{marks:?}");
    assert_eq!(proxy.count(Match::list("configmaps")), 1);
}

#[tokio::test]
async fn versions_never_overlap_while_objects_come_and_go_through_many_reloads() {
    let cluster = Cluster::shared().await;
    let version = |number: u64| {
        let farewell = json!({"do": "log", "if": "${gone}", "args": "farewell"});
        script(&cluster, json!([{"do": "sleep", "args": 30}, farewell, stamp(&number.to_string())]))
    };
    let proxy = cluster.proxy();
    let host = scripted(&cluster, &version(0)).through(&proxy).start_ready().await;
    let mut deleted = Vec::new();
    for number in 1..=8 {
        host.put_settings("scripted", version(number));
        eventually("the reload", async || {
            let name = unique("passing");
            cluster.apply(json!([source(&name), source(&format!("kept-{number}"))])).await;
            cluster.delete("configmaps", &name).await;
            deleted.push(name);
            host.plugin("scripted").await["usage"]["reloads"] == number
        })
        .await;
    }
    deleted.sort();
    eventually_eq("the deletions", deleted, async || logged(&host, "farewell")).await;
    for number in 1..=8 {
        wait_for_stamp(&cluster, &format!("kept-{number}"), "8").await;
    }
    let writes = proxy.requests(Match::writes());
    let marks = Vec::from_iter(writes.iter().map(|it| it.json()["data"]["mark"].to_string()));
    assert!(marks.is_sorted(), "{marks:?}");
    assert_eq!(proxy.count(Match::list("configmaps")), 1);
}

#[tokio::test]
async fn the_old_version_runs_until_the_new_ones_caches_are_synced() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let old = script(&cluster, json!([stamp("old")]));
    let host = scripted(&cluster, &old).through(&proxy).start_ready().await;
    let mut new = script(&cluster, json!([stamp("new")]));
    let secrets = json!({"name": "secrets", "apiVersion": "v1", "kind": "Secret"});
    new["config"]["descriptor"]["watches"].as_array_mut().unwrap().push(secrets);
    let hold = proxy.hold(Match::list("secrets"));
    host.put_settings("scripted", new);

    let syncing = |it: &Value| it["candidate"]["reason"] == "waiting for informer-secrets";
    host.wait_for_plugin("scripted", syncing).await;
    cluster.apply(source("a")).await;
    wait_for_stamp(&cluster, "a", "old").await;
    assert_eq!(host.readyz().await.status, 200);
    hold.lift().await;
    wait_for_stamp(&cluster, "a", "new").await;

    host.put_settings("scripted", old);
    proxy.wait_for_watches("secrets", 0).await;
    host.remove_plugin("scripted");
    proxy.wait_for_watches("configmaps", 0).await;
    eventually_eq("the plugins", 0, async || host.plugins().await.len()).await;
}

#[tokio::test]
async fn narrower_grants_stop_a_call_in_flight_though_the_new_version_cannot_load() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let settings = patient(&cluster, json!([latch(), stamp("done")]));
    let host = scripted(&cluster, &settings).through(&proxy).start_ready().await;
    cluster.apply(source("a")).await;
    host.wait_for_log("scripted call").await;

    host.put_settings("scripted", with(&settings, json!({"allow": {"rules": []}})));
    host.wait_for_log("reconcile aborted").await;
    assert_eq!(host.wait_for_state("scripted", "failed").await["reason"], "NotGranted");
    open_latch(&cluster).await;
    proxy.wait_for_watches("configmaps", 0).await;
    assert_eq!(proxy.count(Match::writes()), 0);

    host.put_settings("scripted", settings);
    wait_for_stamp(&cluster, "a", "done").await;
}

#[tokio::test]
async fn narrower_grants_do_not_wait_for_a_reload_that_is_draining() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let old = patient(&cluster, json!([latch(), stamp("old")]));
    let host = scripted(&cluster, &old).through(&proxy).start_ready().await;
    cluster.apply(source("a")).await;
    host.wait_for_log("scripted call").await;
    let new = script(&cluster, json!([stamp("new")]));
    host.put_settings("scripted", &new);
    host.wait_for_state("scripted", "draining").await;

    host.put_settings("scripted", with(&new, json!({"allow": {"rules": []}})));
    host.wait_for_state("scripted", "failed").await;
    assert_eq!(proxy.count(Match::writes()), 0);
}

#[tokio::test]
async fn the_old_version_runs_until_a_module_that_is_being_written_is_whole() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().confined("misbehave", json!({})).start_ready().await;
    let (old, new) = (module("misbehave"), module("sample"));
    let (first, second) = new.split_at(new.len() / 2);
    let mut file = fs::File::create(host.plugins_dir().join("misbehave.wasm")).unwrap();
    file.write_all(first).unwrap();

    let refused = |it: &Value| {
        it["candidate"]["digest"] == digest(first)
            && says(&it["candidate"]["error"], "misbehave.wasm")
    };
    assert_eq!(host.wait_for_plugin("misbehave", refused).await["digest"], digest(&old));
    prove_healthy(&cluster).await;
    assert_eq!(host.readyz().await.status, 200);

    file.write_all(second).unwrap();
    assert_eq!(wait_for_reloads(&host, "misbehave", 1).await["digest"], digest(&new));
}

#[tokio::test]
async fn each_swap_of_a_mounted_config_map_is_one_reload_and_reading_is_none() {
    let cluster = Cluster::shared().await;
    let mount = cluster.temp_dir();
    // As the kubelet does it.
    let swap = |version: u64| {
        let data = format!("..version-{version}");
        fs::create_dir(mount.join(&data)).unwrap();
        let settings = script(&cluster, json!([stamp(&data)]));
        fs::write(mount.join(&data).join("scripted.yaml"), settings.to_string()).unwrap();
        fs::write(mount.join(&data).join("scripted.wasm"), module("scripted")).unwrap();
        symlink(&data, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
        if version > 0 {
            fs::remove_dir_all(mount.join(format!("..version-{}", version - 1))).unwrap();
        }
    };
    swap(0);
    let files = ["scripted.yaml", "scripted.wasm"];
    files.iter().for_each(|file| symlink(format!("..data/{file}"), mount.join(file)).unwrap());
    cluster.apply(source("a")).await;
    let host = cluster.host().flag("--plugins", &mount).start_ready().await;

    for version in 1..=3 {
        swap(version);
        wait_for_stamp(&cluster, "a", &format!("..version-{version}")).await;
        wait_for_reloads(&host, "scripted", version).await;
    }
    consistently(seconds(3), "no further reload", async || {
        files.iter().for_each(|file| drop(fs::read(mount.join(file)).unwrap()));
        let plugins = host.plugins().await;
        plugins.len() == 1
            && plugins[0]["usage"]["reloads"] == 3
            && plugins[0]["candidate"].is_null()
    })
    .await;
}

#[tokio::test]
async fn an_unreadable_directory_removes_nothing_and_is_followed_again_when_it_returns() {
    let cluster = Cluster::shared().await;
    let host = scripted(&cluster, &script(&cluster, json!([stamp("old")]))).start_ready().await;
    let (directory, away) = (host.plugins_dir(), host.plugins_dir().with_extension("away"));
    fs::rename(&directory, &away).unwrap();
    host.wait_for_log("cannot read the directory").await;
    consistently(seconds(3), "the plugin to run on", async || {
        host.plugin("scripted").await["state"] == "active"
    })
    .await;
    cluster.apply(source("a")).await;
    wait_for_stamp(&cluster, "a", "old").await;
    assert_eq!(host.metrics().await.sum("berth_problems", &[]), Some(1.0));

    // A new directory, which sends no file events.
    let fresh = directory.with_extension("fresh");
    fs::create_dir(&fresh).unwrap();
    fs::rename(away.join("scripted.wasm"), fresh.join("scripted.wasm")).unwrap();
    let new = script(&cluster, json!([stamp("new")]));
    fs::write(fresh.join("scripted.yaml"), new.to_string()).unwrap();
    fs::rename(fresh, directory).unwrap();
    wait_for_stamp(&cluster, "a", "new").await;
}

#[tokio::test]
async fn started_waits_for_the_first_plugins_and_then_holds_through_later_faults() {
    let cluster = Cluster::shared().await;
    let host = cluster.host().confined("misbehave", json!({})).file("late.wasm", "text");
    let host = host.start().await;
    host.wait_for_state("misbehave", "active").await;
    host.wait_for_readyz("[-]started failed: waiting for plugin-late").await;

    host.remove_plugin("late");
    host.wait_ready().await;
    host.put_file("late.wasm", "text");
    assert_eq!(host.wait_for_readyz("[-]plugin-late failed: InvalidModule").await.status, 500);
    assert_eq!(host.get("/readyz/started").await.status, 200);
}
