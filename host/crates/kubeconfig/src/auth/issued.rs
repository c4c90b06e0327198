//! When a credential is asked for anew: once at a time, before it expires, and after a refusal.

use std::sync::{Arc, Weak};
use std::time::Duration;

use berth_system::pace;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::credential::Credential;
use crate::Error;

/// How long before its end a credential is renewed, so that no request waits for that.
const LEAD: SignedDuration = SignedDuration::from_secs(60);
/// One that has less time left when it comes is used to its end.
const SHORT: SignedDuration = SignedDuration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub trait Issuer: Send + Sync + 'static {
    fn issue(&self) -> impl Future<Output = Result<Credential, Error>> + Send;
}

pub struct Issued<I> {
    pub issuer: Arc<I>,
    runtime: Handle,
    state: Mutex<State>,
    answered: Notify,
}

#[derive(Default)]
struct State {
    credential: Option<Arc<Credential>>,
    renew_at: Option<Timestamp>,
    /// Since the last attempt. The credential is still sent, as the server may have erred.
    is_refused: bool,
    /// Of the last attempt.
    failure: Option<Error>,
    /// The task ends with us, and with it the helper's process.
    attempt: Option<AbortOnDropHandle<()>>,
    /// When the last attempt ended, and how many in a row were of no use.
    last: Option<(Instant, u32)>,
}

impl State {
    fn unexpired(&self) -> Option<&Arc<Credential>> {
        self.credential.as_ref().filter(|it| it.expires.is_none_or(|at| Timestamp::now() < at))
    }

    fn is_due(&self) -> bool {
        let is_wanted = self.is_refused
            || self.credential.is_none()
            || self.renew_at.is_some_and(|at| at <= Timestamp::now());
        let has_rested = |(at, useless): (Instant, u32)| {
            useless == 0 || at.elapsed() >= pace::backoff(FIRST_PAUSE, LONGEST_PAUSE, useless)
        };
        is_wanted && self.last.is_none_or(has_rested)
    }

    /// The best that there is without another attempt.
    fn outcome(&self) -> Option<Result<Arc<Credential>, Error>> {
        match (self.unexpired(), &self.failure) {
            (None, Some(failure)) => Some(Err(failure.clone())),
            _ => self.credential.clone().map(Ok),
        }
    }

    fn record(&mut self, outcome: Result<Credential, Error>) {
        let was_soon = self.last.is_some_and(|(at, _)| at.elapsed() < 2 * LONGEST_PAUSE);
        let useless = match outcome.is_err() || self.is_refused && was_soon {
            true => self.last.map_or(0, |last| last.1).saturating_add(1),
            false => 0,
        };
        (self.last, self.attempt, self.is_refused) = (Some((Instant::now(), useless)), None, false);
        self.failure = outcome.as_ref().err().cloned();
        if let Ok(credential) = outcome {
            self.renew_at =
                credential.expires.map(|end| match Timestamp::now().duration_until(end) {
                    left if left < SHORT => end,
                    left => end - LEAD.min(left / 2),
                });
            self.credential = Some(Arc::new(credential));
        }
    }
}

impl<I: Issuer> Issued<I> {
    pub fn new(issuer: I) -> Arc<Self> {
        let (issuer, runtime) = (Arc::new(issuer), Handle::current());
        Arc::new(Self { issuer, runtime, state: Mutex::default(), answered: Notify::new() })
    }

    /// Starts an attempt if one is due, and says whether one is under way.
    fn is_asking(self: &Arc<Self>, state: &mut State) -> bool {
        if state.attempt.is_none() && state.is_due() {
            let attempt = Self::attempt(Arc::downgrade(self), self.issuer.clone());
            state.attempt = Some(AbortOnDropHandle::new(self.runtime.spawn(attempt)));
        }
        state.attempt.is_some()
    }

    /// Gives nothing if an attempt must be waited for.
    fn poll(self: &Arc<Self>) -> Option<Result<Arc<Credential>, Error>> {
        let mut state = self.state.lock();
        if self.is_asking(&mut state) && state.unexpired().is_none() {
            None
        } else {
            state.outcome()
        }
    }

    async fn attempt(this: Weak<Self>, issuer: Arc<I>) {
        let outcome = issuer.issue().await;
        if let Some(this) = this.upgrade() {
            this.state.lock().record(outcome);
            this.answered.notify_waiters();
        }
    }

    pub async fn credential(self: &Arc<Self>) -> Result<Arc<Credential>, Error> {
        let answered = self.answered.notified();
        if let Some(outcome) = self.poll() {
            return outcome;
        }
        answered.await;
        // Even one that came expired is used once, as only the server's clock counts.
        self.state.lock().outcome().expect("an attempt has ended")
    }

