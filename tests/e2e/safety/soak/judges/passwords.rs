//! Each generated password is still the first.

use std::collections::BTreeMap;

use berth_tests::*;
use jiff::Timestamp;

use super::Complaint;
use crate::safety::soak::owner::Place;

#[derive(Default)]
pub struct Passwords {
    known: BTreeMap<Place, Option<Value>>,
    complaints: Vec<Complaint>,
}

impl Passwords {
    pub async fn learn(&mut self, api: &Api, place: Place) {
        let first = read(api, &place).await.unwrap_or_else(|| panic!("{place} has no password"));
        self.known.insert(place, Some(first));
    }

    pub fn forget(&mut self, place: &Place) {
        self.known.remove(place);
    }

    /// Complains once of each change.
    pub async fn inspect(&mut self, api: &Api) {
        for (place, known) in &mut self.known {
            let found = read(api, place).await;
            if found != *known {
                let fate = if found.is_some() { "has another password" } else { "is gone" };
                let what = format!("{place} {fate}");
                self.complaints.push(Complaint { at: Timestamp::now(), what });
                *known = found;
            }
        }
    }

    pub fn complaints(&self) -> &[Complaint] {
        &self.complaints
    }
}

async fn read(api: &Api, place: &Place) -> Option<Value> {
    place.find(api).await?.pointer("/data/password").cloned()
}
