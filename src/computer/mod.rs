//! The computer opponent: one level that plays at random, and an expert that learns.
//!
//! | Part | Job |
//! |---|---|
//! | `payoffs` | The rule set as numbers: the best reply to a forecast, and the equilibrium. |
//! | `history` | The latest rounds. |
//! | `habits` | Rules of thumb that people follow, weighted for people at first and then for this player. |
//! | `contexts` | Counts of what each side threw the other times that the last few rounds went this way. |
//! | `echoes` | What each side threw after the longest earlier stretch that matches the present. |
//! | `panel` | Votes and mixers, which learn which of those hints to believe. |
//! | `guard` | Falls back on the equilibrium when the advice is not winning. |
//! | `expert` | Joins them up. |
//!
//! ```
//! use rps::computer::{Computer, Level, Seen};
//! use rps::rules::{Gesture, Ruleset};
//!
//! let rounds = [Seen { own: Gesture::Paper, theirs: Gesture::Rock }; 10];
//! let mut computer = Computer::new(Level::Expert, Ruleset::Classic);
//! assert_eq!(computer.choose(rounds.into_iter(), &mut rand::rng()), Gesture::Paper);
//! ```

mod contexts;
mod echoes;
mod expert;
mod guard;
mod habits;
mod history;
mod panel;
mod payoffs;
#[cfg(test)]
mod tests;

use rand::seq::IteratorRandom;
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::rules::{Gesture, Ruleset};
use expert::Expert;

/// How well the computer plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Random,
    Expert,
}

/// A round that both sides have shown. The computer is given nothing else.
#[derive(Clone, Copy)]
pub struct Seen {
    pub own: Gesture,
    pub theirs: Gesture,
}

/// The computer's side of one match. Its state is a function of the rounds alone, so it need not be stored.
#[derive(Clone)]
pub struct Computer(Mind);

/// An expert is compiled for its number of gestures, and made when it is first asked to move.
#[derive(Clone)]
enum Mind {
    Random(Ruleset),
    Classic(Option<Box<Expert<3>>>),
    Spock(Option<Box<Expert<4>>>),
    LizardSpock(Option<Box<Expert<5>>>),
}

impl Computer {
    /// Allocates nothing.
    pub fn new(level: Level, ruleset: Ruleset) -> Self {
        Self(match (level, ruleset) {
            (Level::Random, _) => Mind::Random(ruleset),
            (Level::Expert, Ruleset::Classic) => Mind::Classic(None),
            (Level::Expert, Ruleset::Spock) => Mind::Spock(None),
            (Level::Expert, Ruleset::LizardSpock) => Mind::LizardSpock(None),
        })
    }

    /// Picks the next gesture, given all of the match's resolved rounds, oldest first.
    ///
    /// It skips, with `nth`, the rounds that it has learnt, and learns at most 100 more. Until it has caught up,
    /// as after a restart, it plays the equilibrium.
    pub fn choose(&mut self, rounds: impl ExactSizeIterator<Item = Seen>, rng: &mut impl Rng) -> Gesture {
        let gesture = match &mut self.0 {
            Mind::Random(ruleset) => ruleset.gestures().choose(rng),
            Mind::Classic(expert) => consult(expert, Ruleset::Classic, rounds, rng),
            Mind::Spock(expert) => consult(expert, Ruleset::Spock, rounds, rng),
            Mind::LizardSpock(expert) => consult(expert, Ruleset::LizardSpock, rounds, rng),
        };
        // Rounding can leave the chances a hair short of 1. Paper is in every equilibrium.
        gesture.unwrap_or(Gesture::Paper)
    }

    /// What this holds on the heap, for the server's memory budget.
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Mind::Random(_) => 0,
            Mind::Classic(expert) => expert.as_deref().map_or(0, Expert::bytes),
            Mind::Spock(expert) => expert.as_deref().map_or(0, Expert::bytes),
            Mind::LizardSpock(expert) => expert.as_deref().map_or(0, Expert::bytes),
        }
    }
}

/// Draws a gesture with the chances that the expert gives.
fn consult<const N: usize>(
    expert: &mut Option<Box<Expert<N>>>,
    ruleset: Ruleset,
    rounds: impl ExactSizeIterator<Item = Seen>,
    rng: &mut impl Rng,
) -> Option<Gesture> {
    let chances = expert.get_or_insert_with(|| Box::new(Expert::new(ruleset))).chances(rounds);
    let mut draw: f32 = rng.random();
    ruleset.gestures().find(|&gesture| {
        draw -= chances[gesture as usize];
        draw < 0.0
    })
}

/// What a vector holds on the heap.
fn heap_bytes<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}
