//! Rules of thumb that people follow. Their weights start at what suits most people, and then follow this player.

use super::history::History;
use super::history::Side::{self, Own, Theirs};
use super::panel::{Hints, Mixer};
use super::payoffs::{Forecast, pointing_at};

/// A side's gesture so many rounds ago.
type Past = (Side, usize);

/// A guess at the player's next gesture.
#[derive(Clone, Copy)]
enum Habit {
    /// Always the same.
    Favourite,
    /// A gesture from before.
    Repeat(Past),
    /// From the first gesture, as far round the menu as the second was from the third.
    Step(Past, Past, Past),
}

/// Each habit with its starting weights: as it stands, shifted one place, and when it also held last round.
/// One place on is a gesture that beats it. The weights were fitted to people's games: see `docs/computer.md`.
const HABITS: [(Habit, [f32; 3]); 14] = [
    // Keep staying, or keep cycling the same way.
    (Habit::Step((Theirs, 1), (Theirs, 1), (Theirs, 2)), [0.21, -0.07, 0.13]),
    // Alternate between two steps.
    (Habit::Step((Theirs, 1), (Theirs, 2), (Theirs, 3)), [0.13, -0.01, 0.24]),
    // Follow the computer's steps.
    (Habit::Step((Theirs, 1), (Own, 1), (Own, 2)), [-0.03, -0.01, 0.19]),
    (Habit::Step((Theirs, 1), (Own, 2), (Own, 3)), [-0.06, -0.02, 0.12]),
    (Habit::Step((Theirs, 1), (Own, 3), (Own, 1)), [0.09, 0.01, 0.1]),
    (Habit::Step((Own, 1), (Theirs, 2), (Theirs, 3)), [0.0, 0.05, -0.07]),
    // Expect the computer to keep cycling.
    (Habit::Step((Own, 1), (Own, 1), (Own, 2)), [-0.09, 0.12, 0.03]),
    // Beat what the computer has just thrown: that is, stay after a win and shift after a loss.
    (Habit::Repeat((Own, 1)), [-0.06, 0.18, -0.03]),
    (Habit::Repeat((Own, 2)), [-0.03, 0.09, -0.04]),
    (Habit::Repeat((Own, 3)), [0.07, 0.09, 0.1]),
    (Habit::Repeat((Theirs, 1)), [0.02, -0.01, 0.05]),
    (Habit::Repeat((Theirs, 2)), [-0.05, -0.08, 0.0]),
    (Habit::Repeat((Theirs, 3)), [0.04, 0.0, 0.15]),
    // No favourite is assumed, which leaves the first gesture to chance.
    (Habit::Favourite, [0.0, 0.0, 0.0]),
];

/// How fast the weights follow the player.
const RATE: f32 = 0.016;
/// For how many rounds they remember.
const MEMORY: f32 = 3100.0;

impl Habit {
    /// The guess as it would have been so many rounds ago, if the match was long enough by then.
    fn guess<const N: usize>(self, history: &History, earlier: usize) -> Option<usize> {
        let at = |(side, rounds): Past| history.ago(side, rounds + earlier);
        match self {
            Self::Favourite => Some(0),
            Self::Repeat(past) => at(past),
            Self::Step(start, to, from) => Some((at(start)? + at(to)? + N - at(from)?) % N),
        }
    }
}

#[derive(Clone)]
pub struct Habits<const N: usize> {
    hints: Hints<N>,
    mixer: Mixer<N>,
}

impl<const N: usize> Habits<N> {
    pub fn new() -> Self {
        let hints = Hints::new(2 * HABITS.len());
        let mut mixer = Mixer::new(&hints, RATE, MEMORY, 0.0);
        for (index, (_, [plain, shifted, held])) in HABITS.iter().enumerate() {
            mixer.set_weight(2 * index, 0, *plain);
            mixer.set_weight(2 * index, 1, *shifted);
            mixer.set_weight(2 * index + 1, 0, *held);
        }
        Self { hints, mixer }
    }

    /// The forecast of the habits together, and its log-odds.
    pub fn forecast(&mut self, history: &History) -> (Forecast<N>, [f32; N]) {
        self.hints.clear();
        for (habit, _) in HABITS.iter() {
            let hint = habit.guess::<N>(history, 0).map_or([0.0; N], |gesture| pointing_at(gesture, 1.0));
            let held = habit.guess::<N>(history, 1).is_some_and(|guess| Some(guess) == history.ago(Theirs, 1));
            self.hints.push(hint);
            self.hints.push(if held { hint } else { [0.0; N] });
        }
        let odds = self.mixer.log_odds(&self.hints, [0.0; N]);
        (self.mixer.forecast(odds), odds)
    }

    pub fn learn(&mut self, theirs: usize) {
        self.mixer.learn(&self.hints, theirs);
    }

    pub fn heap_bytes(&self) -> usize {
        self.hints.heap_bytes() + self.mixer.heap_bytes()
    }
}
