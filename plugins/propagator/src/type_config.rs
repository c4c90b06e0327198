//! The object that names a kind to propagate.

use berth_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Deserialize)]
pub struct TypeConfig {
    pub metadata: Metadata,
    pub spec: Spec,
}
resource!(TypeConfig, "examples.berth.dev/v1", "TypeConfig", cluster_scoped());

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    api_version: String,
    kind: String,
}

impl TypeConfig {
    /// Whether this one is the older of two that name the same kind, in whatever version.
    pub fn displaces(&self, other: &Self) -> bool {
        let (mine, theirs) = (&self.metadata, &other.metadata);
        self.spec.controller_name() == other.spec.controller_name()
            && (&mine.creation_timestamp, &mine.name) < (&theirs.creation_timestamp, &theirs.name)
    }
}

impl Spec {
    pub fn kind(&self) -> Kind {
        Kind::new(self.api_version.clone(), self.kind.clone())
    }

    /// Copies are marked with their controller's name. It follows from the group and the kind
    /// alone, so that they are still known after a TypeConfig is renamed or changes version.
    pub fn controller_name(&self) -> String {
        let hash = Sha256::digest(format!("{}/{}", self.kind().group(), self.kind));
        let hash: String = hash[..4].iter().map(|byte| format!("{byte:02x}")).collect();
        let kind: String = self.kind.chars().filter(char::is_ascii_alphanumeric).take(54).collect();
        format!("{}-{hash}", kind.to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(name: &str, year: u16, api_version: &str, kind: &str) -> TypeConfig {
        let metadata =
            json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        let spec = json!({"apiVersion": api_version, "kind": kind});
        TypeConfig::deserialize(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn the_older_of_two_for_one_kind_wins() {
        let old = config("z", 2020, "a.io/v1", "Widget");
        let new = config("a", 2021, "a.io/v2", "Widget");
        assert!(old.displaces(&new) && !new.displaces(&old) && !old.displaces(&old));
        assert!(!old.displaces(&config("b", 2021, "b.io/v1", "Widget")));
        assert!(new.displaces(&config("b", 2021, "a.io/v1", "Widget")));
    }

    #[test]
    fn a_controller_s_name_fits_a_dns_label() {
        let name = config("a", 2020, "v1", &"Long".repeat(30)).spec.controller_name();
        assert_eq!(name.len(), 63);
        assert!(name.starts_with("longlong"));
    }
}
