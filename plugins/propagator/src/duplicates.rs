//! Lists in a Pod's spec that may repeat a key in a create or an update, but not in an apply.
//!
//! Each is rewritten to one that means the same. Where there is none, the duplicates stay, and the
//! member's refusal names them.

use berth_sdk::prelude::*;

use crate::env;

pub fn resolve(object: &mut Dynamic) {
    let Some(pod) = pod_spec(object) else { return };
    for containers in ["initContainers", "containers"] {
        for container in list(pod, containers).into_iter().flatten() {
            if let Some(variables) = list(container, "env") {
                env::resolve(variables);
            }
            if let Some(ports) = list(container, "ports") {
                resolve_ports(ports);
            }
        }
    }
    if let Some(secrets) = list(pod, "imagePullSecrets") {
        remove_repeats(secrets);
    }
    if let Some(aliases) = list(pod, "hostAliases") {
        merge_aliases(aliases);
    }
}

fn pod_spec(object: &mut Dynamic) -> Option<&mut Value> {
    let (field, path) = match (object.api_version.as_str(), object.kind.as_str()) {
        ("v1", "Pod") => ("spec", ""),
        ("v1", "PodTemplate") => ("template", "/spec"),
        ("v1", "ReplicationController")
        | ("apps/v1", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet")
        | ("batch/v1", "Job") => ("spec", "/template/spec"),
        ("batch/v1", "CronJob") => ("spec", "/jobTemplate/spec/template/spec"),
        _ => return None,
    };
    object.fields.get_mut(field)?.pointer_mut(path)
}

fn list<'a>(object: &'a mut Value, name: &str) -> Option<&'a mut Vec<Value>> {
    object.get_mut(name)?.as_array_mut()
}

fn remove_repeats(items: &mut Vec<Value>) {
    for item in std::mem::take(items) {
        if !items.contains(&item) {
            items.push(item);
        }
    }
}

fn resolve_ports(ports: &mut Vec<Value>) {
    let same = |a: &Value, b: &Value| {
        a["containerPort"] == b["containerPort"] && a["protocol"] == b["protocol"]
    };
    let is_bare = |port: &Value| port["name"].is_null() && port["hostPort"].is_null();

    remove_repeats(ports);
    let all = std::mem::take(ports);
    for port in &all {
        if is_bare(port) && all.iter().any(|other| same(port, other) && !is_bare(other)) {
            continue;
        }
        let mut port = port.clone();
        // A Service may use either of a port's two names, so both must stay. An empty protocol is
        // another key to the apply, and is then defaulted to TCP.
        if port["protocol"] == "TCP" && ports.iter().any(|other| same(&port, other)) {
            port["protocol"] = "".into();
        }
        ports.push(port);
    }
}

fn merge_aliases(aliases: &mut Vec<Value>) {
    for mut alias in std::mem::take(aliases) {
        let Some(first) = aliases.iter_mut().find(|first| first["ip"] == alias["ip"]) else {
            aliases.push(alias);
            continue;
        };
        let names = [&mut *first, &mut alias].map(|it| list(it, "hostnames").map(std::mem::take));
        first["hostnames"] = names.into_iter().flatten().flatten().collect();
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    fn resolved(api_version: &str, kind: &str, spec: Value) -> Value {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "spec": spec});
        let mut object = Dynamic::deserialize(object).unwrap();
        resolve(&mut object);
        object.fields["spec"].take()
    }

    #[test]
    fn a_port_keeps_its_names_and_its_protocols() {
        let port = |protocol| json!({"containerPort": 53, "protocol": protocol});
        let named =
            |name, protocol| json!({"containerPort": 53, "protocol": protocol, "name": name});
        let pod = |ports| json!({"initContainers": [{"ports": ports}]});
        let ports =
            json!([port("TCP"), named("a", "TCP"), port("UDP"), port("UDP"), named("b", "TCP")]);
        assert_eq!(
            resolved("v1", "Pod", pod(ports)),
            pod(json!([named("a", "TCP"), port("UDP"), named("b", "")]))
        );
    }

    #[test]
    fn only_the_pod_specs_of_built_in_kinds_are_rewritten() {
        let spec = |secrets| json!({"jobTemplate": {"spec": {"template": {"spec": {"imagePullSecrets": secrets}}}}});
        let twice = spec(json!([{"name": "a"}, {"name": "a"}]));
        assert_eq!(resolved("batch/v1", "CronJob", twice.clone()), spec(json!([{"name": "a"}])));
        assert_eq!(resolved("a.io/v1", "CronJob", twice.clone()), twice);
    }
}
