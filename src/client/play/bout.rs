//! One match at the terminal: what is shown for each event, and what is sent for each line.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep_until};

use super::console::{BOLD, FAINT, colour};
use super::follow::{News, follow, pause};
use super::tokens::Secret;
use super::{Sitting, menu};
use crate::client::audit::{Audit, Checked};
use crate::client::{explain, is_worth_waiting_out, printable, reason};
use crate::commitment::{Commitment, Salt};
use crate::proto::{
    self as pb, ErrorReason, game_event::Kind, join_request::Opponent, match_result::Reason,
    submit_move_request::Kind as Sent,
};
use crate::rules::{Gesture, Outcome};
use crate::seat::{BySeat, Seat};

const WARNING: Duration = Duration::from_secs(10);

pub struct Bout<'a> {
    sitting: &'a mut Sitting,
    audit: Audit,
    /// What to say while there is no opponent.
    awaited: String,
    opponent: String,
    /// When the move that is being asked for is due.
    due: Option<Instant>,
    warned: bool,
    thrown: Option<(Gesture, Salt)>,
    secret: Option<Secret>,
    opponent_moved: bool,
    /// For an opponent.
    waiting: bool,
    /// On a match that an earlier run left. Nothing is asked until the present is reached.
    catching_up: bool,
}

impl<'a> Bout<'a> {
    /// Gives the ended match, or `None` if the player left or no match came about.
    pub async fn play(
        sitting: &'a mut Sitting,
        join: pb::JoinRequest,
        returning_to: Option<String>,
    ) -> Result<Option<Audit>> {
        let (awaited, catching_up) = (awaited(&join), returning_to.is_some());
        let mut following = follow(sitting.client.clone(), join, returning_to.unwrap_or_default());
        let (audit, opponent, due, warned, thrown, secret, opponent_moved, waiting) = Default::default();
        let mut bout = Self {
            sitting,
            audit,
            awaited,
            opponent,
            due,
            warned,
            thrown,
            secret,
            opponent_moved,
            waiting,
            catching_up,
        };
        while !bout.audit.ended {
            let warning =
                bout.due.filter(|_| bout.sitting.hurried && !bout.warned).and_then(|due| due.checked_sub(WARNING));
            tokio::select! {
                biased;
                news = following.news.recv() => match news.context("the server ended the stream before the match")? {
                    News::Event(event) => bout.show(event).await?,
                    News::Lost => bout.note("The connection is lost. Reconnecting..."),
                    News::Back => bout.note("Reconnected."),
                    News::Failed(status) if reason(&status) == Some(ErrorReason::NoRematch) => {
                        bout.sitting.console.say("Your opponent did not ask for a rematch.");
                        return Ok(None);
                    }
                    News::Failed(status) if reason(&status) == Some(ErrorReason::Replaced) => {
                        bail!("you have joined this queue from somewhere else; to play yourself, give each terminal its own --name");
                    }
                    News::Failed(status) => return Err(explain(status)),
                },
                line = bout.sitting.read(bout.due.is_some(), bout.waiting) => {
                    let Some(line) = line.filter(|line| !menu::is_quit(line)) else { return Ok(None) };
                    bout.take(&line).await?;
                }
                () = sleep_until(warning.unwrap_or_else(Instant::now)), if warning.is_some() => {
                    bout.warned = true;
                    bout.note("Time is running out.");
                    bout.ask();
                }
            }
        }
        Ok(Some(bout.audit))
    }

