//! What `rps bench` cannot show by itself: `cargo bench --bench scale -- [NAME...]`.
//!
//! Each part runs the real binary on loopback, at two sizes where growth is the question.

use std::convert::Infallible;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join_all, stream};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rand::{RngExt, seq::IndexedRandom};
use rps::client::bench::own_server::{OwnServer, cpu_of};
use rps::client::{Client, connect, endpoint};
use rps::game::{Ending, Entrant, Game, Header, Move, Opponent, Origin, Settings, Step};
use rps::ids::{MatchId, Player, PlayerId, wall_time};
use rps::lobby::{Lobby, Queue, Seeker};
use rps::proto::{self as pb, game_event::Kind, join_request, submit_move_request};
use rps::records::{Entry, Records};
use rps::rules::Ruleset;
use rps::seat::Seat;
use rps::store::{self, Access, Location, format::Batch};
use tokio::runtime::Builder;
use tonic::transport::{Server, server::TcpIncoming};

fn main() -> Result<()> {
    let names: Vec<_> = std::env::args().skip(1).filter(|name| name != "--bench").collect();
    match names.first().and_then(|name| name.strip_prefix("serve-")) {
        Some(bare) => serve_bare(bare == "tonic"),
        None => Builder::new_current_thread().enable_all().build()?.block_on(measure(&names)),
    }
}

async fn measure(names: &[String]) -> Result<()> {
    let wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    if wanted("unary") {
        unary().await?;
    }
    if wanted("restart") {
        restart().await?;
    }
    for size in [1_000, 10_000] {
        if wanted("spectators") {
            spectators(size).await?;
        }
        if wanted("waiting") {
            waiting(size).await?;
        }
    }
    for size in [100_000, 1_000_000].into_iter().filter(|_| wanted("reads")) {
        reads(size).await?;
    }
    Ok(())
}

async fn serve(store: &Path) -> Result<(OwnServer, Client)> {
    let mut command = OwnServer::command(env!("CARGO_BIN_EXE_rps").as_ref(), store);
    started(command.arg("--no-rate-limits").stderr(Stdio::null())).await
}

async fn started(command: &mut Command) -> Result<(OwnServer, Client)> {
    let server = OwnServer::start(command)?;
    let client = connect(&endpoint(&server.address, None)?).await?;
    Ok((server, client))
}

async fn guest(client: &Client) -> Result<Client> {
    client.with_token(&client.new_guest("").await?.token)
}

/// Seats a player, alone or with another, and gives the match's id.
async fn seat(players: &[Client]) -> Result<String> {
    let settings = Some(pb::Settings {
        first_to: 1_000,
        move_time: Duration::from_hours(1).try_into().ok(),
        ..Default::default()
    });
    let opponent = Some(if players.len() == 1 {
        join_request::Opponent::Computer(Default::default())
    } else {
        join_request::Opponent::Invite(Default::default())
    });
    let mut request = pb::JoinRequest { settings, opponent, ..Default::default() };
    for player in players {
        match player
            .game()
            .join(player.signed(request))
            .await?
            .into_inner()
            .message()
            .await?
            .and_then(|event| event.kind)
        {
            Some(Kind::MatchStarted(started)) => return Ok(started.match_id),
            Some(Kind::Waiting(waiting)) => {
                request = pb::JoinRequest {
                    opponent: Some(join_request::Opponent::InviteCode(waiting.invite_code)),
                    ..Default::default()
                }
            }
            _ => break,
        }
    }
    anyhow::bail!("no match started")
}

async fn throw(player: &Client, match_id: &str, round: u32) -> Result<()> {
    let request =
        pb::SubmitMoveRequest { match_id: match_id.into(), round, kind: Some(submit_move_request::Kind::Gesture(1)) };
    Ok(player.game().submit_move(player.signed(request)).await.map(drop)?)
}

