//! A match as one viewer may see it. Nothing else carries a gesture out of a [`Game`].

use std::time::Duration;

use super::{Game, Origin, Score, Sealing, Time};
use crate::commitment::{Commitment, Salt};
use crate::ids::{InviteCode, PlayerId};
use crate::rules::Gesture;
use crate::seat::{BySeat, Seat};

pub struct View<'a> {
    pub game: &'a Game,
    /// `None` for a spectator.
    pub seat: Option<Seat>,
    now: Time,
}

pub enum Event {
    Started,
    RoundOpened { round: u32, time_left: Option<Duration>, computer: Option<Commitment> },
    MoveSealed { round: u32, seat: Seat, commitment: Option<Commitment> },
    RevealOpened { round: u32, time_left: Option<Duration> },
    RoundResolved(u32),
    Ended,
}

pub struct Resolved {
    pub hands: BySeat<Hand>,
    pub winner: Option<Seat>,
    pub score: Score,
}

pub struct Hand {
    pub gesture: Gesture,
    pub proof: Option<(Commitment, Salt)>,
}

pub struct OpenRound {
    pub number: u32,
    pub progress: BySeat<Progress>,
    pub own_gesture: Option<Gesture>,
    pub time_left: Duration,
}

pub struct Progress {
    pub sealed: bool,
    pub commitment: Option<Commitment>,
    pub revealed: bool,
}

/// The kinds of event within a round.
#[derive(Clone, Copy)]
enum Beat {
    Opened,
    FirstSealed,
    SecondSealed,
    RevealOpened,
    Resolved,
}

impl Game {
    pub fn view(&self, viewer: Option<PlayerId>, now: Time) -> View<'_> {
        View { game: self, seat: viewer.and_then(|viewer| self.seat_of(viewer)), now }
    }

    /// The number of the latest event.
    pub fn sequence(&self) -> u32 {
        let ended = u32::from(self.ended.is_some());
        if !self.has_started() {
            return ended;
        }
        let sealed = |seat: Seat| u32::from(self.sent[seat].is_sealed() && self.entrant(seat).is_some());
        let open = 1 + sealed(Seat::One) + sealed(Seat::Two) + u32::from(self.is_revealing());
        1 + self.score.rounds() * self.beats().len() as u32 + if self.decided().is_some() { 0 } else { open } + ended
    }

    /// Every round of a match has the same events, so a sequence number is all that a cursor needs.
    fn beats(&self) -> &'static [Beat] {
        use Beat::*;
        match self.header.settings.sealing {
            // The computer seals first, and silently.
            _ if self.computer().is_some() => &[Opened, SecondSealed, Resolved],
            Sealing::Server => &[Opened, FirstSealed, SecondSealed, Resolved],
            Sealing::CommitReveal => &[Opened, FirstSealed, SecondSealed, RevealOpened, Resolved],
        }
    }
}

impl View<'_> {
    /// The events after the given one, with their numbers.
    pub fn events_after(&self, sequence: u32) -> impl Iterator<Item = (u32, Event)> {
        let last = self.game.sequence();
        (sequence.saturating_add(1)..=last).map_while(move |number| match self.game.ended {
            Some(_) if number == last => Some((number, Event::Ended)),
            _ => Some((number, self.event(number)?)),
        })
    }

    pub fn resolved(&self, number: u32) -> Option<Resolved> {
        let game = self.game;
        let round = game.history.round(number)?;
        let hands = BySeat::from_fn(|seat| Hand {
            gesture: round.gestures[seat],
            proof: game.history.salt(number, seat).and_then(|salt| Some((game.commitment(number, seat)?, *salt))),
        });
        Some(Resolved { hands, winner: round.winner, score: round.score })
    }

    pub fn open_round(&self) -> Option<OpenRound> {
        let game = self.game;
        let number = game.open_round();
        Some(OpenRound {
            number,
            time_left: self.time_left(number)?,
            progress: BySeat::from_fn(|seat| Progress {
                sealed: game.sent[seat].is_sealed(),
                commitment: game.commitment(number, seat),
                revealed: game.is_revealing() && game.sent[seat].gesture.is_some(),
            }),
            own_gesture: self.seat.and_then(|seat| game.sent[seat].gesture),
        })
    }

    pub fn owes_move(&self) -> bool {
        self.seat.is_some_and(|seat| self.game.owes(seat))
    }

    /// For the inviter, while the invitation is open.
    pub fn invite_code(&self) -> Option<InviteCode> {
        let open = !self.game.has_started() && self.game.ended.is_none();
        match self.game.header.origin {
            Origin::Invitation(code) if open && self.seat == Some(Seat::One) => Some(code),
            _ => None,
        }
    }

    fn event(&self, sequence: u32) -> Option<Event> {
        let (game, beats) = (self.game, self.game.beats());
        let Some(index) = sequence.checked_sub(2) else { return Some(Event::Started) };
        let round = index / beats.len() as u32 + 1;
        let first = || game.history.round(round).map(|past| past.sealed_first).or(game.sealed_first);
        let sealed = |seat: Seat| Event::MoveSealed { round, seat, commitment: game.commitment(round, seat) };
        Some(match beats[index as usize % beats.len()] {
            Beat::Opened => {
                let computer = game.computer().and_then(|_| game.commitment(round, Seat::Two));
                Event::RoundOpened { round, time_left: self.time_left(round), computer }
            }
            Beat::FirstSealed => sealed(first()?),
            Beat::SecondSealed => sealed(!first()?),
            Beat::RevealOpened => Event::RevealOpened { round, time_left: self.time_left(round) },
            Beat::Resolved => Event::RoundResolved(round),
        })
    }

    fn time_left(&self, round: u32) -> Option<Duration> {
        let deadline = self.game.deadline().filter(|_| self.game.has_started() && round == self.game.open_round())?;
        Some(deadline.saturating_sub(self.now))
    }
}
