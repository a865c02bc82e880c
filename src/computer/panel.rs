//! Votes and mixers: two ways to turn many hints into one forecast.
//!
//! Both weigh each hint in all `N` shifts round the menu. That covers second-guessing to any depth: "they will
//! throw rock", "they will beat my rock", "they expect me to beat their rock".

use std::array;

use super::heap_bytes;
use super::history::{Round, Side};
use super::payoffs::{Forecast, leaning};

/// Sums run in this many lanes, because the compiler may not reorder a single sum of floats to vectorise it.
const LANES: usize = 8;

/// Forecasts, stored gesture by gesture so that a loop over all of them vectorises.
#[derive(Clone)]
pub struct Hints<const N: usize> {
    by_gesture: [Vec<f32>; N],
    filled: usize,
}

impl<const N: usize> Hints<N> {
    pub fn new(count: usize) -> Self {
        Self { by_gesture: array::from_fn(|_| vec![0.0; count.next_multiple_of(LANES)]), filled: 0 }
    }

    pub fn clear(&mut self) {
        self.filled = 0;
    }

    pub fn push(&mut self, hint: Forecast<N>) {
        for (column, x) in self.by_gesture.iter_mut().zip(hint) {
            column[self.filled] = x;
        }
        self.filled += 1;
    }

    /// A zero for each shift of each hint.
    fn zeros(&self) -> [Vec<f32>; N] {
        array::from_fn(|_| vec![0.0; self.by_gesture[0].len()])
    }

    /// What each hint says of a gesture once it is shifted.
    fn about(&self, gesture: usize, shift: usize) -> &[f32] {
        &self.by_gesture[(gesture + N - shift) % N]
    }

    /// Adds the shifted hints to `sum`, each by its weight.
    fn add_to(&self, sum: &mut [f32; N], shift: usize, weights: &[f32]) {
        for (gesture, sum) in sum.iter_mut().enumerate() {
            let mut lanes = [0.0; LANES];
            let hints = self.about(gesture, shift).as_chunks::<LANES>().0;
            for (hints, weights) in hints.iter().zip(weights.as_chunks::<LANES>().0) {
                lanes = array::from_fn(|lane| lanes[lane] + hints[lane] * weights[lane]);
            }
            *sum += lanes.iter().sum::<f32>();
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.by_gesture.iter().map(heap_bytes).sum()
    }
}

/// How a vote keeps score.
#[derive(Clone, Copy)]
pub struct Ballot {
    /// For how many rounds a score lasts.
    pub memory: f32,
    /// How far behind the leader a hint can be and still have a say.
    pub reach: f32,
    /// Whose gestures the hints are scored on. Scoring them on the computer's own imitates a player who learns.
    pub on: Side,
    /// How many scores each hint has: 1, or 3 for after a loss, a tie and a win.
    pub sets: usize,
}

/// Follows the hints with the best recent scores. It is quick to find one hint that is nearly always right.
#[derive(Clone)]
struct Vote<const N: usize> {
    ballot: Ballot,
    /// By set, shift and hint.
    scores: Vec<[Vec<f32>; N]>,
    set: usize,
}

impl<const N: usize> Vote<N> {
    fn forecast(&mut self, hints: &Hints<N>, outcome: usize, handicap: f32, weights: &mut [f32]) -> Forecast<N> {
        self.set = outcome % self.scores.len();
        let scores = &self.scores[self.set];
        let handicap = |shift| if shift == 0 { 0.0 } else { handicap };
        let lead = (0..N).map(|shift| highest(&scores[shift]) - handicap(shift)).fold(f32::MIN, f32::max);
        // Higher scores are noisier, so the reach grows with them.
        let slope = 1.0 / (self.ballot.reach * lead.max(1.0).sqrt());
        let mut sum = [0.0; N];
        for (shift, scores) in scores.iter().enumerate() {
            let par = lead + handicap(shift);
            for (weight, score) in weights.iter_mut().zip(scores) {
                *weight = (1.0 + (score - par) * slope).max(0.0).powi(4);
            }
            hints.add_to(&mut sum, shift, weights);
        }
        leaning(sum, 1e-4).map(|x| x * VOTE_STRENGTH)
    }

    fn learn(&mut self, hints: &Hints<N>, round: Round) {
        let kept = 1.0 - 1.0 / self.ballot.memory;
        for (shift, scores) in self.scores[self.set].iter_mut().enumerate() {
            for (score, hit) in scores.iter_mut().zip(hints.about(round.of(self.ballot.on), shift)) {
                *score = *score * kept + hit;
            }
        }
    }
}

/// A vote has a direction but no sense of how sure it is, so its forecast always has this length.
const VOTE_STRENGTH: f32 = 0.4;

fn highest(scores: &[f32]) -> f32 {
    let higher = |a: f32, b: f32| if a > b { a } else { b };
    let chunks = scores.as_chunks::<LANES>().0.iter();
    let lanes = chunks.fold([f32::MIN; LANES], |lanes, chunk| array::from_fn(|lane| higher(lanes[lane], chunk[lane])));
    lanes.into_iter().fold(f32::MIN, higher)
}

/// Online logistic regression. It is slower than a vote, but can add up many weak hints.
#[derive(Clone)]
pub struct Mixer<const N: usize> {
    /// By shift and hint.
    weights: [Vec<f32>; N],
    chances: [f32; N],
    rate: f32,
    kept: f32,
    /// How much faster a large weight moves, so that a few good hints soon stand out from the many idle ones.
    boost: f32,
    rounds: f32,
}

/// A mixer's rate falls with the square root of the rounds, counted in spans of this many.
const SETTLING: f32 = 63.0;

impl<const N: usize> Mixer<N> {
    pub fn new(hints: &Hints<N>, rate: f32, memory: f32, boost: f32) -> Self {
        Self { weights: hints.zeros(), chances: [0.0; N], rate, kept: 1.0 - 1.0 / memory, boost, rounds: 0.0 }
    }

