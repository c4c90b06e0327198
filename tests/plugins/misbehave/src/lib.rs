//! Does to the host whatever a ConfigMap's `berth.dev/misbehave` label says.

use std::hint::black_box;

use berth_sdk::prelude::*;
use serde::Deserialize;

const LABEL: &str = "berth.dev/misbehave";
const MIB: usize = 1 << 20;

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Metadata,
}
resource!(ConfigMap, "v1", "ConfigMap");

struct Secret;
resource!(Secret, "v1", "Secret");

#[derive(Deserialize)]
struct Config {
    describe: Option<Describe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Describe {
    Loop,
    Panic,
    Error,
    Invalid,
    Huge,
}

plugin!(describe);

fn describe() -> Result<Plugin> {
    let name = match config::<Config>()?.describe {
        None => "misbehave",
        Some(Describe::Loop) => spin(),
        Some(Describe::Panic) => panic!("asked to panic in describe"),
        Some(Describe::Error) => return Err(Error::new("asked to refuse this config")),
        Some(Describe::Invalid) => "Not A Name",
        Some(Describe::Huge) => return Ok(Plugin::new().description("x".repeat(4 * MIB))),
    };
    let labelled = Watch::of::<ConfigMap>().labels(LABEL);
    let controller = Controller::watching(name, labelled, reconcile);
    Ok(Plugin::new().controller(controller.access(Access::to::<ConfigMap>().patch())))
}

fn reconcile(ConfigMap { metadata }: ConfigMap, cx: &Context) -> Result<Action> {
    match metadata.label(LABEL).unwrap_or_default() {
        "ok" => {}
        "loop" => spin(),
        "memory" => hoard(),
        "stack" => info!("{}", recurse(0)),
        "panic" => panic!("asked to panic by {}", cx.name()),
        "error" => return Err(Error::new("asked to fail")),
        "escape" => return Err(escape(cx)),
        "flood" => (0..100_000).for_each(|line| info!("flood {line}")),
        "events" => (0..1000).for_each(|n| Event::warning("Flood", n).record()),
        "huge" => return Err(Error::new("x".repeat(10 * MIB))),
        other => return Err(Error::terminal(format!("no mode is named {other:?}"))),
    }
    if metadata.annotation("berth.dev/seen") != Some("true") {
        let seen = json!({"metadata": {"annotations": {"berth.dev/seen": "true"}}});
        api::<ConfigMap>().namespace(cx.namespace()).patch(cx.name(), &seen)?;
    }
    Ok(Action::done())
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn hoard() -> ! {
    loop {
        black_box(vec![1_u8; MIB]).leak();
    }
}

/// Works after the call, so that the compiler cannot make a loop of it.
#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(recurse(depth + 1)) ^ depth }
}

/// Tries every way to an undeclared Secret, and says how each went.
fn escape(cx: &Context) -> Error {
    let cached = cache::<Meta<Secret>>().namespace(cx.namespace());
    let live = api::<Meta<Secret>>().namespace(cx.namespace());
    let secret = json!({"metadata": {"name": cx.name()}, "stringData": {"escaped": "true"}});
    let attempts = [
        ("cache read", cached.get(cx.name()).map(drop)),
        ("live read", live.live_get(cx.name()).map(drop)),
        ("write", live.apply(&secret).map(drop)),
    ];
    let outcomes = attempts.map(|(attempt, outcome)| match outcome {
        Ok(()) => format!("{attempt}: ESCAPED"),
        Err(error) => format!("{attempt}: {}: {error}", error.reason().unwrap_or_default()),
    });
    Error::new(outcomes.join("; "))
}
