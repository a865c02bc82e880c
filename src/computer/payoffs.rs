//! The rule set as numbers. A gesture is its place in the menu, counting from 0.

use std::array;

use crate::rules::{Outcome, Ruleset, decide};

/// For each of the player's gestures, how much likelier it is than 1 in `N`.
pub type Forecast<const N: usize> = [f32; N];

/// A reply that wins this much less than the best is never played.
const CLOSE_CALL: f32 = 0.06;

#[derive(Clone, Copy)]
pub struct Payoffs<const N: usize> {
    /// 1, 0 or -1, by own gesture and then theirs.
    table: [[f32; N]; N],
    /// The chances that nobody can beat. A gesture that has none is never played.
    pub equilibrium: [f32; N],
}

impl<const N: usize> Payoffs<N> {
    pub fn new(ruleset: Ruleset) -> Self {
        let mut table = [[0.0; N]; N];
        for (row, own) in table.iter_mut().zip(ruleset.gestures()) {
            for (payoff, theirs) in row.iter_mut().zip(ruleset.gestures()) {
                *payoff = match decide(ruleset, own, theirs).map(|verdict| verdict.outcome) {
                    Ok(Outcome::Win) => 1.0,
                    Ok(Outcome::Loss) => -1.0,
                    Ok(Outcome::Tie) | Err(_) => 0.0,
                };
            }
        }
        // In each rule set the gestures that no other dominates form a balanced game, so they get equal chances.
        let dominated = table.map(|row| table.iter().any(|other| *other != row && (0..N).all(|g| other[g] >= row[g])));
        let sound = dominated.iter().filter(|&&dominated| !dominated).count();
        Self { table, equilibrium: dominated.map(|dominated| if dominated { 0.0 } else { 1.0 / sound as f32 }) }
    }

    /// What one gesture wins against theirs.
    pub fn of(&self, own: usize, theirs: usize) -> f32 {
        self.table[own][theirs]
    }

    /// What playing with these chances wins, on average, against their gesture.
    pub fn expected(&self, chances: [f32; N], theirs: usize) -> f32 {
        (0..N).map(|own| chances[own] * self.table[own][theirs]).sum()
    }

    /// What each gesture wins if the forecast is right. A dominated one is put out of the running.
    fn values(&self, forecast: Forecast<N>) -> [f32; N] {
        let value = |own: usize| (0..N).map(|g| self.table[own][g] * (forecast[g] + 1.0 / N as f32)).sum();
        array::from_fn(|own| if self.equilibrium[own] > 0.0 { value(own) } else { f32::NEG_INFINITY })
    }

    /// What the best reply to the forecast wins against each of their gestures.
    pub fn best_reply_wins(&self, forecast: Forecast<N>) -> [f32; N] {
        let values = self.values(forecast);
        self.table[(0..N).max_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)]
    }

    /// Chances for the best reply and for those nearly as good. Leaving close calls to chance costs little, and
    /// keeps the same gestures from always getting the same answers.
    pub fn good_replies(&self, forecast: Forecast<N>) -> [f32; N] {
        let values = self.values(forecast);
        let best = values.into_iter().fold(f32::MIN, f32::max);
        let weights = values.map(|value| (value - best + CLOSE_CALL).max(0.0));
        let total: f32 = weights.iter().sum();
        weights.map(|weight| weight / total)
    }
}

/// A forecast of one gesture, of the given strength.
pub fn pointing_at<const N: usize>(gesture: usize, strength: f32) -> Forecast<N> {
    array::from_fn(|g| strength * (f32::from(g == gesture) - 1.0 / N as f32))
}

/// The way that these counts lean, with a length that nears 1 as the lean outgrows `doubt`.
pub fn leaning<const N: usize>(counts: [f32; N], doubt: f32) -> Forecast<N> {
    let mean = counts.iter().sum::<f32>() / N as f32;
    let lean = counts.map(|count| count - mean);
    let scale = 1.0 / (lean.iter().map(|x| x * x).sum::<f32>().sqrt() + doubt);
    lean.map(|x| x * scale)
}
