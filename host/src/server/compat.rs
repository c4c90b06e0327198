//! The JSON fields and the metrics that `tests/compat` lists are still served. If a test here
//! fails, mend the host.

use std::collections::BTreeSet;

use berth_model::history::{FailingKey, KeyPosition, KeyReport};
use berth_model::status::*;
use serde_json::Value;

use super::Source;
use super::examples::{Fixed, complete, failing_key, get, start};

/// A host with an item in every list, and a value in every optional object.
struct Everything(Fixed);

impl Everything {
    fn new() -> Self {
        let mut snapshot = complete();
        snapshot.max_cache_memory = Some(1);
        snapshot.requests[0].member = Some("east".into());
        let plugin = &mut snapshot.plugins[0];
        plugin.version = Some("1".into());
        plugin.candidate = Some(Candidate::default());
        plugin.other_host = Some(OtherHost::default());
        plugin.unmapped.push(UnmappedObject::default());
        plugin.pending_namespaces.push(PendingNamespace::default());
        plugin.kept.push(Kept { reason: KeptReason::Unproven, count: 1, objects: Vec::new() });
        Self(Fixed(snapshot))
    }
}

impl Source for Everything {
    fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }

    fn why(&self, _: &str, _: &str) -> Option<Vec<KeyReport>> {
        let mut report = failing_key();
        report.calls[0].steps[0].warnings.push("deprecated".into());
        Some(vec![report])
    }

    fn failing_keys(&self, after: KeyPosition) -> Box<dyn Iterator<Item = FailingKey> + '_> {
        self.0.failing_keys(after)
    }

    fn plugin_objects(&self) -> Vec<PluginObject> {
        vec![PluginObject::default()]
    }
}

fn frozen(list: &str) -> String {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/compat/1.4.0/surface");
    std::fs::read_to_string(format!("{directory}/{list}")).unwrap()
}

#[track_caller]
fn assert_covers(today: BTreeSet<String>, frozen: &str) {
    let gone = Vec::from_iter(frozen.lines().filter(|line| !today.contains(*line)));
    assert!(gone.is_empty(), "gone: {gone:?}\ntoday:\n{}", Vec::from_iter(today).join("\n"));
}

fn add_fields(value: &Value, path: &str, all: &mut BTreeSet<String>) {
    for (name, inner) in value.as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        add_fields(inner, &path, all);
        all.insert(path);
    }
    for item in value.as_array().into_iter().flatten() {
        add_fields(item, &format!("{path}[]"), all);
    }
}

#[tokio::test]
async fn every_frozen_route_has_its_fields() {
    let ((address, _server), frozen) = (start(Everything::new()).await, frozen("routes.txt"));
    let mut today = BTreeSet::new();
    for route in BTreeSet::from_iter(frozen.lines().filter_map(|it| it.split(' ').next())) {
        let reply = get(address, &route.replace("NAME", "reloader")).await;
        add_fields(&reply.body().parse().unwrap(), &format!("{route} "), &mut today);
    }
    assert_covers(today, &frozen);
}

#[tokio::test]
async fn every_frozen_metric_has_its_type_and_labels() {
    let (address, _server) = start(Everything::new()).await;
    let (mut today, mut family) = (BTreeSet::new(), String::new());
    for line in get(address, "/metrics").await.body().lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            family = name_and_type.to_owned();
            today.insert(family.clone());
        } else if !line.starts_with('#') {
            let before_values = line.split("=\"").take(line.matches("=\"").count());
            let labels = before_values.filter_map(|it| it.rsplit(['{', ',']).next());
            today.extend(labels.map(|label| format!("{family} {label}")));
        }
    }
    assert_covers(today, &frozen("metrics.txt"));
}
