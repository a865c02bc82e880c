//! An arena's chores: ending matches on time, settling them, and trimming the journal.

use std::convert::Infallible;
use std::ops::Bound;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use super::Arena;
use super::table::HEADER_BYTES;
use crate::game::Settings;
use crate::records::{Entry, in_slices};

const SETTLE_EVERY: Duration = Duration::from_millis(500);
/// Small batches delay nobody. In a cluster they would collide, and SQLite gathers them again itself.
const SETTLE_BRISKLY: Duration = Duration::from_millis(20);
const SETTLE_BATCH: usize = 10_000;
const REWRITE_SLICE_BYTES: usize = 32 << 10;

impl Arena {
    pub(super) async fn keep_time(&self) -> Infallible {
        loop {
            let now = self.clock.now();
            let (due, next) = {
                let index = self.index.lock();
                let due = index.alarms.iter().take_while(|(alarm, _)| *alarm <= now).take(128);
                (
                    due.filter_map(|(_, id)| index.tables.get(id).cloned()).collect::<Vec<_>>(),
                    index.alarms.first().copied(),
                )
            };
            if due.is_empty() {
                // No new deadline is nearer than the shortest move time, so nobody need wake this task.
                let longest = *Settings::TIME.start();
                sleep(next.map_or(longest, |(alarm, _)| alarm.saturating_sub(now).clamp(longest / 100, longest))).await;
            } else {
                due.iter().for_each(|table| table.ring_alarm(self));
                yield_now().await;
            }
        }
    }

    pub(super) async fn keep_settling(&self) -> Infallible {
        loop {
            let committed = self.journal.committed();
            let entries: Vec<_> = {
                let unsettled = &self.index.lock().unsettled;
                let through = unsettled.get(SETTLE_BATCH).map_or(committed, |(position, _)| committed.min(*position));
                unsettled.iter().take_while(|(position, _)| *position <= through).cloned().collect()
            };
            if !entries.is_empty() {
                let settled = self.world.records.settle(self.number(), &entries).await;
                let was_failing = self.cannot_settle.swap(settled.is_err(), Relaxed);
                match settled {
                    Ok(()) => self.forget(entries.len()).await,
                    Err(error) if !was_failing => tracing::error!(%error, "cannot write the records; retrying"),
                    Err(_) => {}
                }
            }
            if !self.is_settling() || entries.len() < SETTLE_BATCH {
                let (store, idle) = (&self.world.store, entries.is_empty());
                drop(entries);
                // A store that cannot catch up fails its next write too, which is reported.
                let briskly = if idle {
                    store.catch_up().await.unwrap_or(false)
                } else {
                    self.is_settling() && !store.is_shared()
                };
                sleep(if briskly { SETTLE_BRISKLY } else { SETTLE_EVERY }).await;
            }
        }
    }

    /// Drops the oldest unsettled entries, which the records now answer for.
    async fn forget(&self, count: usize) {
        in_slices(0..count, |_| {
            let table = {
                let index = &mut *self.index.lock();
                let Some((_, Entry::Ended(game))) = index.unsettled.pop_front() else { return };
                index.tables.remove(&game.header().id)
            };
            table.inspect(|table| table.leave(self));
        })
        .await
    }

    /// Writes every live match again, after which the older batches can go. Start-up time then follows
    /// the live matches and not history, and one slow match pins nothing.
    pub(super) async fn keep_trimming(&self) -> Infallible {
        let mut rewritten = 0_u64;
        loop {
            sleep(SETTLE_EVERY).await;
            // The wait keeps rewriting to a third of all that is written.
            let load = self.load();
            let cost = rewritten.min((load.live * HEADER_BYTES + load.history_bytes) as u64);
            if self.grown_bytes.load(Relaxed) < self.world.trim_after + 3 * cost {
                continue;
            }
            self.grown_bytes.store(0, Relaxed);
            let from = self.journal.committed();
            rewritten = self.rewrite().await;
            // A match that ended before its turn is whole only in the old batches, until it is settled.
            let through = self.journal.latest();
            let unsettled = || self.index.lock().unsettled.front().is_some_and(|(position, _)| *position <= through);
            while self.journal.committed() < through || unsettled() {
                sleep(SETTLE_EVERY / 5).await;
            }
            self.needed_from.store(from, Relaxed);
        }
    }

    /// Goes from the newest match to the oldest, a slice to a commit, and gives roughly the bytes written.
    async fn rewrite(&self) -> u64 {
        let (mut rewritten, mut slice, mut before) = (0, 0, Bound::Unbounded);
        loop {
            let next = self.index.lock().tables.range((Bound::Unbounded, before)).next_back().map(|(_, it)| it.clone());
            let Some(table) = next else { return rewritten };
            before = Bound::Excluded(table.id);
            let bytes = table.rewrite(self);
            rewritten += bytes as u64;
            // An ended match is not written, but takes time to pass.
            slice += bytes.max(HEADER_BYTES);
            if slice >= REWRITE_SLICE_BYTES {
                slice = 0;
                let _ = self.pending(()).open().await;
                yield_now().await;
            }
        }
    }
}
