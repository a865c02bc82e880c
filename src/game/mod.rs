//! One match as a state machine. An invitation is a match that waits for its second player.
//!
//! The `judge_*` functions decide and change nothing. [`Game::apply`] changes and decides nothing,
//! so replaying the same steps gives the same match.

mod history;
mod judge;
mod settings;
mod view;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::commitment::{Commitment, Salt};
use crate::computer::{Level, Seen};
use crate::ids::{InviteCode, MatchId, Player, PlayerId, WallTime};
use crate::rules::Gesture;
use crate::seat::{BySeat, Seat};

use history::History;
pub use history::Score;
pub use settings::{Sealing, Settings};
pub use view::{Event, Hand, OpenRound, Progress, Resolved, View};

/// A reading of the match clock, which stands still while the server is down.
pub type Time = Duration;

/// A player, and the `request_id` of the join that seated them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entrant {
    pub player: Player,
    pub request_id: Option<Box<str>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Opponent {
    /// An invitation that has not been accepted.
    Nobody,
    Player(Entrant),
    Computer(Level),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Origin {
    Casual,
    Rated,
    Invitation(InviteCode),
    Rematch(MatchId),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub id: MatchId,
    pub created: WallTime,
    pub settings: Settings,
    pub origin: Origin,
    pub one: Entrant,
    pub two: Opponent,
}

/// What a seat sends. It has no `Debug`, nor has anything that holds one: it is sealed.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Move {
    Gesture(Gesture),
    Commitment(Commitment),
    /// The computer's whole move is a reveal, which nobody is shown until the round resolves.
    Reveal(Gesture, Salt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Score(Seat),
    RoundLimit(Option<Seat>),
    Resignation(Seat),
    Timeout(Option<Seat>),
    /// The clock ran out on an invitation, or on a player who never turned up.
    Aborted,
    Withdrawn,
}

impl Ending {
    pub fn winner(self) -> Option<Seat> {
        match self {
            Self::Score(winner) | Self::Resignation(winner) => Some(winner),
            Self::RoundLimit(winner) | Self::Timeout(winner) => winner,
            Self::Aborted | Self::Withdrawn => None,
        }
    }

    pub fn counts(self) -> bool {
        !matches!(self, Self::Aborted | Self::Withdrawn)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Score(_) => "score",
            Self::RoundLimit(_) => "round_limit",
            Self::Resignation(_) => "resignation",
            Self::Timeout(_) => "timeout",
            Self::Aborted | Self::Withdrawn => "aborted",
        }
    }
}

/// Everything that can happen to a match.
#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Accept(Entrant),
    Move(Seat, Move),
    End(Ending, WallTime),
}

/// What one seat has sent in the open round.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Sent {
    commitment: Option<Commitment>,
    gesture: Option<Gesture>,
    salt: Option<Salt>,
}