/// The server's microseconds of CPU for each of `count` things that `work` does.
async fn cost(server: &OwnServer, count: usize, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let cpu = || cpu_of(server.child.id()).context("this needs Linux");
    let before = cpu()?;
    work.await?;
    Ok((cpu()? - before).as_secs_f64() * 1e6 / count as f64)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A unary handler that does nothing: in tonic's own server as it comes, or on one thread of plain hyper.
fn serve_bare(in_tonic: bool) -> Result<()> {
    async fn nothing<B>(request: http::Request<B>) -> Result<http::Response<tonic::body::Body>, Infallible>
    where
        B: http_body::Body<Error: Into<tower::BoxError> + Send> + Send + 'static,
    {
        let handler = tower::service_fn(async |_: tonic::Request<pb::SubmitMoveRequest>| {
            Ok(tonic::Response::new(pb::SubmitMoveResponse::default()))
        });
        Ok(tonic::server::Grpc::new(tonic_prost::ProstCodec::default()).unary(handler, request).await)
    }
    let mut runtime = if in_tonic { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    runtime.enable_all().build()?.block_on(async {
        let mut incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
        println!("listening on {}", incoming.local_addr()?);
        if in_tonic {
            return Ok(Server::builder().serve_with_incoming(tower::service_fn(nothing), incoming).await?);
        }
        while let Some(socket) = incoming.try_next().await? {
            let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http.serve_connection(TokioIo::new(socket), hyper::service::service_fn(nothing)));
        }
        Ok(())
    })
}

/// 200 players send SubmitMove in a closed loop, with no stream open.
async fn unary() -> Result<()> {
    const ROUNDS: u32 = 250;
    for connections in [200, 2] {
        let folder = tempfile::tempdir()?;
        let (rps, client) = serve(folder.path()).await?;
        let bare = async |name| anyhow::Ok(started(Command::new(std::env::current_exe()?).arg(name)).await?.0);
        let (tonic, hyper) = (bare("serve-tonic").await?, bare("serve-hyper").await?);
        let tokens = try_join_all((0..200).map(|_| client.new_guest(""))).await?;
        let players = async |server: &OwnServer| -> Result<Vec<Client>> {
            let endpoint = endpoint(&server.address, None)?;
            let links = try_join_all((0..connections).map(|_| connect(&endpoint))).await?;
            tokens.iter().zip(links.iter().cycle()).map(|(guest, link)| link.with_token(&guest.token)).collect()
        };
        let [ours, on_tonic, on_hyper] = [players(&rps).await?, players(&tonic).await?, players(&hyper).await?];
        let mut passes = Vec::new();
        for _ in 0..5 {
            let ids = try_join_all(ours.chunks(2).map(seat)).await?;
            let play = async |players: &[Client]| {
                let pairs = players.chunks(2).zip(&ids).map(async |(pair, id)| {
                    for round in 1..=ROUNDS {
                        try_join_all(pair.iter().map(|player| throw(player, id, round))).await?;
                    }
                    anyhow::Ok(())
                });
                try_join_all(pairs).await.map(drop)
            };
            let calls = 200 * ROUNDS as usize;
            passes.push([
                cost(&rps, calls, play(&ours)).await?,
                cost(&tonic, calls, play(&on_tonic)).await?,
                cost(&hyper, calls, play(&on_hyper)).await?,
            ]);
        }
        let [ours, tonic, hyper] = [0, 1, 2].map(|server| median(passes.iter().map(|pass| pass[server]).collect()));
        let [to_tonic, to_hyper] =
            [1, 2].map(|server| median(passes.iter().map(|pass| pass[0] / pass[server]).collect()));
        println!(
            "unary, {connections} connections: a move {ours:.1} µs; {to_tonic:.2} of tonic's {tonic:.1}, {to_hyper:.2} of hyper's {hyper:.1}"
        );
    }
    Ok(())
}

async fn restart() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (server, client) = serve(folder.path()).await?;
    let one_match = async |_| {
        let players = [guest(&client).await?, guest(&client).await?];
        let id = seat(&players).await?;
        for (turn, player) in players.iter().cycle().take(5).enumerate() {
            throw(player, &id, turn as u32 / 2 + 1).await?;
        }
        anyhow::Ok(id)
    };
    let ids: Vec<_> = stream::iter(0..100_000).map(one_match).buffer_unordered(400).try_collect().await?;
    // Until then the server is still filing its guests.
    tokio::time::sleep(Duration::from_secs(30)).await;
    let idle = cost(&server, 10, tokio::time::sleep(Duration::from_secs(10)).map(Ok)).await?;
    drop(server);
    let start = Instant::now();
    let (server, client) = serve(folder.path()).await?;
    let last =
        client.game().get_match(pb::GetMatchRequest { match_id: ids[ids.len() - 1].clone() }).await?.into_inner();
    ensure!(last.sequence == 11, "a move was lost");
    let (seconds, mib) = (start.elapsed().as_secs_f64(), server.resident_mib().unwrap_or_default());
    println!(
        "restart, 100000 live matches: serving after {seconds:.2} s in {mib:.0} MiB; idle, {:.3}% of a core",
        idle / 1e4
    );
    Ok(())
}

