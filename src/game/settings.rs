//! What is agreed before a match starts.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rules::Ruleset;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sealing {
    /// The server holds each gesture until both are in.
    #[default]
    Server,
    /// Players commit, then reveal.
    CommitReveal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Settings {
    pub ruleset: Ruleset,
    pub first_to: u16,
    pub max_rounds: u16,
    pub move_time: Duration,
    pub sealing: Sealing,
}

impl Settings {
    pub const FIRST_TO: RangeInclusive<u16> = 1..=1_000;
    pub const MAX_ROUNDS: RangeInclusive<u16> = 1..=10_000;
    /// For a move, and for an invitation.
    pub const TIME: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24);

    pub fn against_computer() -> Self {
        Self { move_time: Duration::from_mins(10), ..Self::default() }
    }

    pub fn rated(ruleset: Ruleset) -> Self {
        Self { ruleset, first_to: 3, ..Self::default() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ruleset: Ruleset::default(),
            first_to: 1,
            max_rounds: *Self::MAX_ROUNDS.end(),
            move_time: Duration::from_mins(1),
            sealing: Sealing::default(),
        }
    }
}
