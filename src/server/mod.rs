//! The process around the service: its ports, threads, signals and shutdown.

mod connection;
mod listener;
mod options;
mod page;
mod peer_port;
mod router;
mod socket;
mod stall;
mod tls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::arena::World;
use crate::auth::{Auth, Guests, Logins};
use crate::grpc::{Dial, Service};
use crate::limits::{Census, Limits, RESERVED_DESCRIPTORS, SHUTDOWN};
use crate::node::{Keeper, Node};
use crate::proto::{self, Link};
use crate::store::{self, Access, Location, Memory};

use connection::Port;
use listener::Workers;
pub use options::{LogFormat, Options};
use peer_port::PeerPort;
use router::Router;
pub use tls::Certificate;

/// Without a limit, a store in memory would only grow.
const KEEP_IN_MEMORY: Duration = Duration::from_hours(1);

pub struct Server {
    pub address: SocketAddr,
    pub certificate: Option<Arc<Certificate>>,
    service: Arc<Service>,
    keeper: Keeper,
    keep_matches: Option<Duration>,
    tasks: JoinSet<Infallible>,
}

impl Server {
    /// Checks every option, opens the store and replays it. Once this returns, calls are answered.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let certificate = options.tls_cert.clone().zip(options.tls_key.clone());
        let certificate = certificate.map(|(chain, key)| Certificate::load(chain, key)).transpose()?;
        let logins = options.logins.load().await?;
        ensure!(
            logins.is_some() || options.guests != Guests::Off,
            "--guests off needs --jwt-secret-file or --jwks, or nobody could play"
        );
        let clustered = matches!(options.store, Location::Postgres(_));
        ensure!(
            clustered || options.peer_listen.is_none() && options.advertise.is_none(),
            "--peer-listen and --advertise need a postgres:// store"
        );
        let public = listener::bind("--listen", &options.listen).await?;
        let metrics = match &options.metrics_listen {
            Some(address) => Some(listener::bind("--metrics-listen", address).await?),
            None => None,
        };
        let address = public.local_addr()?;
        let descriptors = rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the descriptor limit")?;
        let most = options.limits.max_connections.min(descriptors.saturating_sub(RESERVED_DESCRIPTORS).max(1) as usize);

        let store = options.store.open(Access::Write).await?;
        let secret = store::secret(&*store, &mut rand::rng()).await?;
        let peers =
            if clustered { Some(PeerPort::bind(&options, address.ip(), &*store, &secret).await?) } else { None };
        let (name, dial) =
            peers.as_ref().map_or_else(|| ("self".into(), no_peers()), |peers| (peers.address.clone(), peers.dial()));
        let (service, keeper) =
            serve(World::new(store, options.limits.clone()), name, &secret, options.guests, logins, dial).await?;

        let (workers, mut tasks, connections) = (Workers::start()?, JoinSet::new(), Census::default());
        let router = Router::new(&service, &options, &mut tasks).await?;
        let tls = certificate.as_ref().map(|certificate| certificate.acceptor()).transpose()?;
        tasks.spawn(workers.clone().accept(public, Port::public(router, tls), connections.clone(), most));
        if let Some(peers) = peers {
            let port = Port::peers(&service, peers.acceptor);
            tasks.spawn(workers.accept(peers.listener, port, Census::default(), usize::MAX));
        }
        if let Some(metrics) = metrics {
            tracing::info!(address = %metrics.local_addr()?, "serving metrics");
            tasks.spawn(serve_metrics(metrics, service.clone(), connections));
        }
        let tidied = service.clone();
        tasks.spawn(async move {
            loop {
                sleep(Duration::from_secs(30)).await;
                // It looks at every recent caller, which no player should wait for.
                let tidied = tidied.clone();
                let _ = spawn_blocking(move || tidied.tidy()).await;
            }
        });
        let keep_matches = options.keep_matches.or(matches!(options.store, Location::Memory).then_some(KEEP_IN_MEMORY));
        Ok(Self { address, certificate, service, keeper, keep_matches, tasks })
    }

    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let Self { service, keeper, keep_matches, tasks: _tasks, .. } = self;
        let keeper = tokio::spawn(keeper.run(keep_matches));
        shutdown.await;
        tracing::info!("shutting down");
        service.node.closing.cancel();
        // Everything that was told is stored already, so only courtesy is cut short here.
        let _ = timeout(SHUTDOWN, async {
            let _ = keeper.await;
            loop {
                let ended = service.streams.count() == 0;
                // This also lets the connections write the streams' last words.
                sleep(Duration::from_millis(20)).await;
                if ended {
                    break;
                }
            }
        })
        .await;
    }
}

/// A server inside this process, with no port and no files, for as long as the runtime lives.
pub async fn in_memory() -> anyhow::Result<Link> {
    embed(World::new(Arc::new(Memory::default()), Limits { no_rate_limits: true, ..Limits::default() })).await
}

pub async fn embed(world: World) -> anyhow::Result<Link> {
    let (service, keeper) = serve(world, "self".into(), &rand::random(), Guests::default(), None, no_peers()).await?;
    tokio::spawn(keeper.run(Some(KEEP_IN_MEMORY)));
    Ok(proto::link(service.routes()))
}

async fn serve(
    world: World,
    address: Arc<str>,
    secret: &[u8; 32],
    guests: Guests,
    logins: Option<Logins>,
    dial: Dial,
) -> store::Result<(Arc<Service>, Keeper)> {
    let node = Node::new(world, address);
    Ok((Service::new(node.clone(), Auth::new(secret, guests, logins), dial), Keeper::start(node).await?))
}

fn no_peers() -> Dial {
    Box::new(|_| Link::new(tower::service_fn(async |_| Err(tonic::Status::unavailable("this node is alone")))))
}

async fn serve_metrics(listener: TcpListener, service: Arc<Service>, connections: Census) -> Infallible {
    let scrape = hyper::service::service_fn(move |_| {
        let (metrics, load) = (&service.node.world.metrics, service.node.load());
        metrics.connections.set(connections.count() as i64);
        metrics.streams.set(service.streams.count() as i64);
        metrics.waiting_players.set(service.node.waiting() as i64);
        metrics.live_matches.set(load.live as i64);
        metrics.unsettled.set(load.unsettled as i64);
        let response = http::Response::builder()
            .header("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8");
        std::future::ready(response.body(metrics.text()))
    });
    loop {
        let (socket, _) = listener::next(&listener).await;
        let mut http = hyper::server::conn::http1::Builder::new();
        tokio::spawn(
            http.timer(hyper_util::rt::TokioTimer::new())
                .serve_connection(hyper_util::rt::TokioIo::new(socket), scrape.clone()),
        );
    }
}
