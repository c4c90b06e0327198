//! Whose child an object is, and how well that is proved. docs/deletion.md tells users the same.

use berth_kube::informer::Object;
use berth_model::child::{self, Mark};
use berth_model::key::Key;
use berth_model::kind::{Kind, group_of};
use berth_model::managed_fields::Provenance;

/// The controller whose children are looked for.
#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub plugin: &'a str,
    pub controller: &'a str,
    /// Absent for a singleton.
    pub primary: Option<&'a Kind>,
}

/// What an object's marks amount to.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub key: Key,
    pub proof: Proof,
    /// Absent among the first release's marks.
    pub mark: Option<Mark>,
    /// Someone has removed the owner reference that Berth gave this very object.
    pub lost_reference: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// Berth wrote the marks on this very object.
    Written,
    /// The mark names this object, but someone else has put it there.
    Restored,
    /// It may be a restored child or a copy. Only the plugin can tell, by naming it.
    Unproven,
}

impl Claim {
    /// Of the owner that it was last marked for.
    pub fn owner_uid(&self) -> Option<&str> {
        Some(&self.mark.as_ref()?.owner.as_ref()?.uid)
    }

    pub fn had_reference(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.owner_reference)
    }
}

impl Parent<'_> {
    /// None for a stranger. `kind` and `member` say where `object` was found.
    pub fn claim(&self, kind: &Kind, member: Option<&str>, object: &Object) -> Option<Claim> {
        let (label, metadata) = (object.labels.get(child::OWNER_LABEL)?, object.metadata());
        let (marks, owners) = (metadata.annotations, metadata.owner_references);
        let key = child::key(self.plugin, self.controller, label, &marks.owner_key?)?;
        let is_managed = |uid: &str| !uid.is_empty() && object.managed_fields().contains(uid);
        if let Some(owner) = owners.iter().find(|owner| owner.controller) {
            let of_kind =
                |it: &Kind| it.kind() == owner.kind && it.group() == group_of(&owner.api_version);
            let is_the_key = self.primary.is_some_and(of_kind)
                && owner.name == key.name()
                && ["", object.key.namespace()].contains(&key.namespace());
            // A plugin may give its child another controlling owner.
            if !is_the_key && !is_managed(&owner.uid) {
                return None;
            }
        }

        let here = object.provenance == Provenance::Here;
        let Some(mark) = marks.mark.as_deref().and_then(Mark::decode) else {
            // The first release promised to prune such a child. That is kept up only where an
            // apply can surely make it again, as it cannot a volume.
            let repeatable = object.provenance == Provenance::Restored
                && marks.applied.is_some()
                && kind.is("v1", "ConfigMap");
            let proof = if here || repeatable { Proof::Written } else { Proof::Unproven };
            return Some(Claim { key, proof, mark: None, lost_reference: false });
        };
        let named = mark.key == object.key.as_str();
        // A member's name is that of a file, which may have been renamed.
        let moved = mark.member.as_deref() != member && !here;
        if moved || !mark.fits(&kind.qualified(), &object.key) {
            return None;
        }
        let missing = mark.owner.as_ref().filter(|owner| {
            mark.owner_reference && owners.iter().all(|other| other.uid != owner.uid)
        });
        // Removing a reference takes it from its manager. A restored entry still has it.
        let here = here && !missing.is_some_and(|owner| is_managed(&owner.uid));
        let of_another_kind = mark.owner.as_ref().is_some_and(|owner| {
            self.primary.is_none_or(|primary| primary.qualified() != owner.resource)
        });
        let proof = match (of_another_kind, here, named) {
            (false, true, _) => Proof::Written,
            (false, false, true) => Proof::Restored,
            _ => Proof::Unproven,
        };
        let lost_reference = proof == Proof::Written && missing.is_some();
        Some(Claim { key, proof, lost_reference, mark: Some(mark) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const BORN: &str = "2030-01-01T00:00:00Z";
    const MARK: &str = r#"{"resource":"secrets","key":"n/kid","owner":{"resource":"pods","uid":"u1"},"ownerReference":true}"#;

    /// The metadata of the Secret `n/kid`, as Berth made it for the Pod `n/a`.
    fn made() -> Value {
        let fields = json!({"f:metadata": {
            "f:annotations": {"f:berth.dev/child": {}, "f:berth.dev/owner-key": {}},
            "f:ownerReferences": {r#"k:{"uid":"u1"}"#: {}},
        }});
        json!({
            "namespace": "n", "name": "kid", "uid": "k1", "creationTimestamp": BORN,
            "labels": {child::PLUGIN_LABEL: "p", child::OWNER_LABEL: child::owner("p", "c", &"n/a".into())},
            "annotations": {child::KEY_ANNOTATION: "c:n/a", child::MARK_ANNOTATION: MARK},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "u1", "controller": true}],
            "managedFields": [{"manager": "berth/p", "operation": "Apply", "time": BORN, "fieldsV1": fields}],
        })
    }

    fn claim_for(primary: &str, metadata: Value) -> Option<Claim> {
        let [primary, kind] = [primary, "Secret"].map(|it| Kind::new("v1", it, None).unwrap());
        let parent = Parent { plugin: "p", controller: "c", primary: Some(&primary) };
        parent.claim(&kind, None, &Object::example(metadata))
    }

    fn proof(change: impl Fn(&mut Value)) -> Option<Proof> {
        let mut metadata = made();
        change(&mut metadata);
        claim_for("Pod", metadata).map(|claim| claim.proof)
    }

    fn restore(metadata: &mut Value) {
        metadata["creationTimestamp"] = "2030-01-01T00:00:01Z".into();
        metadata["ownerReferences"] = json!([]);
    }

    #[test]
    fn a_copy_is_a_stranger_even_with_the_managed_fields() {
        assert_eq!(proof(|_| {}), Some(Proof::Written));
        assert_eq!(proof(|it| it["name"] = "copy".into()), None);
        assert_eq!(proof(|it| it["namespace"] = "m".into()), None);
        let other = json!([{"apiVersion": "v1", "kind": "Pod", "name": "b", "uid": "u2", "controller": true}]);
        assert_eq!(proof(|it| it["ownerReferences"] = other.clone()), None);
    }

    #[test]
    fn a_restored_child_is_told_by_any_one_sign_until_it_is_sealed() {
        assert_eq!(proof(|it| it["managedFields"] = json!([])), Some(Proof::Restored));
        assert_eq!(proof(|it| it["ownerReferences"] = json!([])), Some(Proof::Restored));
        for (uid, expected) in [("k1", Proof::Written), ("k0", Proof::Restored)] {
            let sealed = proof(|it| {
                it["creationTimestamp"] = "2031-01-01T00:00:00Z".into();
                it["annotations"][child::SEAL_ANNOTATION] = child::seal(uid, MARK).into();
            });
            assert_eq!(sealed, Some(expected));
        }
    }

    #[test]
    fn a_reference_that_was_removed_is_noticed() {
        let mut orphan = made();
        orphan["ownerReferences"] = json!([]);
        orphan["managedFields"][0]["fieldsV1"]["f:metadata"]["f:ownerReferences"].take();
        assert!(claim_for("Pod", orphan).unwrap().lost_reference);
        assert!(!claim_for("Pod", made()).unwrap().lost_reference);
    }

    #[test]
    fn the_first_marks_count_where_the_plugin_wrote_them() {
        let first = |change: fn(&mut Value)| {
            proof(|it| {
                it["annotations"] = json!({child::KEY_ANNOTATION: "c:n/a"});
                change(it);
            })
        };
        assert_eq!(first(|_| {}), Some(Proof::Written));
        assert_eq!(
            first(|it| it["managedFields"][0]["manager"] = "berth/q".into()),
            Some(Proof::Unproven)
        );
        assert_eq!(first(restore), Some(Proof::Unproven));
        let applied = first(|it| {
            restore(it);
            it["annotations"][child::APPLIED_ANNOTATION] = "hash".into();
        });
        assert_eq!(applied, Some(Proof::Unproven));
    }

    #[test]
    fn a_controller_that_has_changed_its_kind_has_no_proof_of_its_old_children() {
        assert_eq!(claim_for("Service", made()).unwrap().proof, Proof::Unproven);
    }

    #[test]
    fn the_frozen_objects_are_judged_as_when_they_were_stored() {
        let stored = include_str!("../../../../tests/compat/1.1.0/stored.json");
        let kind = Kind::new("v1", "ConfigMap", None).unwrap();
        let parent = Parent { plugin: "frozen", controller: "main", primary: Some(&kind) };
        let proof = |name: &str| {
            let all: Vec<Value> = serde_json::from_str(stored).unwrap();
            let mut object = all.into_iter().find(|it| it["metadata"]["name"] == name).unwrap();
            Some(parent.claim(&kind, None, &Object::example(object["metadata"].take()))?.proof)
        };
        let expected = [Some(Proof::Written), Some(Proof::Written), Some(Proof::Restored), None];
        assert_eq!(["kept-copy", "sealed-copy", "restored-copy", "saved"].map(proof), expected);
    }
}
