//! One simulated player or spectator, who checks every event.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_channel::mpsc::{UnboundedSender, unbounded};
use hdrhistogram::Histogram;
use rand::seq::IteratorRandom;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tonic::Streaming;

use super::options::{Opponent, Options, Via};
use crate::client::audit::Audit;
use crate::client::{Client, explain, printable};
use crate::commitment::{Commitment, Salt};
use crate::proto::{self as pb, command, game_event::Kind, join_request, submit_move_request::Kind as Sent};
use crate::rules::Gesture;
use crate::seat::Seat;
use crate::timer::Timers;

pub struct Counts {
    /// Players and spectators who have reached their first match.
    pub seated: u32,
    pub rounds: u64,
    pub matches: u64,
    pub moves: u64,
    /// From when a move was due until its `move_sealed` came, in microseconds.
    pub latency: Histogram<u64>,
}

pub struct Player {
    pub options: Rc<Options>,
    pub counts: Rc<RefCell<Counts>>,
    pub timers: Rc<Timers>,
    pub client: Client,
    pub role: Role,
    /// Where the first player tells the spectators what to watch.
    pub announce: Option<watch::Sender<String>>,
    /// Nobody moves until everyone is seated.
    pub go: watch::Receiver<bool>,
}

pub enum Role {
    Seeker,
    Inviter(mpsc::Sender<String>),
    Invited(mpsc::Receiver<String>),
}

impl Player {
    pub async fn run(mut self, seated: impl Sized) -> Result<()> {
        let mut seated = Some(seated);
        let (mut commands, mut events) = (None, None);
        if self.options.via == Via::Play {
            // tokio's channel would keep room for 32 commands for each player.
            let (sender, queued) = unbounded();
            let mut game = self.client.game();
            events = Some(Box::pin(game.play(self.client.signed(queued))).await.map_err(explain)?.into_inner());
            commands = Some(sender);
        }
        loop {
            let join = self.request().await?;
            match &commands {
                Some(commands) => commands.unbounded_send(pb::Command { kind: Some(command::Kind::Join(join)) })?,
                None => {
                    events = Some(
                        Box::pin(self.client.game().join(self.client.signed(join)))
                            .await
                            .map_err(explain)?
                            .into_inner(),
                    )
                }
            }
            self.play(events.as_mut().context("no stream")?, commands.as_ref(), &mut seated).await?;
            if let Some(mut ended) = events.take_if(|_| commands.is_none()) {
                ensure!(ended.message().await.map_err(explain)?.is_none(), "an event came after the match had ended");
            }
        }
    }

