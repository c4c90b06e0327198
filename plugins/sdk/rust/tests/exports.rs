//! What a plugin's exports answer, given the JSON that the host sends.

use std::time::Duration;

use berth_sdk::__private as exports;
use berth_sdk::http::Response;
use berth_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Foo {
    size: u8,
}
resource!(Foo, "example.com/v1", "Foo");

struct Pod;
resource!(Pod, "v1", "Pod");

struct Node;
resource!(Node, "v1", "Node", cluster_scoped());

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    nodes: bool,
}

fn after(milliseconds: u8) -> Result<Action> {
    Ok(Action::requeue_after(Duration::from_millis(milliseconds.into())))
}

/// Each function answers with a delay that tells which one ran.
fn plugin() -> Result<Plugin> {
    let parent = Controller::new("parent", |it: Foo, _| after(it.size))
        .owns::<Pod>()
        .writes_status()
        .finalizer(|_, _| after(100))
        .access(Access::to::<Pod>().live_list());
    let labelled = Watch::of::<Foo>().labels("a=b").on_generation();
    let observer = Controller::watching("observer", labelled, |it: Foo, _| after(it.size))
        .reads::<Pod>()
        .on_gone(|cx| after(cx.object::<Foo>()?.map_or(101, |it| it.size + 10)));
    let plugin = Plugin::new()
        .controller(parent)
        .controller(observer)
        .controller(Controller::singleton("alone", |_| Err(Error::new("not yet"))))
        .template("later", |delay: u8| Ok(Controller::singleton("any", move |_| after(delay))))
        .handler(|request| Ok(Response::text(200, request.decode::<Foo>()?.size.to_string())));
    let Config { nodes } = config()?;
    Ok(if nodes { plugin.watch(Watch::of::<Meta<Node>>()) } else { plugin })
}

fn answer(request: Value) -> Value {
    exports::reconcile(plugin, &request.to_string()).parse().unwrap()
}

