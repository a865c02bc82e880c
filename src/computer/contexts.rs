//! Counts of what each side threw the other times that the last few rounds went this way.
//!
//! The computer's own gestures are counted too: they are what a player who is learning sees, and answers.

use std::array;

use super::heap_bytes;
use super::history::Side::{self, Own, Theirs};
use super::history::{History, Round};
use super::panel::Hints;
use super::payoffs::{Forecast, leaning};

/// Contexts from short to long. Each looks at so many own gestures and so many of theirs, and measures them from
/// one side's last gesture, or from rock. Measuring from the last gesture finds "up one, then down one" wherever
/// it starts.
const FAMILIES: [(Option<Side>, &[[usize; 2]]); 6] = [
    (None, &[[0, 0], [1, 1], [2, 2], [3, 3]]),
    (None, &[[1, 0], [2, 0], [3, 0], [4, 0], [5, 0]]),
    (None, &[[0, 1], [0, 2], [0, 3], [0, 4], [0, 5]]),
    (Some(Theirs), &[[0, 0], [0, 2], [0, 3]]),
    (Some(Own), &[[0, 0], [2, 0], [3, 0]]),
    (Some(Theirs), &[[1, 1], [2, 2]]),
];

/// A context whose counts could outgrow this is left out, so the larger games look less far back.
const MOST_BYTES: usize = 52 * 1024;
/// What is left of a count each time that its situation comes up again.
const DECAYS: [f32; 3] = [0.9984, 0.86, 0.38];
/// How far counts must lean to be half believed.
const DOUBT: f32 = 0.46;
/// How strong the counts' hints are.
const STRENGTH: f32 = 0.29;
/// A situation that is new borrows the hints of the next shorter context, weakened by this.
const BORROWED: f32 = 0.72;

/// For one situation: by decay, side and gesture.
type Counts<const N: usize> = [[[f32; N]; 2]; 3];

#[derive(Clone)]
struct Context<const N: usize> {
    depths: [(Side, usize); 2],
    origin: Option<Side>,
    starts_family: bool,
    /// For each situation, its place in `counts` once it has come up.
    places: Vec<Option<u16>>,
    counts: Vec<Counts<N>>,
}

impl<const N: usize> Context<N> {
    /// The present situation's number, and the gesture that it is measured from.
    fn situation(&self, history: &History) -> Option<(usize, usize)> {
        let origin = self.origin.map_or(Some(0), |side| history.ago(side, 1))?;
        let mut number = 0;
        for (side, depth) in self.depths {
            for round in history.latest().get(..depth)? {
                number = number * N + (round.of(side) + N - origin) % N;
            }
        }
        Some((number, origin))
    }

    fn hints(&self, history: &History) -> Option<[[Forecast<N>; 2]; 3]> {
        let (situation, origin) = self.situation(history)?;
        let counts = &self.counts[usize::from(self.places[situation]?)];
        let gestures: [usize; N] = array::from_fn(|g| (g + N - origin) % N);
        Some(counts.map(|sides| sides.map(|counts| leaning(gestures.map(|g| counts[g]), DOUBT).map(|x| x * STRENGTH))))
    }

    fn learn(&mut self, history: &History, round: Round) {
        let Some((situation, origin)) = self.situation(history) else { return };
        let place = *self.places[situation].get_or_insert_with(|| {
            // Doubling would waste up to half of the expert's memory.
            if self.counts.len() == self.counts.capacity() {
                self.counts.reserve_exact(N);
            }
            self.counts.push([[[0.0; N]; 2]; 3]);
            (self.counts.len() - 1) as u16
        });
        for (sides, decay) in self.counts[usize::from(place)].iter_mut().zip(DECAYS) {
            for (counts, side) in sides.iter_mut().zip([Own, Theirs]) {
                // The speck keeps a count from fading into the subnormal numbers, which some processors are slow at.
                *counts = counts.map(|count| count * decay + 1e-9);
                counts[(round.of(side) + N - origin) % N] += 1.0;
            }
        }
    }
}

#[derive(Clone)]
pub struct Contexts<const N: usize>(Vec<Context<N>>);

impl<const N: usize> Contexts<N> {
    pub fn new() -> Self {
        let mut contexts = Vec::new();
        for (origin, family) in FAMILIES {
            for (index, &[own, theirs]) in family.iter().enumerate() {
                let situations = N.pow((own + theirs) as u32);
                if situations * size_of::<Counts<N>>() <= MOST_BYTES {
                    let (depths, places) = ([(Own, own), (Theirs, theirs)], vec![None; situations]);
                    contexts.push(Context { depths, origin, starts_family: index == 0, places, counts: Vec::new() });
                }
            }
        }
        Self(contexts)
    }

    /// How many hints [`Self::hint`] gives.
    pub fn hints(&self) -> usize {
        self.0.len() * DECAYS.len() * 2
    }

    pub fn hint(&self, history: &History, hints: &mut Hints<N>) {
        let mut latest = [[[0.0; N]; 2]; 3];
        for context in &self.0 {
            let borrowed = if context.starts_family { 0.0 } else { BORROWED };
            let weaken = |hint: Forecast<N>| hint.map(|x| x * borrowed);
            latest = context.hints(history).unwrap_or_else(|| latest.map(|sides| sides.map(weaken)));
            latest.as_flattened().iter().for_each(|&hint| hints.push(hint));
        }
    }

    /// Counts a round that `history` does not have yet.
    pub fn learn(&mut self, history: &History, round: Round) {
        self.0.iter_mut().for_each(|context| context.learn(history, round));
    }

    pub fn heap_bytes(&self) -> usize {
        let each = self.0.iter().map(|context| heap_bytes(&context.places) + heap_bytes(&context.counts));
        heap_bytes(&self.0) + each.sum::<usize>()
    }
}
