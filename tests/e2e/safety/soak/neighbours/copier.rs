//! Someone who copies children with their labels and annotations.

use berth_tests::*;

use crate::safety::soak::owner::{Kind, MAPS, Owner, Place};
use crate::safety::soak::world::{ELSEWHERE, World};

/// To another namespace, and to another name with or without their owner references.
pub async fn copy_children(world: &mut World) {
    let mut copies = Vec::new();
    for kind in Kind::ALL {
        let position = world.choose(kind);
        for (saved, owners) in save_children(world, &world.owners[position]).await {
            let (mut moved, mut renamed) = (saved.clone(), saved);
            moved.object["metadata"]["namespace"] = ELSEWHERE.into();
            renamed.object["metadata"]["name"] = world.new_name("copy").into();
            if world.rng.bool() {
                renamed.object["metadata"]["ownerReferences"] = owners;
            }
            copies.extend([moved, renamed]);
        }
    }
    for copy in copies {
        create(world, copy).await;
    }
}

/// A Database is deleted, and its children are made again under another controlling owner.
pub async fn hand_children_over(world: &mut World) {
    let position = world.choose(Kind::Database);
    let children = save_children(world, &world.owners[position]).await;
    let owner = world.give_up(position);
    owner.place().delete(&world.cluster, "Background").await;
    world.wait_until_all_is_gone(&owner).await;

    for (mut copy, _) in children {
        let (namespace, name) = (Place::of(&copy).namespace, world.new_name("heir"));
        let heir = world.cluster.within(&namespace).create(config_map(&name, json!({}))).await;
        world.litter.push(Place::new(MAPS, &namespace, &name));
        let uid = &heir["metadata"]["uid"];
        copy.object["metadata"]["ownerReferences"] = json!([
            {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "controller": true},
        ]);
        create(world, copy).await;
    }
    world.add(owner.kind, owner.team).await;
}

/// Each with its owner references.
async fn save_children(world: &World, owner: &Owner) -> Vec<(Saved, Value)> {
    let mut saved = Vec::new();
    for Place { resource, namespace, name } in owner.children().into_iter().map(|it| it.place) {
        let child = world.cluster.within(&namespace).get(&resource, &name).await;
        let owners = child["metadata"]["ownerReferences"].clone();
        saved.push((Saved::new(&resource, child), owners));
    }
    saved
}

async fn create(world: &mut World, copy: Saved) {
    world.judges.deletions.forbid(&Place::of(&copy));
    let how = Restore { managed_fields: world.rng.bool(), overwrite: false };
    copy.restore(&world.cluster, how).await;
    world.litter.push(Place::of(&copy));
}
