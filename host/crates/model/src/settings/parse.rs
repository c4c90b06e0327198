//! Settings as they are written, and the checks that turn them into [`Settings`].
//!
//! Every field is an `Option` so that null reads as the default. Scalars are taken as text and
//! parsed here, so that `64` and `"64"` read alike.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{
    Allow, ConfigSource, Handler, HttpGrant, Limits, MAX_BYTES, ServiceAccount, Settings, env,
    namespace_selector,
};
use crate::file::Error;
use crate::name::{DNS_LABEL, is_dns_label, is_dns_subdomain};
use crate::quantity::{display_bytes, display_duration, parse_bytes, parse_duration};
use crate::reference::Reference;
use crate::rule::{self, Rule};
use crate::selector::Selector;
use crate::yaml::{Format, Source};

const FORMAT: Format = Format { max_bytes: MAX_BYTES, max_depth: 64, last_key_wins: false };

const WORKERS: RangeInclusive<usize> = 1..=256;
const MEMORY: RangeInclusive<u64> = 1 << 20..=4 << 30;
const CACHE: RangeInclusive<u64> = 64 << 10..=1 << 40;
const CALL_TIME: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(1);
const MIN_RESYNC: Duration = Duration::from_millis(100);
const WRITES_PER_SECOND: RangeInclusive<f64> = 0.001..=1_000_000.0;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    module: Option<String>,
    keys: Option<Vec<String>>,
    sha256: Option<String>,
    config: Option<Map<String, Value>>,
    config_from: Option<BTreeMap<String, ConfigSource>>,
    env: Option<BTreeMap<String, Option<String>>>,
    env_from_config: Option<BTreeMap<String, String>>,
    #[serde(default, deserialize_with = "null_as_empty")]
    namespaces: Option<Vec<String>>,
    #[serde(default, deserialize_with = "namespace_selector::Written::even_if_null")]
    namespace_selector: Option<namespace_selector::Written>,
    workers: Option<String>,
    resync: Option<String>,
    log_level: Option<String>,
    optional: Option<bool>,
    paused: Option<bool>,
    retire: Option<bool>,
    dry_run: Option<bool>,
    failure_events: Option<bool>,
    service_account: Option<String>,
    limits: Option<WrittenLimits>,
    handler: Option<WrittenHandler>,
    allow: Option<WrittenAllow>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenLimits {
    memory: Option<String>,
    cpu: Option<String>,
    timeout: Option<String>,
    writes_per_second: Option<String>,
    cache: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenHandler {
    public: Option<bool>,
    serve_stale: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenAllow {
    #[serde(default, deserialize_with = "null_as_empty")]
    rules: Option<Vec<Rule>>,
    members: Option<bool>,
    http: Option<Vec<HostOrGrant>>,
    crds: Option<Vec<String>>,
    webhooks: Option<bool>,
    system_webhooks: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenGrant {
    host: String,
    ca: Option<PathBuf>,
}

/// A grant written either as its host alone or as a mapping.
struct HostOrGrant(WrittenGrant);

/// Checks the fields of one document.
struct Checker<'a> {
    source: &'a Source,
    document: usize,
    directory: &'a Path,
}

pub(super) fn settings(file: &Path, bytes: &[u8]) -> Result<Settings, Error> {
    let source = Source::new(file, bytes, FORMAT)?;
    let Some(document) = source.document()? else { return Ok(Settings::default()) };
    let directory = file.parent().unwrap_or(Path::new(""));
    Checker { source: &source, document: document.line, directory }.settings(document.value)
}

impl Checker<'_> {
    fn settings(&self, written: Written) -> Result<Settings, Error> {
        let default = Settings::default();
        let config = written.config.unwrap_or_default();
        let handler = written.handler.unwrap_or_default();
        let (selector, is_listed) = (written.namespace_selector, written.namespaces.is_some());
        let is_pulled = written.module.as_ref().is_some_and(|it| it.contains("://"));
        let config_from = self.config_from(written.config_from.unwrap_or_default(), &config)?;
        let is_key = |key: &str| config.contains_key(key) || config_from.contains_key(key);
        let (texts, keys) = (written.env, written.env_from_config);
        let env = env::check(texts.unwrap_or_default(), keys.unwrap_or_default(), is_key);
        let limits = written.limits.unwrap_or_default();
        Ok(Settings {
            env: env.map_err(|(field, remedy)| self.error(&field, remedy))?,
            keys: self.keys(written.keys.unwrap_or_default(), is_pulled)?,
            sources: None,
            failure_events: written.failure_events.unwrap_or_default(),
            namespace_selector: selector.map(|it| self.selector(it, is_listed)).transpose()?,
            module: self.scalar("module", written.module, module)?,
            sha256: self.scalar("sha256", written.sha256, digest)?,
            config_from,
            config,
            namespaces: written.namespaces.map_or(Ok(Vec::new()), |it| self.namespaces(it))?,
            workers: self.scalar("workers", written.workers, workers)?.unwrap_or(default.workers),
            resync: self.scalar("resync", written.resync, resync)?.unwrap_or(default.resync),
            log_level: self.scalar("logLevel", written.log_level, str::parse)?.unwrap_or_default(),
            optional: written.optional.unwrap_or_default(),
            paused: written.paused.unwrap_or_default(),
            retire: written.retire.unwrap_or_default(),
            dry_run: written.dry_run.unwrap_or_default(),
            service_account: self.scalar("serviceAccount", written.service_account, account)?,
            limits: self.limits(limits.clone(), Limits::default())?,
            large_limits: self.limits(limits, Limits::large())?,
            handler: Handler {
                public: handler.public.unwrap_or_default(),
                serve_stale: handler.serve_stale.unwrap_or_default(),
            },
            allow: self.allow(written.allow.unwrap_or_default())?,
        })
    }

    fn keys(&self, keys: Vec<String>, is_pulled: bool) -> Result<Vec<String>, Error> {
        if !keys.is_empty() && !is_pulled {
            return Err(
                self.error("keys", "only a module in a registry is signed; pin a file with sha256")
            );
        }
        let checked = |(at, key): (usize, &String)| {
            public_key(key).map_err(|remedy| self.error(&format!("keys[{at}]"), remedy))
        };
        keys.iter().enumerate().map(checked).collect()
    }

    fn config_from(
        &self,
        mut sources: BTreeMap<String, ConfigSource>,
        config: &Map<String, Value>,
    ) -> Result<BTreeMap<String, ConfigSource>, Error> {
        for (key, source) in &mut sources {
            let field = format!("configFrom.{key}");
            if config.contains_key(key) {
                return Err(self.error(&field, "config has this key too; remove one"));
            }
            source.file = self.path(&format!("{field}.file"), &source.file)?;
        }
        Ok(sources)
    }

    fn namespaces(&self, mut names: Vec<String>) -> Result<Vec<String>, Error> {
        if names.is_empty() {
            let remedy = "the list is empty; name a namespace, or remove the field to allow all";
            return Err(self.error("namespaces", remedy));
        }
        if let Some(index) = names.iter().position(|name| !is_dns_label(name)) {
            let remedy = format!("expected a namespace name: {DNS_LABEL}");
            return Err(self.error(&format!("namespaces[{index}]"), remedy));
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn selector(
        &self,
        written: namespace_selector::Written,
        is_listed: bool,
    ) -> Result<Selector, Error> {
        let both =
            "namespaces is set too; remove one, or select by the label kubernetes.io/metadata.name";
        let selector = if is_listed { Err(both.into()) } else { written.check() };
        selector.map_err(|error| self.error("namespaceSelector", error))
    }

    fn limits(&self, written: WrittenLimits, default: Limits) -> Result<Limits, Error> {
        let time = |field, text| self.scalar(field, text, call_time);
        let writes = written.writes_per_second;
        let memory = self.scalar("limits.memory", written.memory, |it| size(it, MEMORY))?;
        Ok(Limits {
            memory: memory.unwrap_or(default.memory),
            cpu: time("limits.cpu", written.cpu)?.unwrap_or(default.cpu),
            timeout: time("limits.timeout", written.timeout)?.unwrap_or(default.timeout),
            writes_per_second: self.scalar("limits.writesPerSecond", writes, rate)?,
            cache: self.scalar("limits.cache", written.cache, |it| size(it, CACHE))?,
        })
    }

    fn allow(&self, written: WrittenAllow) -> Result<Allow, Error> {
        rule::check(written.rules.as_deref().unwrap_or_default()).map_err(|error| match error {
            rule::Error::Empty { index, .. } => self.error(&format!("allow.rules[{index}]"), error),
            rule::Error::TooWide => self.error("allow.rules", error),
        })?;
        let mut http = Vec::new();
        for (index, HostOrGrant(written)) in written.http.into_iter().flatten().enumerate() {
            let field = format!("allow.http[{index}]");
            let grant = written.host.parse().map_err(|error| self.error(&field, error))?;
            let ca = written.ca.map(|ca| self.path(&format!("{field}.ca"), &ca)).transpose()?;
            http.push(HttpGrant { ca, ..grant });
        }
        let crds = written.crds.unwrap_or_default();
        if let Some(at) =
            crds.iter().position(|it| !is_dns_subdomain(it) || it.matches('.').count() < 2)
        {
            return Err(self.error(
                &format!("allow.crds[{at}]"),
                "expected a name such as backups.example.com",
            ));
        }
        Ok(Allow {
            rules: written.rules,
            members: written.members.unwrap_or_default(),
            http,
            crds,
            webhooks: written.webhooks.unwrap_or_default(),
            system_webhooks: written.system_webhooks.unwrap_or_default(),
        })
    }

    fn scalar<T, E: Display>(
        &self,
        field: &str,
        text: Option<String>,
        parse: fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Error> {
        text.map(|text| parse(text.trim()).map_err(|error| self.error(field, error))).transpose()
    }

    fn path(&self, field: &str, path: &Path) -> Result<PathBuf, Error> {
        if path.as_os_str().is_empty() {
            return Err(self.error(field, "expected the path of a file"));
        }
        Ok(self.directory.join(path))
    }

    fn error(&self, field: &str, message: impl Display) -> Error {
        self.source.error(self.document, field, message.to_string())
    }
}

fn module(text: &str) -> Result<String, String> {
    if text.contains("://") {
        return text
            .parse::<Reference>()
            .map(|it| it.to_string())
            .map_err(|error| error.to_string());
    }
    if text.contains(['/', '\\']) {
        return Err("expected a file name without a directory; add the directory with --plugins, or begin with oci://".into());
    }
    if text.starts_with('.') || !text.ends_with(".wasm") || text.contains(char::is_control) {
        return Err("expected a file name such as other.wasm".into());
    }
    Ok(text.into())
}

/// Gives it with one line between its marks, however YAML has folded or indented it.
fn public_key(text: &str) -> Result<String, &'static str> {
    const MARKS: [&str; 2] = ["-----BEGIN PUBLIC KEY-----", "-----END PUBLIC KEY-----"];
    let body = text.trim().strip_prefix(MARKS[0]).and_then(|rest| rest.strip_suffix(MARKS[1]));
    let body = String::from_iter(body.unwrap_or_default().split_whitespace());
    let is_base64 =
        body.len() >= 40 && body.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c));
    let remedy = "expected the text of one public key, as in cosign.pub: it begins with -----BEGIN PUBLIC KEY-----";
    is_base64.then(|| format!("{}\n{body}\n{}\n", MARKS[0], MARKS[1])).ok_or(remedy)
}

fn digest(text: &str) -> Result<String, &'static str> {
    let text = text.to_ascii_lowercase();
    let hex = text.strip_prefix("sha256:").unwrap_or(&text);
    if hex.len() != 64 || !hex.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err("expected the 64 hexadecimal digits that sha256sum prints");
    }
    Ok(format!("sha256:{hex}"))
}

