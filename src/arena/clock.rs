//! The match clock. It runs only as far as the journal's writer allows, so a store that hangs or a
//! process that is paused costs no player any time.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::Instant;

use crate::game::Time;

/// Its counters are in microseconds.
pub struct Clock {
    origin: Instant,
    /// The reading at `origin`.
    start: u64,
    stood_still: AtomicU64,
    horizon: AtomicU64,
}

impl Clock {
    pub fn stopped_at(time: Time) -> Self {
        let start = time.as_micros() as u64;
        Self { origin: Instant::now(), start, stood_still: 0.into(), horizon: start.into() }
    }

    pub fn now(&self) -> Time {
        // In this order: a new horizon must never meet an old `stood_still`.
        let horizon = self.horizon.load(SeqCst);
        Duration::from_micros(self.unchecked().min(horizon))
    }

    /// Lets the clock run this much further, and says how long it had been standing still.
    pub fn run_for(&self, allowance: Duration) -> Duration {
        let reading = self.unchecked();
        let stood_still = reading.saturating_sub(self.horizon.load(SeqCst));
        self.stood_still.fetch_add(stood_still, SeqCst);
        self.horizon.store((reading - stood_still).saturating_add(allowance.as_micros() as u64), SeqCst);
        Duration::from_micros(stood_still)
    }

    fn unchecked(&self) -> u64 {
        let stood_still = self.stood_still.load(SeqCst);
        self.start.saturating_add(self.origin.elapsed().as_micros() as u64).saturating_sub(stood_still)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_stands_still_past_its_allowance() {
        let seconds = Duration::from_secs;
        let clock = Clock::stopped_at(seconds(100));
        clock.run_for(seconds(2));
        tokio::time::advance(seconds(9)).await;
        assert_eq!(clock.now(), seconds(102));
        assert_eq!(clock.run_for(seconds(2)), seconds(7));
        tokio::time::advance(seconds(1)).await;
        assert_eq!(clock.now(), seconds(103));
    }
}