    /// Waits for one in the place of `refused`, if any can be had now. Only the caller waits.
    pub async fn replace(self: &Arc<Self>, refused: &Arc<Credential>) -> Result<(), Error> {
        let answered = self.answered.notified();
        let must_wait = {
            let mut state = self.state.lock();
            let is_current = state.credential.as_ref().is_some_and(|it| Arc::ptr_eq(it, refused));
            state.is_refused |= is_current;
            is_current && self.is_asking(&mut state)
        };
        if must_wait {
            answered.await;
        }
        self.state.lock().failure.clone().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use tokio::time::{sleep, timeout};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Takes five seconds.
    #[derive(Default)]
    struct Slow {
        runs: AtomicU32,
        fails: AtomicBool,
        lifetime: Option<SignedDuration>,
    }

    impl Issuer for Slow {
        async fn issue(&self) -> Result<Credential, Error> {
            self.runs.fetch_add(1, Relaxed);
            sleep(5 * SECOND).await;
            let expires = self.lifetime.map(|lifetime| Timestamp::now() + lifetime);
            let credential = Credential { expires, ..Credential::default() };
            if self.fails.load(Relaxed) { Err(Error::NotFound) } else { Ok(credential) }
        }
    }

    fn runs(issued: &Issued<Slow>) -> u32 {
        issued.issuer.runs.load(Relaxed)
    }

    #[tokio::test(start_paused = true)]
    async fn impatient_callers_share_one_run() {
        let issued = Issued::new(Slow::default());
        for _ in 0..2 {
            assert!(timeout(2 * SECOND, issued.credential()).await.is_err());
        }
        let (first, second) = tokio::join!(issued.credential(), issued.credential());
        assert!(Arc::ptr_eq(&first.unwrap(), &second.unwrap()));
        sleep(86_400 * SECOND).await;
        assert!(issued.poll().is_some());
        assert_eq!(runs(&issued), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_refusal_of_the_current_credential_asks_for_another() {
        let issued = Issued::new(Slow::default());
        let first = issued.credential().await.unwrap();
        issued.replace(&first).await.unwrap();
        let second = issued.credential().await.unwrap();
        sleep(600 * SECOND).await;
        issued.replace(&first).await.unwrap();
        assert!(Arc::ptr_eq(&second, &issued.credential().await.unwrap()));
        assert_eq!(runs(&issued), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_credential_that_was_refused_once_is_still_sent_while_no_other_can_be_had() {
        let issued = Issued::new(Slow::default());
        let first = issued.credential().await.unwrap();
        issued.issuer.fails.store(true, Relaxed);
        let meanwhile = async { issued.poll().unwrap().unwrap() };
        let (replaced, meanwhile) = tokio::join!(biased; issued.replace(&first), meanwhile);
        assert!(replaced.is_err() && Arc::ptr_eq(&first, &meanwhile));
        sleep(600 * SECOND).await;
        assert!(Arc::ptr_eq(&first, &issued.credential().await.unwrap()));
        assert_eq!(runs(&issued), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn useless_runs_become_rare_and_never_stop() {
        for fails in [false, true] {
            let issued = Issued::new(Slow { fails: fails.into(), ..Slow::default() });
            let start = Instant::now();
            while start.elapsed() < 600 * SECOND {
                let outcome = issued.credential().await;
                assert_eq!(outcome.is_err(), fails);
                if let Ok(credential) = outcome {
                    issued.replace(&credential).await.unwrap();
                }
                sleep(SECOND / 10).await;
            }
            assert!((15..25).contains(&runs(&issued)), "{}", runs(&issued));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_early_renewal_holds_up_nobody_even_if_it_fails() {
        let lifetime = Some(SignedDuration::from_hours(1));
        let issued = Issued::new(Slow { lifetime, ..Slow::default() });
        let first = issued.credential().await.unwrap();
        assert_eq!(issued.state.lock().renew_at, first.expires.map(|end| end - LEAD));
        issued.state.lock().renew_at = Some(Timestamp::now());
        issued.issuer.fails.store(true, Relaxed);
        for _ in 0..60 {
            assert!(Arc::ptr_eq(&first, &issued.poll().unwrap().unwrap()));
            sleep(SECOND).await;
        }
        assert!(runs(&issued) > 2);
    }

    #[tokio::test(start_paused = true)]
    async fn a_credential_that_comes_expired_serves_one_request() {
        let lifetime = Some(SignedDuration::from_hours(-1));
        let issued = Issued::new(Slow { lifetime, ..Slow::default() });
        for count in 1..=3 {
            assert!(issued.credential().await.is_ok());
            assert_eq!(runs(&issued), count);
        }
    }
}
