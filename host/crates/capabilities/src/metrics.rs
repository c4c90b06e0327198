//! A plugin's own metrics, within bounds.

use std::collections::BTreeMap;

use berth_engine::hash;
use berth_model::call::CallError;
use berth_model::protocol::{MetricType, Sample};
use berth_model::status::{OwnMetric, OwnValue};
use berth_model::text;

use crate::scope::Scope;

const MAX_SERIES: usize = 1000;
const MAX_BUCKETS: usize = 64;
const MAX_LABELS: usize = 8;
/// For a name and for a label's value, in bytes.
const MAX_TEXT: usize = 128;

/// A series that more keys than this have recorded is the plugin's as a whole.
const MAX_KEYS: usize = 16;

#[derive(Default)]
pub struct Metrics(BTreeMap<(String, BTreeMap<String, String>), Series>);

struct Series {
    help: String,
    value: OwnValue,
    /// The keys that it goes with. Absent if it lasts as long as the plugin.
    keys: Option<Vec<u64>>,
}

/// The key whose call records a sample.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    id: u64,
    /// What a label may call its object. A singleton has none.
    names: Option<[&'a str; 3]>,
    is_living: bool,
}

impl<'a> Sampler<'a> {
    /// None outside a reconcile.
    pub fn of(scope: &'a Scope) -> Option<Self> {
        let job = scope.job.as_ref()?;
        let (controller, key) = (&job.controller().declared, &job.ticket.key);
        let uid = scope.object().map_or(key.as_str(), |object| &object.uid);
        let names = controller.primary.map(|_| [key.as_str(), key.name(), uid]);
        Some(Self { id: hash((&controller.name, key)), names, is_living: scope.is_living() })
    }

    /// Whether the series tells of its object. A total must outlast the objects that it counts, and
    /// so must a level that is set as one of them goes.
    fn is_subject_of(&self, sample: &Sample) -> bool {
        let is_its_level = sample.form == MetricType::Gauge && self.is_living;
        let mut values = sample.labels.values();
        self.names
            .is_some_and(|names| values.any(|it| is_its_level || names.contains(&it.as_str())))
    }
}

impl Metrics {
    pub fn add(&mut self, sample: Sample, by: Option<Sampler<'_>>) -> Result<(), CallError> {
        check(&sample).map_err(CallError::bad_request)?;
        let key = by.filter(|by| by.is_subject_of(&sample)).map(|by| by.id);
        let Sample { name, form, value, labels, help, buckets, remove } = sample;
        if remove {
            self.0.remove(&(name, labels));
            return Ok(());
        }
        let zero = match (form, &buckets) {
            (MetricType::Counter, _) => OwnValue::Counter(0.0),
            (MetricType::Gauge, _) => OwnValue::Gauge(0.0),
            (MetricType::Histogram, None) => OwnValue::Histogram(Default::default()),
            (MetricType::Histogram, Some(buckets)) => {
                let counts = buckets.iter().map(|(bound, _)| (*bound, 0)).collect();
                OwnValue::Buckets { counts, sum: 0.0 }
            }
        };
        let sibling = self.0.range((name.clone(), BTreeMap::new())..).next();
        if sibling.is_some_and(|((known, _), Series { value, .. })| {
            *known == name && std::mem::discriminant(value) != std::mem::discriminant(&zero)
        }) {
            return Err(CallError::bad_request(format!("the metric {name} has another type")));
        }
        let series = (name, labels);
        if self.0.len() >= MAX_SERIES && !self.0.contains_key(&series) {
            return Err(CallError::too_large(format!("a plugin has at most {MAX_SERIES} series")));
        }
        let help = text::clip(&help.unwrap_or_default(), 256).into_owned();
        let new = Series { help, value: zero, keys: Some(Vec::new()) };
        let series = self.0.entry(series).or_insert(new);
        match (&mut series.keys, key) {
            (Some(keys), Some(key)) if keys.contains(&key) => {}
            (Some(keys), Some(key)) if keys.len() < MAX_KEYS => keys.push(key),
            (keys, _) => *keys = None,
        }
        match &mut series.value {
            OwnValue::Counter(total) => *total += value,
            OwnValue::Gauge(level) => *level = value,
            OwnValue::Histogram(histogram) => histogram.observe(value),
            OwnValue::Buckets { counts, sum } => {
                let added = buckets.unwrap_or_default();
                if !counts.iter().map(|it| it.0).eq(added.iter().map(|it| it.0)) {
                    return Err(CallError::bad_request("the series has other buckets"));
                }
                for ((_, count), (_, more)) in counts.iter_mut().zip(added) {
                    *count = count.saturating_add(more).min(u64::MAX / MAX_BUCKETS as u64);
                }
                *sum += value;
            }
        }
        Ok(())
    }

