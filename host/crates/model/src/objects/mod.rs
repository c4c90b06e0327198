//! Plugin and PluginGrant: what a team asks for, what the platform allows, and the settings that follow.

pub mod manifests;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::kind::Kind;
use crate::reference::{self, Reference};
use crate::settings::Settings;
use crate::{file, name, yaml};

/// Their CustomResourceDefinitions.
pub const CRDS: &str = include_str!("crds.yaml");
pub const API_VERSION: &str = "berth.dev/v1";
const MAX_SECRET_KEYS: usize = 64;

/// The fields of the settings that each kind has. No field is in both, so a Plugin widens nothing.
const OF_A_GRANT: [&str; 7] =
    ["keys", "allow", "namespaces", "namespaceSelector", "serviceAccount", "limits", "handler"];
const OF_A_PLUGIN: [&str; 10] = [
    "module",
    "config",
    "env",
    "envFromConfig",
    "workers",
    "resync",
    "logLevel",
    "paused",
    "retire",
    "dryRun",
];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct Invalid {
    pub field: String,
    pub message: String,
}

/// Whom a PluginGrant is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grantee {
    /// Where its Plugin may stand.
    pub namespace: String,
    /// The host that runs it.
    pub group: String,
}

/// The spec of a Plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub module: Reference,
    pub pull_secret: Option<String>,
    /// By the key of the config.
    pub config_from: BTreeMap<String, SecretKey>,
    /// Only with the fields that a Plugin has.
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub name: String,
    pub key: String,
}

pub fn kind(name: &str) -> Kind {
    Kind::new(API_VERSION, name, None).expect("it is one of the two kinds")
}

impl Grantee {
    pub fn of(spec: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self { namespace: text(&spec["from"]["namespace"]), group: text(&spec["group"]) }
    }
}

/// The settings that the spec of a PluginGrant gives, with the defaults of all that a Plugin sets.
pub fn granted(spec: &Value) -> Result<Settings, Invalid> {
    let mut fields = pick(spec, &OF_A_GRANT, &["from", "group", "sources"])?;
    let Grantee { namespace, group } = Grantee::of(spec);
    if !name::is_dns_label(&namespace) {
        return Err(invalid("from.namespace", "expected the namespace in which the Plugin stands"));
    }
    if !(spec["group"].is_null() || spec["group"] == "" || name::is_dns_label(&group)) {
        return Err(invalid("group", format!("expected {}", name::DNS_LABEL)));
    }
    if spec["namespaceSelector"].is_string() {
        return Err(invalid("namespaceSelector", "expected matchLabels or matchExpressions"));
    }
    let sources = spec["sources"].as_array().filter(|sources| !sources.is_empty());
    let sources = sources
        .ok_or_else(|| invalid("sources", "expected a list such as [registry.example/team-a]"))?;
    let source = |(at, source): (usize, &Value)| {
        reference::source(source.as_str().unwrap_or_default())
            .map_err(|error| invalid(&format!("sources[{at}]"), error))
    };
    let sources = Some(sources.iter().enumerate().map(source).collect::<Result<_, _>>()?);
    // Keys are valid only beside a module in a registry.
    fields.insert("module".into(), "oci://any/any:any".into());
    let mut settings = Settings {
        module: None,
        sources,
        optional: true,
        failure_events: true,
        ..settings(fields)?
    };
    settings.allow.rules.get_or_insert_default();
    Ok(settings)
}

