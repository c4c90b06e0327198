//! What Berth deletes among the neighbours that a real cluster has, and what it does not.

mod copies;
mod namespaces;
mod on_request;
mod orphans;
mod restores;
mod selectors;

use berth_tests::*;

use super::script::*;

const SECRETS: &str = "secrets";

fn prune() -> Value {
    json!({"do": "answer", "args": {"result": "done", "prune": true}})
}

/// Prunes for a key that has gone or is being finalized.
fn clean_up() -> [Value; 2] {
    ["${gone}", "${finalizing}"].map(|condition| with(prune(), json!({"if": condition})))
}

fn child(name: &str, options: Value) -> Value {
    with(with(target(name), json!({"child": true})), options)
}

/// It keeps `NAME-kid`, which has an owner reference, and `NAME-loose`, unless its data has `none`.
fn parent() -> Script {
    let apply = |name, reference| {
        let args = child(name, json!({"ownerReference": reference}));
        json!({"do": "api.apply", "unless": "${object.data.none}", "args": args, "body": {"data": {"n": "1"}}})
    };
    let [gone, finalizing] = clean_up();
    let (kid, loose) = (apply("${key.name}-kid", true), apply("${key.name}-loose", false));
    Script::new(json!([gone, finalizing, kid, loose, prune()]))
}

/// A plugin that also owns Secrets.
fn with_secrets(steps: Value) -> Script {
    let kind = json!({"apiVersion": "v1", "kind": "Secret"});
    Script::new(steps)
        .declare("watches", with(kind.clone(), json!({"name": SECRETS})))
        .declare("writes", with(kind, json!({"verbs": ["create", "patch", "delete"]})))
        .controller("owns", json!(["others", SECRETS]))
}

/// It makes the Secret `NAME-password` once, with a value that is another at each call.
fn password_maker(reference: bool) -> Script {
    let options = json!({"kind": "Secret", "once": true, "ownerReference": reference});
    let (args, body) =
        (child("${key.name}-password", options), json!({"stringData": {"p": "${call}"}}));
    let once = json!({"do": "api.create", "as": "made", "unless": "${object.data.none}", "args": args, "body": body});
    let [gone, finalizing] = clean_up();
    with_secrets(json!([gone, finalizing, once, prune()]))
}

fn deletes(stage: &Stage) -> Vec<String> {
    let deletes = stage.proxy.requests(Match::writes().verb(Verb::Delete));
    let mut names = Vec::from_iter(deletes.into_iter().map(|request| request.name));
    names.sort();
    names.dedup();
    names
}

async fn assert_nothing_is_deleted(stage: &Stage) {
    consistently(seconds(1), "no deletion", async || deletes(stage).is_empty()).await;
}

async fn wait_for_children(stage: &Stage, names: &[&str]) {
    eventually_eq("the children", names, async || stage.children().await).await;
}

async fn save(api: &Api, resource: &str, name: &str) -> Saved {
    Saved::new(resource, api.wait_exists(resource, name).await)
}
