//! Whatever a plugin does, it alone pays.

use super::*;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn each_misbehaviour_fails_its_own_key_with_the_cause() {
    let cluster = Cluster::shared().await;
    let expected = [
        ("panic", "asked to panic by panic"),
        ("memory", "needed over 48Mi of memory"),
        ("stack", "stack overflow"),
        ("huge", "too large"),
        ("error", "asked to fail"),
        ("escape", "write: NotDeclared"),
    ];
    let settings = json!({"limits": {"memory": "48Mi", "cpu": "30s", "timeout": "90s"}});
    let proxy = cluster.proxy();
    let host = cluster.host().through(&proxy).confined("misbehave", settings).start_ready().await;
    cluster.create_all(expected.map(|(mode, _)| misbehaving(mode, mode))).await;

    for (mode, cause) in expected {
        assert_says(failure_of(&host, mode).await, cause);
    }
    assert!(!host.stderr().contains("ESCAPED"));
    assert_eq!(proxy.count(Match::any().resource("secrets")), 0);
    prove_healthy(&cluster).await;
    assert_eq!(host.readyz().await.status, 200);
    let metrics = host.metrics().await;
    for cause in ["panic", "memory", "stack", "toolarge"] {
        let traps = metrics.sum("berth_plugin_traps_total", &[("cause", cause)]);
        assert!(traps >= Some(1.0), "{cause}: {traps:?}");
    }

    // Mended, each of those keys works again.
    for (mode, _) in expected {
        cluster.patch("configmaps", mode, misbehaving(mode, "ok")).await;
        wait_seen(&cluster, mode).await;
    }
    host.wait_for_plugin("misbehave", |plugin| plugin["failingKeys"] == 0).await;
}

#[tokio::test]
async fn floods_of_log_lines_and_events_are_cut_down_and_counted() {
    let cluster = Cluster::shared().await;
    let settings = json!({"limits": {"cpu": "60s", "timeout": "90s"}});
    let host = cluster.host().confined("misbehave", settings).start_ready().await;
    cluster.apply(misbehaving("lines", "flood")).await;
    let events = cluster.apply(misbehaving("events", "events")).await;
    wait_seen(&cluster, "lines").await;
    wait_seen(&cluster, "events").await;

    let usage = &host.plugin("misbehave").await["usage"];
    let written = host.logs_saying("flood ").len();
    assert!((1..25_000).contains(&written), "{written} of 100,000 lines were written");
    assert!(usage["droppedLogs"].as_u64() >= Some(100_000 - written as u64), "{usage}");
    assert!(usage["droppedEvents"].as_u64() > Some(900), "{usage}");
    cluster.wait_for_event(&events, "Flood").await;
    assert!(cluster.events_about(&events).await.len() < 100);
}

#[tokio::test]
async fn more_endless_loops_than_threads_hold_up_nothing_and_stop_at_their_limit() {
    let cluster = Cluster::shared().await;
    let loops = std::thread::available_parallelism().unwrap().get() + 3;
    let looping = cluster.new_namespace(json!({})).await;
    looping.create_all((0..loops).map(|n| misbehaving(&format!("loop-{n}"), "loop"))).await;
    let settings = |cpu: &str, config: Value| {
        json!({
            "module": "misbehave.wasm", "namespaces": [looping.namespace()], "config": config,
            "workers": loops, "optional": true, "limits": {"cpu": cpu, "timeout": "1h"},
        })
    };
    let in_describe = json!({"describe": "loop"});
    let host = (cluster.host().confined("misbehave", json!({})))
        .settings("calls", settings("1h", json!({})))
        .settings("describe", settings("1h", in_describe.clone()));
    let lease = format!("{}/berth", cluster.namespace());
    let host = host.arg("--leader-elect").flag("--lease", lease).start_ready().await;
    eventually_eq("the loops that run", Some(loops as f64), async || {
        host.metrics().await.sum("controller_runtime_active_workers", &[("plugin", "calls")])
    })
    .await;

    // These loops would last an hour, so whatever happens now has not waited for them.
    prove_healthy(&cluster).await;
    assert_eq!(host.get("/livez").await.status, 200);
    assert_eq!(host.readyz().await.status, 200);
    assert_eq!(host.plugin("describe").await["state"], "loading");
    for _ in 0..2 {
        let leases = "leases.coordination.k8s.io";
        let renewed = cluster.get(leases, "berth").await["spec"]["renewTime"].clone();
        cluster.wait_for(leases, "berth", |lease| lease["spec"]["renewTime"] != renewed).await;
    }
    assert_eq!(host.logs_saying("reconcile aborted"), Vec::<Value>::new(), "the lease was lost");

    host.put_settings("describe", settings("100ms", in_describe));
    host.put_settings("calls", with(&settings("100ms", json!({})), json!({"paused": true})));
    wait_for_reloads(&host, "calls", 1).await;
    host.put_settings("calls", settings("100ms", json!({})));
    let failed = host.wait_for_state("describe", "failed").await;
    assert_says(&failed["message"], "describe failed: used over 100ms of CPU");
    for n in 0..loops {
        assert_says(failure_of(&host, &format!("loop-{n}")).await, "used over 100ms of CPU");
    }
}

