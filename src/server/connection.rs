//! One connection: TLS if the port has it, then HTTP/2 or HTTP/1.1, within the limits.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use hyper::body::Incoming;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tower::Service as _;

use super::router::Router;
use super::socket::Unvectored;
use super::stall::{Watchdog, Watched};
use crate::grpc::{Routes, Service};
use crate::limits::{Counted, HANDSHAKE, HEADER_BYTES, PING_EVERY, PING_TIMEOUT, STREAMS_PER_CONNECTION};

/// What a stream may have in memory that its client has not taken.
const SEND_BUFFER: usize = 16 << 10;
/// HTTP/2's own first window: no request is larger.
const STREAM_WINDOW: u32 = 65_535;
/// h2 closes a connection with more unread frames than one for each 512 bytes of this, and every
/// stream may send a move at the same instant.
const CONNECTION_WINDOW: u32 = 512 * STREAMS_PER_CONNECTION;
/// Long enough for a connection past the limit to hear why.
const TURN_AWAY: Duration = Duration::from_secs(1);

pub struct Port {
    http: Builder<Watchdog>,
    tls: Option<TlsAcceptor>,
    behind: Behind,
}

enum Behind {
    Public(Box<Router>),
    Peers(Routes),
}

impl Port {
    pub fn public(router: Router, tls: Option<TlsAcceptor>) -> Arc<Self> {
        Arc::new(Self { http: http(STREAMS_PER_CONNECTION), tls, behind: Behind::Public(router.into()) })
    }

    /// One connection carries all that another node forwards.
    pub fn peers(service: &Arc<Service>, tls: TlsAcceptor) -> Arc<Self> {
        let mut http = http(i32::MAX as u32);
        // When a node's clients leave together, so do their relays.
        http.http2().max_pending_accept_reset_streams(usize::MAX).initial_connection_window_size(i32::MAX as u32);
        Arc::new(Self { http, tls: Some(tls), behind: Behind::Peers(service.peer_routes()) })
    }

    /// `crowded` is the limit that this connection is past, if it is.
    pub async fn serve(
        self: Arc<Self>,
        socket: std::net::TcpStream,
        from: IpAddr,
        crowded: Option<usize>,
        _counted: Counted,
    ) {
        // Pings find a dead HTTP/2 client, and this finds an HTTP/1.1 one.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(crate::limits::READER_STALLED));
        let Ok(socket) = socket.set_nodelay(true).and_then(|()| TcpStream::from_std(socket)) else { return };
        // Boxed, so that a plain connection is not as large as one with TLS.
        let served = match &self.tls {
            None => self.speak(socket, from, crowded).boxed(),
            Some(tls) => {
                let Ok(Ok(socket)) =
                    Box::pin(timeout(crowded.map_or(HANDSHAKE, |_| TURN_AWAY), tls.accept(socket))).await
                else {
                    return;
                };
                self.speak(socket, from, crowded).boxed()
            }
        };
        if crowded.is_some() { drop(Box::pin(timeout(TURN_AWAY, served)).await) } else { served.await }
    }

    async fn speak(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        from: IpAddr,
        crowded: Option<usize>,
    ) {
        let used = AtomicBool::new(false);
        let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
            used.store(true, Relaxed);
            self.route(request.map(|body| Body::new(Watched::request(body))), from, crowded)
                .map_ok(|response| response.map(Watched::response))
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(Unvectored(socket)), service));
        // hyper has no timeout of its own for a client that never says which HTTP it speaks.
        let mut handshake = Some(Box::pin(sleep(HANDSHAKE)));
        let served = poll_fn(|cx| {
            let over = handshake.take_if(|timer| used.load(Relaxed) || timer.poll_unpin(cx).is_ready());
            if over.is_some() && !used.load(Relaxed) {
                connection.as_mut().graceful_shutdown();
            }
            connection.poll_unpin(cx)
        });
        let _ = served.await;
    }

    fn route(
        &self,
        request: http::Request<Body>,
        from: IpAddr,
        crowded: Option<usize>,
    ) -> BoxFuture<http::Response<Body>, Infallible> {
        match &self.behind {
            Behind::Public(router) => router.route(request, from, crowded),
            Behind::Peers(routes) => routes.clone().call(request),
        }
    }
}

fn http(streams: u32) -> Builder<Watchdog> {
    let mut http = Builder::new(Watchdog);
    http.http1().timer(TokioTimer::new()).header_read_timeout(HANDSHAKE).max_buf_size(HEADER_BYTES as usize);
    http.http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_concurrent_streams(streams)
        .max_header_list_size(HEADER_BYTES)
        .max_send_buf_size(SEND_BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // A bot may well cancel a whole connection's streams at once.
        .max_pending_accept_reset_streams(STREAMS_PER_CONNECTION as usize)
        .max_local_error_reset_streams(STREAMS_PER_CONNECTION as usize)
        .keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_TIMEOUT);
    http
}
