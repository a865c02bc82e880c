//! Checks a match from its events alone: the order, every commitment, every round and the result.

use anyhow::{Context, Result, bail, ensure};

use crate::commitment::{Commitment, Salt};
use crate::proto::{self as pb, game_event::Kind, match_result::Reason};
use crate::rules::{Gesture, Rule, Ruleset, decide};
use crate::seat::{BySeat, Seat};

#[derive(Default)]
pub struct Audit {
    /// The last event that has been checked.
    pub sequence: u32,
    pub match_id: String,
    pub settings: pb::Settings,
    pub ruleset: Ruleset,
    pub rated: bool,
    /// The reader's own.
    pub seat: Option<Seat>,
    pub score: pb::Score,
    /// How many commitments have been opened and found true.
    pub commitments: u32,
    pub ended: bool,
    computer: bool,
    open: bool,
    revealing: bool,
    /// Who has sealed in the open round, and with what commitment if any.
    sealed: BySeat<Option<String>>,
}

/// A round that holds.
pub struct Checked {
    pub gestures: BySeat<Gesture>,
    pub winner: Option<Seat>,
    pub rule: Option<Rule>,
}

impl Audit {
    /// Takes the next event of a stream that began at the match's first.
    pub fn check(&mut self, event: &pb::GameEvent) -> Result<Option<Checked>> {
        if event.sequence == 0 {
            return Ok(None);
        }
        ensure!(event.sequence == self.sequence + 1, "event {} came after event {}", event.sequence, self.sequence);
        ensure!(!self.ended, "an event came after the match had ended");
        self.sequence += 1;
        let round = self.round();
        match &event.kind {
            Some(Kind::MatchStarted(started)) => {
                ensure!(self.sequence == 1, "the match started twice");
                self.match_id.clone_from(&started.match_id);
                self.settings = started.settings.context("the match has no settings")?;
                self.ruleset =
                    pb::ruleset(self.settings.ruleset).context("this version does not know the match's rules")?;
                (self.seat, self.rated) = (pb::seat(started.your_seat), started.rated);
                self.computer = started.two.as_ref().is_some_and(|two| two.computer);
            }
            Some(Kind::RoundOpened(opened)) => {
                ensure!(
                    opened.round == round && !self.open && self.decided().is_none(),
                    "round {} opened out of turn",
                    opened.round
                );
                self.open = true;
                self.sealed.two = self.computer.then(|| opened.computer_commitment.clone());
            }
            Some(Kind::MoveSealed(sealed)) => {
                let seat = pb::seat(sealed.seat).filter(|_| self.open && sealed.round == round);
                let earlier = self.sealed[seat.context("a move came out of turn")?].replace(sealed.commitment.clone());
                ensure!(earlier.is_none(), "a player moved twice in round {round}");
            }
            Some(Kind::RevealOpened(opened)) => {
                let both = self.sealed.find(Option::is_none).is_none();
                ensure!(
                    both && opened.round == round && !self.revealing,
                    "the reveal of round {round} opened out of turn"
                );
                self.revealing = true;
            }
            Some(Kind::RoundResolved(resolved)) => {
                return self.resolve(resolved).with_context(|| format!("round {round}")).map(Some);
            }
            Some(Kind::MatchEnded(result)) => self.end(result)?,
            _ => {}
        }
        Ok(None)
    }

    /// The round that is open, or will be next.
    pub fn round(&self) -> u32 {
        self.score.one + self.score.two + self.score.ties + 1
    }

    pub fn commit_reveal(&self) -> bool {
        self.settings.sealing() == pb::Sealing::CommitReveal
    }

    fn resolve(&mut self, resolved: &pb::Round) -> Result<Checked> {
        let round = self.round();
        ensure!(resolved.number == round && self.revealing == self.commit_reveal(), "it resolved out of turn");
        let sealed = std::mem::take(&mut self.sealed).both().context("it resolved before both sides had moved")?;
        let hands =
            BySeat { one: resolved.one.as_ref(), two: resolved.two.as_ref() }.both().context("a hand is missing")?;
        let gestures = hands
            .map(|hand| pb::gesture(self.ruleset, hand.gesture))
            .both()
            .context("a gesture is not in the rules")?;
        for seat in Seat::BOTH {
            if self.commit_reveal() || self.computer && seat == Seat::Two {
                let opened = Salt::from_hex(&hands[seat].salt)
                    .map(|salt| Commitment::new(&self.match_id, round, seat, gestures[seat], &salt));
                let holds =
                    opened.is_some_and(|opened| opened.hex() == sealed[seat]) && hands[seat].commitment == sealed[seat];
                ensure!(holds, "{} is not what seat {seat:?} committed to", gestures[seat]);
                self.commitments += 1;
            }
        }
        let verdict = decide(self.ruleset, gestures.one, gestures.two)?;
        let winner = Seat::One.winner(verdict.outcome);
        *match winner {
            Some(Seat::One) => &mut self.score.one,
            Some(Seat::Two) => &mut self.score.two,
            None => &mut self.score.ties,
        } += 1;
        ensure!(
            pb::seat(resolved.winner) == winner && resolved.outcome() == self.outcome(winner),
            "the wrong side won"
        );
        ensure!(resolved.score == Some(self.score), "the score is wrong");
        (self.open, self.revealing) = (false, false);
        Ok(Checked { gestures, winner, rule: verdict.rule })
    }

    fn end(&mut self, result: &pb::MatchResult) -> Result<()> {
        let winner = pb::seat(result.winner);
        let owed = |seat: Seat| self.revealing || self.sealed[seat].is_none();
        let holds = match (self.decided(), result.reason()) {
            (Some(decided), reason) => decided == (reason, winner),
            (None, Reason::Resignation) => winner.is_some(),
            (None, Reason::Timeout) => Seat::BOTH.into_iter().all(|seat| Some(seat) == winner || owed(seat)),
            (None, Reason::Aborted) => winner.is_none() && self.round() == 1 && !self.revealing,
            (None, _) => false,
        };
        let outcome = if result.reason() == Reason::Aborted { pb::Outcome::Unspecified } else { self.outcome(winner) };
        if !holds || result.outcome() != outcome || result.score.unwrap_or_default() != self.score {
            bail!("the result does not follow from the rounds");
        }
        self.ended = true;
        Ok(())
    }

    fn decided(&self) -> Option<(Reason, Option<Seat>)> {
        let wins = BySeat { one: self.score.one, two: self.score.two };
        let leader = Seat::BOTH.into_iter().find(|&seat| wins[seat] > wins[!seat]);
        if leader.is_some_and(|leader| wins[leader] >= self.settings.first_to) {
            Some((Reason::Score, leader))
        } else {
            (self.round() > self.settings.max_rounds.max(1)).then_some((Reason::RoundLimit, leader))
        }
    }

    fn outcome(&self, winner: Option<Seat>) -> pb::Outcome {
        self.seat.map(|seat| seat.outcome(winner).into()).unwrap_or_default()
    }
}
