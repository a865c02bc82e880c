//! The resolved rounds of a match, from which any past event can be derived.

use serde::{Deserialize, Serialize};

use crate::commitment::Salt;
use crate::rules::{Gesture, Ruleset, decide};
use crate::seat::{BySeat, Seat};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score {
    pub wins: BySeat<u16>,
    pub ties: u16,
}

impl Score {
    pub fn rounds(&self) -> u32 {
        u32::from(self.wins.one) + u32::from(self.wins.two) + u32::from(self.ties)
    }

    pub fn leader(&self) -> Option<Seat> {
        Seat::BOTH.into_iter().find(|&seat| self.wins[seat] > self.wins[!seat])
    }
}

#[derive(Clone, Copy)]
pub struct Round {
    pub gestures: BySeat<Gesture>,
    pub sealed_first: Seat,
    pub winner: Option<Seat>,
    /// After this round.
    pub score: Score,
}

#[derive(Clone, Default)]
pub struct History {
    rounds: Vec<Round>,
    /// One a round for a seat that commits, and none for a seat that does not.
    salts: BySeat<Vec<Salt>>,
}

impl History {
    pub fn rounds(&self) -> &[Round] {
        &self.rounds
    }

    /// Rounds count from 1.
    pub fn round(&self, number: u32) -> Option<&Round> {
        self.rounds.get(number.checked_sub(1)? as usize)
    }

    pub fn salt(&self, number: u32, seat: Seat) -> Option<&Salt> {
        self.salts[seat].get(number.checked_sub(1)? as usize)
    }

    pub fn heap_bytes(&self) -> usize {
        let salts = self.salts.one.capacity() + self.salts.two.capacity();
        self.rounds.capacity() * size_of::<Round>() + salts * size_of::<Salt>()
    }

    /// Resolves one more round and gives the new score, or `None` if no match could hold that round.
    pub fn push(
        &mut self,
        ruleset: Ruleset,
        gestures: BySeat<Gesture>,
        salts: BySeat<Option<Salt>>,
        sealed_first: Seat,
    ) -> Option<Score> {
        let winner = Seat::One.winner(decide(ruleset, gestures.one, gestures.two).ok()?.outcome);
        let mut score = self.rounds.last().map(|last| last.score).unwrap_or_default();
        let count = match winner {
            Some(seat) => &mut score.wins[seat],
            None => &mut score.ties,
        };
        *count = count.checked_add(1)?;
        self.rounds.push(Round { gestures, sealed_first, winner, score });
        for seat in Seat::BOTH {
            self.salts[seat].extend(salts[seat]);
        }
        Some(score)
    }

    /// For each round one byte, `0fooottt`: whether seat two sealed first, and each seat's gesture.
    /// After it, the salts of the seats that committed.
    pub fn pack(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.rounds.len());
        for (number, round) in (1..).zip(&self.rounds) {
            bytes.push((round.sealed_first as u8) << 6 | (round.gestures.one as u8) << 3 | round.gestures.two as u8);
            for salt in Seat::BOTH.into_iter().filter_map(|seat| self.salt(number, seat)) {
                bytes.extend(salt.0);
            }
        }
        bytes
    }

    pub fn unpack(mut bytes: &[u8], ruleset: Ruleset, commits: BySeat<bool>) -> Option<Self> {
        let mut history = Self::default();
        while let Some(&byte) = bytes.split_off_first() {
            let gestures =
                BySeat { one: byte >> 3, two: byte }.map(|bits| ruleset.gestures().nth(usize::from(bits & 7)));
            let mut salts = BySeat::default();
            for seat in Seat::BOTH.into_iter().filter(|&seat| commits[seat]) {
                salts[seat] = Some(Salt(bytes.split_off(..32)?.try_into().ok()?));
            }
            history.push(ruleset, gestures.both()?, salts, *Seat::BOTH.get(usize::from(byte >> 6))?)?;
        }
        Some(history)
    }
}
