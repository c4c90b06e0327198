//! The objects of a namespace, and what is left out when two runs are compared. That is only:
//!
//! - UIDs. Each becomes the name of its object and of the stage that first saw it, wherever it
//!   stands. So owners must be the same, and so must be which objects were replaced.
//! - `resourceVersion`, which counts the writes of the whole cluster. Generations are compared.
//! - Times, and the order of `managedFields`, which the API server sorts by time.
//! - The random end of a name that the API server makes from `generateName`.

use std::collections::BTreeMap;

use berth_tests::*;

use super::values::{has, text};

/// By `PLURAL/NAME`.
#[derive(Default, PartialEq)]
pub struct Objects(BTreeMap<String, Value>);

/// What stands for each UID.
#[derive(Clone, Default)]
pub struct Aliases(BTreeMap<String, String>);

impl Aliases {
    pub fn extended(&self, objects: &Objects, stage: &str) -> Self {
        let mut all = self.clone();
        for (key, object) in &objects.0 {
            let uid = text(&object["metadata"]["uid"]).to_owned();
            all.0.entry(uid).or_insert_with(|| format!("{key} since {stage}"));
        }
        all
    }
}

pub fn stable_name(object: &Value) -> String {
    let (name, stem) =
        (text(&object["metadata"]["name"]), text(&object["metadata"]["generateName"]));
    // A StatefulSet sets it too, but names its Pods by their ordinals.
    let is_random = !stem.is_empty() && name.strip_prefix(stem).is_some_and(|end| end.len() == 5);
    if is_random { format!("{stem}*") } else { name.to_owned() }
}

impl Objects {
    pub async fn read(api: &Api, resources: &[&str]) -> Self {
        let mut all = BTreeMap::new();
        for resource in resources {
            let plural = resource.split('.').next().unwrap();
            for object in api.list(resource).await {
                let mut key = format!("{plural}/{}", stable_name(&object));
                // A Pod and its replacement.
                while all.contains_key(&key) {
                    key.push('*');
                }
                all.insert(key, object);
            }
        }
        Self(all)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key).unwrap_or_else(|| panic!("there is no {key}"));
    }

    pub fn normalised(&self, aliases: &Aliases) -> Self {
        let normalise = |object: &Value| {
            let replace = |all: String, (uid, alias): (&String, &String)| all.replace(uid, alias);
            let replaced = aliases.0.iter().fold(object.to_string(), replace);
            let mut normal: Value = serde_json::from_str(&replaced).unwrap();
            hide_times(&mut normal);
            normal["metadata"]["name"] = stable_name(object).into();
            normal["metadata"]["resourceVersion"] = "a version".into();
            let managers = normal["metadata"]["managedFields"].as_array_mut().unwrap();
            managers.sort_by_key(|it| {
                ["manager", "operation", "subresource"].map(|key| it[key].to_string())
            });
            normal
        };
        Self(self.0.iter().map(|(key, object)| (key.clone(), normalise(object))).collect())
    }

    /// Gives the first fact that does not hold, or an object that is still being deleted.
    pub fn check(&self, facts: &Value) -> Result<(), String> {
        for (key, fact) in facts.as_object().unwrap() {
            if let Some(count) = fact.as_u64() {
                let prefix = format!("{key}/");
                let found = Vec::from_iter(self.0.keys().filter(|it| it.starts_with(&prefix)));
                if found.len() as u64 != count {
                    return Err(format!("not {count} {key}, but {found:?}"));
                }
                continue;
            }
            let object =
                self.0.get(key).ok_or_else(|| format!("no {key} in {:?}", self.0.keys()))?;
            if !has(object, fact) {
                return Err(format!("{key} lacks {fact}: {object}"));
            }
        }
        let going = self.0.iter().find(|(_, it)| it["metadata"]["deletionTimestamp"].is_string());
        going.map_or(Ok(()), |(key, _)| Err(format!("{key} is being deleted")))
    }
}

impl From<Objects> for Value {
    fn from(objects: Objects) -> Self {
        Self::from_iter(objects.0)
    }
}

fn hide_times(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => *text = "a time".into(),
        Value::Array(items) => items.iter_mut().for_each(hide_times),
        Value::Object(fields) => fields.values_mut().for_each(hide_times),
        _ => {}
    }
}
