//! The finalizers and the marks that earlier hosts have left on objects.

use berth_model::child;

use super::first_plugin::{FINALIZERS, finalizers, host, source};
use super::*;

/// The objects as the first release left them: three sources, and a copy of each.
fn stored() -> Vec<Value> {
    frozen_json("1.0.0/stored.json").objects()
}

/// Stores an object again, with the managers that its fields had.
async fn restore(api: &Api, mut object: Value) {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("resourceVersion");
    // Creating makes the creator the manager of every field.
    let managers = json!({"metadata": {"managedFields": metadata.remove("managedFields")}});
    api.create(&object).await;
    api.patch("configmaps", object["metadata"]["name"].as_str().unwrap(), managers).await;
}

#[tokio::test]
async fn the_objects_that_the_first_release_stored_are_taken_over() {
    let (cluster, api) = prepared("1.0.0").await;
    for object in stored().into_iter().filter(|it| it["metadata"]["name"] != "lost") {
        restore(&api, object).await;
    }
    api.delete("configmaps", "leaving").await;
    assert_eq!(finalizers(&api.get("configmaps", "leaving").await), FINALIZERS);
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).start_ready().await;

    // Finalizers are released, and children are pruned also where their source has left no trace.
    for name in ["leaving", "leaving-copy", "lost-copy"] {
        api.wait_gone("configmaps", name).await;
    }
    api.wait_for_event(&api.get("configmaps", "kept").await, "Copied").await;
    for name in ["kept", "kept-copy"] {
        let writes = proxy.count(Match::writes().resource("configmaps").name(name));
        assert_eq!(writes, 0, "{name} is as it should be");
    }

    // An apply removes a field only as the manager that set it.
    api.patch("configmaps", "kept", json!({"data": {"colour": "blue", "size": null}})).await;
    let copy = api.wait_for("configmaps", "kept-copy", |it| it["data"]["colour"] == "blue").await;
    assert_eq!(copy["data"], json!({"colour": "blue", "greeting": "hello"}));
    let status = host.plugin("frozen").await;
    assert_eq!(status["reconciles"]["error"], 0, "{status}");
}

#[tokio::test]
async fn the_marks_that_name_each_child_are_read_as_they_were_written() {
    let (cluster, api) = prepared("1.0.0").await;
    let mut text = frozen_text("1.1.0/stored.json");
    // Owners come first, and the marks get their new UIDs.
    for name in ["kept", "left", "kept-copy", "left-copy", "lost-copy", "restored-copy", "saved"] {
        let stored = text.parse::<Value>().unwrap().objects();
        let mut object = stored.into_iter().find(|it| it["metadata"]["name"] == name).unwrap();
        if ["restored-copy", "saved"].contains(&name) {
            restore(&api, object).await;
            continue;
        }
        let metadata = object["metadata"].as_object_mut().unwrap();
        let uid = metadata["uid"].as_str().unwrap().to_owned();
        metadata
            .retain(|field, _| !["uid", "resourceVersion", "managedFields"].contains(&&**field));
        let manager = if name.ends_with("-copy") { "berth/frozen" } else { "test" };
        let created = api.apply_as(manager, &object).await;
        let new_uid = created["metadata"]["uid"].as_str().unwrap();
        text = text.replace(&uid, new_uid);
        let annotations = object["metadata"]["annotations"].to_string().replace(&uid, new_uid);
        let annotations = annotations.parse::<Value>().unwrap();
        api.patch("configmaps", name, json!({"metadata": {"annotations": annotations}})).await;
    }
    let proxy = cluster.proxy();
    let host = host(&cluster).through(&proxy).start_ready().await;

    api.wait_gone("configmaps", "lost-copy").await;
    api.wait_gone("configmaps", "left-copy").await;
    api.wait_for("configmaps", "left", |it| finalizers(it).is_empty()).await;
    host.wait_for_finding("OwnerAbsent", "frozen/restored-copy").await;
    api.wait_for_event(&api.get("configmaps", "kept").await, "Copied").await;
    for name in ["kept", "kept-copy", "restored-copy", "saved"] {
        let writes = proxy.count(Match::writes().resource("configmaps").name(name));
        assert_eq!(writes, 0, "{name} is as it should be");
    }
}

fn marked(name: &str) -> Value {
    let mut stored = frozen_json("1.1.0/stored.json").objects().into_iter();
    stored.find(|it| it["metadata"]["name"] == name).unwrap()["metadata"].take()
}

#[tokio::test]
async fn the_marks_that_name_each_child_are_still_written() {
    let (cluster, api) = prepared("1.0.0").await;
    let _host = host(&cluster).start_ready().await;
    let stored = frozen_json("1.1.0/stored.json").objects();
    let data = &stored.iter().find(|it| it["metadata"]["name"] == "kept").unwrap()["data"];
    api.create(source("kept", data.clone())).await;
    let owner = api.wait_for("configmaps", "kept", |it| finalizers(it) == FINALIZERS).await;
    let copy = api.wait_exists("configmaps", "kept-copy").await;

    let uid = |metadata: &Value| metadata["uid"].as_str().unwrap().to_owned();
    let (new_uid, old_uid) = (uid(&owner["metadata"]), uid(&marked("kept")));
    for (name, object) in [("kept", owner), ("kept-copy", copy)] {
        let today: Value =
            object["metadata"].to_string().replace(&new_uid, &old_uid).parse().unwrap();
        for field in ["labels", "annotations"] {
            assert_includes(&today[field], &marked(name)[field]);
        }
    }
}

/// A seal holds its object's UID, which no API server lets a test restore.
#[test]
fn a_seal_is_the_hash_that_it_was() {
    let sealed = marked("sealed-copy");
    let (uid, marks) = (sealed["uid"].as_str().unwrap(), &sealed["annotations"]);
    let seal = child::seal(uid, marks[child::MARK_ANNOTATION].as_str().unwrap());
    assert_eq!(marks[child::SEAL_ANNOTATION], seal);
}
