//! The latest rounds, newest first.

use super::heap_bytes;

/// Older rounds live on in the counts and weights. Dropping them keeps the cost of a move level.
const KEPT: usize = 1000;

#[derive(Clone, Copy)]
pub enum Side {
    Own,
    Theirs,
}

/// Both gestures in one byte, so that `echoes` can compare many rounds at once.
#[derive(Clone, Copy, Default)]
pub struct Round(u8);

impl Round {
    pub fn new(own: usize, theirs: usize) -> Self {
        Self((own | theirs << 4) as u8)
    }

    pub fn of(self, side: Side) -> usize {
        usize::from(self.0 >> (4 * side as u8) & 0xf)
    }

    /// Whether the rounds agree in the bits that `mask` has.
    pub fn matches(self, other: Self, mask: Self) -> bool {
        (self.0 ^ other.0) & mask.0 == 0
    }
}

#[derive(Clone, Default)]
pub struct History {
    latest: Vec<Round>,
    played: usize,
}

impl History {
    pub fn push(&mut self, round: Round) {
        self.latest.truncate(KEPT - 1);
        self.latest.insert(0, round);
        self.played += 1;
    }

    pub fn latest(&self) -> &[Round] {
        &self.latest
    }

    /// How many rounds there have been, kept or not.
    pub fn played(&self) -> usize {
        self.played
    }

    /// A side's gesture so many rounds ago, where 1 is the last round.
    pub fn ago(&self, side: Side, rounds: usize) -> Option<usize> {
        Some(self.latest.get(rounds.checked_sub(1)?)?.of(side))
    }

    pub fn heap_bytes(&self) -> usize {
        heap_bytes(&self.latest)
    }
}
