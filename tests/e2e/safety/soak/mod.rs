//! Seeded runs that take one round in the tests, and as long as asked in `make soak`.

mod judges;
mod neighbourhood;
mod neighbours;
mod owner;
mod plugins;
mod storm;
mod world;

use std::time::Duration;

use berth_tests::seconds;
use fastrand::Rng;

fn seeded() -> Rng {
    let seed = variable("BERTH_SOAK_SEED", 1);
    println!("seed {seed}");
    Rng::with_seed(seed)
}

/// No round begins after this long, except the first.
fn length() -> Duration {
    seconds(variable("BERTH_SOAK_SECONDS", 0))
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("it is a whole number"))
}
