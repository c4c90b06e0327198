//! The objects that the plugins reconcile, and the children that each should have.

use std::fmt;

use berth_tests::*;

use super::plugins::GROUP;

pub const MAPS: &str = "configmaps";
pub const SECRETS: &str = "secrets";
pub const DEPLOYMENTS: &str = "deployments.apps";
pub const FOOS: &str = "foos.samplecontroller.k8s.io";
pub const DATABASES: &str = "databases.soak.berth.dev";
pub const REPLICATE_TO: &str = "berth.dev/replicate-to";

/// Where an object is, or would be.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Place {
    pub resource: String,
    pub namespace: String,
    pub name: String,
}

/// Two namespaces: its owners are at home, and some of their children are abroad.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Team(pub usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The vault's.
    Database,
    /// The sample's.
    Foo,
    /// The replicator's.
    Source,
}

#[derive(Clone, Debug)]
pub struct Owner {
    pub kind: Kind,
    pub team: Team,
    pub name: String,
    /// The label by which the vault selects.
    pub role: &'static str,
    /// Shows in a child, so that the cluster tells when the owner has been reconciled.
    pub revision: u32,
    /// Part of a child's name.
    pub edition: u32,
}

pub struct Child {
    pub place: Place,
    pub has_owner_reference: bool,
    /// A JSON pointer and the value there. A password has none: it is made once.
    pub shows: Option<(&'static str, Value)>,
}

impl Place {
    pub fn new(resource: &str, namespace: &str, name: &str) -> Self {
        Self { resource: resource.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(saved: &Saved) -> Self {
        let text = |field| saved.object["metadata"][field].as_str().unwrap();
        Self::new(&saved.resource, text("namespace"), text("name"))
    }

    pub async fn find(&self, api: &Api) -> Option<Value> {
        api.within(&self.namespace).find(&self.resource, &self.name).await
    }

    pub async fn wait_gone(&self, api: &Api) {
        api.within(&self.namespace).wait_gone(&self.resource, &self.name).await;
    }

    /// Sends a merge patch, if the object exists.
    pub async fn patch(&self, api: &Api, patch: Value) {
        self.send(api, http::Method::PATCH, patch).await;
    }

    /// Asks for a deletion, if the object exists.
    pub async fn delete(&self, api: &Api, propagation: &str) {
        self.send(api, http::Method::DELETE, json!({"propagationPolicy": propagation})).await;
    }

    async fn send(&self, api: &Api, method: http::Method, body: Value) {
        let path = api.within(&self.namespace).path(&self.resource, &self.name).await;
        let reply = api.request(method.clone(), &path, Some(&body)).await;
        assert!([200, 202, 404].contains(&reply.status), "{method} {path}: {reply:?}");
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.resource, self.namespace, self.name)
    }
}

impl Team {
    pub fn home(self) -> String {
        format!("team-{}", self.0)
    }

    pub fn abroad(self) -> String {
        format!("team-{}-abroad", self.0)
    }

    pub fn namespaces(self) -> [String; 2] {
        [self.home(), self.abroad()]
    }
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Database, Self::Foo, Self::Source];
}

impl Owner {
    pub fn place(&self) -> Place {
        let resource = match self.kind {
            Kind::Database => DATABASES,
            Kind::Foo => FOOS,
            Kind::Source => MAPS,
        };
        Place::new(resource, &self.team.home(), &self.name)
    }

    pub fn manifest(&self) -> Value {
        let (name, revision, edition) = (&self.name, self.revision, self.edition);
        let mut metadata = json!({"name": name, "namespace": self.team.home()});
        match self.kind {
            Kind::Database => {
                metadata["labels"] = json!({"role": self.role});
                let spec = json!({"revision": revision.to_string(), "edition": edition});
                let version = format!("{GROUP}/v1");
                json!({"apiVersion": version, "kind": "Database", "metadata": metadata, "spec": spec})
            }
            Kind::Foo => {
                let spec = json!({"deploymentName": format!("{name}-{edition}"), "replicas": revision % 2});
                let version = "samplecontroller.k8s.io/v1alpha1";
                json!({"apiVersion": version, "kind": "Foo", "metadata": metadata, "spec": spec})
            }
            Kind::Source => {
                let selector = format!("kubernetes.io/metadata.name={}", self.team.abroad());
                metadata["annotations"] = json!({REPLICATE_TO: selector});
                let data = json!({"revision": revision.to_string()});
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
            }
        }
    }

    pub fn children(&self) -> Vec<Child> {
        let (name, [home, abroad]) = (&self.name, &self.team.namespaces());
        let edition = format!("{name}-{}", self.edition);
        let revision = Some(("/data/revision", json!(self.revision.to_string())));
        let child = |resource, namespace, name: &str, has_owner_reference, shows| Child {
            place: Place::new(resource, namespace, name),
            has_owner_reference,
            shows,
        };
        match self.kind {
            Kind::Database => vec![
                child(SECRETS, home, &format!("{name}-admin"), true, None),
                child(SECRETS, abroad, &format!("{name}-client"), false, None),
                child(MAPS, home, &edition, false, revision),
            ],
            Kind::Foo => {
                let replicas = Some(("/spec/replicas", json!(self.revision % 2)));
                vec![child(DEPLOYMENTS, home, &edition, true, replicas)]
            }
            Kind::Source => vec![child(MAPS, abroad, name, false, revision)],
        }
    }

    pub fn passwords(&self) -> impl Iterator<Item = Place> + use<> {
        let places = self.children().into_iter().map(|child| child.place);
        places.filter(|place| place.resource == SECRETS)
    }

    /// No child, but what the vault's finalizer deletes.
    pub fn volume(&self) -> Option<Place> {
        let volume = Place::new(MAPS, &self.team.home(), &format!("{}-volume", self.name));
        (self.kind == Kind::Database).then_some(volume)
    }

    /// All that goes with it.
    pub fn belongings(&self) -> Vec<Place> {
        self.children().into_iter().map(|child| child.place).chain(self.volume()).collect()
    }
}