    async fn show(&mut self, event: pb::GameEvent) -> Result<()> {
        let commitments = self.audit.commitments;
        let checked = self.audit.check(&event).context("the server is not playing fair")?;
        let own = self.audit.seat.unwrap_or(Seat::One);
        self.waiting = self.audit.sequence == 0;
        match event.kind {
            Some(Kind::Waiting(waiting)) if waiting.invite_code.is_empty() => self.sitting.console.say(&self.awaited),
            Some(Kind::Waiting(waiting)) => {
                let code = printable(&waiting.invite_code);
                self.sitting.live_match = Some(waiting.match_id);
                self.sitting.console.say(format_args!(
                    "Your invitation code is {BOLD}{code}{BOLD:#}. Your friend joins with --join {code}"
                ));
                self.sitting.console.say(&self.awaited);
            }
            Some(Kind::MatchStarted(started)) => {
                let opponent = if own == Seat::One { started.two } else { started.one };
                self.opponent = printable(&opponent.unwrap_or_default().name);
                let terms = terms(started.rated, &self.audit.settings);
                self.sitting.console.say(format_args!("\n{BOLD}You against {}{BOLD:#} ({terms})", self.opponent));
                if self.sitting.online {
                    self.note(&format!("Match {}", printable(&started.match_id)));
                }
                self.sitting.live_match = Some(started.match_id);
            }
            Some(Kind::RoundOpened(opened)) => {
                (self.thrown, self.opponent_moved) = (None, false);
                let chosen = if opened.computer_commitment.is_empty() { "" } else { " The computer has chosen." };
                self.sitting.console.say(format_args!("Round {}.{chosen}", opened.round));
                self.set_due(opened.time_left.filter(|_| !self.catching_up));
            }
            Some(Kind::MoveSealed(sealed)) if pb::seat(sealed.seat) == Some(own) => {
                self.due = None;
                if let Some(commitment) = Commitment::from_hex(&sealed.commitment).filter(|_| self.thrown.is_none()) {
                    self.secret = Secret::of(commitment).ok();
                    self.thrown = self.secret.as_ref().and_then(Secret::recall);
                }
                if self.sitting.hurried && !self.opponent_moved && !self.catching_up {
                    self.note(&format!("Waiting for {}...", self.opponent));
                }
            }
            Some(Kind::MoveSealed(_)) => {
                self.opponent_moved = true;
                if self.due.is_some() {
                    self.note(&format!("{} has moved.", self.opponent));
                    self.ask();
                }
            }
            Some(Kind::Heartbeat(ref heartbeat)) if let Some(open) = &heartbeat.open_round => {
                let sealed = BySeat { one: &open.one, two: &open.two }[own].as_ref().is_some_and(|own| own.sealed);
                // After an outage there may be more time than there was.
                if (std::mem::take(&mut self.catching_up) || self.due.is_some() && self.sitting.hurried) && !sealed {
                    self.set_due(open.time_left);
                }
            }
            Some(Kind::RevealOpened(_)) => {
                if let Some((gesture, salt)) = self.thrown {
                    self.send(Sent::Reveal(pb::Reveal {
                        gesture: pb::Gesture::from(gesture).into(),
                        salt: salt.hex(),
                    }))
                    .await?;
                }
            }
            Some(Kind::RoundResolved(_)) => {
                self.show_round(checked.context("a round went unchecked")?, own, self.audit.commitments > commitments)?
            }
            Some(Kind::MatchEnded(result)) => self.show_result(&result, own),
            _ => {}
        }
        Ok(())
    }

    fn show_round(&mut self, Checked { gestures, winner, rule }: Checked, own: Seat, committed: bool) -> Result<()> {
        ensure!(
            self.thrown.is_none_or(|(thrown, _)| thrown == gestures[own]),
            "the server is not playing fair: it changed your move"
        );
        let (outcome, opponent, console) = (own.outcome(winner), &self.opponent, &mut self.sitting.console);
        self.sitting.rounds.add(outcome);
        self.secret.take().into_iter().for_each(Secret::forget);
        let verdict = match outcome {
            Outcome::Win => "You win the round.".into(),
            Outcome::Loss => format!("{opponent} wins the round."),
            Outcome::Tie => "A tie.".into(),
        };
        let (rule, style) = (rule.map(|rule| format!("{rule} ")).unwrap_or_default(), colour(outcome));
        let proof = if committed { format!(" {FAINT}(commitment verified){FAINT:#}") } else { String::new() };
        console.say(format_args!("You chose {}. {opponent} chose {}.{proof}", gestures[own], gestures[!own]));
        console.say(format_args!("{rule}{style}{verdict}{style:#}"));
        if self.audit.settings.first_to > 1 {
            let pb::Score { one, two, .. } = self.audit.score;
            let (yours, theirs) = if own == Seat::One { (one, two) } else { (two, one) };
            console.say(format_args!("Score: you {yours}, {opponent} {theirs}."));
        }
        Ok(())
    }

