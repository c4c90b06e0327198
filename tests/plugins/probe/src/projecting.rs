//! A watch that takes its fields from a type.

use berth_sdk::prelude::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Whole {
    spec: Value,
}
resource!(Whole, "languages.berth.dev/v1", "Probe");

#[derive(Deserialize)]
#[expect(dead_code, reason = "only its shape is used")]
struct Deed {
    spec: Spec,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "only its shape is used")]
struct Spec {
    r#do: String,
}

pub fn plugin() -> Plugin {
    let reconcile = |Whole { spec }, cx: &Context| {
        cx.set_status(&json!({"spec": spec})).map(|()| Action::done())
    };
    let deeds = Watch::of::<Whole>().project_to::<Deed>();
    Plugin::new().controller(Controller::watching("projecting", deeds, reconcile).writes_status())
}
