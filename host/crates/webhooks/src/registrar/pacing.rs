//! When to write an object again that was refused, or that someone keeps changing back.

use std::collections::HashMap;
use std::time::Duration;

use berth_system::pace;
use serde_json::Value;
use tokio::time::Instant;

const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(15));
/// Writes that are further apart than this have nothing to do with each other.
const MEMORY: Duration = Duration::from_secs(60);
/// As many writes of the same in a row mean that someone undoes them.
const FIGHT: u32 = 8;

#[derive(Default)]
pub struct Pacing(HashMap<String, Attempts>);

struct Attempts {
    wanted: Value,
    count: u32,
    last: Instant,
    next: Instant,
    error: Option<String>,
}

impl Pacing {
    pub fn is_due(&mut self, place: &str, wanted: &Value, now: Instant) -> bool {
        self.0.retain(|its, it| now - it.last < MEMORY && (its != place || it.wanted == *wanted));
        self.0.get(place).is_none_or(|it| it.next <= now)
    }

    /// An error has no text if the object had merely changed.
    pub fn note(
        &mut self,
        place: &str,
        wanted: &Value,
        result: Result<(), Option<String>>,
        now: Instant,
    ) {
        let count = self.0.get(place).map_or(0, |it| it.count) + 1;
        let next = now + pace::backoff(PAUSES.0, PAUSES.1, count);
        let error = match result {
            Err(Some(error)) => Some(error),
            _ => (count >= FIGHT).then(|| {
                format!("someone keeps changing {place}; `kubectl get --show-managed-fields -o yaml` shows who")
            }),
        };
        self.0.insert(
            place.to_owned(),
            Attempts { wanted: wanted.clone(), count, last: now, next, error },
        );
    }

    pub fn trouble(&self, place: &str) -> Option<String> {
        self.0.get(place)?.error.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_is_slowed_and_named_but_holds_up_nothing_new() {
        let (mut pacing, start, mut writes) = (Pacing::default(), Instant::now(), 0);
        let times = (0..6000).map(|step| start + Duration::from_millis(10 * step));
        for now in times {
            if pacing.is_due("it", &1.into(), now) {
                pacing.note("it", &1.into(), Ok(()), now);
                writes += 1;
            }
        }
        assert!((FIGHT..20).contains(&writes), "{writes}");
        assert!(pacing.trouble("it").unwrap().contains("keeps changing it"));
        assert!(pacing.is_due("it", &2.into(), start + MEMORY) && pacing.trouble("it").is_none());
    }
}
