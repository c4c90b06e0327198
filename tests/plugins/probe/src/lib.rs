//! The Rust side of the conformance suite's probes: see tests/languages/README.md.

mod hooks;
mod mapping;
mod projecting;
mod reach;

use std::collections::BTreeMap;
use std::time::Duration;

use berth_sdk::prelude::*;
use berth_sdk::{Cause, Items, Propagation};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    probes: String,
}

#[derive(Deserialize)]
struct Probe {
    spec: Spec,
}
resource!(Probe, "languages.berth.dev/v1", "Probe");

#[derive(Deserialize)]
struct Spec {
    r#do: String,
    note: String,
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Metadata,
    data: BTreeMap<String, String>,
}
resource!(ConfigMap, "v1", "ConfigMap");

#[derive(Deserialize)]
struct Secret {
    data: BTreeMap<String, String>,
}
resource!(Secret, "v1", "Secret");

plugin!(describe);

fn describe() -> Result<Plugin> {
    let given: Value = config()?;
    if let Some(group) = given["admission"].as_str() {
        return Ok(hooks::admission(group, given["namespace"].as_str().unwrap_or_default()));
    }
    if given["conversion"].is_string() {
        return Ok(hooks::conversion(given["optional"] == true));
    }
    if given["mapping"] == true {
        return Ok(mapping::plugin());
    }
    if given["projecting"] == true {
        return Ok(projecting::plugin());
    }
    if let Some(namespace) = given["reach"].as_str() {
        return Ok(reach::plugin(namespace.into()));
    }
    let Config { probes: namespace } = config().context("probes must name a namespace")?;
    let palette = Watch::of::<ConfigMap>().named("palette").labels("set");
    let probe = Controller::new("probe", reconcile)
        .finalizer(finalize)
        .on_gone(gone)
        .owns::<Secret>()
        .reads_watch(palette.on_labels().on_field("data").index("colour", "data.colour"))
        .access(Access::to::<ConfigMap>().apply().delete().live_get().live_list())
        .writes_status()
        .keeps_previous();
    let census = Controller::singleton("census", move |_| census(&namespace))
        .reads::<Probe>()
        .debounce(Duration::from_millis(10), Duration::from_millis(100));
    Ok(Plugin::new().controller(probe).controller(census))
}

fn reconcile(Probe { spec }: Probe, cx: &Context) -> Result<Action> {
    match spec.r#do.as_str() {
        "read" => read(cx)?,
        "write" => write(cx, &spec.note)?,
        "once" | "keep" | "apply" | "replace" => return child(cx, &spec),
        "text" => text(cx, &spec.note)?,
        "previous" => {
            if let Some(previous) = cx.previous::<Probe>()?.filter(|it| it.spec.note != spec.note) {
                cx.set_status(&json!({"previous": previous.spec.note}))?;
            }
        }
        "requeue" if cx.caused_by(Cause::Requeue) => {
            cx.set_status(&json!({"requeued": cx.uid()}))?
        }
        "requeue" => return Ok(Action::requeue_after(Duration::from_millis(50))),
        "error" => return Err(Error::new(spec.note)),
        "terminal" => {
            Event::warning("Failed", &spec.note).record();
            return Err(Error::terminal(spec.note));
        }
        _ => panic!("{}", spec.note),
    }
    Ok(Action::done())
}

fn read(cx: &Context) -> Result<()> {
    let palette = Cache::<ConfigMap>::named("palette").namespace(cx.namespace());
    let filler = palette.list().map(|each| Ok(each?.data.get("filler").map_or(0, String::len)));
    cx.set_status(&json!({
        "one": palette.get("one")?.map(|one| one.data),
        "listed": names(palette.clone().labels("set=a").list())?,
        "indexed": names(palette.by_index("colour", "red"))?,
        "filler": filler.sum::<Result<usize>>()?,
    }))
}

