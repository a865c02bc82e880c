//! Timers for every player at once.
//!
//! Every four seconds tokio re-files all of its timers that are near, in one go, which with 200,000 of
//! them stops a thread for 10 to 20 ms. These are kept in order instead, behind one of tokio's.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::bell::{self, Bell};

/// Microseconds since `Rack::origin`.
type Tick = u64;

/// Its timers run out only while it lives.
pub struct Timers {
    rack: Arc<Rack>,
    _ringing: AbortOnDropHandle<()>,
}

struct Rack {
    origin: Instant,
    made: AtomicU64,
    /// Every timer before this tick has run out. It changes only under the lock.
    rung_before: AtomicU64,
    waiting: Mutex<BTreeMap<(Tick, u64), Bell>>,
    new_first: Notify,
}

impl Timers {
    pub fn start() -> Self {
        let (made, rung_before, waiting, new_first) = Default::default();
        let rack = Arc::new(Rack { origin: Instant::now(), made, rung_before, waiting, new_first });
        Self { _ringing: AbortOnDropHandle::new(tokio::spawn(rack.clone().keep_ringing())), rack }
    }

    pub fn at(&self, time: Instant) -> Timer {
        let tick = (time - self.rack.origin).as_nanos().div_ceil(1_000) as Tick;
        Timer { rack: self.rack.clone(), place: (tick, self.rack.made.fetch_add(1, Relaxed)), listener: None }
    }
}

impl Rack {
    async fn keep_ringing(self: Arc<Self>) {
        loop {
            match self.ring() {
                Some(next) => drop(timeout_at(next, self.new_first.notified()).await),
                None => self.new_first.notified().await,
            }
        }
    }

    /// Wakes those whose time has come, and gives the next one's.
    fn ring(&self) -> Option<Instant> {
        let (now, mut waiting) = (self.origin.elapsed().as_micros() as Tick, self.waiting.lock());
        self.rung_before.store(now + 1, Relaxed);
        let mut due = waiting.extract_if(..(now + 1, 0), |_, _| true).map(|(_, bell)| bell).collect();
        let next = waiting.first_key_value().map(|((tick, _), _)| self.origin + Duration::from_micros(*tick));
        drop(waiting);
        bell::ring_all(&mut due);
        next
    }
}

/// Asking it again while it runs takes neither a lock nor the time.
pub struct Timer {
    rack: Arc<Rack>,
    place: (Tick, u64),
    listener: Option<Waker>,
}

impl Timer {
    fn has_run_out(&self) -> bool {
        self.place.0 < self.rack.rung_before.load(Relaxed)
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.has_run_out() {
            return Poll::Ready(());
        }
        if self.listener.as_ref().is_some_and(|listener| listener.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        self.listener = Some(cx.waker().clone());
        let mut waiting = self.rack.waiting.lock();
        if self.has_run_out() {
            return Poll::Ready(());
        }
        if waiting.first_key_value().is_none_or(|(first, _)| self.place.0 < first.0) {
            self.rack.new_first.notify_one();
        }
        waiting.insert(self.place, Bell::new(cx.waker()));
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if self.listener.is_some() && !self.has_run_out() {
            // Bound, so that the waker is dropped after the lock.
            let _bell = self.rack.waiting.lock().remove(&self.place);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_runs_out_in_its_own_millisecond_whatever_the_order() {
        let (timers, mut rng, mut tasks) = (Arc::new(Timers::start()), StdRng::seed_from_u64(1), JoinSet::new());
        for _ in 0..2_000 {
            let [set_after, runs_for] = [(); 2].map(|()| Duration::from_micros(rng.random_range(0..20_000_000)));
            let timers = timers.clone();
            tasks.spawn(async move {
                sleep(set_after).await;
                let due = Instant::now() + runs_for;
                let mut timer = timers.at(due);
                // It is first asked by somebody who then hands it on.
                (&mut timer).now_or_never();
                timer.await;
                Instant::now().checked_duration_since(due).expect("it ran out early")
            });
        }
        assert!(tasks.join_all().await.into_iter().all(|late| late < Duration::from_millis(1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_past_one_runs_out_at_once_and_a_dropped_one_leaves_nothing() {
        let (timers, start) = (Timers::start(), Instant::now());
        sleep(Duration::from_secs(5)).await;
        timers.at(start + Duration::from_secs(1)).await;
        assert_eq!(start.elapsed(), Duration::from_secs(5));
        assert!(timers.at(start + Duration::from_secs(9)).now_or_never().is_none());
        assert!(timers.rack.waiting.lock().is_empty());
    }
}
