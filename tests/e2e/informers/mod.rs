//! Informers and the gate, on a control plane that misbehaves.

mod aggregated;
mod catch_up;
mod sharing;
mod sync;
mod uid;
mod watch;

use berth_tests::*;

/// More than the first page of a list holds.
const SEVERAL_PAGES: u64 = 260;

async fn create_config_maps(api: &Api, count: u64, data: Value) {
    api.create_all((0..count).map(|n| config_map(&format!("c{n}"), data.clone()))).await;
}

/// Waits until the only informer of `resource` meets `condition`, and returns it.
async fn wait_for_informer(
    host: &Host,
    resource: &str,
    condition: impl Fn(&Value) -> bool,
) -> Value {
    eventually(&format!("the informer of {resource}"), async || {
        let informers = host.informers().await;
        let found = informers.into_iter().find(|it| it["resource"] == resource).unwrap_or_default();
        if condition(&found) { Ok(found) } else { Err(found.to_string()) }
    })
    .await
}
