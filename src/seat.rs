//! The two sides of a match, so that no logic is written once per player.

use std::ops::{Index, IndexMut, Not};

use serde::{Deserialize, Serialize};

use crate::rules::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seat {
    One,
    Two,
}

impl Seat {
    pub const BOTH: [Self; 2] = [Self::One, Self::Two];

    /// What it means for this seat that `winner` won, or that nobody did.
    pub fn outcome(self, winner: Option<Self>) -> Outcome {
        winner.map_or(Outcome::Tie, |winner| if winner == self { Outcome::Win } else { Outcome::Loss })
    }

    /// Who won, given this seat's outcome.
    pub fn winner(self, outcome: Outcome) -> Option<Self> {
        match outcome {
            Outcome::Win => Some(self),
            Outcome::Loss => Some(!self),
            Outcome::Tie => None,
        }
    }
}

impl Not for Seat {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::One => Self::Two,
            Self::Two => Self::One,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BySeat<T> {
    pub one: T,
    pub two: T,
}

impl<T> BySeat<T> {
    pub fn from_fn(mut make: impl FnMut(Seat) -> T) -> Self {
        Self { one: make(Seat::One), two: make(Seat::Two) }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> BySeat<U> {
        BySeat { one: change(self.one), two: change(self.two) }
    }

    /// The first seat whose value passes the test.
    pub fn find(&self, mut test: impl FnMut(&T) -> bool) -> Option<Seat> {
        Seat::BOTH.into_iter().find(|&seat| test(&self[seat]))
    }
}

impl<T> BySeat<Option<T>> {
    pub fn both(self) -> Option<BySeat<T>> {
        Some(BySeat { one: self.one?, two: self.two? })
    }
}

impl<T> Index<Seat> for BySeat<T> {
    type Output = T;

    fn index(&self, seat: Seat) -> &T {
        match seat {
            Seat::One => &self.one,
            Seat::Two => &self.two,
        }
    }
}

impl<T> IndexMut<Seat> for BySeat<T> {
    fn index_mut(&mut self, seat: Seat) -> &mut T {
        match seat {
            Seat::One => &mut self.one,
            Seat::Two => &mut self.two,
        }
    }
}
