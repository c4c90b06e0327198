//! The calls that the sample controller does not make.

use berth_tests::*;
use tokio::sync::OnceCell;

use crate::language::{Language, PLUGIN};

pub const PROBES: &str = "probes.languages.berth.dev";
/// Text of several widths, with what JSON must escape.
const NOTE: &str = "naïve \"日本\" 🦀";

fn crd() -> Crd {
    Crd { group: "languages.berth.dev".into(), ..Crd::unique("Probe") }
}

/// The shared cluster, with the kind Probe.
pub async fn prepared() -> Cluster {
    static INSTALLED: OnceCell<()> = OnceCell::const_new();
    let cluster = Cluster::shared().await;
    INSTALLED.get_or_init(|| cluster.install_crds(crd().definition())).await;
    cluster
}

pub async fn start(language: &Language) -> (Cluster, Host) {
    let cluster = prepared().await;
    let host = language.probes(&cluster, cluster.namespace().into()).await.start_ready().await;
    (cluster, host)
}

pub async fn probe(cluster: &Cluster, name: &str, action: &str, note: &str) -> Value {
    cluster.apply(crd().object(name, json!({"do": action, "note": note}))).await
}

pub async fn wait_for_status(cluster: &Cluster, name: &str, status: &Value) {
    let current = async || cluster.get(PROBES, name).await["status"].take();
    eventually_eq("the status", status.clone(), current).await;
}

async fn paint(cluster: &Cluster, name: &str, set: &str, data: Value) {
    let mut object = config_map(name, data);
    object["metadata"]["labels"] = json!({"set": set});
    cluster.apply(object).await;
}

pub async fn cache_reads_give_every_page_and_subscribe(language: &Language) {
    let (cluster, _host) = start(language).await;
    paint(&cluster, "two", "a", json!({"colour": "red"})).await;
    paint(&cluster, "three", "b", json!({"colour": "red"})).await;
    probe(&cluster, "p", "read", "").await;
    let mut status = json!({"listed": ["two"], "indexed": ["three", "two"], "filler": 0});
    wait_for_status(&cluster, "p", &status).await;

    paint(&cluster, "one", "a", json!({"colour": "blue", "note": NOTE})).await;
    status["one"] = json!({"colour": "blue", "note": NOTE});
    status["listed"] = json!(["one", "two"]);
    wait_for_status(&cluster, "p", &status).await;

    // A status field is replaced whole, and not merged.
    paint(&cluster, "one", "a", json!({"colour": "blue"})).await;
    status["one"] = json!({"colour": "blue"});
    wait_for_status(&cluster, "p", &status).await;

    // The server writes `<` as six bytes, so each of these is a page of over 2 MiB.
    for name in ["large-1", "large-2"] {
        paint(&cluster, name, "c", json!({"filler": "<".repeat(400_000)})).await;
    }
    cluster.delete("configmaps", "one").await;
    let status = json!({"listed": ["two"], "indexed": ["three", "two"], "filler": 800_000});
    wait_for_status(&cluster, "p", &status).await;
}

pub async fn each_write_and_live_read_arrives_with_its_log_line_and_event(language: &Language) {
    let (cluster, host) = start(language).await;
    cluster.apply(config_map("doomed", json!({}))).await;
    let object = probe(&cluster, "p", "write", NOTE).await;

    let patched = json!({"a": "1", "b": "2", "c": "3", "d": "4"});
    let status = json!({
        "patched": patched,
        "made": {"note": NOTE},
        "deleted": true,
        "listed": ["applied"],
        "refusal": "409 Conflict",
    });
    wait_for_status(&cluster, "p", &status).await;
    assert_eq!(cluster.get("configmaps", "applied").await["data"], patched);

    let event = cluster.wait_for_event(&object, "Wrote").await;
    assert_eq!((&event["type"], &event["message"]), (&json!("Normal"), &json!(NOTE)));
    let line = host.wait_for_log("wrote it all").await;
    assert_eq!(line["level"], "WARN");
    assert_eq!(line["fields"], json!({"note": NOTE}));
}

