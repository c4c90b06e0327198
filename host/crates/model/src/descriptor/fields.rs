//! What a watch's `projection` comes to, once the plugin's other needs are known.

use super::checks::{each, parse, require};
use super::{Descriptor, Index, Verb, Watch};
use crate::path::FieldPath;
use crate::projection::Projection;

/// The fields of a watch's objects. Each set covers the one before. All are whole by default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields {
    /// A change to these wakes keys, unless the watch has a filter of changes.
    pub compared: Projection,
    /// The plugin gets these.
    pub shown: Projection,
    /// The host needs these, to act on the plugin's behalf.
    pub kept: Projection,
}

/// The metadata that an object always has. Its versions move with fields that no one has named.
const IDENTITY: [&str; 4] = ["name", "namespace", "uid", "deletionTimestamp"];
const VERSIONS: [&str; 2] = ["resourceVersion", "generation"];
/// The subresources whose update takes the whole object.
const REPLACING: [&str; 5] = ["status", "finalize", "approval", "ephemeralcontainers", "resize"];

fn metadata(name: &str) -> FieldPath {
    FieldPath::of(&["metadata", name])
}

impl Fields {
    /// Those of `paths`, and those that the watch's indexes and filter name.
    pub(super) fn named(paths: Vec<String>, watch: &Watch) -> Result<Self, String> {
        require(!paths.is_empty(), "projection is empty; name some fields, or leave it out")?;
        require(!watch.metadata_only, "it has both metadataOnly and a projection; keep one")?;
        let mut paths = each("projection", paths, |path| parse::<FieldPath>("path", &path))?;
        paths.retain(|path| *path != metadata("resourceVersion"));
        paths.extend(["apiVersion", "kind"].map(|name| FieldPath::of(&[name])));
        paths.extend(IDENTITY.map(metadata));
        paths.extend(watch.indexes.iter().filter_map(|(_, index)| match index {
            Index::Field(path) => Some(path.clone()),
            Index::Label(_) => None,
        }));
        if let Some(changes) = &watch.changes {
            paths.extend(changes.fields.iter().cloned());
            paths.extend(changes.labels.then(|| metadata("labels")));
        }
        let compared = Projection::from_iter(paths);
        let shown = compared.union(&VERSIONS.map(metadata).into_iter().collect());
        Ok(Self { compared, kept: shown.clone(), shown })
    }

    fn keep(&mut self, path: &[&str]) {
        self.kept = self.kept.union(&(&FieldPath::of(path)).into());
    }

    fn compare(&mut self, path: &[&str]) {
        for set in [&mut self.compared, &mut self.shown, &mut self.kept] {
            *set = set.union(&(&FieldPath::of(path)).into());
        }
    }
}