async fn spectators(count: usize) -> Result<()> {
    const ROUNDS: u32 = 50;
    let folder = tempfile::tempdir()?;
    let (server, client) = serve(folder.path()).await?;
    let player = [guest(&client).await?];
    let (id, endpoint) = (seat(&player).await?, endpoint(&server.address, None)?);
    let links = try_join_all((0..count / 100).map(|_| connect(&endpoint))).await?;
    let watch =
        async |link: &Client| link.game().watch(pb::WatchRequest { match_id: id.clone(), after_sequence: None }).await;
    let mut streams = try_join_all(links.iter().cycle().take(count).map(watch)).await?;
    let play = async {
        for round in 1..=ROUNDS {
            throw(&player[0], &id, round).await?;
            for stream in &mut streams {
                while stream.get_mut().message().await?.context("a stream ended")?.sequence < 2 + 3 * round {}
            }
        }
        Ok(())
    };
    println!("spectators, {count}: {:.2} µs each a round", cost(&server, count * ROUNDS as usize, play).await?);
    Ok(())
}

/// Players only stay in a rated queue while their ratings are far apart, which no real ratings are
/// at this size. So the queue is timed by itself, and the service with as many waiting in queues of their own.
async fn waiting(count: usize) -> Result<()> {
    let (mut lobby, now) = (Lobby::default(), Instant::now());
    let seekers = (0..count).map(|number| Seeker {
        entrant: stranger(),
        queue: Queue::Rated(Ruleset::Classic),
        rating: number as i32 * 1_000,
        since: now,
    });
    let seekers: Vec<_> = seekers.collect();
    seekers.iter().for_each(|seeker| _ = lobby.enter(seeker.clone(), ()));
    let start = Instant::now();
    ensure!(seekers.iter().cycle().take(1_000_000).all(|seeker| lobby.opponent_for(seeker, now).is_none()));
    let look = start.elapsed().as_secs_f64();

    let folder = tempfile::tempdir()?;
    let (server, client) = serve(folder.path()).await?;
    let players: Vec<_> = stream::iter(0..count).map(|_| guest(&client)).buffered(200).try_collect().await?;
    let mut costs = Vec::new();
    for rated in [false, true] {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let join = async |(player, number): (&Client, u32)| {
            let settings = (!rated).then(|| pb::Settings { max_rounds: number, ..Default::default() });
            let opponent = Some(join_request::Opponent::Quick(pb::QuickMatch { rated, ..Default::default() }));
            player.game().join(player.signed(pb::JoinRequest { settings, opponent, ..Default::default() })).await
        };
        let mut streams = Vec::new();
        let joins = async {
            streams = stream::iter(players.iter().zip(1..)).map(join).buffered(200).try_collect().await?;
            Ok(())
        };
        costs.push(cost(&server, count, joins).await?);
    }
    println!(
        "waiting, {count}: a look at the rated queue {look:.2} µs; a join that waits {:.1} µs; a rated join {:.1} µs",
        costs[0], costs[1]
    );
    Ok(())
}

