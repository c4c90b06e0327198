//! What the API server is told: the entries of webhook configurations, and a CRD's conversion.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{FailurePolicy, Path, Purpose, Webhook, system};
use crate::grant;
use crate::settings::Settings;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The fields of an entry that the host sets. A newer server may add others.
const FIELDS: [&str; 12] = [
    "name",
    "clientConfig",
    "rules",
    "failurePolicy",
    "matchPolicy",
    "namespaceSelector",
    "objectSelector",
    "sideEffects",
    "timeoutSeconds",
    "admissionReviewVersions",
    "reinvocationPolicy",
    "matchConditions",
];

/// How the API server reaches the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Endpoint {
    /// With no slash at its end.
    Url(String),
    Service {
        namespace: String,
        name: String,
        conversion: String,
        port: u16,
    },
}

/// A host among others in a cluster. Its namespace and name are those of its Lease.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    /// The namespaces that it needs in order to start.
    pub homes: Vec<String>,
}

impl Endpoint {
    pub fn client_config(&self, path: &Path, authorities: Option<&str>) -> Value {
        let mut config = match self {
            Self::Url(url) => json!({"url": format!("{url}{path}")}),
            Self::Service { namespace, name, conversion, port } => {
                let name = if path.purpose == Purpose::Conversion { conversion } else { name };
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path.to_string()}})
            }
        };
        if let Some(pem) = authorities {
            config["caBundle"] = BASE64_STANDARD.encode(pem).into();
        }
        config
    }

    /// Whether the API server would call this host by `config`.
    pub fn is_target_of(&self, config: &Value) -> bool {
        path_in(config).is_some_and(|path| {
            let own = self.client_config(&path, None);
            (&own["url"], &own["service"]) == (&config["url"], &config["service"])
        })
    }

    /// A CRD's `spec.conversion`. Without `authorities`, it keeps those of `existing`.
    pub fn conversion(&self, path: &Path, authorities: Option<&str>, existing: &Value) -> Value {
        let kept = authorities_in(&existing["webhook"]["clientConfig"]);
        let config = self.client_config(path, authorities.or(kept.as_deref()));
        json!({"strategy": "Webhook", "webhook": {"clientConfig": config, "conversionReviewVersions": ["v1"]}})
    }
}

/// The webhook that a `clientConfig` names, on whichever host.
pub fn path_in(config: &Value) -> Option<Path> {
    config["url"].as_str().or(config["service"]["path"].as_str())?.parse().ok()
}

/// The PEM that a `clientConfig` trusts.
pub fn authorities_in(config: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(config["caBundle"].as_str()?).ok()?).ok()
}

impl Identity {
    /// The name of both configurations of a plugin.
    pub fn configuration(&self, plugin: &str) -> String {
        format!("{plugin}.{}.{}.berth.dev", self.name, self.namespace)
    }

    /// The plugin whose configuration has that name, if it is this host's.
    pub fn plugin_of<'a>(&self, configuration: &'a str) -> Option<&'a str> {
        let (plugin, _) = configuration.split_once('.')?;
        (self.configuration(plugin) == configuration).then_some(plugin)
    }

    /// The name of the Secret that holds its certificate authority.
    pub fn secret(&self) -> String {
        format!("{}-webhook-ca", self.name)
    }

    /// The namespaces that a plugin's webhooks must leave alone.
    pub fn spared<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = &'a str> {
        let all = system::NAMESPACES.into_iter().chain(self.homes.iter().map(String::as_str));
        all.filter(|it| {
            !settings.allow.system_webhooks && !settings.namespaces.iter().any(|named| named == it)
        })
    }

    /// One of a configuration's `webhooks`, with no `clientConfig`, and with every default, so
    /// that it reads back the same.
    pub fn entry(&self, plugin: &str, webhook: &Webhook, settings: &Settings) -> Value {
        let (reach, kind) = (&webhook.reach, &webhook.reach.kind);
        let mut namespaces = webhook.namespace_selector.expressions();
        namespaces.extend((!reach.namespaces.is_empty()).then(|| named("In", &reach.namespaces)));
        let mut conditions = Vec::from_iter(webhook.match_conditions.iter().map(|it| json!(it)));
        conditions.extend(
            self.exemption(kind.group(), kind.resource())
                .map(|expression| json!({"name": "berth.dev/start-up", "expression": expression})),
        );
        let mut entry = json!({
            "name": format!("{}.{plugin}.berth.dev", webhook.name),
            "rules": [{
                "apiGroups": [kind.group()],
                "apiVersions": [kind.version()],
                "resources": [webhook.resource()],
                "operations": webhook.operations,
                "scope": if reach.cluster_scoped { "Cluster" } else { "Namespaced" },
            }],
            "failurePolicy": webhook.failure_policy,
            "matchPolicy": "Equivalent",
            "namespaceSelector": selector(namespaces),
            "objectSelector": selector(webhook.object_selector.expressions()),
            "sideEffects": "None",
            "timeoutSeconds": webhook.timeout_seconds,
            "admissionReviewVersions": ["v1"],
        });
        if webhook.purpose == Purpose::Mutating {
            entry["reinvocationPolicy"] = json!(webhook.reinvocation_policy);
        }
        if !conditions.is_empty() {
            entry["matchConditions"] = conditions.into();
        }
        self.confine(&mut entry, settings);
        entry
    }

    /// An entry that is registered already, within what `settings` allow now.
    pub fn restrict(
        &self,
        mut entry: Value,
        purpose: Purpose,
        settings: &Settings,
    ) -> Option<Value> {
        let first = |field: &str| entry["rules"][0][field][0].as_str().unwrap_or_default();
        grant::hook(settings, purpose, first("apiGroups"), first("resources")).ok()?;
        self.confine(&mut entry, settings);
        Some(entry)
    }

    fn confine(&self, entry: &mut Value, settings: &Settings) {
        let mut limits =
            settings.namespace_selector.as_ref().map(|it| it.expressions()).unwrap_or_default();
        limits.extend((!settings.namespaces.is_empty()).then(|| named("In", &settings.namespaces)));
        let spared = Vec::from_iter(self.spared(settings));
        limits.extend((!spared.is_empty()).then(|| named("NotIn", &spared)));
        let mut all =
            entry["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
        limits.retain(|it| !all.contains(it));
        all.extend(limits);
        entry["namespaceSelector"] = selector(all);
        if settings.dry_run {
            entry["failurePolicy"] = json!(FailurePolicy::Ignore);
        }
    }

    /// CEL that is false for what the API server or this host must write in order to start.
    fn exemption(&self, group: &str, resource: &str) -> Option<String> {
        let own = |name: &str| {
            format!(
                "!(request.namespace == '{}' && has(request.name) && request.name == '{name}')",
                self.namespace
            )
        };
        match (group, resource) {
            ("", "secrets") => Some(own(&self.secret())),
            ("coordination.k8s.io", "leases") => Some(own(&self.name)),
            _ => system::is_written_at_start(group, resource)
                .then(|| "request.userInfo.username != 'system:apiserver'".into()),
        }
    }
}

/// Whether two entries agree in all that the host sets.
pub fn agree(a: &Value, b: &Value) -> bool {
    FIELDS.iter().all(|field| a[field] == b[field])
}

fn named(operator: &str, names: &[impl serde::Serialize]) -> Value {
    json!({"key": NAME_LABEL, "operator": operator, "values": names})
}

fn selector(expressions: Vec<Value>) -> Value {
    if expressions.is_empty() { json!({}) } else { json!({"matchExpressions": expressions}) }
}
