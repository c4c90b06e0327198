//! Keeps a ConfigMap with a message for each Greeting.

use berth_sdk::prelude::*;
use serde::Deserialize;

// A type needs only the fields that the plugin reads.
#[derive(Deserialize)]
struct Greeting {
    spec: GreetingSpec,
}
resource!(Greeting, "example.com/v1", "Greeting");

#[derive(Deserialize)]
struct GreetingSpec {
    name: String,
}

struct ConfigMap;
resource!(ConfigMap, "v1", "ConfigMap");

plugin!(describe);

/// Says what the plugin watches and writes. Berth refuses everything else.
fn describe() -> Result<Plugin> {
    let greetings = Controller::new("greeting", reconcile).owns::<ConfigMap>().writes_status();
    Ok(Plugin::new().version(env!("CARGO_PKG_VERSION")).controller(greetings))
}

/// Runs when a Greeting or its ConfigMap changes.
fn reconcile(Greeting { spec }: Greeting, cx: &Context) -> Result<Action> {
    let message = format!("Hello, {}!", spec.name);
    cx.children::<ConfigMap>().apply(&json!({
        "metadata": {"name": cx.name()},
        "data": {"message": message},
    }))?;
    cx.set_status(&json!({"message": message}))?;
    Ok(Action::done())
}