fn write(cx: &Context, note: &str) -> Result<()> {
    let maps = api::<ConfigMap>().namespace(cx.namespace());
    match maps.create(&config_map("made", "note", note)) {
        Err(error) if !error.is("AlreadyExists") => return Err(error),
        _ => {}
    }
    let refusal = maps.clone().if_resource_version("1").delete("made").err();
    maps.apply(&config_map("applied", "a", "1"))?;
    maps.patch("applied", &json!({"data": {"b": "2"}}))?;
    maps.json_patch("applied", &json!([{"op": "add", "path": "/data/c", "value": "3"}]))?;
    maps.clone().propagation(Propagation::Background).delete("doomed")?;
    let patched = maps.strategic_patch("applied", &json!({"data": {"d": "4"}}))?;
    warn!(note = note; "wrote it all");
    Event::normal("Wrote", note).record();
    cx.set_status(&json!({
        "patched": patched.decode()?.data,
        "made": maps.live_get("made")?.map(|made| made.data),
        "deleted": maps.live_get("doomed")?.is_none(),
        "listed": names(maps.clone().fields("metadata.name=applied").live_list())?,
        "refusal": refusal.and_then(|it| Some(format!("{} {}", it.code()?, it.reason()?))),
    }))
}

fn child(cx: &Context, Spec { r#do, note }: &Spec) -> Result<Action> {
    let secrets = cx.children::<Secret>();
    let secret =
        json!({"metadata": {"name": cx.name()}, "immutable": true, "data": {"note": note}});
    let written = match r#do.as_str() {
        "once" => secrets.create_once(&secret).map(Some),
        "keep" => secrets.keep(note).map(|()| None),
        "apply" => secrets.apply(&secret).map(Some),
        _ => secrets.replace_if_immutable().apply(&secret).map(Some),
    };
    let child = match written {
        Ok(secret) => secret.map(|it| it.decode()).transpose()?.map(|it| it.data),
        Err(error) => {
            let causes = error.causes().iter().map(|it| [&it.reason, &it.field, &it.message]);
            let causes: Vec<_> = causes.collect();
            let refusal =
                json!({"reason": error.reason(), "message": error.to_string(), "causes": causes});
            cx.set_status(&json!({"child": null, "refusal": refusal}))?;
            return Ok(Action::done());
        }
    };
    cx.set_status(&json!({"child": child, "refusal": null}))?;
    Ok(Action::done().prune())
}

fn text(cx: &Context, note: &str) -> Result<()> {
    let maps = api::<ConfigMap>().namespace(cx.namespace());
    let applied = maps.apply(&config_map("text", "note", note))?;
    cx.set_status(&json!({"text": applied.decode()?.data}))
}

fn finalize(Probe { spec }: Probe, cx: &Context) -> Result<Action> {
    if spec.note != "hold" {
        return Ok(Action::done());
    }
    cx.set_status(&json!({"held": true}))?;
    Ok(Action::requeue_after(Duration::from_secs(3600)))
}

fn gone(cx: &Context) -> Result<Action> {
    if let Some(Probe { spec }) = cx.object()? {
        let farewell = config_map(&format!("{}-gone", cx.name()), "note", &spec.note);
        api::<ConfigMap>().namespace(cx.namespace()).apply(&farewell)?;
    }
    Ok(Action::done())
}

fn census(namespace: &str) -> Result<Action> {
    let count = cache::<Probe>().list().collect::<Result<Vec<_>>>()?.len().to_string();
    api::<ConfigMap>().namespace(namespace).apply(&config_map("census", "probes", &count))?;
    Ok(Action::done())
}

fn config_map(name: &str, key: &str, value: &str) -> Value {
    json!({"metadata": {"name": name}, "data": {key: value}})
}

fn names(objects: Items<ConfigMap>) -> Result<Vec<String>> {
    objects.map(|each| Ok(each?.metadata.name)).collect()
}
