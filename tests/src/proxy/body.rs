//! Streaming a response to the client, through the faults on bodies.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Verb;
use super::state::{Effect, Order, Shared};
use crate::http::BoxError;

/// How many pieces are read ahead of a client that is slow or frozen.
const READ_AHEAD: usize = 16_384;

pub(super) type Body = UnsyncBoxBody<Bytes, BoxError>;

struct Pump {
    shared: Arc<Shared>,
    request: usize,
    /// A watch is passed on in whole lines, so that an injected event lands between two others.
    by_line: bool,
    partial_line: BytesMut,
    /// What is still to do, and when each arrived.
    queue: VecDeque<(Instant, Order)>,
    sent: usize,
}

/// Passes `upstream` on. The request counts as open until either side ends.
pub(super) fn relay(shared: Arc<Shared>, request: usize, upstream: Incoming) -> Body {
    let (client, mut frames) = mpsc::channel(1);
    let (orderer, orders) = mpsc::unbounded_channel();
    let by_line = {
        let mut state = shared.state.lock();
        state.open.insert(request, orderer);
        state.requests[request].verb == Verb::Watch
    };
    let (partial_line, queue) = Default::default();
    let mut pump = Pump { shared, request, by_line, partial_line, queue, sent: 0 };
    tokio::spawn(async move {
        let result = pump.run(upstream, orders, &client).await;
        pump.shared.state.lock().open.remove(&request);
        if let Err(error) = result {
            let _ = client.send(Err(error)).await;
        }
    });
    StreamBody::new(stream::poll_fn(move |cx| frames.poll_recv(cx))).boxed_unsync()
}

impl Pump {
    async fn run(
        &mut self,
        mut upstream: Incoming,
        mut orders: mpsc::UnboundedReceiver<Order>,
        client: &mpsc::Sender<Result<Frame<Bytes>, BoxError>>,
    ) -> Result<(), BoxError> {
        let mut changes = self.shared.changes();
        let mut reading = true;
        loop {
            let (delay, allowance) = self.limits();
            let due = self.queue.front().filter(|_| allowance > 0).map(|(at, _)| *at + delay);
            let turn = async {
                if let Some(due) = due.filter(|due| *due > Instant::now()) {
                    sleep_until(due).await;
                }
                client.reserve().await
            };
            tokio::select! {
                biased;
                () = client.closed() => return Ok(()),
                _ = changes.changed() => {}
                Some(order) = orders.recv() => match order {
                    Order::Cut => return Err("cut by the test".into()),
                    order => self.queue.push_back((Instant::now(), order)),
                },
                permit = turn, if due.is_some() => match self.queue.pop_front() {
                    Some((at, Order::Send(mut bytes))) => {
                        if bytes.len() > allowance {
                            self.queue.push_front((at, Order::Send(bytes.split_off(allowance))));
                        }
                        self.sent += bytes.len();
                        permit?.send(Ok(Frame::data(bytes)));
                    }
                    Some((_, Order::Cut)) => return Err("cut by the API server".into()),
                    Some((_, Order::End)) | None => return Ok(()),
                },
                frame = upstream.frame(), if reading && self.queue.len() < READ_AHEAD => {
                    reading = matches!(frame, Some(Ok(_)));
                    self.receive(frame);
                }
            }
        }
    }

    /// How late each piece is, and how many more bytes may be sent.
    fn limits(&self) -> (Duration, usize) {
        let on_body = |e: &Effect| matches!(e, Effect::DelayEvents(_) | Effect::FreezeBody { .. });
        let (mut delay, mut allowance) = (Duration::ZERO, usize::MAX);
        for (_, effect) in self.shared.state.lock().effects(self.request, on_body) {
            match effect {
                Effect::DelayEvents(more) => delay += more,
                Effect::FreezeBody { after } => {
                    allowance = allowance.min(after.saturating_sub(self.sent));
                }
                _ => {}
            }
        }
        (delay, allowance)
    }

    fn receive(&mut self, frame: Option<Result<Frame<Bytes>, hyper::Error>>) {
        let mut push = |order| self.queue.push_back((Instant::now(), order));
        match frame.map(|frame| frame.map(|frame| frame.into_data().unwrap_or_default())) {
            Some(Ok(data)) if self.by_line => {
                self.partial_line.extend_from_slice(&data);
                if let Some(end) = data.iter().rposition(|byte| *byte == b'\n') {
                    let whole = self.partial_line.len() - (data.len() - end - 1);
                    push(Order::Send(self.partial_line.split_to(whole).freeze()));
                }
            }
            Some(Ok(data)) => push(Order::Send(data)),
            Some(Err(_)) => push(Order::Cut),
            None => {
                if !self.partial_line.is_empty() {
                    push(Order::Send(self.partial_line.split().freeze()));
                }
                push(Order::End);
            }
        }
    }
}
