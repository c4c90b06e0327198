//! One call of a guest: its host, its clocks and what it prints.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use berth_model::call::{Call, Refusal, Reply};
use futures_util::FutureExt;
use parking_lot::Mutex;
use wasmtime::UpdateDeadline;

use super::admission::Claim;
use super::ledger::Ask;
use super::meter::{CpuMeter, Stopwatch};
use super::output::Output;
use super::ticker::{Pace, TICK, Ticker};
use super::turns::{Share, Turn};
use super::{Cause, Host, Trap};

/// The least time between two looks at a timeout that an excused wait keeps putting off.
const RECHECK: Duration = Duration::from_millis(10);

pub struct Session {
    pub host: Arc<dyn Host>,
    pub output: Mutex<Output>,
    cpu_limit: Duration,
    timeout: Duration,
    share: Arc<Share>,
    pace: Arc<Pace>,
    began: Instant,
    clocks: Mutex<Clocks>,
    /// Held only while the guest is on a thread.
    turn: Mutex<Option<Turn>>,
}

#[derive(Default)]
struct Clocks {
    /// CPU time of the whole call.
    busy: CpuMeter,
    /// The part of `busy` that went on the host's answers.
    hosting: CpuMeter,
    /// Wall time spent waiting for slots and memory.
    queued: Stopwatch,
}

impl Session {
    pub fn new(
        host: Arc<dyn Host>,
        cpu: Duration,
        timeout: Duration,
        share: Arc<Share>,
        pace: Arc<Pace>,
    ) -> Self {
        Self {
            host,
            output: Mutex::default(),
            cpu_limit: cpu,
            timeout,
            share,
            pace,
            began: Instant::now(),
            clocks: Mutex::default(),
            turn: Mutex::default(),
        }
    }

    /// The CPU time of the guest's own code so far.
    pub fn cpu(&self) -> Duration {
        let clocks = self.clocks.lock();
        clocks.busy.read().saturating_sub(clocks.hosting.read())
    }

    /// Drives `guest`, metered and interruptible, and drops it at the timeout.
    pub async fn supervise<T>(
        &self,
        ticker: &Ticker,
        guest: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let mut guest = pin!(async {
            // A call's first tick is free, which many looping workers would get once each.
            if self.share.is_spent() {
                let turn = self.share.ask().await.ok();
                *self.turn.lock() = turn;
            }
            guest.await
        });
        let mut metered = poll_fn(|context| {
            let _awake = ticker.keep_awake();
            self.clocks.lock().busy.start();
            let polled = guest.as_mut().poll(context);
            self.clocks.lock().busy.stop();
            *self.turn.lock() = None;
            polled
        });
        // Most calls end in their first poll, and need no timer.
        if let Poll::Ready(result) =
            poll_fn(|context| Poll::Ready(metered.poll_unpin(context))).await
        {
            return result;
        }
        tokio::select! {
            // A guest that is overdue must not go on to one more write.
            biased;
            () = self.expired() => Err(Trap::timeout(self.timeout).into()),
            result = metered => result,
        }
    }

    async fn expired(&self) {
        loop {
            let elapsed = self.began.elapsed();
            let excused = self.clocks.lock().queued.read();
            let counted = elapsed.saturating_sub(excused).saturating_sub(self.host.excused());
            match self.timeout.checked_sub(counted) {
                Some(left) => tokio::time::sleep(left.max(RECHECK)).await,
                None => return,
            }
        }
    }

    /// Decides, at a tick, whether the guest stops, goes on or gives way.
    pub fn tick(self: Arc<Self>) -> wasmtime::Result<UpdateDeadline> {
        self.check_interrupted()?;
        if self.cpu() > self.cpu_limit {
            return Err(Trap::cpu(self.cpu_limit).into());
        }
        // Ticks also pass while a guest waits, and a short call may just straddle one.
        if self.clocks.lock().busy.read() < TICK / 2 {
            return Ok(UpdateDeadline::Continue(1));
        }
        self.pace.quicken();
        // Asking before the present turn is given up lets a guest that is still first go on.
        let next = self.share.ask();
        let give_way = async move {
            tokio::task::yield_now().await;
            let turn = next.await.ok();
            *self.turn.lock() = turn;
        };
        Ok(UpdateDeadline::YieldCustom(1, Box::pin(give_way)))
    }

    /// Takes slots or memory. The timeout stands still during a wait.
    pub async fn take(&self, claim: &Claim, ask: Ask) -> Result<(), Trap> {
        let Some(granted) = claim.ask(ask) else { return Ok(()) };
        self.clocks.lock().queued.start();
        granted.await;
        self.clocks.lock().queued.stop();
        self.check_interrupted()
    }

    fn check_interrupted(&self) -> Result<(), Trap> {
        self.host.interrupted().map_or(Ok(()), |reason| Err(Trap::new(Cause::Aborted, reason)))
    }

    /// Asks the host, at no cost to the guest's CPU limit.
    pub async fn call(&self, call: Call) -> Result<Reply, Refusal> {
        let mut reply = pin!(async { self.host.call(call).await });
        poll_fn(|context| {
            self.clocks.lock().hosting.start();
            let polled = reply.as_mut().poll(context);
            self.clocks.lock().hosting.stop();
            polled
        })
        .await
    }

    /// Logs the lines that the guest has printed.
    pub async fn log_output(&self) {
        let next = || self.output.lock().take();
        while let Some(line) = next() {
            // Printing cannot fail. A host that wants the guest stopped says so at the next call
            // or tick.
            let _ = self.call(line).await;
        }
    }
}

/// The session that an instance is serving. The WASI objects of a reused instance outlive each.
#[derive(Clone, Default)]
pub struct Current(Arc<Mutex<Option<Arc<Session>>>>);

impl Current {
    pub fn set(&self, session: Option<Arc<Session>>) {
        *self.0.lock() = session;
    }

    pub fn get(&self) -> Arc<Session> {
        self.0.lock().clone().expect("a guest runs only within a session")
    }
}
