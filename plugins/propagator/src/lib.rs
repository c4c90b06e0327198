//! Starts a controller for the kind that each TypeConfig names, which keeps labelled objects of
//! that kind in every member cluster.

mod copy;
mod duplicates;
mod env;
mod objects;
mod replicas;
mod type_config;

use std::time::Duration;

use berth_sdk::prelude::*;

use type_config::TypeConfig;

const TEMPLATE: &str = "objects";
/// No watch announces a new grant or a new kind.
const RETRY_REFUSED: Duration = Duration::from_secs(5);

plugin!(describe);

fn describe() -> Result<Plugin> {
    Ok(Plugin::new()
        .version(env!("CARGO_PKG_VERSION"))
        .description(env!("CARGO_PKG_DESCRIPTION"))
        .controller(Controller::new("typeconfigs", reconcile).writes_status())
        .template(TEMPLATE, objects::controller))
}

fn reconcile(config: TypeConfig, cx: &Context) -> Result<Action> {
    let report = |ready: bool, reason: &str, message: &str| {
        let conditions = cx.conditions()?.set("Ready", ready, reason, message);
        cx.set_status(&json!({"conditions": conditions}))
    };
    // Each refusal is a success that declares nothing, which stops what an earlier spec started.
    let refuse = |reason: &str, message: &str| {
        Event::warning(reason, message).record();
        report(false, reason, message)
    };

    for other in cache::<TypeConfig>().list().skip_undecodable() {
        let other = other?;
        if other.displaces(&config) {
            let name = other.metadata.name;
            refuse("Duplicate", &format!("the TypeConfig {name} already names this kind"))?;
            return Ok(Action::done());
        }
    }

    match cx.declare(&config.spec.controller_name(), TEMPLATE, &config.spec) {
        Ok(gate) if gate.ready => report(true, "Propagating", "")?,
        Ok(gate) => report(false, "Waiting", &gate.reason.unwrap_or_default())?,
        Err(error) if matches!(error.code(), Some(400..=404)) => {
            refuse(error.reason().unwrap_or("Refused"), &error.to_string())?;
            return Ok(Action::requeue_after(RETRY_REFUSED));
        }
        Err(error) => return Err(error),
    }
    Ok(Action::done())
}
