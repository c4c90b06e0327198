//! Someone who edits the fields of objects, and the settings.

use berth_tests::*;

use crate::safety::soak::owner::{Kind, Place, REPLICATE_TO};
use crate::safety::soak::world::{TEAMS, World};

pub async fn edit_fields(world: &mut World) {
    world.vault.workers = world.rng.usize(1..=8);
    world.put_settings();
    let renamed = rename_children(world).await;
    for kind in Kind::ALL {
        let position = world.choose(kind);
        for child in world.owners[position].children() {
            let note = json!({"note": world.rng.u32(..).to_string()});
            let mut patch = json!({"metadata": {"labels": note, "annotations": note}});
            match child.shows {
                Some(("/spec/replicas", _)) => patch["spec"] = json!({"replicas": 2}),
                Some(_) => patch["data"] = json!({"revision": "edited"}),
                None => {}
            }
            child.place.patch(&world.cluster, patch).await;
        }
    }
    for place in renamed {
        place.wait_gone(&world.cluster).await;
    }
}

/// Has some owners ask for a child of another name, and returns those that are to be pruned.
pub async fn rename_children(world: &mut World) -> Vec<Place> {
    let mut unwanted = Vec::new();
    for kind in [Kind::Database, Kind::Foo] {
        let position = world.choose(kind);
        let owner = &mut world.owners[position];
        let mut old = owner.belongings();
        owner.edition += 1;
        old.retain(|place| !owner.belongings().contains(place));
        world.judges.deletions.allow(old.clone());
        world.cluster.apply(owner.manifest()).await;
        unwanted.extend(old);
    }
    unwanted
}

/// Owners that themselves stop asking for children lose them.
pub async fn deselect_owners(world: &mut World) {
    for (kind, metadata) in [
        (Kind::Database, json!({"labels": {"role": "retired"}})),
        (Kind::Source, json!({"annotations": {REPLICATE_TO: null}})),
    ] {
        let position = world.choose(kind);
        let owner = world.give_up(position);
        owner.place().patch(&world.cluster, json!({"metadata": metadata})).await;
        for place in owner.belongings() {
            place.wait_gone(&world.cluster).await;
        }
        owner.place().delete(&world.cluster, "Background").await;
        world.wait_until_all_is_gone(&owner).await;
        world.add(owner.kind, owner.team).await;
    }
}

/// The selector misses every Database for a while, though none of them has changed.
pub async fn mistype_selector(world: &mut World, restart: bool) {
    let role = world.vault.role;
    select(world, "bd", restart).await;

    // One that the mistyped selector does match shows that it is in force.
    let team = world.rng.choice(TEAMS).unwrap();
    world.add(Kind::Database, team).await;
    world.settle().await;
    let owner = world.give_up(world.owners.len() - 1);
    owner.place().delete(&world.cluster, "Background").await;
    world.wait_until_all_is_gone(&owner).await;

    select(world, role, restart).await;
}

async fn select(world: &mut World, role: &'static str, restart: bool) {
    if restart {
        world.host.terminate().await;
    }
    world.vault.role = role;
    world.put_settings();
    if restart {
        world.host.restart().await;
    }
}
