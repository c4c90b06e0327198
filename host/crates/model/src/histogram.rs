//! A histogram of seconds.

/// Counts of observations in fixed buckets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// Not cumulative. The last counts what is past every bound.
    pub counts: [u64; Self::BOUNDS.len() + 1],
    pub sum: f64,
}

impl Histogram {
    /// Each bucket's inclusive upper bound.
    pub const BOUNDS: [f64; 15] =
        [0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

    pub fn observe(&mut self, value: f64) {
        self.counts[Self::BOUNDS.partition_point(|bound| *bound < value)] += 1;
        self.sum += value;
    }
}
