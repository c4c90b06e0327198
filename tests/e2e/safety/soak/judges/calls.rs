//! Each call saw every object that was written before the last outage ended.

use std::collections::BTreeSet;

use berth_tests::*;
use jiff::Timestamp;

use super::Complaint;
use super::audit::Write;
use crate::safety::soak::plugins::TESTIMONY;

#[derive(Default)]
pub struct Calls {
    /// The Letters, which are never deleted, in the order of their creation.
    letters: Vec<String>,
    /// When each outage ended, and how many Letters there were by then.
    outages: Vec<(Timestamp, usize)>,
}

impl Calls {
    pub fn letter_written(&mut self, name: String) {
        self.letters.push(name);
    }

    /// Only for an outage that is long enough to close the gate.
    pub fn outage_ends(&mut self) {
        self.outages.push((Timestamp::now(), self.letters.len()));
    }

    pub(super) fn complaints(&self, writes: &[Write]) -> Vec<Complaint> {
        let (mut complaints, mut heard) = (Vec::new(), BTreeSet::new());
        let testimonies =
            writes.iter().filter(|it| it.place.name == TESTIMONY && !it.body.is_null());
        let calls = Vec::from_iter(testimonies.map(|write| read(&write.body)));
        println!("judging {} calls around {} outages", calls.len(), self.outages.len());
        for (began, saw) in calls {
            // A call that was in flight when an outage began answers only for earlier ones.
            let Some((ended, count)) = self.outages.iter().rfind(|(ended, _)| *ended < began)
            else {
                continue;
            };
            heard.insert(ended);
            let seen = self.letters[..*count].iter().filter(|name| saw.contains(*name)).count();
            if seen < *count {
                let what = format!("a call saw {seen} of {count} Letters");
                complaints.push(Complaint { at: began, what });
            }
        }
        for (ended, _) in self.outages.iter().filter(|(ended, _)| !heard.contains(ended)) {
            complaints.push(Complaint { at: *ended, what: "no call followed the outage".into() });
        }
        complaints
    }
}

/// When a call began, and the names that it listed.
fn read(testimony: &Value) -> (Timestamp, BTreeSet<String>) {
    let text = |field| testimony["data"][field].as_str().expect("the witness writes it");
    let began = Timestamp::from_nanosecond(text("began").parse().unwrap()).unwrap();
    (began, serde_json::from_str(text("saw")).unwrap())
}
