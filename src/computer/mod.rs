//! The computer opponent: one level that plays at random and one that learns.

use rand::seq::IteratorRandom;
use serde::{Deserialize, Serialize};

use crate::rules::{Gesture, Outcome, Ruleset, decide};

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

/// The computer's side of one match.
pub struct Computer {
    level: Level,
    ruleset: Ruleset,
    expert: Option<Box<Expert>>,
}

#[derive(Default)]
struct Expert {
    learnt: usize,
    counts: [i32; 5],
}

impl Computer {
    /// Allocates nothing.
    pub fn new(level: Level, ruleset: Ruleset) -> Self {
        Self { level, ruleset, expert: None }
    }

    /// Picks the next gesture, given all of the match's resolved rounds, oldest first.
    pub fn choose(&mut self, rounds: impl ExactSizeIterator<Item = Seen>, rng: &mut impl rand::Rng) -> Gesture {
        let ruleset = self.ruleset;
        if self.level == Level::Random {
            return ruleset.gestures().choose(rng).unwrap_or(Gesture::Paper);
        }
        let expert = self.expert.get_or_insert_default();
        for round in rounds.skip(expert.learnt).take(100) {
            expert.learnt += 1;
            expert.counts[round.theirs as usize] += 1;
        }
        let value = |own| -> i32 {
            let gain = |theirs| match decide(ruleset, own, theirs).map(|verdict| verdict.outcome) {
                Ok(Outcome::Win) => expert.counts[theirs as usize],
                Ok(Outcome::Loss) => -expert.counts[theirs as usize],
                _ => 0,
            };
            ruleset.gestures().map(gain).sum()
        };
        let best = ruleset.gestures().map(value).max();
        ruleset.gestures().filter(|&own| Some(value(own)) == best).choose(rng).unwrap_or(Gesture::Paper)
    }

    /// What this holds on the heap, for the server's memory budget.
    pub fn heap_bytes(&self) -> usize {
        self.expert.as_ref().map_or(0, |_| size_of::<Expert>())
    }
}
