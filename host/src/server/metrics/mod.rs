//! `/metrics`. Each scrape is rendered from a snapshot, so a series ends with what it describes.

mod controllers;
mod families;
mod host;
mod informers;
mod own;
mod plugins;
mod process;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use berth_model::status::Snapshot;
use http::StatusCode;
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;

use self::families::Families;
pub use self::host::LOG_LINES_DROPPED;
use super::renderer::{Answer, Renderer};

pub fn routes() -> Router<Arc<Renderer>> {
    let scrape = async |State(renderer): State<Arc<Renderer>>| {
        renderer
            .answer(|source| Answer {
                status: StatusCode::OK,
                content_type: CONTENT_TYPE,
                body: render(&source.snapshot()).into_bytes(),
            })
            .await
    };
    Router::new().route("/metrics", get(scrape))
}

fn render(snapshot: &Snapshot) -> String {
    let mut families = Families::default();
    host::add(&mut families, snapshot);
    process::add(&mut families);
    for informer in &snapshot.informers {
        informers::add(&mut families, informer);
    }
    for plugin in &snapshot.plugins {
        plugins::add(&mut families, plugin);
        webhooks::add(&mut families, plugin);
        for controller in &plugin.controllers {
            controllers::add(&mut families, &plugin.name, controller);
        }
        for metric in &plugin.metrics {
            own::add(&mut families, &plugin.name, metric);
        }
    }
    families.into_text()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use super::*;
    use crate::server::examples::{complete, healthy, troubled};

    /// The words in `text` that have the form of one of our metrics' names.
    fn names(text: &str) -> BTreeSet<&str> {
        let prefixes = [
            "berth_",
            "controller_runtime_",
            "workqueue_",
            "leader_el",
            "rest_client_",
            "process_",
        ];
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)))
            .collect()
    }

    fn repository_file(path: &str) -> String {
        fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    #[test]
    fn series_have_controller_runtimes_names_and_labels() {
        let text = render(&complete());
        let labels = r#"controller="reloader/deployments",plugin="reloader""#;
        let guard = r#"plugin="reloader",webhook="/validate/reloader/guard""#;
        for line in [
            &format!("controller_runtime_reconcile_total{{{labels},result=\"success\"}} 40"),
            &format!("controller_runtime_reconcile_errors_total{{{labels}}} 3"),
            &format!("controller_runtime_reconcile_time_seconds_bucket{{{labels},le=\"0.001\"}} 0"),
            &format!("controller_runtime_reconcile_time_seconds_bucket{{{labels},le=\"+Inf\"}} 1"),
            r#"workqueue_adds_total{controller="reloader/deployments",name="reloader/deployments",plugin="reloader"} 45"#,
            &format!("controller_runtime_webhook_requests_total{{code=\"200\",{guard}}} 9"),
            &format!("controller_runtime_webhook_requests_total{{code=\"500\",{guard}}} 0"),
            &format!("controller_runtime_webhook_requests_in_flight{{{guard}}} 0"),
            &format!("controller_runtime_webhook_latency_seconds_count{{{guard}}} 1"),
            &format!("berth_webhook_rejections_total{{{guard}}} 2"),
            r#"controller_runtime_webhook_panics_total{plugin="reloader"} 2"#,
            r#"controller_runtime_conversion_webhook_panics_total{plugin="reloader"} 1"#,
            r#"leader_election_master_status{name="main"} 1"#,
            r#"rest_client_requests_total{code="<error>",host="10.0.0.1:443",method="GET"} 2"#,
            r#"berth_plugin_state{plugin="sample",state="waiting"} 1"#,
            r#"berth_readiness_check{check="informer-foos.example.dev"} 0"#,
        ] {
            assert!(
                text.lines().any(|it| it.trim_end_matches(".0") == line),
                "no {line} in\n{text}"
            );
        }
    }

    #[test]
    fn series_end_with_their_plugin_or_member() {
        for gone in [r#"plugin="sample""#, r#"member="west""#] {
            assert!(render(&troubled()).contains(gone) && !render(&healthy()).contains(gone));
        }
    }

    #[test]
    fn the_dashboard_and_the_alerts_name_only_metrics_that_exist() {
        let text = render(&complete());
        let served = names(&text);
        for file in ["dashboard.json", "alerts.yaml", "alerts.test.yaml"] {
            let content = repository_file(&format!("deploy/monitoring/{file}"));
            let used = names(&content);
            assert!(used.len() > 5 && used.is_subset(&served), "{file}: {:?}", &used - &served);
        }
    }

    #[test]
    fn the_reference_lists_every_metric() {
        let (text, page) = (render(&complete()), repository_file("docs/metrics.md"));
        let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
        assert_eq!(&types.collect::<BTreeSet<_>>() - &names(&page), BTreeSet::new());
    }
}
