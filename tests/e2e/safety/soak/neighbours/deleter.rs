//! Someone who deletes owners, in each way that kubectl can.

use berth_tests::*;

use crate::safety::soak::owner::Kind;
use crate::safety::soak::world::World;

/// Their children must go, so a host cannot please the judges by deleting nothing.
pub async fn delete_owners(world: &mut World, host_is_down: bool) {
    if host_is_down {
        world.host.kill().await;
    }
    let mut deleted = Vec::new();
    for kind in Kind::ALL {
        let position = world.choose(kind);
        let owner = world.give_up(position);
        let propagation = if world.rng.bool() { "Background" } else { "Foreground" };
        owner.place().delete(&world.cluster, propagation).await;
        deleted.push(owner);
    }
    if host_is_down {
        world.host.restart().await;
    }
    for owner in deleted {
        world.wait_until_all_is_gone(&owner).await;
        world.add(owner.kind, owner.team).await;
    }
}

/// The finalizer runs, and the children stay.
pub async fn orphan_children(world: &mut World) {
    for kind in Kind::ALL {
        let position = world.choose(kind);
        let owner = world.owners.remove(position);
        world.judges.deletions.allow(owner.volume());
        owner.place().delete(&world.cluster, "Orphan").await;
        owner.place().wait_gone(&world.cluster).await;

        // Only a host that saw the deletion knows of it, so the next act must not kill it too soon.
        for place in owner.children().into_iter().map(|child| child.place) {
            eventually(&format!("{place} to be no child"), async || {
                let object = place.find(&world.cluster).await.unwrap_or_default();
                object["metadata"]["labels"]["berth.dev/owner"].is_null()
            })
            .await;
            world.litter.push(place);
        }
        world.add(owner.kind, owner.team).await;
    }
}