pub async fn any_text_is_applied_and_read_intact(language: &Language) {
    let (cluster, _host) = start(language).await;
    let text = "\u{feff}a\0b\u{7f}c\u{85}d\u{2028}e\u{2029}f\u{ffff}g\r\n\t/\\u0041 🦀\u{10ffff}";
    // The server reads an apply as YAML, and a create as JSON.
    cluster.create(crd().object("p", json!({"do": "text", "note": text}))).await;
    wait_for_status(&cluster, "p", &json!({"text": {"note": text}})).await;
    assert_eq!(cluster.get("configmaps", "text").await["data"]["note"], text);
}

pub async fn a_key_sees_its_previous_object_and_its_requeue(language: &Language) {
    let (cluster, _host) = start(language).await;
    let object = probe(&cluster, "p", "requeue", "first").await;
    let uid = &object["metadata"]["uid"];
    wait_for_status(&cluster, "p", &json!({"requeued": uid})).await;

    // Fields that a status leaves out stay.
    probe(&cluster, "p", "previous", "second").await;
    wait_for_status(&cluster, "p", &json!({"requeued": uid, "previous": "first"})).await;
}

pub async fn a_finalizer_holds_the_object_and_then_the_key_is_gone(language: &Language) {
    let (cluster, _host) = start(language).await;
    let census = async |count: &str| {
        cluster.wait_for("configmaps", "census", |it| it["data"]["probes"] == count).await
    };
    census("0").await;
    probe(&cluster, "p", "previous", "hold").await;
    let finalizers = json!([format!("berth.dev/{PLUGIN}")]);
    cluster.wait_for(PROBES, "p", |it| it["metadata"]["finalizers"] == finalizers).await;
    census("1").await;

    cluster.delete(PROBES, "p").await;
    wait_for_status(&cluster, "p", &json!({"held": true})).await;
    cluster.patch(PROBES, "p", json!({"spec": {"note": "farewell"}})).await;
    cluster.wait_gone(PROBES, "p").await;

    assert_eq!(cluster.wait_exists("configmaps", "p-gone").await["data"]["note"], "farewell");
    census("0").await;
}

pub async fn errors_and_panics_fail_their_own_key_with_their_message(language: &Language) {
    let (cluster, host) = start(language).await;
    let failed = async |name: &str, times: u64| {
        let path = format!("/v1/plugins/{PLUGIN}/why?key={}/{name}", cluster.namespace());
        let key = eventually(&format!("{name} to fail {times} times"), async || {
            let reply = host.get(&path).await;
            let key = reply.body.parse::<Value>().unwrap_or_default()["items"][0].take();
            let enough = key["failures"].as_u64().is_some_and(|failures| failures >= times);
            if enough { Ok(key) } else { Err(reply) }
        })
        .await;
        assert!(key["lastError"].as_str().unwrap().contains(&format!("{name} 🦀")), "{key}");
        key
    };

    for name in ["terminal", "error", "panic"] {
        probe(&cluster, name, name, &format!("{name} 🦀")).await;
    }
    failed("terminal", 1).await;
    failed("error", 4).await;
    failed("panic", 4).await;
    let terminal = failed("terminal", 1).await;
    assert_eq!((&terminal["failures"], &terminal["state"]), (&json!(1), &json!("idle")));
    let event = cluster.wait_for_event(&cluster.get(PROBES, "terminal").await, "Failed").await;
    assert!(event["message"].as_str().unwrap().starts_with("terminal 🦀"), "{event}");

    let mended = probe(&cluster, "panic", "requeue", "").await;
    wait_for_status(&cluster, "panic", &json!({"requeued": mended["metadata"]["uid"]})).await;
}

pub async fn a_bad_config_is_refused_with_the_plugin_s_message(language: &Language) {
    let cluster = Cluster::shared().await;
    let host = language.probes(&cluster, json!(7)).await.start().await;
    let plugin = host.wait_for_state(PLUGIN, "failed").await.to_string();
    assert!(plugin.contains("refuses its config"), "{plugin}");
    assert!(plugin.contains("probes must name a namespace"), "{plugin}");
}
