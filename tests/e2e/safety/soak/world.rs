//! The cluster, the host, and the owners that should be in the cluster.

use std::time::Duration;

use berth_tests::*;
use fastrand::Rng;

use super::judges::{Judges, audit};
use super::owner::{Kind, Owner, Place, Team};
use super::plugins::{self, MODULE, VAULT, Vault, WITNESS, crd};

pub const TEAMS: [Team; 5] = [Team(0), Team(1), Team(2), Team(3), Team(4)];
/// A namespace that belongs to no team.
pub const ELSEWHERE: &str = "elsewhere";
pub const STALE_AFTER: Duration = Duration::from_secs(6);

pub struct World {
    pub rng: Rng,
    pub host: Host,
    /// Only the host is behind it.
    pub link: Link,
    pub cluster: Cluster,
    pub vault: Vault,
    pub owners: Vec<Owner>,
    pub judges: Judges,
    /// What the neighbours have left lying in this round.
    pub litter: Vec<Place>,
    older_litter: Vec<Place>,
    /// How many names have been given out.
    names: usize,
    _audit_policy: Scratch,
}

impl World {
    /// Each team begins with an owner of each kind.
    pub async fn start(rng: Rng) -> Self {
        let audit_policy = Scratch::new("berth-test-").unwrap();
        let cluster = Cluster::own_with(audit::options(&audit_policy)).await;
        cluster.install_crds(repository_file("plugins/sample/crd.yaml")).await;
        cluster
            .install_crds(json!([crd("Database").definition(), crd("Letter").definition()]))
            .await;
        cluster.start_controller_manager().await;
        for name in TEAMS.into_iter().flat_map(Team::namespaces).chain([ELSEWHERE.into()]) {
            let metadata = json!({"name": name});
            cluster
                .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await;
        }

        let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let user = cluster.user(everything).await;
        let link = Link::start(user.access(), Link::UNLIMITED).await;
        let vault = Vault { role: "db", workers: 4, paused: false };
        let host = link
            .host()
            .flag("--stale-after", format!("{}s", STALE_AFTER.as_secs()))
            .plugin("sample")
            .plugin("replicator")
            .file(MODULE, module("scripted"))
            .settings(VAULT, vault.settings())
            .settings(WITNESS, plugins::witness());
        let mut world = Self {
            rng,
            host: host.start_ready().await,
            link,
            cluster,
            vault,
            owners: Vec::new(),
            judges: Judges::of(&user),
            litter: Vec::new(),
            older_litter: Vec::new(),
            names: 0,
            _audit_policy: audit_policy,
        };
        for team in TEAMS {
            for kind in Kind::ALL {
                world.add(kind, team).await;
            }
        }
        world
    }

    /// The same for each run of a seed, whatever other tests run beside it.
    pub fn new_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// Creates an owner, and waits for its children.
    pub async fn add(&mut self, kind: Kind, team: Team) {
        let name = self.new_name(&format!("{kind:?}").to_lowercase());
        let owner = Owner { kind, team, name, role: self.vault.role, revision: 0, edition: 0 };
        if let Some(Place { namespace, name, .. }) = owner.volume() {
            self.cluster.within(&namespace).create(config_map(&name, json!({}))).await;
        }
        self.cluster.apply(owner.manifest()).await;
        self.wait_for_children(&owner).await;
        for password in owner.passwords() {
            self.judges.passwords.learn(&self.cluster, password).await;
        }
        self.owners.push(owner);
    }

    /// The position of some owner of that kind.
    pub fn choose(&mut self, kind: Kind) -> usize {
        let positions = (0..self.owners.len()).filter(|at| self.owners[*at].kind == kind);
        self.rng.choice(Vec::from_iter(positions)).expect("no kind dies out")
    }

    /// Takes out an owner that is about to go, and lets the host delete what goes with it.
    pub fn give_up(&mut self, position: usize) -> Owner {
        let owner = self.owners.remove(position);
        self.judges.deletions.allow(owner.belongings());
        owner.passwords().for_each(|password| self.judges.passwords.forget(&password));
        owner
    }

    pub async fn wait_until_all_is_gone(&self, owner: &Owner) {
        for place in owner.belongings().into_iter().chain([owner.place()]) {
            place.wait_gone(&self.cluster).await;
        }
    }

    pub fn put_settings(&self) {
        self.host.put_settings(VAULT, self.vault.settings());
    }

    /// Changes every selected owner, and waits until its children show that. The host has then
    /// had its chance to do harm.
    pub async fn settle(&mut self) {
        let role = self.vault.role;
        let selected = |owner: &Owner| owner.kind != Kind::Database || owner.role == role;
        for owner in self.owners.iter_mut().filter(|owner| selected(owner)) {
            owner.revision += 1;
            self.cluster.apply(owner.manifest()).await;
        }
        for owner in self.owners.iter().filter(|owner| selected(owner)) {
            self.wait_for_children(owner).await;
        }
    }

    /// Ends a round. Litter stays for the next one, so that it meets every act.
    pub async fn tidy(&mut self) {
        for place in std::mem::replace(&mut self.older_litter, std::mem::take(&mut self.litter)) {
            self.judges.passwords.forget(&place);
            place.delete(&self.cluster, "Background").await;
        }
    }

    async fn wait_for_children(&self, owner: &Owner) {
        for child in owner.children() {
            let Place { resource, namespace, name } = &child.place;
            let is_current = |object: &Value| {
                child.shows.iter().all(|(pointer, value)| object.pointer(pointer) == Some(value))
            };
            self.cluster.within(namespace).wait_for(resource, name, is_current).await;
        }
    }
}
