//! A plugin's own metrics.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::decode::encode;
use crate::host;

/// One of the plugin's own metrics, which Berth serves on `/metrics`.
///
/// ```
/// # use berth_sdk::Metric;
/// Metric::counter("rollouts_total").label("cause", "secret").record(1.0);
/// ```
#[derive(Clone, Debug, Serialize)]
#[must_use = "a metric does nothing until a value is recorded"]
pub struct Metric {
    name: String,
    #[serde(rename = "type")]
    type_: &'static str,
    labels: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

impl Metric {
    /// A sum, to which each value is added.
    pub fn counter(name: impl Into<String>) -> Self {
        Self { name: name.into(), type_: "counter", labels: Map::new(), help: None }
    }

    /// A level, which each value replaces.
    pub fn gauge(name: impl Into<String>) -> Self {
        Self { type_: "gauge", ..Self::counter(name) }
    }

    /// A distribution, of which each value is one observation.
    pub fn histogram(name: impl Into<String>) -> Self {
        Self { type_: "histogram", ..Self::counter(name) }
    }

    /// Adds a label. Each distinct set of values is a series, so keep them few.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), Value::String(value.into()));
        self
    }

    /// Sets the sentence that describes the metric.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Records a value. A metric is never worth failing for, so a refusal is only logged.
    pub fn record(&self, value: f64) {
        #[derive(Serialize)]
        struct Sample<'a> {
            #[serde(flatten)]
            metric: &'a Metric,
            value: f64,
        }

        if let Err(error) = host::metric(&encode(&Sample { metric: self, value })) {
            crate::warn!("cannot record the metric {}: {error}", self.name);
        }
    }
}
