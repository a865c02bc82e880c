//! Players who do everything that the contract allows, at random, and retry as it tells them to.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use rps::client::audit::Audit;
use rps::client::{Client, is_worth_retrying, reason};
use rps::proto::{self as pb, Link, command, join_request::Opponent, submit_move_request::Kind as Sent};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::history::{Findings, History};
use crate::rig::*;

/// Marks the matches that began as invitations, whose second player came later than their creation.
pub const INVITED_ROUNDS: u32 = 6;
const MOVE_TIME: f64 = 25.0;

/// The nodes that a client may call, as a load balancer would list them.
pub type Fronts = Arc<Mutex<Vec<Link>>>;

pub struct Crowd {
    shared: Arc<Shared>,
    players: Vec<Player>,
    tasks: JoinSet<()>,
}

struct Shared {
    fronts: Fronts,
    history: Mutex<History>,
    codes: Mutex<Vec<String>>,
    stop: CancellationToken,
    /// The longest that a player thinks.
    pace: Duration,
    /// Whether players sometimes let the clock run out, which takes long on a real one.
    dawdling: bool,
}

impl Crowd {
    pub async fn gather(fronts: Fronts, size: usize, seed: u64, pace: Duration, dawdling: bool) -> Self {
        let (history, codes, stop) = Default::default();
        let shared = Arc::new(Shared { fronts, history, codes, stop, pace, dawdling });
        let (mut players, mut tasks, mut rng) = (Vec::new(), JoinSet::new(), StdRng::seed_from_u64(seed));
        for _ in 0..size {
            let link = shared.fronts.lock()[0].clone();
            players.push(Player::guest(Client::new(link), "").await);
        }
        for player in &players {
            tasks
                .spawn(Actor { shared: shared.clone(), player: player.clone(), rng: StdRng::from_rng(&mut rng) }.run());
        }
        Self { shared, players, tasks }
    }

    /// Call this once the faults have stopped. The service is given `calm` to finish mending itself.
    pub async fn disperse(self, calm: Duration) -> Findings {
        self.shared.stop.cancel();
        timeout(Duration::from_secs(300), self.tasks.join_all()).await.expect("the players are stuck");
        let client = || Client::new(self.shared.fronts.lock()[0].clone());
        let players: Vec<_> = self.players.iter().map(|player| player.on(client())).collect();
        eventually("every journal is served", async || players[0].list(true, 0).await.ok()).await;
        sleep(calm).await;
        let history = std::mem::take(&mut *self.shared.history.lock());
        history.check(&players, &Player::anonymous(client())).await
    }
}

struct Actor {
    shared: Arc<Shared>,
    player: Player,
    rng: StdRng,
}

/// One request, and the match that comes of it.
struct Attempt {
    request: pb::JoinRequest,
    id: String,
    audit: Audit,
    /// When the player gives up waiting for an opponent.
    patience: Instant,
    /// The move or reveal that is owed.
    owed: Option<Sent>,
    dawdling: bool,
}

impl Actor {
    async fn run(mut self) {
        let mut last = None;
        while !self.shared.stop.is_cancelled() {
            let request = with_id(&self.rng.random::<u64>().to_string(), self.wish(last.take()));
            let patience = Instant::now() + self.shared.pace * self.rng.random_range(0..30);
            let mut attempt =
                Attempt { request, id: String::new(), audit: Audit::default(), patience, owed: None, dawdling: false };
            while let Err(status) = self.connect(&mut attempt).await {
                assert!(is_worth_retrying(&status), "{status:?}");
                sleep(Duration::from_millis(self.rng.random_range(10..300))).await;
            }
            last = attempt.audit.seat.map(|_| attempt.id);
            self.think().await;
        }
    }

