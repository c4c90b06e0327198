//! Outages that close the gate, and a slow link over which the host must then catch up.

use berth_tests::*;
use tokio::time::{Instant, sleep_until};

use super::editor::rename_children;
use crate::safety::soak::owner::{MAPS, Place};
use crate::safety::soak::plugins::{TESTIMONY, WITNESS, crd};
use crate::safety::soak::world::{STALE_AFTER, World};

const BYTES_PER_SECOND: usize = 2_000_000;
/// The backlog is far more than the sockets' buffers hold and a short watch can deliver, so the
/// API server ends such a watch with events unsent.
const PADDED_LETTERS: usize = 32;
const PADDING: usize = 400_000;

struct Backlog {
    last_letter: String,
    unwanted_children: Vec<Place>,
}

pub async fn stop_host(world: &mut World) {
    wait_for_quiet(world).await;
    world.host.signal(Signal::STOP);
    let backlog = write_backlog(world).await;

    world.link.limit(BYTES_PER_SECOND);
    world.judges.calls.outage_ends();
    world.host.signal(Signal::CONT);
    recover(world, backlog).await;
}

pub async fn stall_link(world: &mut World) {
    wait_for_quiet(world).await;
    world.link.limit(0);
    let backlog = write_backlog(world).await;
    world.host.wait_for_state(WITNESS, "waiting").await;

    world.judges.calls.outage_ends();
    world.link.limit(BYTES_PER_SECOND);
    recover(world, backlog).await;
}

/// A call that was let in just before the outage might read the clock only after it.
async fn wait_for_quiet(world: &mut World) {
    let letter = write_letter(world).await;
    wait_until_seen(world, &letter).await;
    eventually_eq("the calls in flight", Some(0.0), async || {
        world.host.metrics().await.sum("controller_runtime_active_workers", &[])
    })
    .await;
}

/// Lasts until the host's caches are stale.
async fn write_backlog(world: &mut World) -> Backlog {
    let stale = Instant::now() + STALE_AFTER + seconds(1);
    let unwanted_children = rename_children(world).await;
    for number in 0..PADDED_LETTERS {
        if number.is_multiple_of(4) {
            write_letter(world).await;
        }
        let spec = json!({"padding": "x".repeat(PADDING)});
        let mut padded = crd("Letter").object(&world.new_name("padded"), spec);
        padded["metadata"]["labels"] = json!({"padded": "yes"});
        world.cluster.create(padded).await;
    }
    sleep_until(stale).await;
    Backlog { last_letter: write_letter(world).await, unwanted_children }
}

async fn recover(world: &World, backlog: Backlog) {
    wait_until_seen(world, &backlog.last_letter).await;
    world.link.limit(Link::UNLIMITED);
    let padded =
        world.cluster.collection(&crd("Letter").resource()).await + "?labelSelector=padded";
    assert_eq!(world.cluster.request(http::Method::DELETE, &padded, None).await.status, 200);
    for place in backlog.unwanted_children {
        place.wait_gone(&world.cluster).await;
    }
}

async fn write_letter(world: &mut World) -> String {
    let name = world.new_name("letter");
    world.cluster.create(crd("Letter").object(&name, json!({}))).await;
    world.judges.calls.letter_written(name.clone());
    name
}

async fn wait_until_seen(world: &World, letter: &str) {
    let quoted = json!(letter).to_string();
    let names_it = |it: &Value| it["data"]["saw"].as_str().is_some_and(|saw| saw.contains(&quoted));
    world.cluster.wait_for(MAPS, TESTIMONY, names_it).await;
}