#[tokio::test]
async fn a_sleep_and_a_frozen_api_call_are_stopped_at_the_timeout() {
    let cluster = Cluster::shared().await;
    let sleep = json!({"do": "sleep", "args": 3_600_000, "if": {"value": "${key.name}", "equals": "sleep"}});
    let settings = script(&cluster, json!([sleep, stamp("done")]));
    let settings = with(&settings, json!({"limits": {"timeout": "4s"}}));
    let proxy = cluster.proxy();
    let frozen = proxy.hold(Match::writes().name("frozen"));
    let host = scripted(&cluster, &settings).through(&proxy).start_ready().await;
    cluster.create_all(["sleep", "frozen", "fine"].map(source)).await;

    for name in ["sleep", "frozen"] {
        assert_says(failure_of(&host, name).await, "reached the timeout of 4s");
    }
    assert!(frozen.hits() > 0);
    wait_for_stamp(&cluster, "fine", "done").await;
}

#[tokio::test]
async fn calls_wait_for_room_under_the_memory_cap_and_all_get_their_turn() {
    let cluster = Cluster::shared().await;
    let steps = json!([
        {"do": "filler", "as": "ballast", "args": 4 * MIB, "quiet": true},
        {"do": "sleep", "args": 300},
        stamp("done"),
    ]);
    let settings = json!({"workers": 12, "limits": {"memory": "32Mi"}});
    let host = scripted(&cluster, &with(&script(&cluster, steps), settings))
        .confined("misbehave", json!({"limits": {"memory": "128Mi"}}))
        .flag("--max-plugin-memory", "64Mi");
    let host = host.start().await;
    let too_large = host.wait_for_state("misbehave", "failed").await;
    assert_says(&too_large["message"], "raise --max-plugin-memory");

    cluster.create_all((0..12).map(|n| source(&format!("source-{n}")))).await;
    let mut most = 0;
    eventually("all calls to end", async || {
        let held = host.metrics().await.sum("berth_sandbox_memory_bytes", &[]).unwrap();
        most = most.max(held as u64);
        host.reconciles("scripted").await >= 12
    })
    .await;
    let plugin = host.plugin("scripted").await;
    assert_eq!(plugin["reconciles"]["error"], 0, "{plugin}");
    assert!(plugin["usage"]["peakMemoryBytes"].as_u64().unwrap() * 12 > 64 * MIB, "{plugin}");
    assert!((4 * MIB..=64 * MIB).contains(&most), "{most} bytes were held");
}

#[tokio::test]
async fn calls_reloads_and_plugin_names_leave_nothing_behind() {
    const NAMES: usize = 50;
    let cluster = Cluster::shared().await;
    let host = scripted(&cluster, &script(&cluster, json!([]))).start_ready().await;
    let settings = |version: u64, steps: &Value| {
        json!({"module": "scripted.wasm", "config": {
            "descriptor": {"controllers": [{"name": "main"}]},
            "quiet": true, "version": version, "steps": steps,
        }})
    };
    let metric = json!({"do": "metric", "args": {"name": "calls", "type": "counter", "value": 1}});
    let once = json!([metric]);
    let again = json!([{"do": "answer", "args": {"result": "requeue", "afterMs": 1}}]);
    let total = async |pointer: &str| -> u64 {
        let plugins = host.plugins().await;
        plugins.iter().filter_map(|plugin| plugin.pointer(pointer)?.as_u64()).sum()
    };
    // Fifty new names, each reloaded three times, and then removed.
    let generation = async |generation: usize, calls: u64| {
        let names = Vec::from_iter((0..NAMES).map(|n| format!("plugin-{generation}-{n}")));
        for (version, steps) in (0..).zip([&once, &once, &once, &again]) {
            names.iter().for_each(|name| host.put_settings(name, settings(version, steps)));
            eventually("all to run this version", async || {
                let plugins = host.plugins().await;
                let current =
                    |it: &&Value| it["state"] == "active" && it["usage"]["reloads"] == version;
                plugins.iter().filter(|it| it["name"] != "scripted").filter(current).count()
                    == NAMES
            })
            .await;
        }
        for count in (1000..=calls).step_by(1000) {
            eventually("the calls", async || total("/reconciles/success").await >= count).await;
        }
        names.iter().for_each(|name| host.remove_plugin(name));
        eventually_eq("the plugins", 1, async || host.plugins().await.len()).await;
    };

    generation(0, 1000).await;
    let (before, series) = (host.usage(), host.metrics().await.samples.len());
    for number in 1..=4 {
        generation(number, 5000).await;
    }
    eventually("the baseline", async || {
        let (now, metrics) = (host.usage(), host.metrics().await);
        let back = now.rss <= before.rss + 12 * MIB
            // Each of the pool's 256 slots keeps two, once a burst has used it.
            && now.mappings <= before.mappings + 2 * 256
            && now.files <= before.files + 2
            && metrics.samples.len() == series
            && metrics.sum("berth_sandbox_memory_bytes", &[]) == Some(0.0);
        if back { Ok(()) } else { Err((before, series, now, metrics.samples.len())) }
    })
    .await;
}
