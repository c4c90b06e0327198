//! Pods that vary as real ones do: in replica sets, with their own names, addresses and times.

use serde_json::{Value, json};

const REPLICAS: usize = 10;

/// The same `n` always gives the same Pod, of about 5 KB as the API server sends it.
pub fn pod(n: usize) -> Value {
    let set = n / REPLICAS;
    let mut of_set = fastrand::Rng::with_seed(set as u64);
    let mut own = fastrand::Rng::with_seed(u64::MAX - n as u64);
    let (app, team, hash) = (word(&mut of_set), word(&mut of_set), hex(&mut of_set, 10));
    let containers = Vec::from_iter((0..of_set.usize(1..=2)).map(|at| container(at, &mut of_set)));
    let uid = [8, 4, 4, 4, 12].map(|digits| hex(&mut of_set, digits)).join("-");
    let address = format!("10.{}.{}.{}", own.u8(..), own.u8(..), own.u8(..));
    let network = json!([{"interface": "eth0", "ips": [address], "mac": hex(&mut own, 12)}]);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name(n),
            "labels": {
                "app.kubernetes.io/name": app, "team": team, "pod-template-hash": hash,
                "thousand": (n / 1000).to_string(),
            },
            "annotations": {
                "checksum/config": hex(&mut of_set, 64),
                "cni.example.com/container-id": hex(&mut own, 64),
                "cni.example.com/network-status": network.to_string(),
            },
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{hash}"),
                "uid": uid, "controller": true, "blockOwnerDeletion": true,
            }],
        },
        "spec": {
            "nodeName": format!("node-{}", own.usize(..500)),
            "serviceAccountName": app,
            "containers": containers,
            "volumes": [{"name": "config", "configMap": {"name": format!("{app}-{}", hex(&mut of_set, 8))}}],
        },
    })
}

/// What a kubelet reports of that Pod. In each `step`, its containers have restarted once more.
pub fn status(n: usize, step: usize) -> Value {
    let (pod, mut own) = (pod(n), fastrand::Rng::with_seed(n as u64));
    let mut of_step = fastrand::Rng::with_seed(((step as u64) << 32) + n as u64);
    let time = |step: usize| {
        jiff::Timestamp::from_second((1_800_000_000 + n + step * 600) as i64).unwrap().to_string()
    };
    let [host, address] = [172, 10].map(|net| format!("{net}.16.{}.{}", own.u8(..), own.u8(1..)));
    let condition =
        |(name, since)| json!({"type": name, "status": "True", "lastTransitionTime": time(since)});
    let since = [
        ("PodReadyToStartContainers", 0),
        ("Initialized", 0),
        ("Ready", step),
        ("ContainersReady", step),
        ("PodScheduled", 0),
    ];
    let container = |spec: &Value| {
        let [id, last] = [(); 2].map(|()| format!("containerd://{}", hex(&mut of_step, 64)));
        let ended = json!({
            "containerID": last, "exitCode": 137, "reason": "OOMKilled",
            "startedAt": time(step.saturating_sub(1)), "finishedAt": time(step),
        });
        json!({
            "name": spec["name"], "image": spec["image"], "imageID": spec["image"], "containerID": id,
            "ready": true, "started": true, "restartCount": step,
            "state": {"running": {"startedAt": time(step)}}, "lastState": {"terminated": ended},
            "resources": spec["resources"], "volumeMounts": spec["volumeMounts"],
        })
    };
    let containers = pod["spec"]["containers"].as_array().unwrap().iter().map(container);
    json!({
        "phase": "Running", "startTime": time(0), "conditions": since.map(condition),
        "hostIP": host, "hostIPs": [{"ip": host}], "podIP": address, "podIPs": [{"ip": address}],
        "containerStatuses": Vec::from_iter(containers),
    })
}

pub fn name(n: usize) -> String {
    format!("pod-{n:06}")
}

fn container(position: usize, random: &mut fastrand::Rng) -> Value {
    let env = Vec::from_iter((0..random.usize(3..12)).map(|at| {
        let value = if random.bool() { hex(random, 24) } else { word(random) };
        json!({"name": format!("{}_{at}", word(random).to_uppercase()), "value": value})
    }));
    let port = random.u16(1024..10_000);
    json!({
        "name": format!("{}-{position}", word(random)),
        "image": format!("example.com/{}@sha256:{}", word(random), hex(random, 64)),
        "env": env,
        "ports": [{"name": "http", "containerPort": port}],
        "resources": {"requests": {"cpu": format!("{}m", random.u32(1..40) * 50), "memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": format!("/{}", word(random)), "port": port}},
        "volumeMounts": [{"name": "config", "mountPath": format!("/etc/{}", word(random))}],
    })
}

fn word(random: &mut fastrand::Rng) -> String {
    (0..random.usize(4..12)).map(|_| random.lowercase()).collect()
}

fn hex(random: &mut fastrand::Rng, digits: usize) -> String {
    (0..digits).map(|_| random.digit(16)).collect()
}
