//! What each side threw after the longest earlier stretch of the match that ended as the last rounds did.
//!
//! This finds cycles too long for `contexts`, and is also how many programs choose their move.

use super::heap_bytes;
use super::history::Side::{Own, Theirs};
use super::history::{History, Round};
use super::panel::Hints;
use super::payoffs::pointing_at;

/// Stretches are compared up to this length. Of those that are as long, the latest counts.
const LONGEST: u8 = 20;
/// How strong an echo's hint is.
const STRENGTH: f32 = 0.21;

/// How many hints [`Echoes::hint`] gives.
pub const HINTS: usize = 6;

/// For own gestures, theirs, and both: how many of the last rounds match those 1, 2, 3... rounds before them.
#[derive(Clone, Default)]
pub struct Echoes([Vec<u8>; 3]);

impl Echoes {
    /// Takes in a round that `history` does not have yet.
    pub fn learn(&mut self, history: &History, round: Round) {
        for (lengths, mask) in self.0.iter_mut().zip([Round::new(0xf, 0), Round::new(0, 0xf), Round::new(0xf, 0xf)]) {
            lengths.resize(history.latest().len(), 0);
            for (length, earlier) in lengths.iter_mut().zip(history.latest()) {
                *length = if earlier.matches(round, mask) { LONGEST.min(*length + 1) } else { 0 };
            }
        }
    }

    pub fn hint<const N: usize>(&self, history: &History, hints: &mut Hints<N>) {
        for lengths in &self.0 {
            let longest = lengths.iter().copied().fold(1, u8::max);
            let sequel = lengths.iter().position(|&length| length == longest).and_then(|at| history.latest().get(at));
            for side in [Own, Theirs] {
                hints.push(sequel.map_or([0.0; N], |round| pointing_at(round.of(side), STRENGTH)));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.iter().map(heap_bytes).sum()
    }
}