impl Sent {
    fn is_sealed(&self) -> bool {
        self.commitment.is_some() || self.gesture.is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Game {
    header: Header,
    score: Score,
    sent: BySeat<Sent>,
    sealed_first: Option<Seat>,
    deadline: Time,
    ended: Option<(Ending, WallTime)>,
    /// Stored apart, so that a listing need not read it.
    #[serde(skip)]
    history: History,
}

impl Game {
    /// `deadline` is for the first move, or for accepting the invitation.
    pub fn new(header: Header, deadline: Time) -> Self {
        let (score, sent, history) = Default::default();
        Self { header, score, sent, sealed_first: None, deadline, ended: None, history }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn entrant(&self, seat: Seat) -> Option<&Entrant> {
        match (seat, &self.header.two) {
            (Seat::One, _) => Some(&self.header.one),
            (Seat::Two, Opponent::Player(entrant)) => Some(entrant),
            (Seat::Two, _) => None,
        }
    }

    pub fn players(&self) -> BySeat<Option<PlayerId>> {
        BySeat::from_fn(|seat| Some(self.entrant(seat)?.player.id))
    }

    pub fn seat_of(&self, player: PlayerId) -> Option<Seat> {
        self.players().find(|seated| *seated == Some(player))
    }

    pub fn computer(&self) -> Option<Level> {
        match self.header.two {
            Opponent::Computer(level) => Some(level),
            _ => None,
        }
    }

    pub fn is_rated(&self) -> bool {
        matches!(self.header.origin, Origin::Rated)
    }

    pub fn has_started(&self) -> bool {
        !matches!(self.header.two, Opponent::Nobody)
    }

    pub fn ended(&self) -> Option<(Ending, WallTime)> {
        self.ended
    }

    pub fn score(&self) -> Score {
        self.score
    }

    /// When the clock next needs looking at.
    pub fn deadline(&self) -> Option<Time> {
        self.ended.is_none().then_some(self.deadline)
    }

    /// Leaves whoever must act next at least until `time`.
    pub fn extend_to(&mut self, time: Time) {
        self.deadline = self.deadline.max(time);
    }

    /// All that the computer may know: the resolved rounds. `None` unless it is to move.
    pub fn computers_turn(&self) -> Option<impl ExactSizeIterator<Item = Seen>> {
        let rounds = self.history.rounds().iter();
        let to_move = self.computer().is_some() && self.owes(Seat::Two);
        to_move.then(|| rounds.map(|round| Seen { own: round.gestures.two, theirs: round.gestures.one }))
    }

    /// Gives `None` for a step that cannot happen to this match, which only a damaged journal holds.
    pub fn apply(&mut self, step: Step, now: Time) -> Option<()> {
        if self.ended.is_some() {
            return None;
        }
        match step {
            Step::Accept(entrant) => self.header.two = Opponent::Player(entrant),
            Step::End(ending, time) => self.ended = Some((ending, time)),
            Step::Move(seat, sent) => {
                let own = &mut self.sent[seat];
                match sent {
                    Move::Gesture(gesture) => own.gesture = Some(gesture),
                    Move::Commitment(commitment) => own.commitment = Some(commitment),
                    Move::Reveal(gesture, salt) => (own.gesture, own.salt) = (Some(gesture), Some(salt)),
                }
                let first = *self.sealed_first.get_or_insert(seat);
                if let Some(gestures) = BySeat::from_fn(|seat| self.sent[seat].gesture).both() {
                    let salts = BySeat::from_fn(|seat| self.sent[seat].salt);
                    self.score = self.history.push(self.header.settings.ruleset, gestures, salts, first)?;
                    (self.sent, self.sealed_first) = Default::default();
                } else if !(matches!(sent, Move::Commitment(_)) && self.is_revealing()) {
                    return Some(());
                }
            }
        }
        self.deadline = now.saturating_add(self.header.settings.move_time);
        Some(())
    }

    pub fn heap_bytes(&self) -> usize {
        self.history.heap_bytes()
    }

    pub fn pack_history(&self) -> Vec<u8> {
        self.history.pack()
    }

    /// Completes a match that was stored without its rounds.
    pub fn with_history(mut self, packed: &[u8]) -> Option<Self> {
        let committing = self.header.settings.sealing == Sealing::CommitReveal;
        let commits = BySeat { one: committing, two: committing || self.computer().is_some() };
        self.history = History::unpack(packed, self.header.settings.ruleset, commits)?;
        (self.history.rounds().last().map(|last| last.score).unwrap_or_default() == self.score).then_some(self)
    }

    fn open_round(&self) -> u32 {
        self.score.rounds() + 1
    }

    fn is_revealing(&self) -> bool {
        self.sent.one.commitment.is_some() && self.sent.two.commitment.is_some()
    }

    /// Whether the match is waiting for a move or a reveal from this seat.
    fn owes(&self, seat: Seat) -> bool {
        let sent = &self.sent[seat];
        let missing = if self.is_revealing() { sent.gesture.is_none() } else { !sent.is_sealed() };
        missing && self.has_started() && self.ended.is_none()
    }

    /// What a seat sent in a round, open or resolved, less the commitment of a resolved one.
    fn sent_in(&self, round: u32, seat: Seat) -> Sent {
        match self.history.round(round) {
            Some(past) => Sent {
                commitment: None,
                gesture: Some(past.gestures[seat]),
                salt: self.history.salt(round, seat).copied(),
            },
            None => self.sent[seat],
        }
    }

    fn commitment(&self, round: u32, seat: Seat) -> Option<Commitment> {
        let sent = self.sent_in(round, seat);
        sent.commitment.or_else(|| Some(Commitment::new(self.header.id, round, seat, sent.gesture?, &sent.salt?)))
    }
}
