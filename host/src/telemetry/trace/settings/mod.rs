//! Whether, where and how the standard `OTEL_` variables ask for traces.
//!
//! The OpenTelemetry crates read some of them too, but pass over invalid values in silence. So all
//! are read here, and given to the crates.

use std::time::Duration;

use berth_system::tls::Trust;
use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{BatchConfig, BatchConfigBuilder, Sampler};
use url::Url;

use super::Error;
use super::variables::Variables;

/// The queue is allocated whole at the start.
const MAX_QUEUE_SIZE: usize = 1 << 20;

#[derive(Debug)]
pub struct Settings {
    pub endpoint: Url,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub trust: Trust,
    pub resource: Resource,
    /// The share of reconciles that are traced.
    pub ratio: f64,
    pub batch: BatchConfig,
    pub max_attributes: u32,
    /// In characters.
    pub max_attribute_length: usize,
}

impl Settings {
    /// `None` if tracing is off. An endpoint or an identity that cannot be used is an error, since
    /// with a default in its place traces and headers would go where nobody has asked.
    pub fn read(variables: &mut Variables<'_>) -> Result<Option<Self>, Error> {
        if !is_on(variables) {
            return Ok(None);
        }
        let wanted =
            "`http/protobuf`, the only one that Berth sends; collectors take it on port 4318";
        variables.parse(&otlp("PROTOCOL"), wanted, |it| (it == "http/protobuf").then_some(()));
        let wanted = "`none`: traces are sent uncompressed";
        variables.parse(&otlp("COMPRESSION"), wanted, |it| (it == "none").then_some(()));
        let timeout = variables.timeout(&otlp("TIMEOUT")).unwrap_or(Duration::from_secs(10));
        let export_timeout = variables.timeout(&["OTEL_BSP_EXPORT_TIMEOUT"]);
        let count = ["OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"];
        let length =
            ["OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"];
        Ok(Some(Self {
            endpoint: endpoint(variables)?,
            headers: headers(variables),
            timeout: timeout.min(export_timeout.unwrap_or(timeout)),
            trust: trust(variables)?,
            resource: resource(variables),
            ratio: ratio(variables),
            batch: batch(variables),
            max_attributes: variables.limit(&count).unwrap_or(128),
            max_attribute_length: variables.limit(&length).unwrap_or(u32::MAX) as usize,
        }))
    }

    /// A host call is sampled with its reconcile, which has no parent.
    pub fn sampler(&self) -> Sampler {
        Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(self.ratio)))
    }
}

/// The two names of an exporter's variable. The one for traces wins.
fn otlp(suffix: &str) -> [String; 2] {
    ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{suffix}"))
}

fn is_on(variables: &mut Variables<'_>) -> bool {
    let is_disabled =
        variables.parse(&["OTEL_SDK_DISABLED"], "`true` or `false`", |it| it.parse().ok());
    if is_disabled == Some(true) {
        return false;
    }
    let file = ["OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"];
    variables.parse(&file, "unset: Berth reads only the variables", |_| None::<()>);
    let list =
        variables.first(&["OTEL_TRACES_EXPORTER"]).unwrap_or_default().1.to_ascii_lowercase();
    let exporters = Vec::from_iter(list.split(',').map(str::trim).filter(|it| !it.is_empty()));
    if exporters.iter().any(|it| !matches!(*it, "otlp" | "none")) {
        let warning = "OTEL_TRACES_EXPORTER: exporters other than `otlp` and `none` are ignored";
        variables.warnings.push(warning.into());
    }
    exporters.contains(&"otlp")
        || (!exporters.contains(&"none") && variables.first(&otlp("ENDPOINT")).is_some())
}