impl Spec {
    pub fn parse(spec: &Value) -> Result<Self, Invalid> {
        let mut fields = pick(spec, &OF_A_PLUGIN, &["pullSecret", "configFrom"])?;
        // Variables may name these keys, whose sources are checked below.
        let keys = spec["configFrom"].as_object().into_iter().flat_map(Map::keys);
        let files = keys.take(MAX_SECRET_KEYS).map(|key| (key.clone(), json!({"file": "any"})));
        fields.insert("configFrom".into(), Value::Object(files.collect()));
        let module = spec["module"].as_str().unwrap_or_default().parse();
        let (module, settings) =
            (module.map_err(|error| invalid("module", error))?, settings(fields)?);
        let settings = Settings { config_from: BTreeMap::new(), ..settings };
        let pull_secret =
            spec["pullSecret"].as_str().filter(|it| name::is_dns_subdomain(it)).map(str::to_owned);
        if pull_secret.is_none() && !spec["pullSecret"].is_null() {
            return Err(invalid(
                "pullSecret",
                "expected the name of a Secret in the Plugin's namespace",
            ));
        }
        let sources = match &spec["configFrom"] {
            Value::Null => &Map::new(),
            Value::Object(sources) if sources.len() <= MAX_SECRET_KEYS => sources,
            _ => {
                return Err(invalid(
                    "configFrom",
                    format!("expected a mapping of at most {MAX_SECRET_KEYS} keys"),
                ));
            }
        };
        let secret_key = |(key, source): (&String, &Value)| {
            let field = format!("configFrom.{key}");
            let found = SecretKey::deserialize(&source["secretKeyRef"]).ok();
            let is_alone = source.as_object().is_some_and(|fields| fields.len() == 1);
            match found.filter(|it| is_alone && name::is_dns_subdomain(&it.name)) {
                Some(found) => Ok((key.clone(), found)),
                None => Err(invalid(&field, "expected {secretKeyRef: {name: NAME, key: KEY}}")),
            }
        };
        let config_from = sources.iter().map(secret_key).collect::<Result<_, _>>()?;
        Ok(Self { module, pull_secret, config_from, settings })
    }

    /// All of the plugin's settings, under those that [`granted`] gave.
    pub fn under(&self, granted: &Settings) -> Settings {
        let Settings {
            module,
            config,
            env,
            workers,
            resync,
            log_level,
            paused,
            retire,
            dry_run,
            ..
        } = self.settings.clone();
        Settings {
            module,
            config,
            env,
            workers,
            resync,
            log_level,
            paused,
            retire,
            dry_run,
            ..granted.clone()
        }
    }

    /// The names of all Secrets that it uses.
    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        self.pull_secret.iter().chain(self.config_from.values().map(|it| &it.name))
    }
}

fn invalid(field: &str, message: impl ToString) -> Invalid {
    Invalid {
        field: format!("spec.{field}").trim_end_matches('.').into(),
        message: message.to_string(),
    }
}

/// The fields of `spec` that are among `settings`. It may have `others` too, and no more.
fn pick(spec: &Value, settings: &[&str], others: &[&str]) -> Result<Map<String, Value>, Invalid> {
    let mut fields = spec.as_object().cloned().ok_or_else(|| invalid("", "expected a mapping"))?;
    let known = [settings, others].concat();
    if let Some(unknown) = fields.keys().find(|field| !known.contains(&field.as_str())) {
        let remedy = match yaml::nearest(unknown, &known) {
            _ if OF_A_GRANT.contains(&unknown.as_str()) => "it belongs in the PluginGrant".into(),
            _ if OF_A_PLUGIN.contains(&unknown.as_str()) => "it belongs in the Plugin".into(),
            Some(meant) => format!("did you mean {meant:?}?"),
            None => format!("expected one of {}", known.join(", ")),
        };
        return Err(invalid(unknown, format!("unknown field; {remedy}")));
    }
    fields.retain(|field, _| settings.contains(&field.as_str()));
    Ok(fields)
}

fn settings(fields: Map<String, Value>) -> Result<Settings, Invalid> {
    Settings::parse(Path::new("spec"), json!(fields).to_string().as_bytes()).map_err(|error| {
        match error {
            file::Error::Invalid { message, .. } => match message.split_once(": ") {
                Some((field, message)) if !field.contains(' ') => invalid(field, message),
                _ => invalid("", message),
            },
            other => invalid("", other.to_string().trim_start_matches("spec: ")),
        }
    })
}