    fn wish(&mut self, last: Option<String>) -> pb::JoinRequest {
        let settings = pb::Settings { first_to: 2, max_rounds: 5, move_time: seconds(MOVE_TIME), ..Default::default() };
        let either = if self.rng.random() { committing(settings) } else { settings };
        if let Some(code) = self.shared.codes.lock().pop().filter(|_| self.rng.random_ratio(3, 4)) {
            return accept(&code);
        }
        match (self.rng.random_range(0..12), last) {
            (0..3, Some(last)) => rematch(&last),
            (3, _) => computer(settings),
            (4, _) => expert(settings),
            (5, _) => invite(pb::Settings { max_rounds: INVITED_ROUNDS, ..either }),
            (6, _) => {
                request(Some(settings), Opponent::Quick(pb::QuickMatch { computer_after: seconds(0.5), rated: false }))
            }
            (7 | 8, _) => rated(),
            _ => quick(either),
        }
    }

    /// One connection's worth of an attempt. `Ok` means that the attempt is over.
    async fn connect(&mut self, attempt: &mut Attempt) -> Result<(), Status> {
        let (player, leaving) = (self.anywhere(), attempt.id.is_empty() && Instant::now() >= attempt.patience);
        let watch = pb::WatchRequest { match_id: attempt.id.clone(), after_sequence: Some(attempt.audit.sequence) };
        let mut events = if leaving || self.rng.random() {
            let events = player.play().await?;
            events.send(if attempt.id.is_empty() {
                command::Kind::Join(attempt.request.clone())
            } else {
                command::Kind::Watch(watch)
            });
            events
        } else if attempt.id.is_empty() {
            match player.join(attempt.request.clone()).await {
                Err(status) => return refused(reason(&status).ok_or(status)?),
                Ok(events) => events,
            }
        } else {
            player.watch(&attempt.id, watch.after_sequence).await?
        };
        let (mut answered, mut resigned) = (false, false);
        while !attempt.audit.ended {
            if let Some(sent) = attempt.owed.clone().filter(|_| answered) {
                self.send(attempt, &events, sent).await?;
            }
            let waiting = answered && attempt.audit.sequence == 0 && !resigned;
            let event = tokio::select! {
                biased;
                event = events.stream.message() => match event {
                    Err(status) if attempt.id.is_empty() => return refused(reason(&status).ok_or(status)?),
                    event => event?.expect("a stream ended before its match"),
                },
                () = sleep_until(attempt.patience), if waiting => {
                    match &events.commands {
                        Some(_) => drop(events.resign()),
                        None if attempt.id.is_empty() => return Err(Status::unavailable("only a Play stream can leave cleanly")),
                        None => self.resign(&attempt.id).await?,
                    }
                    resigned = true;
                    continue;
                }
            };
            answered = true;
            if let Some(Kind::Rejected(rejected)) = &event.kind {
                match rejected.reason() {
                    MatchOver => continue,
                    reason if attempt.id.is_empty() || reason == Unavailable => return refused(reason),
                    _ => panic!("{rejected:?}"),
                }
            }
            self.take(attempt, &event);
            match self.rng.random_range(0..100) {
                _ if attempt.audit.ended => {}
                0..4 => return Err(Status::unavailable("the player's own connection broke")),
                4..10 if !attempt.id.is_empty() => self.look(&attempt.id).await?,
                10 if !attempt.id.is_empty() => self.resign(&attempt.id).await?,
                _ => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, attempt: &mut Attempt, event: &pb::GameEvent) {
        attempt.audit.check(event).unwrap();
        let (history, seat) =
            (&mut *self.shared.history.lock(), attempt.audit.seat.map(pb::Seat::from).unwrap_or_default());
        let (round, commits) = (attempt.audit.round(), attempt.audit.commit_reveal());
        let gesture = *[Rock, Paper, Scissors].choose(&mut self.rng).unwrap();
        let mut moves = |id: &str| {
            let gesture = history.throw(id, round, seat.into(), gesture);
            (Sent::Gesture(gesture.into()), sealed(id, round, seat, gesture, round.into()))
        };
        match event.kind.as_ref().unwrap() {
            Kind::MatchStarted(started) => {
                assert_ne!(started.one, started.two, "a player met themselves");
                assert!(attempt.id.is_empty() || attempt.id == started.match_id);
                attempt.id.clone_from(&started.match_id);
            }
            Kind::Waiting(waiting) if !waiting.match_id.is_empty() => {
                attempt.id.clone_from(&waiting.match_id);
                history.invited(&attempt.id);
                self.shared.codes.lock().push(waiting.invite_code.clone());
            }
            Kind::RoundOpened(_) => {
                let (plain, (commitment, _)) = moves(&attempt.id);
                attempt.owed = Some(if commits { commitment } else { plain });
            }
            Kind::RevealOpened(_) => attempt.owed = Some(moves(&attempt.id).1.1),
            Kind::MoveSealed(it) if it.seat() == seat => attempt.owed = None,
            Kind::RoundResolved(_) => attempt.owed = None,
            // What was sent on a stream that broke may never have arrived.
            Kind::Heartbeat(heartbeat) if let Some(open) = heartbeat.open_round.clone() => {
                let [one, two] = [&open.one, &open.two].map(|progress| progress.clone().unwrap());
                let (own, revealing) =
                    (if seat == pb::Seat::One { &one } else { &two }, commits && one.sealed && two.sealed);
                let (plain, (commitment, reveal)) = moves(&attempt.id);
                attempt.owed = if revealing {
                    (!own.revealed).then_some(reveal)
                } else {
                    (!own.sealed).then_some(if commits { commitment } else { plain })
                };
            }
            _ => {}
        }
        if !attempt.id.is_empty() {
            history.event(&attempt.id, seat.into(), event);
        }
    }

    async fn send(&mut self, attempt: &mut Attempt, events: &Events, sent: Sent) -> Result<(), Status> {
        let (round, seat) = (attempt.audit.round(), pb::Seat::from(attempt.audit.seat.unwrap()));
        attempt.dawdling |= self.shared.dawdling && self.rng.random_ratio(1, 80);
        attempt.owed = None;
        if attempt.dawdling {
            self.shared.history.lock().dawdled(&attempt.id);
            return Ok(());
        }
        self.think().await;
        for _ in 0..if self.rng.random_ratio(1, 8) { 2 } else { 1 } {
            if events.commands.is_some() && self.rng.random_ratio(3, 4) {
                events.submit(round, sent.clone());
                continue;
            }
            match self.anywhere().submit(&attempt.id, round, sent.clone()).await {
                Ok(answer) => self.shared.history.lock().acknowledged(&attempt.id, round, seat.into(), &answer),
                Err(status) if reason(&status) == Some(MatchOver) => {}
                Err(status) => return Err(status),
            }
        }
        Ok(())
    }

    async fn look(&mut self, id: &str) -> Result<(), Status> {
        let reached = self.shared.history.lock().reached(id);
        let player = self.anywhere();
        let viewer = if self.rng.random() { player } else { Player::anonymous(Client::new(self.front())) };
        let snapshot = viewer.get(id).await?;
        assert!(snapshot.sequence >= reached, "a snapshot went back in time");
        self.shared.history.lock().snapshot(&snapshot);
        Ok(())
    }

    async fn resign(&mut self, id: &str) -> Result<(), Status> {
        match self.anywhere().resign(id).await {
            Ok(result) => self.shared.history.lock().resigned(id, result),
            Err(status) if reason(&status) != Some(MatchOver) => return Err(status),
            Err(_) => {}
        }
        Ok(())
    }

    async fn think(&mut self) {
        sleep(self.shared.pace.mul_f64(self.rng.random())).await;
    }

    fn anywhere(&mut self) -> Player {
        let client = Client::new(self.front());
        self.player.on(client)
    }

    fn front(&mut self) -> Link {
        self.shared.fronts.lock().choose(&mut self.rng).unwrap().clone()
    }
}

/// How a join may fail.
fn refused(reason: pb::ErrorReason) -> Result<(), Status> {
    match reason {
        Cancelled | NoRematch | NotFound | OwnInvite => Ok(()),
        Unavailable => Err(Status::unavailable("refused for now")),
        _ => panic!("a join was refused as {reason:?}"),
    }
}