/// The variable for traces is the whole URL, and the general one its base.
fn endpoint(variables: &Variables<'_>) -> Result<Url, Error> {
    let default = || ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), "http://localhost:4318".into());
    let (name, value) = variables.first(&otlp("ENDPOINT")).unwrap_or_else(default);
    let usable = |url: &Url| matches!(url.scheme(), "http" | "https");
    let Some(mut url) = Url::parse(&value).ok().filter(usable) else {
        return Err(Error::Variable(name, "a URL such as http://collector:4318"));
    };
    if !url.username().is_empty() || url.password().is_some() {
        let wanted = "free of credentials: put them in OTEL_EXPORTER_OTLP_HEADERS";
        return Err(Error::Variable(name, wanted));
    }
    if !name.contains("TRACES") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    // The exporter's own error would quote it.
    match url.as_str().parse::<http::Uri>() {
        Ok(_) => Ok(url),
        Err(_) => Err(Error::Variable(name, "a URL such as http://collector:4318")),
    }
}

fn trust(variables: &Variables<'_>) -> Result<Trust, Error> {
    let file = |suffix| variables.first(&otlp(suffix)).map(|(name, path)| (name, path.into()));
    let identity = match (file("CLIENT_CERTIFICATE"), file("CLIENT_KEY")) {
        (Some((_, chain)), Some((_, key))) => Some((chain, key)),
        (None, None) => None,
        (Some((name, _)), None) | (None, Some((name, _))) => {
            return Err(Error::Variable(name, "one of a pair: a certificate and its key"));
        }
    };
    Ok(Trust { authorities: file("CERTIFICATE").map(|(_, path)| path), identity })
}

fn headers(variables: &mut Variables<'_>) -> HeaderMap {
    let headers = variables.pairs(&otlp("HEADERS"), |name, value| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    });
    // Of two with one name, the last is sent.
    headers.into_iter().fold(HeaderMap::new(), |mut all, (name, value)| {
        all.insert(name, value);
        all
    })
}

/// Each attribute takes the place of an earlier one of its name.
fn resource(variables: &mut Variables<'_>) -> Resource {
    let attribute = |name: &str, value| Some(KeyValue::new(name.to_owned(), value));
    let name = variables.first(&["OTEL_SERVICE_NAME"]);
    Resource::builder_empty()
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_service_name("berth")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attributes(variables.pairs(&["OTEL_RESOURCE_ATTRIBUTES"], attribute))
        .with_attributes(name.map(|(_, name)| KeyValue::new("service.name", name)))
        .build()
}

fn ratio(variables: &mut Variables<'_>) -> f64 {
    let wanted = "`always_on`, `always_off` or `traceidratio`, with or without `parentbased_`";
    let sampler = variables.parse(&["OTEL_TRACES_SAMPLER"], wanted, |name| {
        let name = name.strip_prefix("parentbased_").unwrap_or(name);
        ["always_on", "always_off", "traceidratio"].into_iter().find(|known| *known == name)
    });
    let share = |text: &str| text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    match sampler {
        Some("always_off") => 0.0,
        Some("traceidratio") => {
            variables.parse(&["OTEL_TRACES_SAMPLER_ARG"], "from 0 to 1", share).unwrap_or(1.0)
        }
        _ => 1.0,
    }
}

fn batch(variables: &mut Variables<'_>) -> BatchConfig {
    let mut size = |name, most: usize| {
        let parse = |text: &str| text.parse().ok().filter(|it| (1..=most).contains(it));
        variables.parse(&[name], &format!("from 1 to {most}"), parse)
    };
    let queue = size("OTEL_BSP_MAX_QUEUE_SIZE", MAX_QUEUE_SIZE).unwrap_or(2048);
    let batch = size("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", queue).unwrap_or(512);
    let delay = variables.duration(&["OTEL_BSP_SCHEDULE_DELAY"]).unwrap_or(Duration::from_secs(5));
    BatchConfigBuilder::default()
        .with_max_queue_size(queue)
        .with_max_export_batch_size(batch)
        // With no delay at all, the exporter's thread would spin.
        .with_scheduled_delay(delay.max(Duration::from_millis(1)))
        .build()
}

#[cfg(test)]
mod tests;
