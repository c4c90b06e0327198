//! The raw figures, and the ratios that are made of them.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_tests::{Value, json};

use crate::contender::Contender::{self, Berth, BerthReusing, Go, GoApart, GoUsual, Kube};
use crate::memory::Reading;

/// A row's ID, its measure and unit, the peer that Berth is divided by, and the target. A measure
/// that ends in `-busy` is divided by the one without that.
const RATIOS: [(&str, &str, &str, Contender, f64); 25] = [
    ("cache-memory", "cache-memory", "MiB", Go, 0.2),
    ("cache-cpu", "cache-cpu", "s", Go, 0.9),
    ("churn-memory", "churn-memory", "MiB", Go, 0.5),
    ("churn-cpu", "churn-cpu", "s", Go, 0.7),
    ("churn-memory-usual", "churn-memory", "MiB", GoUsual, NONE),
    ("churn-cpu-usual", "churn-cpu", "s", GoUsual, NONE),
    ("sync-time", "sync-time", "s", Kube, 0.4),
    ("sync-time-go", "sync-time", "s", Go, 0.6),
    ("fleet-memory", "fleet-memory", "MiB", GoApart, 0.017),
    ("fleet-memory-shared", "fleet-memory", "MiB", Go, 0.2),
    ("converge-time", "converge-time", "s", Go, 1.0),
    ("converge-cpu", "converge-cpu", "s", Go, 0.75),
    ("latency-p99", "latency-p99", "ms", Go, 0.5),
    ("resync-cpu", "resync-cpu", "s", Go, 1.2),
    ("ring-memory", "ring-memory", "MiB", Kube, 3.5),
    ("ring-time", "ring-time", "s", Go, 1.0),
    ("admission-p99", "admission-p99", "ms", Go, 1.0),
    ("admission-p99-busy", "admission-p99-busy", "ms", Berth, 2.0),
    ("operators-memory", "operators-memory", "MiB", GoApart, 0.3),
    ("operators-memory-empty", "operators-memory-empty", "MiB", GoApart, NONE),
    ("operators-cpu", "operators-cpu", "s", GoApart, NONE),
    ("operator-converge-cpu", "operator-converge-cpu", "ms", Go, NONE),
    ("operator-resync-cpu", "operator-resync-cpu", "ms", Go, NONE),
    ("operator-start", "operator-start", "s", Go, NONE),
    ("operator-start-cold", "operator-start-cold", "s", Go, NONE),
];

/// The target of a figure that is only published.
const NONE: f64 = f64::INFINITY;

/// By measure and contender; sorted.
#[derive(Default)]
pub struct Results(BTreeMap<String, BTreeMap<&'static str, Vec<f64>>>);

pub struct Row {
    pub id: &'static str,
    pub ratio: f64,
    /// The same for plugins that ask for `reuse`, where those were run.
    reusing: Option<f64>,
    pub target: f64,
    /// Berth's figure and the peer's, as text.
    sides: [String; 2],
    peer: Contender,
}

fn median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// To three significant digits.
pub fn short(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize)
}

impl Results {
    pub fn add(&mut self, measure: &str, contender: Contender, value: f64) {
        eprintln!("{measure} {} {}", contender.name(), short(value));
        let values =
            self.0.entry(measure.to_owned()).or_default().entry(contender.name()).or_default();
        values.push(value);
        values.sort_by(f64::total_cmp);
    }

    pub fn add_memory(&mut self, measure: &str, contender: Contender, reading: Reading) {
        self.add(measure, contender, reading.steady);
        self.add(&format!("{measure}-peak"), contender, reading.peak);
        self.add(&format!("{measure}-anonymous"), contender, reading.anonymous);
        self.add(&format!("{measure}-collected"), contender, reading.collected);
    }

    /// Adds `NAME-p50SUFFIX` and `NAME-p99SUFFIX`, in milliseconds.
    pub fn add_latency(
        &mut self,
        name: &str,
        suffix: &str,
        contender: Contender,
        mut times: Vec<Duration>,
    ) {
        times.sort();
        for rank in [50, 99] {
            let time = times[times.len() * rank / 100].as_secs_f64() * 1e3;
            self.add(&format!("{name}-p{rank}{suffix}"), contender, time);
        }
    }

    fn values(&self, measure: &str, contender: Contender) -> Option<&[f64]> {
        Some(self.0.get(measure)?.get(contender.name())?)
    }

    /// Those whose workload was run.
    pub fn rows(&self) -> Vec<Row> {
        let row = |(id, measure, unit, peer, target): (_, &str, &str, _, _)| {
            let side = |measure: &str, contender| {
                let values = self.values(measure, contender)?;
                let (least, most) = (short(values[0]), short(values[values.len() - 1]));
                let peaks = self.values(&format!("{measure}-peak"), contender);
                let peak = peaks
                    .map(|peaks| format!(", peak {}", short(median(peaks))))
                    .unwrap_or_default();
                Some((
                    median(values),
                    format!("{} {unit} ({least} to {most}){peak}", short(median(values))),
                ))
            };
            let (ours, theirs) =
                side(measure, Berth).zip(side(measure.trim_end_matches("-busy"), peer))?;
            let reusing = side(measure, BerthReusing).map(|reusing| reusing.0 / theirs.0);
            Some(Row {
                id,
                ratio: ours.0 / theirs.0,
                reusing,
                target,
                sides: [ours.1, theirs.1],
                peer,
            })
        };
        RATIOS.into_iter().filter_map(row).collect()
    }

    pub fn json(&self, pods: usize) -> Value {
        let ratios = BTreeMap::from_iter(self.rows().into_iter().map(|row| (row.id, row.ratio)));
        let reusing = self.rows().into_iter().filter_map(|row| Some((row.id, row.reusing?)));
        json!({"ratios": ratios, "ratiosWithReuse": BTreeMap::from_iter(reusing), "pods": pods, "figures": self.0})
    }

    pub fn table(&self) -> String {
        let line = |Row { id, ratio, reusing, target, sides: [ours, theirs], peer }: Row| {
            let verdict = if ratio <= target { "" } else { ", missed" };
            let target = if target.is_finite() { target.to_string() } else { "none".into() };
            format!(
                "| `{id}` | {ours} | {} | {theirs} | {} | {} | {target}{verdict} |\n",
                peer.name(),
                short(ratio),
                reusing.map(short).unwrap_or_default()
            )
        };
        let head = "| ID | Berth | Peer | Its figure | Ratio | With `reuse` | Target |\n|---|---|---|---|---|---|---|\n";
        head.to_owned() + &String::from_iter(self.rows().into_iter().map(line))
    }
}
