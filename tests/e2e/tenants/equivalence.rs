//! A served watch is the same as one of its own, for which the API server does the selecting.

use std::sync::Arc;

use berth_kube::cluster::{self, Source};
use berth_kube::informer::{Change, Informer, Informers, Listener, Spec, Subscription};
use berth_model::kind::Kind;
use fastrand::Rng;
use parking_lot::Mutex;

use super::*;

const LABELS: [&str; 10] =
    ["?", "!?", "?=1", "?=x", "?=", "?!=1", "? in (1,2)", "? notin (2,x)", "?>1", "?<2"];
/// The last is one that only the server can judge.
const FIELDS: [&str; 12] = [
    "metadata.name=p1",
    "metadata.name!=p2",
    "metadata.namespace!=default",
    "spec.nodeName=",
    "spec.nodeName!=",
    "spec.nodeName=one",
    "status.phase=Running",
    "status.phase!=Pending",
    "spec.restartPolicy=Always",
    "spec.schedulerName!=default-scheduler",
    "spec.serviceAccountName=",
    "spec.hostNetwork=false",
];

/// All that a controller's wake-ups follow from: each change, with both of its sides.
#[derive(Default)]
struct Heard(Mutex<Vec<[Option<String>; 2]>>);

impl Listener for Heard {
    fn changed(&self, _: &Informer, Change { old, new, .. }: &Change) {
        self.0.lock().push([old, new].map(|side| side.as_ref().map(|it| it.json().into_owned())));
    }

    fn state_changed(&self, _: &Informer) {}
}

struct Watch(Subscription, Arc<Heard>);

fn watch(informers: &Informers, cluster: &Arc<cluster::Cluster>, spec: &Spec) -> Watch {
    let heard = Arc::new(Heard::default());
    Watch(informers.subscribe(cluster, spec.clone(), Vec::new(), heard.clone()), heard)
}

fn random_spec(random: &mut Rng, all: &Spec, namespace: &str) -> Spec {
    let mut some = |terms: &[&str], most| {
        let terms = (0..random.usize(..=most)).map(|_| {
            random.choice(terms).unwrap().replace('?', random.choice(["a", "b"]).unwrap())
        });
        Vec::from_iter(terms).join(",")
    };
    Spec {
        labels: some(&LABELS, 2).parse().unwrap(),
        fields: some(&FIELDS, 1).parse().unwrap(),
        namespace: random.choice(["", namespace]).unwrap().into(),
        metadata_only: random.u8(..4) == 0,
        ..all.clone()
    }
}

async fn change(random: &mut Rng, apis: [&Api; 2]) {
    let (api, name) = (random.choice(apis).unwrap(), format!("p{}", random.u8(..4)));
    let mut value = || random.choice([None, Some(""), Some("1"), Some("2"), Some("x")]).unwrap();
    let labels = json!({"a": value(), "b": value()});
    if api.find("pods", &name).await.is_none() {
        let spec = json!({
            "containers": [{"name": "main", "image": "none"}], "terminationGracePeriodSeconds": 0,
            "nodeName": random.choice(["", "one", "two"]), "hostNetwork": random.bool(),
            "restartPolicy": random.choice(["", "Never"]), "schedulerName": random.choice(["", "other"]),
            "serviceAccountName": random.choice(["", "robot"]),
        });
        api.create(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
        )
        .await;
        return;
    }
    match random.u8(..6) {
        0 => api.delete("pods", &name).await,
        1 => drop(
            api.patch_status(
                "pods",
                &name,
                json!({"phase": random.choice(["Pending", "Running"])}),
            )
            .await,
        ),
        _ => drop(api.patch("pods", &name, json!({"metadata": {"labels": labels}})).await),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn served_watches_have_the_same_changes_while_the_wider_one_comes_and_goes() {
    let cluster = Cluster::own().await;
    let source = Source::file(cluster.kubeconfig());
    let client = cluster::Cluster::connect(source).await.unwrap();
    let (all, fresh) = (Spec::all(Kind::new("v1", "Pod", None).unwrap(), ""), || {
        Informers::new(seconds(120), None)
    });
    let other = cluster.new_namespace(json!({})).await;
    for seed in 0..3 {
        let (mut random, shared) = (Rng::with_seed(seed), fresh());
        let specs =
            Vec::from_iter((0..40).map(|_| random_spec(&mut random, &all, other.namespace())));
        let pairs = Vec::from_iter(
            specs.iter().map(|it| (watch(&shared, &client, it), watch(&fresh(), &client, it))),
        );
        for _ in 0..3 {
            let wide = watch(&shared, &client, &all);
            eventually("all to be served that can be", async || {
                pairs.iter().all(|(served, own)| {
                    let status = served.0.informer().status();
                    let is_exempt = served.0.informer().spec == all
                        || status.field_selector.as_deref() == FIELDS.last().copied();
                    (status.derived || is_exempt)
                        && served.0.informer().is_synced()
                        && own.0.informer().is_synced()
                })
            })
            .await;
            let mut wide = Some(wide);
            for step in 0..60 {
                change(&mut random, [&cluster, &other]).await;
                wide.take_if(|_| step == 45);
            }
            for (served, own) in &pairs {
                eventually(
                    &format!("seed {seed}: the same changes for {:?}", own.0.informer().spec),
                    async || {
                        let [served, own] = [served, own].map(|it| it.1.0.lock().clone());
                        if served == own { Ok(()) } else { Err((served.len(), own.len())) }
                    },
                )
                .await;
            }
        }
        assert!(pairs.iter().map(|(_, own)| own.1.0.lock().len()).sum::<usize>() > 1000);
    }
}
