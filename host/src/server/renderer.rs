//! Bounds the work and the memory that status requests can take. Probes do not pass through here.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{StatusCode, header};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Source;

/// Requests that may be waiting or rendering. Well under the port's limit of connections.
const ADMITTED: usize = 64;

/// Answers that clients have yet to read may hold this much in all.
const UNREAD_BYTES: u32 = 32 << 20;

pub struct Answer {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

/// Renders one answer at a time, off the runtime's threads.
pub struct Renderer {
    source: Arc<dyn Source>,
    admitted: Semaphore,
    turn: Arc<Semaphore>,
    unread: Arc<Semaphore>,
}

/// A body that counts against [`UNREAD_BYTES`] until it has been sent.
struct Unread {
    body: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl Renderer {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self {
            source,
            admitted: Semaphore::new(ADMITTED),
            turn: Arc::new(Semaphore::new(1)),
            unread: Arc::new(Semaphore::new(UNREAD_BYTES as usize)),
        }
    }

    pub async fn answer(
        &self,
        render: impl FnOnce(&dyn Source) -> Answer + Send + 'static,
    ) -> Response {
        let Ok(_admitted) = self.admitted.try_acquire() else { return busy() };
        let turn = self.turn.clone().acquire_owned().await.expect("the semaphore is never closed");
        let source = self.source.clone();
        // The turn goes with the work, which carries on if the client hangs up.
        let rendering = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            render(&*source)
        });
        let Ok(Answer { status, content_type, body }) = rendering.await else {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        };
        let size = u32::try_from(body.len()).unwrap_or(u32::MAX).min(UNREAD_BYTES);
        let Ok(_room) = self.unread.clone().try_acquire_many_owned(size) else { return busy() };
        let body = Bytes::from_owner(Unread { body, _room });
        (status, [(header::CONTENT_TYPE, content_type)], body).into_response()
    }
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

fn busy() -> Response {
    let message = "too many status requests at once; try again\n";
    (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], message).into_response()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;
    use crate::server::examples::{Fixed, healthy};

    fn zeros(size: usize) -> Answer {
        Answer { status: StatusCode::OK, content_type: "text/plain", body: vec![0; size] }
    }

    #[tokio::test]
    async fn requests_past_the_queue_are_told_to_retry() {
        let renderer = Renderer::new(Arc::new(Fixed(healthy())));
        let (release, held) = mpsc::channel::<()>();
        let mut waiting = vec![renderer.answer(move |_| zeros(held.iter().count())).boxed()];
        waiting.extend((1..ADMITTED).map(|_| renderer.answer(|_| zeros(1)).boxed()));
        assert!(waiting.iter_mut().all(|answer| answer.now_or_never().is_none()));

        assert_eq!(renderer.answer(|_| zeros(1)).await.headers()[header::RETRY_AFTER], "1");
        drop(release);
        for answer in waiting {
            assert_eq!(answer.await.status(), StatusCode::OK);
        }
    }

    #[tokio::test]
    async fn unread_answers_share_a_budget() {
        let renderer = Renderer::new(Arc::new(Fixed(healthy())));
        let unread = renderer.answer(|_| zeros(UNREAD_BYTES as usize + 1)).await;
        assert_eq!(unread.status(), StatusCode::OK);
        assert_eq!(renderer.answer(|_| zeros(1)).await.status(), StatusCode::SERVICE_UNAVAILABLE);
        drop(unread);
        assert_eq!(renderer.answer(|_| zeros(1)).await.status(), StatusCode::OK);
    }
}