/// Adds to each projection what the controllers need, and refuses a write that it makes unsafe.
pub fn complete(descriptor: &mut Descriptor) -> Result<(), String> {
    let Descriptor { watches, controllers, writes, role, .. } = descriptor;
    for (at, watch) in watches.iter_mut().enumerate().filter(|it| !it.1.chosen.kept.is_whole()) {
        let kind = &watch.reach.kind;
        let may = |verb: Verb, part: Option<&str>| {
            let resource = [kind.resource()].into_iter().chain(part).collect::<Vec<_>>().join("/");
            let of_kind = writes.iter().filter(|it| it.reach.kind.same_resource(kind));
            of_kind
                .filter(|it| it.subresource.as_deref() == part)
                .any(|it| it.verbs.contains(&verb))
                || role.iter().any(|rule| {
                    let name = rule.resource_names.first().map(String::as_str);
                    rule.allows(kind.group(), &resource, verb.as_str(), name)
                })
        };
        require(
            !may(Verb::Update, None) && !REPLACING.iter().any(|it| may(Verb::Update, Some(it))),
            format_args!(
                "watches[{at}]: it has a projection, so an update of a {} would erase the other \
                 fields; patch or apply instead, or watch whole objects",
                kind.kind()
            ),
        )?;
        // A write's preconditions come from the cached object's owners and marks.
        if !role.is_empty() || writes.iter().any(|it| it.reach.kind.same_resource(kind)) {
            watch.chosen.keep(&["metadata"]);
        }
        for controller in controllers.iter() {
            let is_primary = controller.primary == Some(at);
            let cleans_up = controller.finalizer.is_some() || !controller.owns.is_empty();
            // Marks, owners and remembered selectors are the proof for deleting.
            if controller.owns.contains(&at) || (is_primary && cleans_up) {
                watch.chosen.keep(&["metadata"]);
            }
            // A status is compared before it is written, and a list of conditions is written whole.
            if is_primary && may(Verb::Patch, Some("status")) {
                watch.chosen.keep(&["status"]);
                watch.chosen.compare(&["status", "conditions"]);
                watch.chosen.compare(&["metadata", "generation"]);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Of a descriptor with a watch of Pods, which `rest` adds to.
    fn fields(watch: Value, mut rest: Value) -> Result<Fields, String> {
        let mut pods = json!({"name": "pods", "apiVersion": "v1", "kind": "Pod"});
        pods.as_object_mut().unwrap().extend(watch.as_object().unwrap().clone());
        (rest["watches"], rest["handler"]) = (json!([pods]), true.into());
        let descriptor = Descriptor::parse("demo", &rest.to_string());
        descriptor.map(|mut it| it.watches.remove(0).chosen).map_err(|error| error.to_string())
    }

    fn has(set: &Projection, path: &str) -> bool {
        set.covers(&(&path.parse::<FieldPath>().unwrap()).into())
    }

    fn writes(subresource: Option<&str>, verb: &str) -> Value {
        json!([{"apiVersion": "v1", "kind": "Pod", "subresource": subresource, "verbs": [verb]}])
    }

    #[test]
    fn versions_are_shown_and_not_compared_and_an_index_names_its_field() {
        let watch = json!({
            "projection": ["spec.a", "metadata.resourceVersion"],
            "indexes": [{"name": "b", "field": "spec.b"}],
        });
        let Fields { compared, shown, kept } = fields(watch, json!({})).unwrap();
        assert!(has(&compared, "spec.a") && has(&compared, "spec.b") && !has(&kept, "spec.c"));
        for version in ["metadata.resourceVersion", "metadata.generation"] {
            assert!(has(&shown, version) && !has(&compared, version));
        }
        assert_eq!(fields(json!({}), json!({})).unwrap(), Fields::default());
    }

    #[test]
    fn the_host_keeps_what_it_needs_for_children_finalizers_and_a_status() {
        let with = |controller: Value, writes: Value| {
            let rest = json!({"controllers": [controller], "writes": writes});
            fields(json!({"projection": ["spec.a"]}), rest).unwrap()
        };
        for controller in [
            json!({"name": "c", "owns": ["pods"]}),
            json!({"name": "c", "primary": "pods", "finalizer": "plugin"}),
        ] {
            let Fields { shown, kept, .. } = with(controller, json!([]));
            assert!(has(&kept, "metadata") && !has(&shown, "metadata.annotations"));
        }
        let Fields { compared, shown, kept } =
            with(json!({"name": "c", "primary": "pods"}), writes(Some("status"), "patch"));
        assert!(has(&kept, "status") && !has(&shown, "status") && has(&kept, "metadata"));
        assert!(has(&shown, "status.conditions") && has(&compared, "metadata.generation"));
    }

    #[test]
    fn a_refusal_names_the_place_and_the_remedy() {
        let some = || json!({"projection": ["spec"]});
        let role = json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}]);
        for (watch, rest, expected) in [
            (json!({"projection": []}), json!({}), "projection is empty; name some"),
            (
                json!({"projection": ["a", "b[0]"]}),
                json!({}),
                "projection[1]: path: \"b[0]\" is not",
            ),
            (json!({"projection": ["a"], "metadataOnly": true}), json!({}), "it has both"),
            (
                some(),
                json!({"writes": writes(None, "update")}),
                "it has a projection, so an update",
            ),
            (some(), json!({"writes": writes(Some("resize"), "update")}), "it has a projection"),
            (some(), json!({"role": role}), "it has a projection"),
        ] {
            let error = fields(watch, rest).unwrap_err();
            assert!(error.starts_with(&format!("watches[0]: {expected}")), "{error}");
        }
    }
}
