//! Group commit: the one loop that stores a journal's batches.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Arena;
use crate::limits::COMMIT_TIME;
use crate::store::{Error, LEASE_TERM, Position, Result};

/// An empty batch this often renews the lease, and keeps the clock's reading through a crash.
pub const TICK: Duration = Duration::from_secs(1);
/// How often the writer shows the clock that the process is alive, while any match is.
const PULSE: Duration = Duration::from_millis(100);
/// The clock stops when a commit or a pulse is later than this.
const SLACK: Duration = Duration::from_millis(250);
/// A node stops answering this long before its lease could lapse.
const LEASE_MARGIN: Duration = Duration::from_millis(500);
/// Batches do not grow by themselves, so after one with this many facts the next waits a little.
const BUSY_FACTS: usize = 8;
const BUSY_GAP: Duration = Duration::from_millis(1);
/// Old batches go a few at a time, so that no commit is held up.
const TRIM_STEP: u64 = 16;
/// What a batch costs the database beyond its bytes.
pub const ROW_BYTES: u64 = 256;

pub struct Writer {
    /// The first batch that is still stored.
    pub oldest: Position,
}

impl Writer {
    pub async fn run(&mut self, arena: &Arena) -> Result<()> {
        let (journal, shared) = (&arena.journal, arena.world.store.is_shared());
        let stopping = arena.stopping.cancelled();
        tokio::pin!(stopping);
        let mut started = Instant::now();
        loop {
            let idle = journal.backlog().0 == 0;
            let deserted = idle && arena.load().live == 0;
            let pulse = if deserted { TICK } else { PULSE };
            run_clock(arena, pulse + SLACK)?;
            if arena.stopping.is_cancelled() {
                return self.commit(arena).await.map(drop);
            }
            if idle {
                let trimming = self.oldest < arena.needed_from.load(Relaxed);
                tokio::select! {
                    biased;
                    () = journal.work.notified() => continue,
                    () = &mut stopping => continue,
                    () = sleep(if trimming { PULSE / 10 } else { pulse }) => {}
                }
                if !trimming && (started.elapsed() < TICK || deserted && !shared) {
                    continue;
                }
            }
            started = Instant::now();
            if self.commit(arena).await? >= BUSY_FACTS && started.elapsed() < BUSY_GAP {
                sleep_until(started + BUSY_GAP / 2).await;
            }
        }
    }

    /// Stores the open batch, and gives its number of facts.
    pub async fn commit(&mut self, arena: &Arena) -> Result<usize> {
        let (journal, world) = (&arena.journal, &arena.world);
        run_clock(arena, SLACK)?;
        let (position, batch) = journal.seal();
        let (facts, batch) = (batch.facts(), batch.finish(arena.clock.now()));
        arena.grown_bytes.fetch_add(batch.len() as u64 + ROW_BYTES, Relaxed);
        let trim = self.oldest..arena.needed_from.load(Relaxed).clamp(self.oldest, self.oldest + TRIM_STEP);
        self.oldest = trim.end;

        let sent = Instant::now();
        let patience = COMMIT_TIME.min(journal.trust_left());
        let stored = timeout(patience, world.store.append(arena.lease, position, batch, trim)).await;
        stored.map_err(|_| Error::Failed("a commit took too long".into()))??;
        journal.confirm(position, world.store.is_shared().then(|| sent + LEASE_TERM - LEASE_MARGIN));

        if facts > 0 {
            world.metrics.commit_time.observe(sent.elapsed().as_secs_f64());
            world.metrics.batch_size.observe(facts as f64);
        }
        Ok(facts)
    }
}

/// A long pause is an outage, and the replay that follows gives the players time to come back.
fn run_clock(arena: &Arena, allowance: Duration) -> Result<()> {
    if arena.clock.run_for(allowance) > COMMIT_TIME {
        Err(Error::Failed("the process was paused".into()))
    } else {
        Ok(())
    }
}
