//! A plugin's own metrics, within bounds.

use std::collections::BTreeMap;

use berth_model::call::CallError;
use berth_model::protocol::{MetricType, Sample};
use berth_model::status::{OwnMetric, OwnValue};
use berth_model::text;

const MAX_SERIES: usize = 200;
const MAX_LABELS: usize = 8;
/// For a name and for a label's value, in bytes.
const MAX_TEXT: usize = 128;

#[derive(Default)]
pub struct Metrics(BTreeMap<(String, BTreeMap<String, String>), (String, OwnValue)>);

impl Metrics {
    pub fn add(&mut self, sample: Sample) -> Result<(), CallError> {
        check(&sample).map_err(CallError::bad_request)?;
        let Sample { name, form, value, labels, help } = sample;
        let zero = match form {
            MetricType::Counter => OwnValue::Counter(0.0),
            MetricType::Gauge => OwnValue::Gauge(0.0),
            MetricType::Histogram => OwnValue::Histogram(Default::default()),
        };
        let sibling = self.0.range((name.clone(), BTreeMap::new())..).next();
        if sibling.is_some_and(|((known, _), (_, value))| {
            *known == name && std::mem::discriminant(value) != std::mem::discriminant(&zero)
        }) {
            return Err(CallError::bad_request(format!("the metric {name} has another type")));
        }
        let series = (name, labels);
        if self.0.len() >= MAX_SERIES && !self.0.contains_key(&series) {
            return Err(CallError::too_large(format!("a plugin has at most {MAX_SERIES} series")));
        }
        let help = text::clip(&help.unwrap_or_default(), 256).into_owned();
        match &mut self.0.entry(series).or_insert((help, zero)).1 {
            OwnValue::Counter(total) => *total += value,
            OwnValue::Gauge(level) => *level = value,
            OwnValue::Histogram(histogram) => histogram.observe(value),
        }
        Ok(())
    }

    pub fn all(&self) -> Vec<OwnMetric> {
        let series = self.0.clone().into_iter();
        series
            .map(|((name, labels), (help, value))| OwnMetric { name, help, labels, value })
            .collect()
    }
}

fn check(sample: &Sample) -> Result<(), String> {
    let is_name = |name: &String| {
        name.len() <= MAX_TEXT
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    let labels = &sample.labels;
    if !is_name(&sample.name) || !labels.keys().all(is_name) {
        Err(format!("names of metrics and labels match [a-z][a-z0-9_]*, in {MAX_TEXT} bytes"))
    } else if ["plugin", "member", "le"].into_iter().any(|label| labels.contains_key(label)) {
        Err("the labels plugin, member and le are the host's".into())
    } else if labels.len() > MAX_LABELS || labels.values().any(|value| value.len() > MAX_TEXT) {
        Err(format!("a series has at most {MAX_LABELS} labels of {MAX_TEXT} bytes"))
    } else if sample.form == MetricType::Counter && sample.value < 0.0 {
        Err("a counter cannot go down".into())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(form: MetricType, label: &str) -> Sample {
        let labels = [("id".to_owned(), label.to_owned())].into();
        Sample { name: "seen".into(), form, value: 2.0, labels, help: None }
    }

    #[test]
    fn series_are_bounded_and_keep_their_type() {
        let mut metrics = Metrics::default();
        let added =
            (0..300).filter(|n| metrics.add(sample(MetricType::Counter, &n.to_string())).is_ok());
        assert_eq!(added.count(), MAX_SERIES);
        metrics.add(sample(MetricType::Counter, "0")).unwrap();
        assert!(metrics.add(sample(MetricType::Gauge, "0")).is_err());
        assert_eq!(metrics.all()[0].value, OwnValue::Counter(4.0));
    }

    #[test]
    fn the_hosts_labels_are_refused() {
        for label in ["plugin", "member", "le"] {
            let labels = [(label.to_owned(), "a".to_owned())].into();
            let refusal = check(&Sample { labels, ..sample(MetricType::Gauge, "") }).unwrap_err();
            assert!(refusal.ends_with("are the host's"), "{refusal}");
        }
    }
}
