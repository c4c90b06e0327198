//! Runs Berth, controller-runtime and kube-runtime side by side on one real control plane.
//!
//! The arguments name the workloads; with none, all run. `ROUNDS` (3), `PODS` (10,000) and
//! `REQUESTS` (10,000) size it. `ALONE=1` leaves out the peers, for a profile.

mod admission;
mod chart;
mod churn;
mod contender;
mod foos;
mod memory;
mod operators;
mod pods;
mod results;
mod ring;
mod stream;

use berth_tests::{Cluster, repository};

use self::contender::Contender;
use self::results::Results;

const WORKLOADS: [&str; 10] = [
    "sync",
    "cache",
    "fleet",
    "churn",
    "converge",
    "resync",
    "ring",
    "admission",
    "operator",
    "operators",
];

pub struct Bench {
    cluster: Cluster,
    rounds: usize,
    is_alone: bool,
    results: Results,
}

impl Bench {
    /// Each of `contenders` once a round, with another going first each time.
    fn rounds<const N: usize>(&self, contenders: [Contender; N]) -> Vec<Vec<Contender>> {
        let runs = |it: &Contender| !self.is_alone || *it == Contender::Berth;
        let round = |first| (0..N).map(|at| contenders[(first + at) % N]).filter(runs).collect();
        (0..self.rounds).map(round).collect()
    }

    fn turns<const N: usize>(&self, contenders: [Contender; N]) -> Vec<Contender> {
        self.rounds(contenders).concat()
    }
}

fn number(variable: &str, default: usize) -> usize {
    let text = std::env::var(variable).ok().filter(|text| !text.is_empty());
    text.map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is a number")))
}

#[tokio::main]
async fn main() {
    let chosen = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    assert!(chosen.iter().all(|name| WORKLOADS.contains(&&**name)), "choose from {WORKLOADS:?}");
    let runs = |name| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    let (rounds, count) = (number("ROUNDS", 3), number("PODS", 10_000));
    let (is_alone, results) = (number("ALONE", 0) > 0, Results::default());
    let mut bench = Bench { cluster: Cluster::own().await, rounds, is_alone, results };
    // The ring goes first, as it watches the ConfigMaps of the whole cluster.
    if runs("ring") {
        ring::run(&mut bench).await;
    }
    // Before the other workloads with Foos, as it caches those of the whole cluster.
    if runs("admission") {
        admission::run(&mut bench, number("REQUESTS", 10_000)).await;
    }
    if runs("operator") {
        operators::start(&mut bench).await;
        operators::reconcile(&mut bench).await;
    }
    if runs("operators") {
        operators::five(&mut bench, 0, "-empty").await;
    }
    if runs("sync") || runs("cache") || runs("fleet") || runs("operators") || runs("churn") {
        bench.cluster.create_all((0..count).map(berth_tests::bench::pods::pod)).await;
    }
    if runs("sync") {
        pods::sync(&mut bench, count).await;
    }
    if runs("cache") {
        pods::cache(&mut bench, count).await;
    }
    if runs("fleet") {
        pods::fleet(&mut bench, count).await;
    }
    if runs("operators") {
        operators::five(&mut bench, count, "").await;
    }
    // After the other workloads with Pods, as it gives them a status.
    if runs("churn") {
        churn::run(&mut bench, count).await;
    }
    if runs("converge") {
        foos::converge(&mut bench).await;
    }
    if runs("resync") {
        foos::resync(&mut bench).await;
    }

    let (results, dist) = (bench.results, repository().join("dist"));
    let written = std::fs::write(dist.join("bench.json"), format!("{:#}\n", results.json(count)));
    written
        .and_then(|()| std::fs::write(dist.join("bench.svg"), chart::draw(&results.rows())))
        .expect("dist/ is writable");
    print!("{}", results.table());
}