fn stranger() -> Entrant {
    Entrant { player: Player { id: PlayerId::login(&rand::random()), name: "Nimble Ferret".into() }, request_id: None }
}

/// Rated matches between players who have 40 each, entered by the code that a server uses.
async fn reads(count: usize) -> Result<()> {
    let (folder, rng) = (tempfile::tempdir()?, &mut rand::rng());
    let store = Location::Folder(folder.path().into()).open(Access::Write).await?;
    let auth = rps::auth::Auth::new(&store::secret(&*store, rng).await?, Default::default(), None);
    let guests = (0..count / 20).map(|_| auth.new_guest("", wall_time(), rng)).collect::<Result<Vec<_>, _>>()?;
    let (lease, mut ids) = (store.acquire(0, 0, "self").await?.context("no lease")?, Vec::new());
    for position in 1..=count as u64 / 10_000 {
        let entries = (0..10_000).map(|_| {
            let created = wall_time() - (count - ids.len()) as u64 * 10_000;
            let [one, two] =
                guests.sample_array(rng)?.map(|(player, _): (Player, String)| Entrant { player, request_id: None });
            let (id, settings) = (MatchId::new(0, created, rng), Settings::rated(Ruleset::Classic));
            let mut game = Game::new(
                Header { id, created, settings, origin: Origin::Rated, one, two: Opponent::Player(two) },
                Duration::MAX / 2,
            );
            while game.judge_ending(Duration::ZERO).is_none() {
                for seat in Seat::BOTH {
                    game.apply(
                        Step::Move(seat, Move::Gesture(Ruleset::Classic.numbered(rng.random_range(1..=3))?)),
                        Duration::ZERO,
                    )?;
                }
            }
            game.apply(Step::End(Ending::Score(game.score().leader()?), created + 5_000), Duration::ZERO)?;
            ids.push(id);
            Some((position, Entry::Ended(game.into())))
        });
        let entries: Vec<_> = entries.collect::<Option<_>>().context("a match went wrong")?;
        store.append(lease, position, Batch::with_capacity(0).finish(Duration::ZERO), 0..0).await?;
        Records::new(store.clone()).settle(0, &entries).await?;
    }
    while store.catch_up().await? {}
    store.release(lease, false).await?;
    drop(store);
    let bytes = folder.path().join("records.db").metadata()?.len() as usize / count;

    let (_server, client) = serve(folder.path()).await?;
    let mut times = [const { Vec::new() }; 4];
    for _ in 0..3_000 {
        let (id, (player, token)) = ids.choose(rng).zip(guests.choose(rng)).context("nothing is stored")?;
        let (own, mut clock) = (client.with_token(token)?, Instant::now());
        let mut lap =
            |call: usize| times[call].push(std::mem::replace(&mut clock, Instant::now()).elapsed().as_secs_f64() * 1e6);
        client.game().get_match(pb::GetMatchRequest { match_id: id.to_string() }).await?;
        lap(0);
        own.game().list_matches(own.signed(pb::ListMatchesRequest { page_size: 20, ..Default::default() })).await?;
        lap(1);
        client.players().get_profile(pb::GetProfileRequest { player_id: player.id.to_string() }).await?;
        lap(2);
        ensure!(
            client.players().list_leaders(pb::ListLeadersRequest::default()).await?.into_inner().leaders.len() == 50
        );
        lap(3);
    }
    let [get, list, profile, leaders] = times.map(median);
    println!(
        "reads, {count} matches of {bytes} bytes: GetMatch {get:.0} µs, ListMatches {list:.0}, GetProfile {profile:.0}, ListLeaders {leaders:.0}"
    );
    Ok(())
}
