//! One link of the benchmark's ring, step for step as its peers have it.

use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Config {
    own: String,
    next: String,
    name: String,
    reuse: bool,
}

#[derive(Deserialize, Serialize)]
struct ConfigMap {
    data: Token,
}
resource!(ConfigMap, "v1", "ConfigMap");

#[derive(Deserialize, Serialize)]
struct Token {
    value: String,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    let Config { own, next, name, reuse } = config()?;
    let tokens = Watch::of::<ConfigMap>().namespace(own).fields("metadata.name=token");
    let access = Access::to::<ConfigMap>().patch().namespace(&next);
    let pass = move |token: ConfigMap, _: &Context| {
        api::<ConfigMap>().namespace(&next).patch(&name, &token)?;
        Ok(Action::done())
    };
    let plugin = if reuse { Plugin::new().reuse() } else { Plugin::new() };
    Ok(plugin.controller(Controller::watching("ring", tokens, pass).access(access)))
}
