//! `rps bench`: a load generator that checks every result.

mod options;
pub mod own_server;
mod player;
mod report;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hdrhistogram::Histogram;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Endpoint;
use tonic_types::StatusExt;
use tower::{Layer, ServiceExt};

use super::{Client, connect, endpoint, explain};
use crate::proto as pb;
use crate::timer::Timers;
pub use options::Options;
use options::{Opponent, Via};
use own_server::OwnServer;
use player::{Counts, Player, Role, spectate};
pub use report::Report;

/// How many sign in and look for a seat at once.
const ARRIVING: usize = 256;
const WARM_UP: Duration = Duration::from_millis(500);

pub async fn bench(mut options: Options) -> Result<Report> {
    options.check()?;
    rlimit::increase_nofile_limit(u64::MAX)?;
    let (interrupted, folder) = (interruption()?, tempfile::tempdir()?);
    let server = options.server.is_none().then(|| start_server(&mut options, folder.path())).transpose()?;
    let endpoint = endpoint(options.server.as_deref().unwrap_or_default(), options.ca_cert.as_deref())?;
    ensure!(options.via != Via::Web || endpoint.uri().scheme_str() == Some("http"), "--via web does not speak TLS");

    let latency = Histogram::new_with_bounds(1, 3_600_000_000, 3)?;
    let counts = Rc::new(RefCell::new(Counts { seated: 0, rounds: 0, matches: 0, moves: 0, latency }));
    let style = ProgressStyle::with_template("{bar:24} {percent:>3}%  {msg}")?;
    let progress = ProgressBar::new(1).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let run = Run { options: Rc::new(options), counts, progress, tasks: JoinSet::new() };
    let players = LocalSet::new();
    tokio::select! {
        report = players.run_until(run.measure(&endpoint, server.as_ref())) => report.context("the benchmark stopped"),
        () = interrupted => bail!("interrupted"),
    }
}

/// Dying of a signal would leave the benchmark's own server running.
#[cfg(unix)]
fn interruption() -> Result<impl Future<Output = ()>> {
    use std::io::IsTerminal;
    use tokio::signal::unix::{SignalKind, signal};
    // Under `nohup` there is no terminal, and a hang-up must stay ignored.
    let hang_up = std::io::stderr().is_terminal().then(SignalKind::hangup);
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hang_up);
    let mut signals = kinds.map(signal).collect::<Result<Vec<_>, _>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

#[cfg(not(unix))]
fn interruption() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

fn start_server(options: &mut Options, folder: &Path) -> Result<OwnServer> {
    let store = options.store.clone().map_or_else(|| folder.join("store").into_os_string(), Into::into);
    let mut command = OwnServer::command(&std::env::current_exe()?, store);
    let most = (options.players + options.spectators).max(200_000).to_string();
    command.args(["--no-rate-limits", "--max-matches", &most, "--max-spectators", &most, "--max-streams", "4000000"]);
    if let Some(file) = &options.jwt_secret_file {
        command.arg("--jwt-secret-file").arg(file);
    }
    if options.tls {
        let (made, chain, key) = (
            rcgen::generate_simple_self_signed(["127.0.0.1".into()])?,
            folder.join("cert.pem"),
            folder.join("key.pem"),
        );
        std::fs::write(&chain, made.cert.pem())?;
        std::fs::write(&key, made.signing_key.serialize_pem())?;
        command.arg("--tls-cert").arg(&chain).arg("--tls-key").arg(key);
        options.ca_cert = Some(chain);
    }
    let log = folder.join("log");
    let server = OwnServer::start(command.stderr(std::fs::File::create(&log)?));
    let said = || std::fs::read_to_string(log).unwrap_or_default().trim().trim_start_matches("rps: ").to_owned();
    let server = server.with_context(said)?;
    options.server = Some(format!("{}://{}", if options.tls { "https" } else { "http" }, server.address));
    Ok(server)
}

struct Run {
    options: Rc<Options>,
    counts: Rc<RefCell<Counts>>,
    progress: ProgressBar,
    tasks: JoinSet<Result<()>>,
}