    async fn play(
        &mut self,
        events: &mut Streaming<pb::GameEvent>,
        commands: Option<&UnboundedSender<pb::Command>>,
        seated: &mut Option<impl Sized>,
    ) -> Result<()> {
        let (mut audit, mut thrown, mut due) = (Audit::default(), (Gesture::Rock, Salt([0; _])), Instant::now());
        while !audit.ended {
            let event = events.message().await.map_err(explain)?.context("a stream ended before its match")?;
            let checked = audit.check(&event)?;
            let seat = audit.seat.unwrap_or(Seat::One);
            let sent = match event.kind {
                Some(Kind::Rejected(rejected)) => bail!(printable(&rejected.message)),
                Some(Kind::Waiting(waiting)) => {
                    if let Role::Inviter(friend) = &self.role {
                        friend.send(waiting.invite_code).await?;
                    }
                    continue;
                }
                Some(Kind::MatchStarted(started)) => {
                    self.announce.as_ref().map(|announce| announce.send_replace(started.match_id));
                    if seated.take().is_some() {
                        self.counts.borrow_mut().seated += 1;
                        self.go.wait_for(|go| *go).await?;
                    }
                    continue;
                }
                Some(Kind::RoundOpened(opened)) => {
                    due = Instant::now();
                    if let Some(pace) = self.options.pace.clone() {
                        // First moves are spread from zero, so that the players are out of step from the start.
                        due += rand::random_range(
                            if opened.round == 1 { Duration::ZERO } else { *pace.start() }..=*pace.end(),
                        );
                        // Timers count in whole milliseconds, and their lateness is not the server's.
                        self.timers.at(due - Duration::from_millis(1)).await;
                        due = due.min(Instant::now());
                    }
                    thrown.0 = audit.ruleset.gestures().choose(&mut rand::rng()).context("no gestures")?;
                    if audit.commit_reveal() {
                        thrown.1 = Salt(rand::random());
                        Sent::Commitment(
                            Commitment::new(&audit.match_id, opened.round, seat, thrown.0, &thrown.1).hex(),
                        )
                    } else {
                        Sent::Gesture(pb::Gesture::from(thrown.0).into())
                    }
                }
                Some(Kind::RevealOpened(_)) => {
                    Sent::Reveal(pb::Reveal { gesture: pb::Gesture::from(thrown.0).into(), salt: thrown.1.hex() })
                }
                kind => {
                    let counts = &mut *self.counts.borrow_mut();
                    if matches!(&kind, Some(Kind::MoveSealed(sealed)) if pb::seat(sealed.seat) == Some(seat)) {
                        counts.moves += 1;
                        counts.latency.saturating_record(due.elapsed().as_micros() as u64);
                    }
                    ensure!(
                        checked.as_ref().is_none_or(|round| round.gestures[seat] == thrown.0),
                        "the server changed a move"
                    );
                    counts.rounds += u64::from(checked.is_some() && seat == Seat::One);
                    counts.matches += u64::from(audit.ended && seat == Seat::One);
                    continue;
                }
            };
            let request = pb::SubmitMoveRequest { match_id: String::new(), round: audit.round(), kind: Some(sent) };
            match commands {
                Some(commands) => {
                    commands.unbounded_send(pb::Command { kind: Some(command::Kind::SubmitMove(request)) })?
                }
                None => {
                    let request =
                        self.client.signed(pb::SubmitMoveRequest { match_id: audit.match_id.clone(), ..request });
                    Box::pin(self.client.game().submit_move(request)).await.map_err(explain)?;
                }
            }
        }
        Ok(())
    }

    async fn request(&mut self) -> Result<pb::JoinRequest> {
        use join_request::Opponent as With;
        let options = &self.options;
        let sealing = if options.commit_reveal { pb::Sealing::CommitReveal } else { pb::Sealing::Server };
        // Long enough for seating everybody, and for any pace.
        let move_time = Duration::from_mins(10) + options.pace.as_ref().map_or(Duration::ZERO, |pace| *pace.end());
        let settings = Some(pb::Settings {
            first_to: options.first_to,
            sealing: sealing.into(),
            move_time: move_time.try_into().ok(),
            ..Default::default()
        });
        let computer = |level: pb::computer::Level| With::Computer(pb::Computer { level: level.into() });
        let (settings, opponent) = match (&mut self.role, options.opponent) {
            (Role::Invited(codes), _) => (None, With::InviteCode(codes.recv().await.context("the inviter has gone")?)),
            (_, Opponent::Invite) => (settings, With::Invite(pb::Invite::default())),
            (_, Opponent::Quick) => (settings, With::Quick(pb::QuickMatch::default())),
            (_, Opponent::Rated) => (None, With::Quick(pb::QuickMatch { rated: true, ..Default::default() })),
            (_, Opponent::Computer) => (settings, computer(pb::computer::Level::Random)),
            (_, Opponent::Expert) => (settings, computer(pb::computer::Level::Expert)),
        };
        Ok(pb::JoinRequest { settings, opponent: Some(opponent), ..Default::default() })
    }
}

pub async fn spectate(
    client: Client,
    mut announced: watch::Receiver<String>,
    counts: Rc<RefCell<Counts>>,
    seated: impl Sized,
) -> Result<()> {
    let mut seated = Some(seated);
    loop {
        let match_id = announced.wait_for(|id| !id.is_empty()).await?.clone();
        let watch = pb::WatchRequest { match_id, after_sequence: Some(0) };
        let (mut events, mut audit) =
            (client.game().watch(watch).await.map_err(explain)?.into_inner(), Audit::default());
        counts.borrow_mut().seated += u32::from(seated.take().is_some());
        while let Some(event) = events.message().await.map_err(explain)? {
            audit.check(&event)?;
        }
        announced.changed().await?;
    }
}