    pub fn set_weight(&mut self, hint: usize, shift: usize, weight: f32) {
        self.weights[shift][hint] = weight;
    }

    /// Adds what the hints say to the log-odds that are known already.
    pub fn log_odds(&self, hints: &Hints<N>, mut odds: [f32; N]) -> [f32; N] {
        self.weights.iter().enumerate().for_each(|(shift, weights)| hints.add_to(&mut odds, shift, weights));
        odds
    }

    /// Turns log-odds into a forecast, and keeps it to learn from.
    pub fn forecast(&mut self, log_odds: [f32; N]) -> Forecast<N> {
        let top = log_odds.into_iter().fold(f32::MIN, f32::max);
        let odds = log_odds.map(|x| (x - top).exp());
        let total: f32 = odds.iter().sum();
        self.chances = odds.map(|x| x / total);
        self.chances.map(|chance| chance - 1.0 / N as f32)
    }

    pub fn learn(&mut self, hints: &Hints<N>, theirs: usize) {
        self.rounds += 1.0;
        let rate = self.rate / (1.0 + self.rounds / SETTLING).sqrt();
        let errors: [f32; N] = array::from_fn(|g| rate * (f32::from(g == theirs) - self.chances[g]));
        let (kept, boost) = (self.kept, self.boost);
        for (shift, weights) in self.weights.iter_mut().enumerate() {
            let about: [&[f32]; N] = array::from_fn(|g| &hints.about(g, shift)[..weights.len()]);
            for (hint, weight) in weights.iter_mut().enumerate() {
                let step: f32 = (0..N).map(|g| errors[g] * about[g][hint]).sum();
                *weight = *weight * kept + step * (1.0 + boost * weight.abs().min(1.0));
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.weights.iter().map(heap_bytes).sum()
    }
}

/// Who sits on a panel.
#[derive(Clone, Copy)]
pub struct Seats<'a> {
    pub votes: &'a [Ballot],
    /// How much more a shifted hint must score, in a vote, than a hint as it stands.
    pub handicap: f32,
    /// Each mixer's rate and memory.
    pub mixers: &'a [(f32, f32)],
    /// See [`Mixer::boost`].
    pub boost: f32,
    /// How much of the habits' log-odds a mixer starts from.
    pub trust: f32,
}

/// Votes and mixers that read the same hints, each with a memory of its own length.
#[derive(Clone)]
pub struct Panel<const N: usize> {
    pub hints: Hints<N>,
    votes: Vec<Vote<N>>,
    mixers: Vec<Mixer<N>>,
    handicap: f32,
    trust: f32,
    /// Room for a vote to work in.
    weights: Vec<f32>,
}

impl<const N: usize> Panel<N> {
    pub fn new(hints: usize, seats: Seats) -> Self {
        let hints = Hints::new(hints);
        let vote = |&ballot: &Ballot| Vote { ballot, scores: vec![hints.zeros(); ballot.sets], set: 0 };
        Self {
            votes: seats.votes.iter().map(vote).collect(),
            mixers: seats.mixers.iter().map(|&(rate, memory)| Mixer::new(&hints, rate, memory, seats.boost)).collect(),
            handicap: seats.handicap,
            trust: seats.trust,
            weights: hints.by_gesture[0].clone(),
            hints,
        }
    }

    /// How many forecasts it gives.
    pub fn seats(&self) -> usize {
        self.votes.len() + self.mixers.len()
    }

    /// Gives every member's forecast. `outcome` is 0, 1 or 2 if the computer lost, tied or won the last round.
    pub fn forecast(&mut self, outcome: usize, habit_odds: [f32; N], mut give: impl FnMut(Forecast<N>)) {
        for vote in &mut self.votes {
            give(vote.forecast(&self.hints, outcome, self.handicap, &mut self.weights));
        }
        for mixer in &mut self.mixers {
            give(mixer.forecast(mixer.log_odds(&self.hints, habit_odds.map(|x| x * self.trust))));
        }
    }

    pub fn learn(&mut self, round: Round) {
        self.votes.iter_mut().for_each(|vote| vote.learn(&self.hints, round));
        self.mixers.iter_mut().for_each(|mixer| mixer.learn(&self.hints, round.of(Side::Theirs)));
    }

    pub fn heap_bytes(&self) -> usize {
        let scores =
            |vote: &Vote<N>| heap_bytes(&vote.scores) + vote.scores.iter().flatten().map(heap_bytes).sum::<usize>();
        let members = self.votes.iter().map(scores).chain(self.mixers.iter().map(Mixer::heap_bytes));
        let own = heap_bytes(&self.votes) + heap_bytes(&self.mixers) + heap_bytes(&self.weights);
        own + self.hints.heap_bytes() + members.sum::<usize>()
    }
}