#[test]
fn the_descriptor_has_each_watch_once_and_the_writes_that_the_controllers_imply() {
    let descriptor = exports::describe(plugin, r#"{"nodes": true}"#.into()).unwrap();
    let changes = json!({"generation": true, "labels": false, "annotations": false, "fields": []});
    assert_eq!(
        descriptor.parse::<Value>().unwrap(),
        json!({
            "watches": [
                {"name": "foo.example.com", "apiVersion": "example.com/v1", "kind": "Foo"},
                {"name": "pod", "apiVersion": "v1", "kind": "Pod"},
                {"name": "foo.example.com-2", "apiVersion": "example.com/v1", "kind": "Foo",
                 "labelSelector": "a=b", "changes": changes},
                {"name": "node", "apiVersion": "v1", "kind": "Node", "clusterScoped": true,
                 "metadataOnly": true},
            ],
            "controllers": [
                {"name": "parent", "primary": "foo.example.com", "owns": ["pod"],
                 "finalizer": "plugin"},
                {"name": "observer", "primary": "foo.example.com-2"},
                {"name": "alone"},
            ],
            "writes": [
                {"apiVersion": "v1", "kind": "Pod", "verbs": ["create", "patch", "delete", "list"]},
                {"apiVersion": "example.com/v1", "kind": "Foo", "subresource": "status",
                 "verbs": ["patch"]},
            ],
            "handler": true,
        })
    );
}

#[test]
fn a_misspelt_config_field_is_refused_by_name() {
    let error = exports::describe(plugin, r#"{"node": true}"#.into()).unwrap_err();
    assert!(error.contains("unknown field `node`, expected `nodes`"), "{error}");
}

#[test]
fn each_call_reaches_the_function_that_it_names() {
    let live = json!({"size": 1});
    let ran = |function: u8| json!({"result": "requeue", "afterMs": function});
    let (done, pruned) = (json!({"result": "done"}), json!({"result": "done", "prune": true}));
    let call = |controller, function, object: &Value| json!({"controller": controller, "function": function, "object": object});
    for (request, expected) in [
        (call("parent", "reconcile", &live), ran(1)),
        (call("parent", "none", &live), done),
        (call("parent", "finalize", &live), ran(100)),
        (call("parent", "gone", &live), pruned),
        (call("observer", "gone", &live), ran(11)),
        (call("observer", "gone", &Value::Null), ran(101)),
        (json!({"controller": "alone"}), json!({"result": "error", "message": "not yet"})),
        (json!({"controller": "new", "parameters": {"template": "later", "value": 9}}), ran(9)),
    ] {
        assert_eq!(answer(request.clone()), expected, "{request}");
    }
}

#[test]
fn an_object_that_cannot_be_decoded_fails_for_good_with_its_name_and_field() {
    let object = json!({"kind": "Foo", "metadata": {"namespace": "a", "name": "b"}, "size": 300});
    let message = "cannot decode Foo a/b: size: invalid value: integer `300`, expected u8";
    assert_eq!(
        answer(json!({"controller": "parent", "object": object})),
        json!({"result": "terminal", "message": message})
    );
}

#[test]
fn a_handler_s_error_stays_out_of_the_response() {
    let head = r#"{"method": "PUT", "path": "/", "query": "", "headers": [], "user": null}"#;
    let handle = |body: &str| exports::handle(plugin, head.into(), body.into());
    assert_eq!(handle(r#"{"size": 3}"#).1, b"3");
    assert_eq!(handle("{}"), (r#"{"status":500}"#.into(), Vec::new()));
}

/// Each Foo is indexed by its size, and wakes the key that is named so.
fn mapping() -> Result<Plugin> {
    let sized = || Watch::of::<Foo>().index_with("size", |it: Foo| vec![it.size.to_string()]);
    let controller = Controller::watching("pods", Watch::of::<Pod>(), |_: Value, _| after(1))
        .reads_watch(sized())
        .maps_watch(sized(), |it: Foo| Ok(vec![("a".into(), it.size.to_string())]))
        .wakes_on_own_writes()
        .access(Access::to::<Pod>().update().delete_collection());
    Ok(Plugin::new().controller(controller).single().role("", "nodes", &["list", "watch"]))
}

#[test]
fn a_watch_that_is_read_and_mapped_is_declared_once() {
    assert_eq!(
        exports::describe(mapping, "{}".into()).unwrap().parse::<Value>().unwrap(),
        json!({
            "watches": [
                {"name": "pod", "apiVersion": "v1", "kind": "Pod"},
                {"name": "foo.example.com", "apiVersion": "example.com/v1", "kind": "Foo",
                 "mapped": true, "indexes": [{"name": "size", "mapped": true}]},
            ],
            "controllers": [{"name": "pods", "primary": "pod", "wakeOnOwnWrites": true}],
            "writes": [{"apiVersion": "v1", "kind": "Pod", "verbs": ["update", "deletecollection"]}],
            "role": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}],
            "mapper": true,
            "single": true,
        })
    );
}

#[test]
fn both_sides_of_a_change_are_mapped_and_an_odd_object_fails_alone() {
    let objects = [r#"{"size": 1}"#, r#"{"size": 2}"#, "{}"].map(String::from);
    let answer = |leading: bool| -> Value {
        let request = json!({"leading": leading, "events": [
            {"watch": "foo.example.com", "cause": "added", "object": 2, "previous": null},
            {"watch": "foo.example.com", "cause": "modified", "object": 1, "previous": 0},
        ]});
        exports::map_events(mapping, &request.to_string(), &objects).parse().unwrap()
    };
    let key = |name| json!({"controller": "pods", "namespace": "a", "name": name, "event": 1});
    let (leader, standby) = (answer(true), answer(false));
    assert_eq!((&leader["keys"], &standby["keys"]), (&json!([key("1"), key("2")]), &json!([])));
    assert_eq!(standby["indexes"], json!([{"event": 1, "index": "size", "values": ["2"]}]));
    let errors = leader["errors"].as_array().unwrap();
    assert_eq!(Vec::from_iter(errors.iter().map(|it| &it["event"])), [0]);
}