impl Run {
    async fn measure(mut self, endpoint: &Endpoint, server: Option<&OwnServer>) -> Result<Report> {
        let (go, started) = watch::channel(false);
        self.seat_everyone(endpoint, &started).await?;
        go.send_replace(true);
        self.progress.set_position(0);
        self.progress.set_message("warming up");
        self.watch_for(WARM_UP).await?;

        let counts = self.counts.clone();
        counts.replace_with(|old| Counts {
            seated: old.seated,
            rounds: 0,
            matches: 0,
            moves: 0,
            latency: Histogram::new_from(&old.latency),
        });
        let (start, cpu, duration) = (Instant::now(), server.and_then(OwnServer::cpu), self.options.duration);
        self.progress.set_length(duration.as_millis() as u64);
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            self.watch_for(left.min(Duration::from_millis(200))).await?;
            self.progress.set_position(start.elapsed().as_millis() as u64);
            self.progress
                .set_message(format!("{:.0} rounds/s", counts.borrow().rounds as f64 / start.elapsed().as_secs_f64()));
        }
        let cpu = server.and_then(OwnServer::cpu).zip(cpu).map(|(after, before)| after.saturating_sub(before));
        let counts = counts.borrow();
        ensure!(counts.rounds > 0, "no round finished: measure for longer");
        Ok(Report::new(&self.options, &counts, start.elapsed(), cpu, server.and_then(OwnServer::resident_mib)))
    }

    async fn seat_everyone(&mut self, endpoint: &Endpoint, go: &watch::Receiver<bool>) -> Result<()> {
        let (options, arriving) = (self.options.clone(), Arc::new(Semaphore::new(ARRIVING)));
        let secret = options.jwt_secret_file.as_ref().map(std::fs::read).transpose().context("--jwt-secret-file")?;
        let ((announce, announced), mut invited) = (watch::channel(String::new()), None);
        let timers = Rc::new(Timers::start());
        let (everyone, mut connection) = (options.players + options.spectators, None);
        self.progress.set_length(everyone.into());
        self.progress.set_message("seating the players");
        for number in 0..everyone {
            let permit = tokio::select! {
                permit = arriving.clone().acquire_owned() => permit?,
                Some(stopped) = self.tasks.join_next() => return stopped?,
            };
            self.progress.set_position(number.into());
            let client: Client =
                match connection.filter(|_| number % options.per_connection != 0 && options.via != Via::Web) {
                    Some(shared) => shared,
                    None if options.via == Via::Web => web_client(endpoint),
                    None => connect(endpoint).await?,
                };
            connection = Some(client.clone());
            if number >= options.players {
                self.tasks.spawn_local(spectate(client, announced.clone(), self.counts.clone(), permit));
                continue;
            }
            let role = match invited.take() {
                Some(codes) => Role::Invited(codes),
                None if options.opponent == Opponent::Invite => {
                    let (friend, codes) = mpsc::channel(1);
                    invited = Some(codes);
                    Role::Inviter(friend)
                }
                None => Role::Seeker,
            };
            let jwt = secret.as_ref().map(|secret| login(secret.trim_ascii(), number)).transpose()?;
            let (options, counts, announce, go) =
                (options.clone(), self.counts.clone(), (number == 0).then(|| announce.clone()), go.clone());
            let timers = timers.clone();
            self.tasks.spawn_local(async move {
                let token = match jwt {
                    Some(jwt) => jwt,
                    None => Box::pin(client.new_guest("")).await.map_err(explain_sign_in)?.token,
                };
                Player { options, counts, timers, client: client.with_token(&token)?, role, announce, go }
                    .run(permit)
                    .await
            });
        }
        let patience = Instant::now() + Duration::from_secs(60);
        while self.counts.borrow().seated < everyone {
            ensure!(Instant::now() < patience, "some players found no opponent");
            self.watch_for(Duration::from_millis(20)).await?;
        }
        Ok(())
    }

    /// Players stop only when something is wrong.
    async fn watch_for(&mut self, time: Duration) -> Result<()> {
        tokio::select! {
            () = sleep(time) => Ok(()),
            Some(stopped) = self.tasks.join_next() => stopped?,
        }
    }
}

fn explain_sign_in(status: Status) -> anyhow::Error {
    match status.get_details_retry_info() {
        Some(_) => anyhow!("{}. Start the server with --no-rate-limits", explain(status)),
        None => explain(status),
    }
}

fn login(secret: &[u8], number: u32) -> Result<String> {
    let claims =
        serde_json::json!({ "sub": format!("bench-{number}"), "exp": jsonwebtoken::get_current_timestamp() + 86_400 });
    Ok(jsonwebtoken::encode(
        &jsonwebtoken::Header::default(),
        &claims,
        &jsonwebtoken::EncodingKey::from_secret(secret)?,
    )?)
}

/// gRPC-Web on HTTP/1.1, as a browser speaks it.
pub fn web_client(endpoint: &Endpoint) -> Client {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector);
    let origin = endpoint.uri().clone().into_parts();
    let (scheme, authority) = (origin.scheme, origin.authority);
    let web = tonic_web::GrpcWebClientLayer::new().layer(http).map_request(move |mut request: http::Request<Body>| {
        let mut uri = request.uri().clone().into_parts();
        (uri.scheme, uri.authority) = (scheme.clone(), authority.clone());
        *request.uri_mut() = http::Uri::from_parts(uri).unwrap_or_default();
        request
    });
    Client::new(pb::link(web.map_response(|response| response.map(Body::new))))
}
