//! Keeps a node supplied with arenas: its own, again after every failure, and those of dead nodes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Node;
use crate::arena::{Load, Running};
use crate::ids::JournalNumber;
use crate::store::{Error, Result, Tenure};

/// How soon a node notices a journal that needs a holder, in a cluster and alone.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const ALONE_LOOK_EVERY: Duration = Duration::from_secs(1);
/// After an outage of the store, each node gets this long to take back its own journals.
const OWNERS_FIRST: Duration = Duration::from_secs(2);
/// How long a node leaves alone a journal that it cannot read.
const SHUN: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Dropping it is a crash.
pub struct Keeper {
    node: Arc<Node>,
    running: JoinSet<(JournalNumber, Result<()>)>,
    /// When this node may begin to take the journals of silent ones. `None` while the store is down.
    may_adopt_from: Option<Instant>,
    shunned: HashMap<JournalNumber, Instant>,
}

impl Keeper {
    /// Replays what there is to replay. Once this returns, the node serves.
    pub async fn start(node: Arc<Node>) -> Result<Self> {
        let mut keeper =
            Self { node, running: JoinSet::new(), may_adopt_from: Some(Instant::now()), shunned: HashMap::new() };
        // Nodes that start together may want the same journal.
        while keeper.running.is_empty() {
            let shunned = keeper.shunned.len();
            match keeper.tend().await {
                // The rest of a cluster can still be served.
                Err(error @ Error::Damaged(_)) if keeper.node.is_clustered() && keeper.shunned.len() > shunned => {
                    tracing::error!(%error, "passing over a journal")
                }
                tended => tended?,
            }
        }
        Ok(keeper)
    }

    /// Runs until the node closes, then hands over its journals.
    pub async fn run(mut self, keep_matches: Option<Duration>) {
        let node = self.node.clone();
        tokio::select! {
            biased;
            () = node.closing.cancelled() => {}
            never = self.keep() => match never {},
            never = keep_sweeping(&node, keep_matches) => match never {},
        }
        node.serving.send_replace(false);
        node.dismiss_waiters();
        node.arenas().iter().for_each(|arena| arena.stop());
        while let Some(stopped) = self.running.join_next().await {
            if let Ok((journal, Err(error))) = stopped {
                tracing::warn!(journal, %error, "could not hand over a journal; it will be replayed");
            }
        }
    }

    async fn keep(&mut self) -> Infallible {
        let mut failing = false;
        loop {
            let pause = if self.node.is_clustered() { LOOK_EVERY } else { ALONE_LOOK_EVERY };
            tokio::select! {
                biased;
                Some(stopped) = self.running.join_next() => {
                    if let Ok((journal, Err(error))) = stopped {
                        tracing::error!(journal, %error, "stopped serving a journal");
                    }
                }
                () = sleep(pause) => {}
            }
            let tended = self.tend().await;
            match &tended {
                Err(error) if !failing => tracing::error!(%error, "cannot use the store; retrying"),
                Ok(()) if failing => tracing::info!("the store works again"),
                _ => {}
            }
            failing = tended.is_err();
        }
    }

    async fn tend(&mut self) -> Result<()> {
        let node = self.node.clone();
        self.node.take_stock();
        let directory = node.refresh().await.inspect_err(|_| self.may_adopt_from = None)?;
        let may_adopt = Instant::now() >= *self.may_adopt_from.get_or_insert_with(|| Instant::now() + OWNERS_FIRST);
        self.shunned.retain(|_, until| *until > Instant::now());

        for journal in &directory.journals {
            let wanted = match &journal.tenure {
                Tenure::Held(holder) => *holder == node.address,
                Tenure::Lapsed(holder) => *holder == node.address || may_adopt,
                Tenure::Released => true,
                Tenure::Vacant => false,
            };
            if wanted && node.arena(journal.number).is_none() && !self.shunned.contains_key(&journal.number) {
                self.open(journal.number, journal.epoch).await?;
            }
        }
        // Alone, a journal that cannot be read must be mended, not passed over.
        if node.arenas.read().is_empty() && (node.is_clustered() || self.shunned.is_empty()) {
            let mut usable = directory.journals.iter().filter(|journal| !self.shunned.contains_key(&journal.number));
            let vacant =
                usable.find(|journal| journal.tenure == Tenure::Vacant).map(|journal| (journal.number, journal.epoch));
            let next = directory.journals.last().map_or(0, |last| last.number.saturating_add(1));
            let (number, epoch) = vacant.unwrap_or((next, 0));
            self.open(number, epoch).await?;
        }
        for adopted in node.arenas().iter().skip(1) {
            if let Load { live: 0, unsettled: 0, .. } = adopted.load() {
                adopted.stop();
            }
        }
        Ok(())
    }

    async fn open(&mut self, journal: JournalNumber, epoch: u64) -> Result<()> {
        let (node, world) = (&self.node, &self.node.world);
        let Some(lease) = world.store.acquire(journal, epoch, &node.address).await? else { return Ok(()) };
        let running = match Running::open(world.clone(), lease).await {
            Err(error @ (Error::Damaged(_) | Error::Newer(_))) => {
                self.shunned.insert(journal, Instant::now() + SHUN);
                if node.is_clustered() {
                    world.store.release(lease, false).await?;
                }
                return Err(error);
            }
            opened => opened?,
        };
        tracing::info!(journal, live_matches = running.arena.load().live, "serving a journal");
        node.arenas.write().push(running.arena.clone());
        let held = Held { node: node.clone(), journal };
        self.running.spawn(async move {
            let _held = held;
            (journal, running.run().await)
        });
        self.node.take_stock();
        Ok(())
    }
}

impl Node {
    fn take_stock(&self) {
        let arena = self.own_arena().inspect_err(|_| self.dismiss_waiters());
        let serving = arena.is_ok_and(|arena| arena.is_settling()) && !self.closing.is_cancelled();
        self.serving.send_if_modified(|was| std::mem::replace(was, serving) != serving);
        let least = self.world.limits.min_free_disk_mib.saturating_mul(1 << 20);
        self.disk_is_low.store(self.world.store.free_bytes().is_some_and(|free| free < least), Relaxed);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.node.closing.cancel();
        self.node.dismiss_waiters();
    }
}

/// Keeps an arena on the node's list until it has closed and let go of its journal.
struct Held {
    node: Arc<Node>,
    journal: JournalNumber,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.node.arenas.write().retain(|arena| arena.number() != self.journal);
        self.node.take_stock();
    }
}

async fn keep_sweeping(node: &Node, keep_matches: Option<Duration>) -> Infallible {
    let (records, now) = (&node.world.records, node.world.wall_time);
    let pause = keep_matches.map_or(SWEEP_EVERY, |keep| (keep / 2).clamp(ALONE_LOOK_EVERY, SWEEP_EVERY));
    let mut leaders_due = Instant::now() + SWEEP_EVERY;
    loop {
        sleep(pause).await;
        if node.archivist().is_some() {
            continue;
        }
        let mut swept = Ok(());
        if let Some(keep) = keep_matches {
            swept = records.forget_matches(keep, now()).await;
        }
        if Instant::now() >= leaders_due {
            leaders_due = Instant::now() + 60 * SWEEP_EVERY;
            swept = swept.and(records.retire_leaders(now()).await);
        }
        if let Err(error) = swept {
            tracing::warn!(%error, "cannot sweep the records");
        }
    }
}
