//! Times the steps that every change goes through, each alone and with no cluster.

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Arc;

use berth_engine::{Causes, Ending, Next, Outcome, Read, Reads, Source, Tracker};
use berth_kube::informer::{Change, Event, Events, Form, Object, Origin, Packer, Store};
use berth_model::call::{Call, Refusal, Reply};
use berth_model::descriptor::Descriptor;
use berth_model::kind::Kind;
use berth_sandbox::{Host, Options, Runner, Sandbox};
use berth_tests::bench::pods;
use serde_json::json;
use tokio::time::Instant;

const PODS: usize = 10_000;
const PASSES: usize = 5;

/// Prints the median time for one Pod, of passes over all of them.
fn time(what: &str, mut pass: impl FnMut()) {
    let mut micros = [(); PASSES].map(|()| {
        let started = Instant::now();
        pass();
        started.elapsed().as_secs_f64() * 1e6 / PODS as f64
    });
    micros.sort_by(f64::total_cmp);
    println!("{what:<52}{:>7.2} µs", micros[PASSES / 2]);
}

fn ingest() -> Vec<Arc<Object>> {
    let kind = Kind::new("v1", "Pod", None).unwrap();
    let form = Form::whole(Some(&kind));
    let line = |n| format!("{}\n", json!({"type": "ADDED", "object": pods::pod(n)}));
    let (stream, mut store) = (String::from_iter((0..PODS).map(line)), Store::default());
    time("ingest: parse, compress and store an event", || {
        let mut packer = Packer::new(&kind);
        store = Store::default();
        let take = |event| {
            let Event::Added(object) = event else { panic!("only additions are sent") };
            store.put(packer.pack(object), Origin::Watch, &mut Vec::new());
            packer.study(store.list("").map(Arc::as_ref), store.bytes());
            Ok(())
        };
        Events::default().feed(stream.as_bytes(), form, take).unwrap();
        assert_eq!(store.len(), PODS);
    });
    time("ingest: read an object back", || {
        assert_eq!(store.list("").map(|pod| pod.json().len()).sum::<usize>(), store.bytes());
    });
    store.list("").cloned().collect()
}

fn triggers(pods: &[Arc<Object>]) {
    let json =
        r#"{"handler": true, "watches": [{"name": "w", "apiVersion": "v1", "kind": "Pod"}]}"#;
    let watch = Descriptor::parse("bench", json).unwrap().watches.remove(0);
    let (mut reads, source) = (Reads::default(), Source::new(0, None));
    for pod in pods {
        let set = pod.labels.get("pod-template-hash").unwrap();
        let selector = &format!("pod-template-hash={set}").parse().unwrap();
        reads.register(&pod.key, Read::Get(source, &pod.key));
        reads.register(&pod.key, Read::List { source, namespace: "", selector });
    }
    time("triggers: find a change's readers among 10,000 keys", || {
        for pod in pods {
            let (old, new) = (Some(pod.clone()), Some(pod.clone()));
            let change = Change { old, new, origin: Origin::Watch };
            assert!(reads.affected(source, &watch, &change, true).contains(&pod.key));
        }
    });
}

fn queue(pods: &[Arc<Object>]) {
    let (mut tracker, now) = (Tracker::new(None), Instant::now());
    time("dispatch: queue a key, take it and finish", || {
        pods.iter().for_each(|pod| tracker.wake(&pod.key, Causes::MODIFIED, now));
        for _ in pods {
            let Some(Next::Call(ticket)) = tracker.next(now) else { panic!("a key is due") };
            let (outcome, applied) = (Outcome::Done, Default::default());
            let ending = Ending { outcome, exists: true, previous: None, wrote: false, applied };
            black_box(tracker.finish(&ticket, ending, now));
        }
    });
}

struct Configured;

#[async_trait::async_trait]
impl Host for Configured {
    async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        assert_eq!(call, Call::Config);
        Ok(Reply::Json(r#"{"pods":{}}"#.into()))
    }
}

fn call(pods: &[Arc<Object>]) {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../dist/test-plugins/bench.wasm");
    let wasm = std::fs::read(path).expect("`make plugins` builds it");
    let cache = tempfile::tempdir().unwrap();
    let options = Options {
        cache_dir: Some(cache.path().into()),
        max_memory: 1 << 30,
        max_compile_memory: None,
        tier: Default::default(),
    };
    let sandbox = Sandbox::new(options).unwrap();
    let module = sandbox.threads().block_on(sandbox.load(wasm.into())).unwrap();
    let requests = Vec::from_iter(pods.iter().map(|pod| {
        let key = json!({"namespace": "default", "name": pod.key.name()});
        let head = r#""controller":"pods","causes":["resync"],"gone":false,"finalizing":false"#;
        let rest = r#""cacheBehind":false,"failures":0"#;
        format!(r#"{{{head},{rest},"key":{key},"object":{}}}"#, pod.json())
    }));
    for (instance, reuse) in [("fresh", false), ("reused", true)] {
        let runner = Runner::new(module.clone(), Default::default(), reuse);
        time(&format!("dispatch: call a plugin in a {instance} instance"), || {
            sandbox.threads().block_on(async {
                for request in &requests {
                    let answer = runner.reconcile(request, Arc::new(Configured)).await.result;
                    assert!(answer.unwrap().contains("\"done\""));
                }
            });
        });
    }
}

fn main() -> ExitCode {
    // The sandbox starts its own program to compile a module.
    if std::env::args().nth(1).is_some_and(|command| command == "compile-module") {
        return berth::main();
    }
    let pods = ingest();
    triggers(&pods);
    queue(&pods);
    call(&pods);
    ExitCode::SUCCESS
}
