//! The referee: what a request or the clock does to a match. `Ok(None)` is a harmless repeat.

use super::{Ending, Entrant, Game, Move, Sealing, Settings, Step, Time};
use crate::commitment::Commitment;
use crate::ids::PlayerId;
use crate::refusal::{Reason, Refusal, Result};
use crate::seat::{BySeat, Seat};

impl Settings {
    /// Checks what can be checked of a move without a match.
    pub fn admit(&self, sent: &Move) -> Result<()> {
        let invalid = |message: &'static str| Err(Reason::InvalidRequest.because(message));
        let gesture = match (self.sealing, *sent) {
            (Sealing::Server, Move::Gesture(gesture)) | (Sealing::CommitReveal, Move::Reveal(gesture, _)) => gesture,
            (Sealing::CommitReveal, Move::Commitment(_)) => return Ok(()),
            (Sealing::Server, _) => return invalid("kind must be `gesture` in a match with SEALING_SERVER"),
            (Sealing::CommitReveal, _) => {
                return invalid("kind must be `commitment`, then `reveal`, in a match with SEALING_COMMIT_REVEAL");
            }
        };
        let field = if self.sealing == Sealing::Server { "gesture" } else { "reveal.gesture" };
        self.ruleset.admit(gesture).map(drop).map_err(|_| Refusal::unknown_gesture(field, self.ruleset))
    }
}

impl Game {
    pub fn judge_move(&self, player: PlayerId, round: u32, sent: Move) -> Result<Option<Step>> {
        let seat = self.seated(player)?;
        self.header.settings.admit(&sent)?;
        if round <= self.open_round() {
            let before = self.sent_in(round, seat);
            let earlier = match sent {
                Move::Gesture(_) => before.gesture.map(Move::Gesture),
                Move::Commitment(_) => self.commitment(round, seat).map(Move::Commitment),
                Move::Reveal(..) => before.gesture.zip(before.salt).map(|(gesture, salt)| Move::Reveal(gesture, salt)),
            };
            match earlier {
                Some(earlier) if earlier == sent => return Ok(None),
                Some(_) => return Err(Refusal::already_moved(round)),
                None => {}
            }
        }
        if self.ended.is_some() {
            return Err(match_over());
        }
        if round != self.open_round() || !self.has_started() {
            return Err(Refusal::not_open(round));
        }
        if let Move::Reveal(gesture, salt) = sent {
            if !self.is_revealing() {
                return Err(Reason::TooEarly.because("reveal after `reveal_opened`, when both commitments are in"));
            }
            if self.sent[seat].commitment != Some(Commitment::new(self.header.id, round, seat, gesture, &salt)) {
                return Err(Reason::BadReveal.because("reveal.gesture and reveal.salt do not open your commitment"));
            }
        }
        Ok(Some(Step::Move(seat, sent)))
    }

    pub fn judge_resignation(&self, player: PlayerId) -> Result<Option<Ending>> {
        let seat = self.seated(player)?;
        let ending = if self.has_started() { Ending::Resignation(!seat) } else { Ending::Withdrawn };
        match self.ended {
            None => Ok(Some(ending)),
            Some((earlier, _)) if earlier == ending => Ok(None),
            Some(_) => Err(match_over()),
        }
    }

    pub fn judge_acceptance(&self, entrant: &Entrant) -> Result<Option<Step>> {
        match self.seat_of(entrant.player.id) {
            _ if self.ended.is_some() => Err(Refusal::no_such_invitation()),
            Some(Seat::One) => Err(Reason::OwnInvite.because("that invitation is your own: give the code to a friend")),
            Some(Seat::Two) => Ok(None),
            None if self.has_started() => Err(Refusal::no_such_invitation()),
            None => Ok(Some(Step::Accept(entrant.clone()))),
        }
    }

    /// The ending that the score or the clock calls for.
    pub fn judge_ending(&self, now: Time) -> Option<Ending> {
        if self.ended.is_some() {
            None
        } else if let Some(by_score) = self.decided() {
            Some(by_score)
        } else if now < self.deadline {
            None
        } else {
            let late = BySeat::from_fn(|seat| self.owes(seat));
            let never_moved = self.open_round() == 1 && self.sent.find(|sent| !sent.is_sealed()).is_some();
            Some(if never_moved && !self.is_rated() {
                Ending::Aborted
            } else {
                Ending::Timeout(late.find(|late| !late))
            })
        }
    }

    pub fn seated(&self, player: PlayerId) -> Result<Seat> {
        self.seat_of(player).ok_or_else(|| Reason::NotAllowed.because("you have no seat in that match"))
    }

    /// The ending that the score alone calls for.
    pub(super) fn decided(&self) -> Option<Ending> {
        let Settings { first_to, max_rounds, .. } = self.header.settings;
        let limit = (self.score.rounds() >= max_rounds.into()).then(|| Ending::RoundLimit(self.score.leader()));
        self.score.wins.find(|&wins| wins >= first_to).map(Ending::Score).or(limit)
    }
}

fn match_over() -> Refusal {
    Reason::MatchOver.because("the match has ended")
}
