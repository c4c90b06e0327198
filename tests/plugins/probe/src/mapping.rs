//! Functions that give keys and index values, updates, a single instance and a role.

use std::sync::atomic::{AtomicU32, Ordering};

use berth_sdk::Cause;
use berth_sdk::prelude::*;

use crate::{ConfigMap, Probe, Secret};

static CALLS: AtomicU32 = AtomicU32::new(0);

pub fn plugin() -> Plugin {
    let maps = Watch::of::<ConfigMap>()
        .index_with("to", |it: ConfigMap| vec![it.data["to"].to_uppercase()]);
    let controller = Controller::new("mapping", reconcile)
        .maps_watch(maps, |it: ConfigMap| Ok(vec![(it.metadata.namespace, it.data["to"].clone())]))
        .access(Access::to::<ConfigMap>().update().delete_collection())
        .wakes_on_own_writes()
        .writes_status();
    Plugin::new().controller(controller).single().role("", "secrets", &["list", "watch"])
}

fn reconcile(Probe { spec }: Probe, cx: &Context) -> Result<Action> {
    match spec.r#do.as_str() {
        "move" => move_map(cx, &spec.note)?,
        "wait" if cx.caused_by(Cause::Dependency) => cx.set_status(&json!({"woken": true}))?,
        "count" => {
            let calls = CALLS.fetch_add(1, Ordering::Relaxed) + 1;
            cx.set_status(&json!({"calls": calls.min(3)}))?;
        }
        "start" => {
            let data =
                cache::<Secret>().namespace(cx.namespace()).get(&spec.note)?.map(|it| it.data);
            let greeting = std::env::var("GREETING").unwrap_or_default();
            cx.set_status(&json!({"data": data, "greeting": greeting}))?;
        }
        _ => {}
    }
    Ok(Action::done())
}

fn move_map(cx: &Context, name: &str) -> Result<()> {
    let maps = cache::<ConfigMap>().namespace(cx.namespace());
    let Some(found) = maps.get(name)?.filter(|it| it.data["to"] != "b") else { return Ok(()) };
    let api = api::<ConfigMap>().namespace(cx.namespace());
    api.update(&json!({"metadata": found.metadata, "data": {"to": "b"}}))?;
    api.labels("old").delete_collection()?;
    let names = |value| -> Result<Vec<_>> {
        maps.by_index("to", value).map(|it| Ok(it?.metadata.name)).collect()
    };
    cx.set_status(&json!({"a": names("A")?, "b": names("B")?}))
}
