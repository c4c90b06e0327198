//! The host among the ordinary neighbours of a controller.

use std::panic::AssertUnwindSafe;
use std::time::Instant;

use futures_util::FutureExt;

use super::neighbours::ACTS;
use super::world::World;
use super::{length, seeded};

#[tokio::test]
async fn among_ordinary_neighbours_nothing_is_lost_and_no_call_sees_an_old_cache() {
    let mut world = World::start(seeded()).await;
    let end = Instant::now() + length();
    let rounds = async {
        loop {
            round(&mut world).await;
            if Instant::now() >= end {
                break;
            }
        }
    };
    // The judges may know why a round could not go on.
    let finished = AssertUnwindSafe(rounds).catch_unwind().await.is_ok();

    let complaints = world.judges.complaints(&world.cluster).await;
    assert!(complaints.is_empty(), "the judges complain:\n{}", complaints.join("\n"));
    assert!(finished, "a round failed, as told above");
    assert_eq!(world.host.terminate().await.code, Some(0));
}

/// Each round has every act once, so that the shortest soak has them all.
async fn round(world: &mut World) {
    let mut acts = ACTS;
    world.rng.shuffle(&mut acts);
    for act in acts {
        world.judges.act_begins(format!("{act:?}"));
        act.play(world).await;
        world.settle().await;
        world.judges.passwords.inspect(&world.cluster).await;
    }
    world.tidy().await;
}
