//! Resets an HTTP/2 stream whose client has stopped reading it, or never finishes its request.
//!
//! hyper does not poll a response while flow control holds it back, so a stream cannot notice this
//! by itself. Its task can: dropping the task resets that stream and leaves the connection alone.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};
use tonic::Status;
use tonic::body::Body;

use crate::limits::READER_STALLED;

thread_local! {
    /// What the response of the task that is being polled did: whether it had something to send.
    static OFFERED: Cell<Option<bool>> = const { Cell::new(None) };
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
        OFFERED.set(None);
        if this.stream.poll(cx).is_ready() {
            return Poll::Ready(());
        }
        if let Some(offered) = OFFERED.get() {
            (*this.clients_turn, *this.patience) = (offered, None);
        }
        if !*this.clients_turn {
            return Poll::Pending;
        }
        this.patience.get_or_insert_with(|| Box::pin(sleep(READER_STALLED))).as_mut().poll(cx)
    }
}

/// A response that tells its task's guard when it is polled.
pub struct Watched(Body);

impl Watched {
    pub fn new(body: Body) -> Self {
        Self(body)
    }
}

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = Pin::new(&mut self.0).poll_frame(cx);
        OFFERED.set(Some(frame.is_ready()));
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::{StreamExt, stream};
    use hyper_util::rt::TokioIo;

    use super::*;

    /// One connection, on which `/loud` never stops sending and `/quiet` never sends.
    #[tokio::test(start_paused = true)]
    async fn only_the_stream_that_is_not_read_is_reset() {
        let (near, far) = tokio::io::duplex(1 << 16);
        let service = hyper::service::service_fn(async |request: http::Request<_>| {
            let frames = stream::repeat_with(|| Ok::<_, Status>(Frame::data(Bytes::from_static(&[0; 1000]))));
            let frames =
                frames.take(if request.uri().path() == "/loud" { usize::MAX } else { 0 }).chain(stream::pending());
            Ok::<_, Status>(http::Response::new(Watched(Body::new(http_body_util::StreamBody::new(frames)))))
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
