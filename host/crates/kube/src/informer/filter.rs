//! Whether one informer has all that another watches, and how to pick that out.

use berth_model::kind::Kind;
use berth_model::path::FieldPath;
use berth_model::projection::Projection;
use berth_model::selector::Selector;

use super::object::Object;
use super::spec::Spec;

/// Fields that every API server selects by the text at their path. Others have defaults or
/// aliases, or are refused by some versions, so only the server can judge them.
const PLAIN_FIELDS: [(&str, &[&str]); 3] = [
    ("Namespace", &["status.phase"]),
    (
        "Pod",
        &[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "status.phase",
        ],
    ),
    ("Secret", &["type"]),
];

/// Picks the objects of a watch from those of a wider one, within one namespace or all.
pub struct Filter {
    pub labels: Selector,
    terms: Vec<Term>,
    /// The wider one has whole objects, and only their metadata is wanted.
    pub strips: bool,
}

struct Term {
    field: Field,
    equal: bool,
    value: String,
}

enum Field {
    Name,
    Namespace,
    Path(FieldPath),
}

impl Filter {
    /// None unless `wider`, which is of the same kind, is sure to have all that `spec` selects.
    pub fn between(wider: &Spec, spec: &Spec, namespaced: bool) -> Option<Self> {
        let covers = (wider.namespace == spec.namespace
            || (wider.namespace.is_empty() && namespaced))
            && (spec.metadata_only || !wider.metadata_only)
            && wider.projection.covers(&spec.projection)
            && spec.labels.is_within(&wider.labels);
        let fields = covers.then(|| spec.fields.beyond(&wider.fields))??;
        let term = |(field, equal, value): (&str, bool, &str)| {
            let field = match field {
                "metadata.name" => Field::Name,
                "metadata.namespace" if namespaced => Field::Namespace,
                path if !wider.metadata_only && is_plain(&spec.kind, path) => Field::Path(
                    path.parse()
                        .ok()
                        .filter(|it| wider.projection.covers(&Projection::from(it)))?,
                ),
                _ => return None,
            };
            Some(Term { field, equal, value: value.to_owned() })
        };
        let terms = fields.terms().map(term).collect::<Option<_>>()?;
        Some(Self {
            labels: spec.labels.clone(),
            terms,
            strips: spec.metadata_only && !wider.metadata_only,
        })
    }

    /// By all that can be told without reading its JSON.
    pub fn may_admit(&self, object: &Object) -> bool {
        self.labels.matches(&object.labels)
            && self.terms.iter().all(|Term { field, equal, value }| match field {
                Field::Name => (object.key.name() == value) == *equal,
                Field::Namespace => (object.key.namespace() == value) == *equal,
                Field::Path(_) => true,
            })
    }

    pub fn admits(&self, object: &Object) -> bool {
        self.may_admit(object)
            && self.terms.iter().all(|Term { field, equal, value }| match field {
                Field::Path(path) => {
                    (path.texts(&object.json()).pop().unwrap_or_default() == *value) == *equal
                }
                Field::Name | Field::Namespace => true,
            })
    }
}

fn is_plain(kind: &Kind, field: &str) -> bool {
    PLAIN_FIELDS.iter().any(|(name, fields)| kind.is("v1", name) && fields.contains(&field))
}
