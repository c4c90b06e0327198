use berth_model::status::{Reason, Snapshot};

use super::*;
use crate::server::examples::{Fixed, failing, healthy, hooked, pending, start, troubled};

async fn fetched(snapshot: Snapshot, all_keys: bool) -> Status {
    let (address, _server) = start(Fixed(snapshot)).await;
    let remote = Remote::new(format!("http://{address}").parse().unwrap()).unwrap();
    serde_json::from_value(fetch(&remote, all_keys).await.unwrap()).unwrap()
}

fn render(status: &Status) -> String {
    let url = "http://[::1]:9000".parse().unwrap();
    text::render(Screen::new(false), status, &url).replace(env!("CARGO_PKG_VERSION"), "X")
}

async fn status_of(snapshot: Snapshot) -> String {
    render(&fetched(snapshot, false).await)
}

#[tokio::test]
async fn a_healthy_host_takes_a_line_a_plugin() {
    let expected = "\
Berth X is ready

PLUGIN     STATE    SYNCED   QUEUED   FAILING   OK   ERRORS   CACHE   CPU    REQUESTS   REASON
reloader   active   1/1      0        0         42   3        0       0.0s   0
";
    assert_eq!(status_of(healthy()).await, expected);
}

#[tokio::test]
async fn each_webhook_has_a_line_with_its_counts_and_state() {
    let expected = "
WEBHOOK          TYPE         RESOURCE     POLICY   ALLOWED   DENIED   FAILED   STATE
reloader/guard   validating   configmaps   Fail     7         2        1        ready
";
    let text = status_of(hooked()).await;
    assert!(text.ends_with(expected), "{text}");
}

#[tokio::test]
async fn trouble_comes_with_its_cause_and_remedy() {
    let text = status_of(troubled()).await;
    for part in [
        "Berth X is not ready, and holds Lease berth/main (3 errors, 1 warning)\n",
        "sample     waiting   1/2      7        0         0    0        0       0.0s   0          waiting for informer-foos",
        "west     0/1      InvalidKubeconfig\n",
        "error: informer-foos.example.dev: KindNotServed\n  the server said no\n  \
         affects: sample\n  remedy: Install the CRD that serves foos in example.dev/v1.",
        "warning: plugin-reloader: 2 keys are failing\n  default/web: <b>no</b>\\u{1b}[2J\\nluck\n",
        "default/www   reloader/deployments   14, terminal   <b>no</b>\\u{1b}[2J\\nluck\n",
        "`berth why reloader default/web --url 'http://[::1]:9000'`",
    ] {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[tokio::test]
async fn a_thousand_faults_do_not_scroll_the_plugins_away() {
    let informers = (0..1000).map(|n| pending(&format!("k{n}"), Reason::Unreachable)).collect();
    let text = status_of(Snapshot { informers, ..healthy() }).await;
    assert!(text.contains("and 980 more") && text.lines().count() < 40, "{text}");
}

#[test]
fn a_newer_hosts_fields_and_words_do_not_hide_the_rest() {
    let status = serde_json::json!({
        "host": {"version": "9", "ready": true, "shuttingDown": false, "problems": [], "new": 1},
        "plugins": [{"name": "sample", "state": "asleep", "reason": "it is night"}],
        "informers": [{"check": "informer-pods", "state": "thawing", "reason": "Frozen"}],
        "members": [],
        "findings": [{"severity": "hint", "subject": "host", "reason": "Old", "remedy": "", "plugins": []}],
    });
    let text = render(&serde_json::from_value(status).unwrap());
    for part in ["sample   unknown", "it is night", "informer-pods   unknown", "finding: host: Old"]
    {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

#[tokio::test]
async fn failing_keys_are_cut_short_unless_all_are_asked_for() {
    let many = || failing(&[("a", MAX_LIMIT), ("b", 30)]);
    assert!(status_of(many()).await.contains("and 510 more; --all-keys"));
    let all = fetched(many(), true).await;
    assert_eq!(all.failing_keys.len(), MAX_LIMIT + 30);
    assert!(!render(&all).contains("--all-keys"));
}

#[tokio::test]
async fn an_outage_shows_while_the_host_is_still_ready_and_counts_as_a_warning() {
    let mut outage = healthy();
    let informer = &mut outage.informers[0];
    (informer.reason, informer.stale_in_seconds) = (Some(Reason::Unreachable), Some(80));
    let text = status_of(outage.clone()).await;
    assert!(text.starts_with("Berth X is ready (1 warning)\n"), "{text}");
    assert!(text.contains("stale in 1m20s   12        Unreachable"), "{text}");

    let starting = Snapshot { scanned: false, ..healthy() };
    for (snapshot, expected) in
        [(healthy(), [false, false]), (outage, [false, true]), (starting, [true, true])]
    {
        let status = fetched(snapshot, false).await;
        assert_eq!([Threshold::Error, Threshold::Warning].map(|it| status.reaches(it)), expected);
    }
}

#[tokio::test]
async fn an_older_host_is_shown_without_the_routes_that_it_lacks() {
    let host = r#"{"version": "0", "ready": true, "shuttingDown": false, "problems": []}"#;
    let mut routes = axum::Router::new().route("/v1/host", axum::routing::get(async move || host));
    for name in ["plugins", "informers", "members", "findings"] {
        routes =
            routes.route(&format!("/v1/{name}"), axum::routing::get(async || r#"{"items": []}"#));
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    let json = fetch(&Remote::new(url).unwrap(), true).await.unwrap();
    assert!(json.get("failingKeys").is_none(), "{json}");
    assert!(render(&serde_json::from_value(json).unwrap()).starts_with("Berth 0 is ready\n"));
}