    fn show_result(&mut self, result: &pb::MatchResult, own: Seat) {
        let (outcome, opponent) = (own.outcome(pb::seat(result.winner)), &self.opponent);
        self.sitting.live_match = None;
        self.secret.take().into_iter().for_each(Secret::forget);
        let why = match (result.reason(), outcome) {
            (Reason::Aborted, _) if opponent.is_empty() => {
                return self.sitting.console.say("Nobody accepted the invitation.");
            }
            (Reason::Aborted, _) => {
                return self.sitting.console.say("The match is called off: a first move never came.");
            }
            (Reason::Resignation, Outcome::Win) => format!("{opponent} resigned. "),
            (Reason::Timeout, Outcome::Win) => format!("{opponent} ran out of time. "),
            (Reason::Timeout, _) => "You ran out of time. ".into(),
            (Reason::RoundLimit, _) => "That was the last round. ".into(),
            _ => String::new(),
        };
        let verdict = match outcome {
            Outcome::Win => "You win the match!".into(),
            Outcome::Loss => format!("{opponent} wins the match."),
            Outcome::Tie => "The match is drawn.".into(),
        };
        let style = colour(outcome);
        self.sitting.matches.add(outcome);
        self.sitting.console.say(format_args!("{why}{style}{verdict}{style:#}"));
    }

    async fn take(&mut self, line: &str) -> Result<()> {
        if self.due.is_none() {
            self.note("No move is due yet. Type q to leave.");
            return Ok(());
        }
        let gesture = match menu::gesture(self.audit.ruleset, line) {
            Ok(gesture) => gesture,
            Err(wrong) => {
                self.sitting.console.say(wrong);
                self.ask();
                return Ok(());
            }
        };
        let (audit, salt) = (&self.audit, Salt(rand::random()));
        (self.thrown, self.due) = (Some((gesture, salt)), None);
        let sent = match audit.seat.filter(|_| audit.commit_reveal()) {
            Some(seat) => {
                let commitment = Commitment::new(&audit.match_id, audit.round(), seat, gesture, &salt);
                // Without the file the match still goes on, as long as this run does.
                self.secret = Secret::of(commitment).ok().filter(|secret| secret.keep((gesture, salt)).is_ok());
                Sent::Commitment(commitment.hex())
            }
            None => Sent::Gesture(pb::Gesture::from(gesture).into()),
        };
        self.send(sent).await
    }

    /// The same move is safe to send again, so this goes on until the server has answered.
    async fn send(&mut self, sent: Sent) -> Result<()> {
        let client = self.sitting.client.clone();
        let request = pb::SubmitMoveRequest {
            match_id: self.audit.match_id.clone(),
            round: self.audit.round(),
            kind: Some(sent),
        };
        for attempt in 0_u64.. {
            match client.game().submit_move(client.signed(request.clone())).await {
                Err(status) if is_worth_waiting_out(&status) => {
                    if attempt == 0 {
                        self.note("Your move will be sent as soon as the server answers.");
                    }
                    pause().await;
                }
                // If the match has just ended, the stream says how.
                Err(status) if reason(&status) != Some(ErrorReason::MatchOver) => return Err(explain(status)),
                _ => break,
            }
        }
        Ok(())
    }

    fn set_due(&mut self, time_left: Option<prost_types::Duration>) {
        let time_left = time_left.and_then(pb::duration);
        self.due = time_left.and_then(|left| Instant::now().checked_add(left));
        self.warned = time_left <= Some(WARNING);
        self.ask();
    }

    fn ask(&mut self) {
        let Some(due) = self.due else { return };
        let seconds = due.duration_since(Instant::now()).as_secs_f64();
        let time = if self.sitting.hurried { format!(" ({seconds:.0} s left)") } else { String::new() };
        self.sitting.console.prompt(format_args!("{}  Your move{time}:", menu::menu(self.audit.ruleset)));
    }

    fn note(&mut self, text: &str) {
        self.sitting.console.say(format_args!("{FAINT}{text}{FAINT:#}"));
    }
}

fn terms(rated: bool, settings: &pb::Settings) -> String {
    let rules = pb::ruleset(settings.ruleset).unwrap_or_default();
    let sealing = if settings.sealing() == pb::Sealing::CommitReveal { ", commit-reveal" } else { "" };
    let length = if rated { "rated, first to 3".into() } else { format!("first to {}", settings.first_to) };
    format!("{rules} rules, {length}{sealing}")
}

fn awaited(join: &pb::JoinRequest) -> String {
    match (&join.opponent, &join.settings) {
        (Some(Opponent::Quick(quick)), Some(settings)) => {
            format!("Waiting for an opponent who wants {}...", terms(quick.rated, settings))
        }
        (Some(Opponent::RematchOf(_)), _) => {
            "Waiting up to a minute for your opponent to ask for a rematch too...".into()
        }
        _ => "Waiting for an opponent...".into(),
    }
}
