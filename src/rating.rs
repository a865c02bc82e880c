//! Glicko-2 ratings, with each match a rating period and each idle day another.

use serde::{Deserialize, Serialize};
use skillratings::Outcomes;
use skillratings::glicko2::{Glicko2Config, Glicko2Rating, decay_deviation, glicko2};

use crate::ids::WallTime;
use crate::rules::Outcome;

const PROVISIONAL_DEVIATION: f64 = 110.0;
const DAY: f64 = 86_400e6;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    pub value: f64,
    pub deviation: f64,
    volatility: f64,
    as_of: WallTime,
}

impl Default for Rating {
    fn default() -> Self {
        Self::from_glicko(Glicko2Rating::new(), 0)
    }
}

impl Rating {
    /// This rating after its player has been idle until `now`.
    pub fn at(self, now: WallTime) -> Self {
        let days = now.saturating_sub(self.as_of) as f64 / DAY;
        // Each period adds the volatility's square to the variance, so many are one larger one.
        let idle = Glicko2Rating { volatility: self.volatility * days.sqrt(), ..self.glicko() };
        Self { deviation: decay_deviation(&idle).deviation, as_of: self.as_of.max(now), ..self }
    }

    /// This rating after a match that ended at `now`.
    pub fn after(self, outcome: Outcome, opponent: Self, now: WallTime) -> Self {
        let outcome = match outcome {
            Outcome::Win => Outcomes::WIN,
            Outcome::Loss => Outcomes::LOSS,
            Outcome::Tie => Outcomes::DRAW,
        };
        let (own, _) = glicko2(&self.at(now).glicko(), &opponent.at(now).glicko(), &outcome, &Glicko2Config::new());
        Self::from_glicko(own, self.as_of.max(now))
    }

    pub fn is_provisional(&self) -> bool {
        self.deviation >= PROVISIONAL_DEVIATION
    }

    fn glicko(self) -> Glicko2Rating {
        Glicko2Rating { rating: self.value, deviation: self.deviation, volatility: self.volatility }
    }

    fn from_glicko(rating: Glicko2Rating, as_of: WallTime) -> Self {
        Self { value: rating.rating, deviation: rating.deviation, volatility: rating.volatility, as_of }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_win_between_newcomers_has_the_known_value() {
        let won = Rating::default().after(Outcome::Win, Rating::default(), 1);
        assert_eq!((won.value.round(), won.deviation.round()), (1662.0, 290.0));
    }

    #[test]
    fn idle_days_add_up_like_rating_periods_and_end_in_provisional() {
        let settled = Rating { deviation: 60.0, ..Rating::default() };
        let by_periods = (0..30).fold(settled.glicko(), |rating, _| decay_deviation(&rating));
        assert!((settled.at(30 * DAY as u64).deviation - by_periods.deviation).abs() < 1e-9);
        assert!(!settled.at(78 * DAY as u64).is_provisional());
        assert!(settled.at(79 * DAY as u64).is_provisional());
    }
}
