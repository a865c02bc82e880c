//! Resets an HTTP/2 stream whose client has stopped reading it, or never finishes its request.
//!
//! hyper does not poll a response while flow control holds it back, so a stream cannot notice this
//! by itself. Its task can: dropping the task resets that stream and leaves the connection alone.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

use crate::limits::READER_STALLED;

thread_local! {
    /// What the bodies of the task that is being polled have said.
    static CLIENTS_TURN: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Runs each stream in a task that ends when the stream stalls.
#[derive(Clone)]
pub struct Watchdog;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Watchdog {
    fn execute(&self, stream: F) {
        tokio::spawn(Guarded { stream, clients_turn: true, patience: None });
    }
}

pin_project! {
    struct Guarded<F> {
        #[pin]
        stream: F,
        clients_turn: bool,
        patience: Option<Pin<Box<Sleep>>>,
    }
}

impl<F: Future<Output = ()>> Future for Guarded<F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        CLIENTS_TURN.set(None);
        if this.stream.poll(cx).is_ready() {
            return Poll::Ready(());
        }
        if let Some(turn) = CLIENTS_TURN.get() {
            (*this.clients_turn, *this.patience) = (turn, None);
        }
        if !*this.clients_turn {
            return Poll::Pending;
        }
        this.patience.get_or_insert_with(|| Box::pin(sleep(READER_STALLED))).as_mut().poll(cx)
    }
}

/// A body that tells its task's guard whose turn it is.
pub struct Watched<B> {
    body: B,
    /// Whether it is the client's turn, given whether a poll was ready, and whether that was the end.
    clients_turn: fn(bool, bool) -> Option<bool>,
}

impl<B> Watched<B> {
    /// Once a request is whole, it is the server's turn.
    pub fn request(body: B) -> Self {
        Self { body, clients_turn: |_, ended| ended.then_some(false) }
    }

    /// Once a response has something to send, it is the client's turn to take it.
    pub fn response(body: B) -> Self {
        Self { body, clients_turn: |ready, _| Some(ready) }
    }
}

impl<B: Body + Unpin> Body for Watched<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(cx);
        if let Some(turn) = (self.clients_turn)(frame.is_ready(), matches!(frame, Poll::Ready(None))) {
            CLIENTS_TURN.set(Some(turn));
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::Bytes;
    use futures_util::{StreamExt, stream};
    use hyper_util::rt::TokioIo;
    use tonic::Status;

    use super::*;

    /// One connection, on which `/loud` never stops sending and `/quiet` never sends.
    #[tokio::test(start_paused = true)]
    async fn only_the_stream_that_is_not_read_is_reset() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let service = hyper::service::service_fn(async |request: http::Request<_>| {
            let frames = stream::repeat_with(|| Ok::<_, Status>(Frame::data(Bytes::from_static(&[0; 1000]))));
            let frames =
                frames.take(if request.uri().path() == "/loud" { usize::MAX } else { 0 }).chain(stream::pending());
            Ok::<_, Status>(http::Response::new(Watched::response(http_body_util::StreamBody::new(frames))))
        });
        tokio::spawn(hyper::server::conn::http2::Builder::new(Watchdog).serve_connection(TokioIo::new(far), service));
        let (mut client, connection) = h2::client::handshake(near).await.unwrap();
        tokio::spawn(connection);
        let mut open = |path| {
            client.send_request(http::Request::get(format!("http://test{path}")).body(()).unwrap(), false).unwrap()
        };
        let [(_loud, mut loud), (_quiet, mut quiet)] = [open("/loud"), open("/quiet")];

        let started = tokio::time::Instant::now();
        std::future::poll_fn(|cx| loud.poll_reset(cx)).await.unwrap();
        assert_eq!(started.elapsed().as_secs(), READER_STALLED.as_secs());
        let reset = std::future::poll_fn(|cx| quiet.poll_reset(cx));
        assert!(tokio::time::timeout(Duration::from_hours(1), reset).await.is_err());
    }
}
