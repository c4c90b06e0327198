//! What the API server says of its groups and resources.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::routes::Served;

const VERBS: [&str; 8] =
    ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/// `None` if the path is not one of discovery.
pub fn answer(kinds: &[Served], path: &str) -> Option<Value> {
    Some(match Vec::from_iter(path.split('/').skip(1))[..] {
        ["version"] => json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"}),
        ["api"] => json!({"kind": "APIVersions", "versions": ["v1"]}),
        ["apis"] => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups(kinds)}),
        ["apis", name] => {
            let found = groups(kinds).into_iter().find(|group| group["name"] == name);
            found.unwrap_or_else(|| json!({"name": name, "versions": []}))
        }
        ["api", version] => resources(kinds, version),
        ["apis", group, version] => resources(kinds, &format!("{group}/{version}")),
        _ => return None,
    })
}

fn groups(kinds: &[Served]) -> Vec<Value> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for Served { kind, .. } in kinds.iter().filter(|it| !it.kind.group().is_empty()) {
        groups.entry(kind.group()).or_default().insert(kind.version());
    }
    let group = |(name, versions): (&str, BTreeSet<&str>)| {
        let version = |it| json!({"groupVersion": format!("{name}/{it}"), "version": it});
        let versions = Vec::from_iter(versions.into_iter().map(version));
        json!({"name": name, "preferredVersion": versions[0], "versions": versions})
    };
    groups.into_iter().map(group).collect()
}

fn resources(kinds: &[Served], api_version: &str) -> Value {
    let mut resources = Vec::new();
    for Served { kind, namespaced, subresources, .. } in kinds {
        let names = subresources.iter().map(|it| format!("{}/{it}", kind.resource()));
        let names = [kind.resource().to_owned()].into_iter().chain(names);
        let resource = |name| json!({"name": name, "kind": kind.kind(), "namespaced": namespaced, "verbs": VERBS});
        resources.extend(names.filter(|_| kind.api_version() == api_version).map(resource));
    }
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources})
}
