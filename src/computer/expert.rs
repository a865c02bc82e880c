//! Joins the parts: hints go to three panels in turn, and the last one's advice goes past the guard.

use std::array;

use super::Seen;
use super::contexts::Contexts;
use super::echoes::{self, Echoes};
use super::guard::Guard;
use super::habits::Habits;
use super::history::Side::{Own, Theirs};
use super::history::{History, Round};
use super::panel::{Ballot, Panel, Seats};
use super::payoffs::{Forecast, Payoffs};
use crate::rules::Ruleset;

/// The most rounds that one call learns, so that relearning a long match never holds up other players.
pub const ROUNDS_A_CALL: usize = 100;
/// For this many rounds there is too little to count, and the habits play alone. Most matches end sooner, and so
/// never pay for the rest.
pub const OPENING: usize = 20;

/// Weighs the hints.
const FIRST_PANEL: Seats = Seats {
    votes: &[
        Ballot { memory: 4.6, reach: 0.43, on: Theirs, sets: 1 },
        Ballot { memory: 23.0, reach: 2.0, on: Theirs, sets: 1 },
        Ballot { memory: 480.0, reach: 0.87, on: Theirs, sets: 1 },
        Ballot { memory: 140.0, reach: 2.0, on: Theirs, sets: 3 },
        Ballot { memory: 3.7, reach: 0.96, on: Own, sets: 1 },
        Ballot { memory: 170.0, reach: 1.1, on: Own, sets: 1 },
    ],
    handicap: 0.0,
    mixers: &[(0.013, 6700.0), (0.016, 270.0)],
    boost: 200.0,
    trust: 0.25,
};

/// Weighs the first panel's members, and the habits.
const SECOND_PANEL: Seats = Seats {
    votes: &[
        Ballot { memory: 7.6, reach: 1.9, on: Theirs, sets: 1 },
        Ballot { memory: 170.0, reach: 3.9, on: Theirs, sets: 1 },
        Ballot { memory: 620.0, reach: 5.4, on: Theirs, sets: 1 },
    ],
    handicap: 5.1,
    mixers: &[(0.046, 350.0)],
    boost: 2.2,
    trust: 0.53,
};

/// Has the last word.
const THIRD_PANEL: Seats = Seats {
    votes: &[Ballot { memory: 880.0, reach: 8.2, on: Theirs, sets: 1 }],
    handicap: 44.0,
    mixers: &[],
    boost: 0.0,
    trust: 0.0,
};

/// A forecast goes to the next panel as a blend: so much of itself, and so much of what its best reply wins.
/// The second part makes a vote score it by net wins, which is what counts.
const BLEND: (f32, f32) = (0.65, 0.2);

#[derive(Clone)]
pub struct Expert<const N: usize> {
    payoffs: Payoffs<N>,
    history: History,
    habits: Habits<N>,
    /// `None` during the opening.
    study: Option<Box<Study<N>>>,
    guard: Guard,
    /// The chances that look best for the next round.
    advice: [f32; N],
}

impl<const N: usize> Expert<N> {
    pub fn new(ruleset: Ruleset) -> Self {
        Self::starting(Payoffs::new(ruleset), None)
    }

    fn starting(payoffs: Payoffs<N>, study: Option<Box<Study<N>>>) -> Self {
        let (history, habits, guard) = (History::default(), Habits::new(), Guard::new());
        let mut expert = Self { payoffs, history, habits, study, guard, advice: payoffs.equilibrium };
        expert.advise();
        expert
    }

    /// The chance of each gesture in the round after these.
    pub fn chances(&mut self, rounds: impl ExactSizeIterator<Item = Seen>) -> [f32; N] {
        let played = rounds.len();
        if played >= OPENING && self.study.is_none() {
            // Start again, so that the study learns from the opening too.
            *self = Self::starting(self.payoffs, Some(Box::new(Study::new())));
        }
        for seen in rounds.skip(self.history.played()).take(ROUNDS_A_CALL) {
            // The remainder keeps a gesture from a larger game in bounds.
            self.learn(Round::new(seen.own as usize % N, seen.theirs as usize % N));
        }
        if self.history.played() == played { self.guarded() } else { self.payoffs.equilibrium }
    }

    fn guarded(&self) -> [f32; N] {
        let stake = self.guard.stake();
        array::from_fn(|g| stake * self.advice[g] + (1.0 - stake) * self.payoffs.equilibrium[g])
    }

    fn learn(&mut self, round: Round) {
        let theirs = round.of(Theirs);
        self.guard.learn(self.payoffs.expected(self.advice, theirs), self.payoffs.expected(self.guarded(), theirs));
        self.habits.learn(theirs);
        if let Some(study) = &mut self.study {
            study.learn(&self.history, round);
        }
        self.history.push(round);
        self.advise();
    }

    fn advise(&mut self) {
        let (habit, odds) = self.habits.forecast(&self.history);
        let studied = self.study.as_mut().map(|study| study.forecast(&self.payoffs, &self.history, habit, odds));
        self.advice = self.payoffs.good_replies(studied.filter(|_| self.history.played() >= OPENING).unwrap_or(habit));
    }

    /// Its own size and all that it holds.
    pub fn bytes(&self) -> usize {
        let study = self.study.as_deref().map_or(0, Study::bytes);
        size_of::<Self>() + self.history.heap_bytes() + self.habits.heap_bytes() + study
    }
}

/// The parts that need a longer match.
#[derive(Clone)]
struct Study<const N: usize> {
    contexts: Contexts<N>,
    echoes: Echoes,
    panels: [Panel<N>; 3],
}

impl<const N: usize> Study<N> {
    fn new() -> Self {
        let contexts = Contexts::new();
        let first = Panel::new(contexts.hints() + echoes::HINTS, FIRST_PANEL);
        let second = Panel::new(first.seats() + 1, SECOND_PANEL);
        let third = Panel::new(second.seats() + 1, THIRD_PANEL);
        Self { contexts, echoes: Echoes::default(), panels: [first, second, third] }
    }

    fn forecast(&mut self, payoffs: &Payoffs<N>, history: &History, habit: Forecast<N>, odds: [f32; N]) -> Forecast<N> {
        let last = history.latest().first().copied().unwrap_or_default();
        let outcome = (payoffs.of(last.of(Own), last.of(Theirs)) + 1.0) as usize;
        let blend = |forecast: Forecast<N>| {
            let wins = payoffs.best_reply_wins(forecast);
            array::from_fn(|g| BLEND.0 * forecast[g] + BLEND.1 * wins[g])
        };
        self.panels.iter_mut().for_each(|panel| panel.hints.clear());
        let [first, second, third] = &mut self.panels;

        self.contexts.hint(history, &mut first.hints);
        self.echoes.hint(history, &mut first.hints);

        second.hints.push(blend(habit));
        first.forecast(outcome, odds, |forecast| second.hints.push(blend(forecast)));

        third.hints.push(blend(habit));
        second.forecast(outcome, odds, |forecast| third.hints.push(blend(forecast)));

        let mut verdict = habit;
        third.forecast(outcome, odds, |forecast| verdict = forecast);
        verdict
    }

    /// Learns a round that `history` does not have yet.
    fn learn(&mut self, history: &History, round: Round) {
        self.contexts.learn(history, round);
        self.echoes.learn(history, round);
        self.panels.iter_mut().for_each(|panel| panel.learn(round));
    }

    fn bytes(&self) -> usize {
        let panels: usize = self.panels.iter().map(Panel::heap_bytes).sum();
        size_of::<Self>() + self.contexts.heap_bytes() + self.echoes.heap_bytes() + panels
    }
}
