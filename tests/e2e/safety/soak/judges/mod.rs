//! The judges know what the neighbours did and what the API server says. They never ask the host.

pub mod audit;
mod calls;
mod deletions;
mod passwords;

use berth_tests::*;
use jiff::Timestamp;

pub struct Judges {
    pub deletions: deletions::Deletions,
    pub passwords: passwords::Passwords,
    pub calls: calls::Calls,
    /// The host's.
    username: String,
    /// When each act began.
    acts: Vec<(Timestamp, String)>,
}

#[derive(Clone)]
pub struct Complaint {
    at: Timestamp,
    what: String,
}

impl Judges {
    pub fn of(host: &User) -> Self {
        let (deletions, passwords, calls, acts) = Default::default();
        Self { deletions, passwords, calls, username: host.username(), acts }
    }

    pub fn act_begins(&mut self, act: String) {
        let now = Timestamp::now();
        println!("{now:.3} {act}");
        self.acts.push((now, act));
    }

    /// A line for each judge and each act of which it complains.
    pub async fn complaints(&self, cluster: &Cluster) -> Vec<String> {
        let writes = audit::writes_by(cluster, &self.username).await;
        let mut lines = Vec::new();
        for (judge, complaints) in [
            ("deletions", self.deletions.complaints(&writes)),
            ("passwords", self.passwords.complaints().to_vec()),
            ("calls", self.calls.complaints(&writes)),
        ] {
            for alike in complaints.chunk_by(|a, b| self.act_at(a.at) == self.act_at(b.at)) {
                let (count, Complaint { at, what }) = (alike.len(), &alike[0]);
                let act = self.act_at(*at);
                lines.push(format!("{judge}: {count} in {act}, first at {at:.3}: {what}"));
            }
        }
        lines
    }

    fn act_at(&self, at: Timestamp) -> &str {
        self.acts.iter().rfind(|(began, _)| *began <= at).map_or("the start", |(_, act)| act)
    }
}
