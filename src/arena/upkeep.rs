//! An arena's chores: ending matches on time, settling them, and trimming the journal.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use super::Arena;
use super::table::HEADER_BYTES;
use crate::game::Settings;
use crate::records::Entry;

const SETTLE_EVERY: Duration = Duration::from_millis(500);
/// Large sorted batches are what make settling cheap.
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
                drop(entries);
                sleep(SETTLE_EVERY).await;
            }
        }
    }

    /// Drops the oldest unsettled entries, which the records now answer for.
    async fn forget(&self, mut count: usize) {
        while count > 0 {
            let slice = count.min(512);
            count -= slice;
            let forgotten: Vec<_> = {
                let index = &mut *self.index.lock();
                let entries = index.unsettled.drain(..slice.min(index.unsettled.len()));
                entries
                    .filter_map(|(_, entry)| {
                        if let Entry::Ended(game) = entry { index.tables.remove(&game.header().id) } else { None }
                    })
                    .collect()
            };
            forgotten.into_iter().for_each(|table| table.leave(self));
            yield_now().await;
        }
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
            let live: Vec<_> = self.index.lock().alarms.iter().map(|(_, id)| *id).collect();
            let mut slice = 0;
            rewritten = 0;
            for table in live.into_iter().filter_map(|id| self.table(id)) {
                let bytes = table.rewrite(self);
                rewritten += bytes as u64;
                slice += bytes;
                if slice >= REWRITE_SLICE_BYTES {
                    slice = 0;
                    let _ = self.pending(()).open().await;
                }
            }
            // A match that ended before its turn is whole only in the old batches, until it is settled.
            let through = self.journal.latest();
            let unsettled = || self.index.lock().unsettled.front().is_some_and(|(position, _)| *position <= through);
            while self.journal.committed() < through || unsettled() {
                sleep(SETTLE_EVERY / 5).await;
            }
            self.needed_from.store(from, Relaxed);
        }
    }
}