    /// Removes the series that told only of this key's object, and of others that have gone.
    pub fn forget(&mut self, gone: Sampler<'_>) {
        self.0.retain(|_, series| {
            series.keys.iter_mut().for_each(|keys| keys.retain(|key| *key != gone.id));
            series.keys.as_ref().is_none_or(|keys| !keys.is_empty())
        });
    }

    /// For an instance that replaces a lost one, and does not know what that had set.
    pub fn forget_gauges(&mut self) {
        self.0.retain(|_, series| !matches!(series.value, OwnValue::Gauge(_)));
    }

    pub fn all(&self) -> Vec<OwnMetric> {
        let series = self.0.iter().map(|((name, labels), series)| OwnMetric {
            name: name.clone(),
            help: series.help.clone(),
            labels: labels.clone(),
            value: series.value.clone(),
        });
        series.collect()
    }
}

fn check(sample: &Sample) -> Result<(), String> {
    let is_name = |name: &String| {
        name.len() <= MAX_TEXT
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
    };
    let labels = &sample.labels;
    let are_sorted = |buckets: &Vec<(Option<f64>, u64)>| {
        let bounds = buckets.iter().map(|(bound, _)| bound.unwrap_or(f64::INFINITY));
        sample.form == MetricType::Histogram
            && buckets.len() <= MAX_BUCKETS
            && buckets.last().is_some_and(|(bound, _)| bound.is_none())
            && bounds.is_sorted_by(|a, b| a < b)
    };
    if !is_name(&sample.name) || !labels.keys().all(is_name) {
        Err(format!("names of metrics and labels match [a-z][a-z0-9_]*, in {MAX_TEXT} bytes"))
    } else if ["plugin", "member", "le"].into_iter().any(|label| labels.contains_key(label)) {
        Err("the labels plugin, member and le are the host's".into())
    } else if labels.len() > MAX_LABELS || labels.values().any(|value| value.len() > MAX_TEXT) {
        Err(format!("a series has at most {MAX_LABELS} labels of {MAX_TEXT} bytes"))
    } else if sample.form == MetricType::Counter && sample.value < 0.0 {
        Err("a counter cannot go down".into())
    } else if !sample.buckets.iter().all(are_sorted) {
        Err(format!(
            "a histogram has up to {MAX_BUCKETS} buckets, with rising bounds and null last"
        ))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(form: MetricType, label: &str) -> Sample {
        let labels = [("id".to_owned(), label.to_owned())].into();
        Sample {
            name: "seen".into(),
            form,
            value: 2.0,
            labels,
            help: None,
            buckets: None,
            remove: false,
        }
    }

    #[test]
    fn series_are_bounded_and_keep_their_type() {
        let mut metrics = Metrics::default();
        let added = (0..MAX_SERIES + 100)
            .filter(|n| metrics.add(sample(MetricType::Counter, &n.to_string()), None).is_ok());
        assert_eq!(added.count(), MAX_SERIES);
        metrics.add(sample(MetricType::Counter, "0"), None).unwrap();
        assert!(metrics.add(sample(MetricType::Gauge, "0"), None).is_err());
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

    #[test]
    fn a_series_goes_with_the_objects_that_it_tells_of_and_a_total_stays() {
        let [a, b] = [(1, "a"), (2, "b")].map(|(id, name)| Sampler {
            id,
            names: Some([name; 3]),
            is_living: true,
        });
        let mut metrics = Metrics::default();
        let mut add = |name: &str, sample, by| {
            metrics.add(Sample { name: name.into(), ..sample }, Some(by)).unwrap()
        };
        add("its_gauge", sample(MetricType::Gauge, "any"), a);
        add("its_counter", sample(MetricType::Counter, "a"), a);
        add("shared", sample(MetricType::Gauge, "any"), a);
        add("shared", sample(MetricType::Gauge, "any"), b);
        add("recounted", sample(MetricType::Gauge, "any"), Sampler { is_living: false, ..a });
        add("total", sample(MetricType::Counter, "cause"), a);
        add("unlabelled", Sample { labels: [].into(), ..sample(MetricType::Gauge, "") }, a);
        let mut left_after = |gone| {
            metrics.forget(gone);
            Vec::from_iter(metrics.all().into_iter().map(|series| series.name))
        };
        assert_eq!(left_after(a), ["recounted", "shared", "total", "unlabelled"]);
        assert_eq!(left_after(b), ["recounted", "total", "unlabelled"]);
    }
}
