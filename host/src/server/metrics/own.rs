//! Plugins' own metrics.
//!
//! Prometheus allows one type for a name, and two plugins may choose the same name. So the served
//! name follows from the type: no counter, gauge or histogram can take the place of another kind,
//! or of a metric of the host. The `plugin` label keeps the rest apart.

use berth_model::status::{OwnMetric, OwnValue};

use super::families::Families;

/// Endings that Prometheus reads as a part of a counter or a histogram.
const RESERVED: [&str; 4] = ["_total", "_count", "_sum", "_bucket"];

pub fn add(families: &mut Families, plugin: &str, metric: &OwnMetric) {
    let own = metric.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let labels: Vec<_> = own.chain([("plugin", plugin)]).collect();
    let help = if metric.help.trim().is_empty() { "A plugin's own metric." } else { &metric.help };
    families.labelled(&labels).add(&served_name(metric), metric.value.clone(), help);
}

fn served_name(OwnMetric { name, value, .. }: &OwnMetric) -> String {
    let whole = match value {
        OwnValue::Counter(_) | OwnValue::Gauge(_) => format!("berth_custom_{name}"),
        OwnValue::Histogram(_) | OwnValue::Buckets { .. } => format!("berth_observed_{name}"),
    };
    match value {
        OwnValue::Counter(_) if whole.ends_with("_total") => whole,
        OwnValue::Counter(_) => whole + "_total",
        _ if RESERVED.iter().any(|ending| whole.ends_with(ending)) => whole + "_value",
        _ => whole,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use berth_model::histogram::Histogram;

    use super::*;

    fn metric(name: &str, value: OwnValue) -> OwnMetric {
        OwnMetric { name: name.into(), help: String::new(), labels: [].into(), value }
    }

    #[test]
    fn no_choice_of_names_hides_or_repeats_another_plugins_series() {
        let values = [
            OwnValue::Counter(1.0),
            OwnValue::Gauge(1.0),
            OwnValue::Histogram(Histogram::default()),
        ];
        let names = ["a", "a_total", "a_total_total", "a_count", "a_sum", "a_bucket", "total"];
        let mut families = Families::default();
        let mut plugins = Vec::new();
        for (name, value) in names.iter().flat_map(|name| values.iter().map(move |it| (name, it))) {
            plugins.push(format!("p{}", plugins.len()));
            add(&mut families, plugins.last().unwrap(), &metric(name, value.clone()));
        }
        let text = families.into_text();
        assert!(plugins.iter().all(|plugin| text.contains(&format!("plugin=\"{plugin}\""))));

        let mut claimed = BTreeSet::new();
        for line in text.lines().filter_map(|line| line.strip_prefix("# TYPE ")) {
            let (name, kind) = line.split_once(' ').unwrap();
            let endings = if kind == "histogram" { &RESERVED[1..] } else { &[] };
            for ending in endings.iter().chain(&[""]) {
                assert!(claimed.insert(format!("{name}{ending}")), "{name}{ending} in\n{text}");
            }
        }
    }

    #[test]
    fn a_plugins_text_stays_inside_its_line() {
        let mut hostile = metric("jobs", OwnValue::Gauge(f64::INFINITY));
        hostile.help = "a\nup 0".into();
        hostile.labels.insert("kind".into(), "\"} 1\n\\".into());
        let mut families = Families::default();
        add(&mut families, "a", &hostile);
        let expected = r#"# HELP berth_custom_jobs a\\nup 0
# TYPE berth_custom_jobs gauge
berth_custom_jobs{kind="\"} 1\\n\\",plugin="a"} +Inf
"#;
        assert_eq!(families.into_text(), expected);
    }

    #[test]
    fn an_empty_label_makes_no_second_series() {
        let mut jobs = metric("jobs", OwnValue::Counter(1.0));
        let mut families = Families::default();
        add(&mut families, "a", &jobs);
        jobs.labels.insert("kind".into(), String::new());
        add(&mut families, "a", &jobs);
        assert_eq!(families.into_text().matches("berth_custom_jobs_total{").count(), 1);
    }
}
