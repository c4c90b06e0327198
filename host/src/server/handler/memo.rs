//! The API server's recent answers, so that a busy caller costs it one review now and then.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

const YES_FOR: Duration = Duration::from_secs(10);
const NO_FOR: Duration = Duration::from_secs(2);
const CAPACITY: usize = 8192;

/// A hash, so that no token is kept and all keys have one size.
pub type Key = [u8; 32];

/// Remembers `Some` (yes) and `None` (no). An error is shared only by those who waited for it.
pub struct Memo<T, E>(Mutex<HashMap<Key, Arc<Slot<T, E>>>>);

/// Empty while the question is being asked. The instant is the answer's end.
type Slot<T, E> = OnceCell<(Result<Option<T>, E>, Instant)>;

impl<T: Clone, E: Clone> Memo<T, E> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Awaits `ask` unless the answer is known, or is being asked for already.
    pub async fn get(
        &self,
        key: Key,
        ask: impl Future<Output = Result<Option<T>, E>>,
    ) -> Result<Option<T>, E> {
        let timed = async {
            let answer = ask.await;
            let life = match answer {
                Ok(Some(_)) => YES_FOR,
                Ok(None) => NO_FOR,
                Err(_) => Duration::ZERO,
            };
            (answer, Instant::now() + life)
        };
        self.slot(key).get_or_init(|| timed).await.0.clone()
    }

    fn slot(&self, key: Key) -> Arc<Slot<T, E>> {
        let (mut slots, now) = (self.0.lock(), Instant::now());
        if let Some(slot) = slots.get(&key).filter(|slot| slot.get().is_none_or(|it| now < it.1)) {
            return slot.clone();
        }
        if slots.len() >= CAPACITY {
            // Anyone can make up tokens, and must not push out those of real callers.
            slots.retain(|_, slot| matches!(slot.get(), Some((Ok(Some(_)), end)) if now < *end));
            let mut room = CAPACITY * 3 / 4;
            slots.retain(|_, _| room.checked_sub(1).inspect(|left| room = *left).is_some());
        }
        let slot = Arc::<Slot<T, E>>::default();
        slots.insert(key, slot.clone());
        slot
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn callers_who_come_together_ask_once_and_an_error_is_not_kept() {
        let memo = Memo::<u8, &str>::new();
        let slow = async {
            tokio::task::yield_now().await;
            Err("down")
        };
        let both = tokio::join!(memo.get([0; 32], slow), memo.get([0; 32], ready(Ok(Some(1)))));
        assert_eq!(both, (Err("down"), Err("down")));
        assert_eq!(memo.get([0; 32], ready(Ok(Some(2)))).await, Ok(Some(2)));
    }

    #[tokio::test]
    async fn refusals_neither_fill_it_nor_push_out_a_real_caller() {
        let memo = Memo::<u8, ()>::new();
        let lasting = (Ok(Some(1)), Instant::now() + 1000 * YES_FOR);
        memo.slot([1; 32]).set(lasting).unwrap();
        for number in 0..2 * CAPACITY as u64 {
            let mut key = [0; 32];
            key[..8].copy_from_slice(&number.to_le_bytes());
            assert_eq!(memo.get(key, ready(Ok(None))).await, Ok(None));
        }
        assert!(memo.0.lock().len() <= CAPACITY);
        assert_eq!(memo.get([1; 32], ready(Ok(None))).await, Ok(Some(1)));
    }
}