fn workers(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| WORKERS.contains(count));
    count.ok_or_else(|| expected("a whole number", WORKERS, |count| count.to_string()))
}

fn resync(text: &str) -> Result<Option<Duration>, String> {
    match parse_duration(text).map_err(|error| error.to_string())? {
        Duration::ZERO => Ok(None),
        period if period >= MIN_RESYNC => Ok(Some(period)),
        _ => Err(format!("expected at least {}, or 0 for never", display_duration(MIN_RESYNC))),
    }
}

fn account(text: &str) -> Result<ServiceAccount, &'static str> {
    text.split_once('/')
        .filter(|(namespace, name)| is_dns_label(namespace) && is_dns_subdomain(name))
        .map(|(namespace, name)| ServiceAccount { namespace: namespace.into(), name: name.into() })
        .ok_or("expected namespace/name, such as team-a/deployer")
}

fn size(text: &str, range: RangeInclusive<u64>) -> Result<u64, String> {
    let bytes = parse_bytes(text).map_err(|error| error.to_string())?;
    range.contains(&bytes).then_some(bytes).ok_or_else(|| expected("a size", range, display_bytes))
}

fn call_time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    let time = CALL_TIME.contains(&time).then_some(time);
    time.ok_or_else(|| expected("a duration", CALL_TIME, display_duration))
}

fn rate(text: &str) -> Result<f64, String> {
    let rate = text.parse().ok().filter(|rate| WRITES_PER_SECOND.contains(rate));
    rate.ok_or_else(|| expected("null or a number", WRITES_PER_SECOND, |rate| rate.to_string()))
}

fn expected<T: Copy>(what: &str, range: RangeInclusive<T>, show: fn(T) -> String) -> String {
    format!("expected {what} from {} to {}", show(*range.start()), show(*range.end()))
}

/// For a list whose absence allows more: commenting out its last item must not lift the limit.
fn null_as_empty<'de, D, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl<'de> Deserialize<'de> for HostOrGrant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> Visitor<'de> for Either {
            type Value = WrittenGrant;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a host, or a mapping with host and ca")
            }

            fn visit_str<E>(self, host: &str) -> Result<WrittenGrant, E> {
                Ok(WrittenGrant { host: host.into(), ca: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<WrittenGrant, A::Error> {
                WrittenGrant::deserialize(MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(Either).map(Self)
    }
}
