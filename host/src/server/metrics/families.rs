//! Gathers series in any order and writes them grouped by metric, as Prometheus asks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use berth_model::histogram::Histogram;
use berth_model::status::OwnValue;
use berth_model::text::printable;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// Sorted by name, with no empty value: Prometheus takes that for an absent label.
type Labels = Vec<(String, String)>;

/// By the metric's full name, which for a counter ends in `_total`.
#[derive(Debug, Default)]
pub struct Families(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    help: String,
    kind: MetricType,
    series: BTreeMap<Labels, OwnValue>,
}

/// Adds series that share their labels.
pub struct Labelled<'a> {
    families: &'a mut Families,
    labels: Labels,
}

impl Families {
    pub fn labelled(&mut self, labels: &[(&str, &str)]) -> Labelled<'_> {
        Labelled::new(self, Labels::new(), labels)
    }

    pub fn into_text(self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}

impl<'a> Labelled<'a> {
    fn new(families: &'a mut Families, mut labels: Labels, more: &[(&str, &str)]) -> Self {
        let present = more.iter().filter(|(_, value)| !value.is_empty());
        labels.extend(present.map(|(name, value)| (name.to_string(), printable(value).into())));
        labels.sort();
        Self { families, labels }
    }

    pub fn and(&mut self, more: &[(&str, &str)]) -> Labelled<'_> {
        Labelled::new(self.families, self.labels.clone(), more)
    }

    pub fn counter(&mut self, name: &str, value: u64, help: &str) {
        self.add(name, OwnValue::Counter(value as f64), help);
    }

    pub fn gauge(&mut self, name: &str, value: impl Into<f64>, help: &str) {
        self.add(name, OwnValue::Gauge(value.into()), help);
    }

    pub fn histogram(&mut self, name: &str, value: &Histogram, help: &str) {
        self.add(name, OwnValue::Histogram(value.clone()), help);
    }

    /// Of two series with one name and the same labels, the first is kept.
    pub fn add(&mut self, name: &str, value: OwnValue, help: &str) {
        let kind = match value {
            OwnValue::Counter(_) => MetricType::Counter,
            OwnValue::Gauge(_) => MetricType::Gauge,
            OwnValue::Histogram(_) | OwnValue::Buckets { .. } => MetricType::Histogram,
        };
        let family = self.families.0.entry(name.into()).or_insert_with(|| Family {
            help: Cow::into_owned(printable(help)),
            kind,
            series: BTreeMap::new(),
        });
        family.series.entry(self.labels.clone()).or_insert(value);
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, Family { help, kind, series }) in &self.0 {
            // The encoder adds a counter's suffix itself.
            let name = name.strip_suffix("_total").unwrap_or(name);
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, value) in series {
                let mut one = family.encode_family(labels)?;
                match value {
                    OwnValue::Counter(value) => {
                        one.encode_counter::<NoLabelSet, _, f64>(value, None)?;
                    }
                    OwnValue::Gauge(value) => one.encode_gauge(value)?,
                    OwnValue::Histogram(Histogram { counts, sum }) => {
                        let buckets: Vec<_> = Histogram::BOUNDS.into_iter().zip(*counts).collect();
                        let count = counts.iter().sum();
                        one.encode_histogram::<NoLabelSet>(*sum, count, &buckets, None)?;
                    }
                    OwnValue::Buckets { counts, sum } => {
                        let bounded =
                            counts.iter().filter_map(|(bound, it)| Some(((*bound)?, *it)));
                        let count = counts.iter().map(|(_, count)| count).sum();
                        one.encode_histogram::<NoLabelSet>(
                            *sum,
                            count,
                            &Vec::from_iter(bounded),
                            None,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}
