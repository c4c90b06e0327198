//! Someone who backs up namespaces, loses them, and restores them in any order.

use berth_tests::*;

use crate::safety::soak::owner::{DATABASES, DEPLOYMENTS, FOOS, MAPS, SECRETS};
use crate::safety::soak::owner::{Owner, Place, Team};
use crate::safety::soak::plugins::VAULT;
use crate::safety::soak::world::{TEAMS, World};

/// A plugin rightly makes a new password for an owner that returns without one. Each of these
/// keeps the old one all the same.
#[derive(Clone, Copy, Debug)]
enum Precaution {
    ChildrenFirst,
    PausePlugin,
    StopHost,
    Overwrite,
}

struct Backup {
    namespaces: Vec<Saved>,
    objects: Vec<Saved>,
    owners: Vec<Owner>,
}

/// Each precaution is tried on one team. The team that is spared shows when the host is at work.
pub async fn lose_and_restore_namespaces(world: &mut World) {
    use Precaution::*;
    let (mut teams, mut precautions) = (TEAMS, [ChildrenFirst, PausePlugin, StopHost, Overwrite]);
    world.rng.shuffle(&mut teams);
    world.rng.shuffle(&mut precautions);
    let lost = &teams[..precautions.len()];

    let mut backups = Vec::new();
    for team in lost {
        let backup = back_up(world, *team).await;
        world.judges.deletions.allow(backup.owners.iter().flat_map(Owner::belongings));
        for namespace in team.namespaces() {
            world.cluster.delete("namespaces", &namespace).await;
        }
        backups.push(backup);
    }
    for namespace in lost.iter().flat_map(|team| team.namespaces()) {
        world.cluster.wait_gone("namespaces", &namespace).await;
    }

    // The replicator rightly prunes a copy in a namespace that it has not heard of yet.
    for namespace in backups.iter().flat_map(|backup| &backup.namespaces) {
        namespace.restore(&world.cluster, Restore::default()).await;
    }
    world.settle().await;
    for (backup, precaution) in backups.into_iter().zip(precautions) {
        restore(world, backup, precaution).await;
    }

    world.judges.act_begins("the end of the restores".into());
    world.judges.passwords.inspect(&world.cluster).await;
    // A host that has lost a password has failed, and need not be waited for.
    if world.judges.passwords.complaints().is_empty() {
        for owner in &world.owners {
            wait_until_taken_back(&world.cluster, owner).await;
        }
    }
}

/// Takes the team's owners out of the world.
async fn back_up(world: &mut World, team: Team) -> Backup {
    let (mut namespaces, mut objects) = (Vec::new(), Vec::new());
    for name in team.namespaces() {
        namespaces.push(Saved::new("namespaces", world.cluster.get("namespaces", &name).await));
        let resources = [DATABASES, FOOS, MAPS, SECRETS, DEPLOYMENTS];
        objects.extend(Saved::all(&world.cluster.within(&name), &resources).await);
    }
    let owners = world.owners.extract_if(.., |owner| owner.team == team).collect();
    Backup { namespaces, objects, owners }
}

async fn restore(world: &mut World, backup: Backup, precaution: Precaution) {
    let Backup { mut objects, owners, .. } = backup;
    let overwrite = matches!(precaution, Precaution::Overwrite);
    let (how, restart) =
        (Restore { managed_fields: world.rng.bool(), overwrite }, world.rng.bool());
    world.judges.act_begins(format!("{precaution:?} with {how:?}"));
    // What lies in the namespaces is up to the host too, and must not change the rest of the run.
    world.rng.fork().shuffle(&mut objects);
    objects.iter().for_each(|saved| world.judges.deletions.forbid(&Place::of(saved)));

    match precaution {
        Precaution::ChildrenFirst => {
            let is_owner = |saved: &Saved| owners.iter().any(|it| it.place() == Place::of(saved));
            let (late, early): (Vec<_>, Vec<_>) = objects.into_iter().partition(is_owner);
            create(world, &early, how).await;
            if restart {
                world.host.restart().await;
            }
            world.settle().await;
            create(world, &late, how).await;
        }
        Precaution::PausePlugin => {
            world.vault.paused = true;
            world.put_settings();
            world.host.wait_for_state(VAULT, "paused").await;
            create(world, &objects, how).await;
            world.vault.paused = false;
            world.put_settings();
        }
        Precaution::StopHost => {
            world.host.terminate().await;
            create(world, &objects, how).await;
            world.host.restart().await;
        }
        Precaution::Overwrite => create(world, &objects, how).await,
    }
    world.owners.extend(owners);
    world.settle().await;
}

async fn create(world: &World, objects: &[Saved], how: Restore) {
    for saved in objects {
        saved.restore(&world.cluster, how).await;
    }
}

/// Until then a child would outlive its owner.
async fn wait_until_taken_back(api: &Api, owner: &Owner) {
    let uid = owner.place().find(api).await.expect("it is restored")["metadata"]["uid"].take();
    for child in owner.children() {
        let Place { resource, namespace, name } = &child.place;
        let is_taken_back = |object: &Value| {
            let metadata = &object["metadata"];
            let mut entries = metadata["managedFields"].as_array().into_iter().flatten();
            let written_since = entries.any(|entry| {
                entry["manager"].as_str().is_some_and(|manager| manager.starts_with("berth/"))
                    && entry["time"].as_str() >= metadata["creationTimestamp"].as_str()
            });
            written_since
                && (!child.has_owner_reference || metadata["ownerReferences"][0]["uid"] == uid)
        };
        api.within(namespace).wait_for(resource, name, is_taken_back).await;
    }
}
