//! Decides how often to follow the advice, and how often to play the equilibrium instead.

/// For how many rounds the advice's form is remembered.
const MEMORY: f32 = 200.0;
/// The form that the advice starts with, since it beats most people.
const FIRST_FORM: f32 = 12.0;
/// The form, in net wins, up to which the advice is never followed, and from which it always is.
const FORM: (f32, f32) = (2.0, 6.0);
/// The net wins that the computer may expect to lose: at the start, and more for each round.
const ALLOWANCE: (f32, f32) = (12.0, 0.008);
/// At most one part in this many of the purse rides on one round.
const PARTS: f32 = 3.0;

#[derive(Clone)]
pub struct Guard {
    /// What the advice has lately won, or would have won.
    form: f32,
    /// The allowance plus what was really at stake and won. Form alone is not enough, because a player could let
    /// the advice win while it is being ignored, and beat it whenever it is followed. The purse cannot go below
    /// zero, so nobody can expect to win more than the allowance.
    purse: f32,
}

impl Guard {
    pub fn new() -> Self {
        Self { form: FIRST_FORM, purse: ALLOWANCE.0 }
    }

    /// The chance of following the advice.
    pub fn stake(&self) -> f32 {
        ((self.form - FORM.0) / (FORM.1 - FORM.0)).min(self.purse / PARTS).clamp(0.0, 1.0)
    }

    /// Takes what the advice won in a round, and what the chances that were played won on average.
    pub fn learn(&mut self, advised: f32, played: f32) {
        self.form = self.form * (1.0 - 1.0 / MEMORY) + advised;
        self.purse += played + ALLOWANCE.1;
    }
}
