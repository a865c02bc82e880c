//! The services: requests in, each viewer's events out, and forwarding to a match's own node.

mod calls;
mod feed;
mod game;
mod listing;
mod parse;
mod peers;
mod players;
mod render;
mod search;
mod session;
mod status;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::task::{Context, Poll};

use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::{Request, Response, Status};

use crate::auth::{Auth, Identity};
use crate::ids::{Player, PlayerId};
use crate::limits::{Census, Censuses, Counted, Payer, REQUEST_BYTES, Rates};
use crate::node::Node;
use crate::proto::game_service_server::GameServiceServer;
use crate::proto::peer::peer_service_server::PeerServiceServer;
use crate::proto::player_service_server::PlayerServiceServer;
use crate::refusal::{Reason, Refusal, Result};
use crate::timer::Timers;

pub use peers::Dial;
use peers::Peers;

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    pub node: Arc<Node>,
    auth: Auth,
    rates: Rates,
    peers: Peers,
    timers: Timers,
    pub streams: Census,
    /// Each player's streams past the node's limit.
    returning: Censuses<PlayerId>,
    /// The seats and waits of each address's guests, since a limit for each guest limits nobody.
    guest_seats: Censuses<Payer>,
}

/// Where a request came from, as its listener knows it. A request without one is from this process.
#[derive(Clone, Copy)]
pub enum Source {
    Client(IpAddr),
    /// Another node, which has checked the caller.
    Peer,
}

#[derive(Clone)]
struct Caller {
    identity: Option<Identity>,
    source: Source,
}

impl Caller {
    fn id(&self) -> Option<PlayerId> {
        self.identity.as_ref().map(|identity| identity.player.id)
    }

    fn player(&self) -> Result<&Player> {
        let missing = || Reason::BadToken.because("this needs the header `authorization: Bearer TOKEN`");
        self.identity.as_ref().map(|identity| &identity.player).ok_or_else(missing)
    }

    fn is_forwarded(&self) -> bool {
        matches!(self.source, Source::Peer)
    }

    /// `None` if another node has done the counting.
    fn address(&self) -> Option<Payer> {
        match self.source {
            Source::Client(address) => Some(Payer::address(address)),
            Source::Peer => None,
        }
    }
}

impl Service {
    pub fn new(node: Arc<Node>, auth: Auth, dial: Dial) -> Arc<Self> {
        let rates = Rates::new(&node.world.limits);
        Arc::new(Self {
            node,
            auth,
            rates,
            peers: Peers::new(dial),
            timers: Timers::start(),
            streams: Census::default(),
            returning: Censuses::default(),
            guest_seats: Censuses::default(),
        })
    }

    pub fn routes(self: &Arc<Self>) -> Routes {
        Routes { service: self.clone(), source: None }
    }

    /// For the peers' own port.
    pub fn peer_routes(self: &Arc<Self>) -> Routes {
        Routes { service: self.clone(), source: Some(Source::Peer) }
    }

    pub fn status(&self, refusal: Refusal) -> Status {
        self.count(&refusal);
        refusal.into()
    }

    fn count(&self, refusal: &Refusal) {
        self.node.world.metrics.refusals.get_or_create(&[("reason", refusal.reason.name())]).inc();
    }

    /// Identifies the caller, and turns what the handler gives into a reply.
    fn answer<In, Out, F: Future<Output = Result<Out>>>(
        &self,
        request: Request<In>,
        handle: impl FnOnce(Caller, In) -> F,
    ) -> impl Future<Output = Reply<Out>> {
        // Taken apart here, so that the headers do not weigh on the future.
        let source = request.extensions().get().copied().unwrap_or(Source::Client(Ipv4Addr::LOCALHOST.into()));
        let name = if matches!(source, Source::Peer) { peers::PLAYER_HEADER } else { "authorization" };
        let (header, message) = (request.metadata().as_ref().get(name).cloned(), request.into_inner());
        async move {
            let identity = match (source, header) {
                (_, None) => None,
                (Source::Peer, Some(header)) => peers::identity(header.as_bytes()),
                (_, Some(header)) => {
                    Some(self.auth.identify(header.as_bytes()).await.map_err(|refusal| self.status(refusal))?)
                }
            };
            handle(Caller { identity, source }, message)
                .await
                .map(Response::new)
                .map_err(|refusal| self.status(refusal))
        }
    }

    /// Forgets what is no longer needed. Call it now and then.
    pub fn tidy(&self) {
        self.returning.tidy();
        self.guest_seats.tidy();
        self.rates.tidy();
        self.node.tidy();
    }

    /// On a full node a player may still have two streams for each live match: a dead one and a new one.
    fn admit_stream(&self, caller: &Caller) -> Result<(Counted, Option<Counted>)> {
        let most = self.node.world.limits.max_streams;
        if self.streams.count() < most {
            return Ok((self.streams.add(), None));
        }
        let own_room =
            caller.id().and_then(|player| self.returning.add_within(player, 2 * self.node.live_count(player)));
        let own_room = own_room.ok_or_else(|| Refusal::limit("streams per node", most))?;
        Ok((self.streams.add(), Some(own_room)))
    }

    /// `None` for a caller whose seats are not counted by address.
    fn admit_seat(&self, caller: &Caller) -> Result<Option<Counted>> {
        let limits = &self.node.world.limits;
        let counted =
            caller.address().filter(|_| !limits.no_rate_limits && caller.id().is_some_and(|player| player.is_guest()));
        let most = limits.max_matches_per_address;
        let seat = |address| {
            self.guest_seats
                .add_within(address, most)
                .ok_or_else(|| Refusal::limit("guests' live matches per address", most))
        };
        counted.map(seat).transpose()
    }

    fn charge_read(&self, caller: &Caller) -> Result<()> {
        let payer = caller.address().map(|address| caller.id().map_or(address, Payer::Player));
        payer.map_or(Ok(()), |payer| self.rates.reads.charge(payer))
    }
}

/// The services as one, by the path of each request.
#[derive(Clone)]
pub struct Routes {
    service: Arc<Service>,
    source: Option<Source>,
}

impl tower::Service<http::Request<Body>> for Routes {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        let service = self.service.clone();
        if let Some(source) = self.source {
            request.extensions_mut().insert(source);
        }
        match request.uri().path().split('/').nth(1) {
            Some("rps.v1.PlayerService") => {
                PlayerServiceServer::from_arc(service).max_decoding_message_size(REQUEST_BYTES).call(request)
            }
            Some("rps.peer.v1.PeerService") if self.source.is_some() => {
                PeerServiceServer::from_arc(service).call(request)
            }
            // It answers UNIMPLEMENTED to any other path.
            _ => GameServiceServer::from_arc(service).max_decoding_message_size(REQUEST_BYTES).call(request),
        }
    }
}
