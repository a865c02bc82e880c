//! Removes what has aged out: matches past their keeping, and leaders who have been idle too long.

use std::ops::Range;
use std::time::Duration;

use super::{Leader, Records, keys};
use crate::game::Game;
use crate::ids::WallTime;
use crate::store::{Key, Result, format};

const SLICE: usize = 1_000;

impl Records {
    /// Tallies and ratings stay.
    pub async fn forget_matches(&self, keep: Duration, now: WallTime) -> Result<()> {
        let cutoff = now.saturating_sub(keep.as_micros().try_into().unwrap_or(WallTime::MAX));
        let doomed = |_: &Key, value: &[u8]| {
            let game: Game = format::decode(value)?;
            let (id, players) = (game.header().id, game.players());
            let Some((_, ended)) = game.ended().filter(|(_, ended)| *ended < cutoff) else { return Ok(Vec::new()) };
            let histories =
                [players.one, players.two].into_iter().flatten().map(|player| keys::history(player, (ended, id)));
            Ok(histories.chain([keys::game(id), keys::rounds(id)]).collect())
        };
        self.sweep(keys::games_created_before(cutoff), doomed).await
    }

    pub async fn retire_leaders(&self, now: WallTime) -> Result<()> {
        let doomed = |key: &Key, value: &[u8]| {
            let idle = format::decode::<Leader>(value)?.rating.at(now).is_provisional();
            Ok(idle.then(|| key.clone()).into_iter().collect())
        };
        self.sweep(keys::all_leaders(), doomed).await
    }

    async fn sweep(&self, mut range: Range<Key>, doomed: impl Fn(&Key, &[u8]) -> Result<Vec<Key>>) -> Result<()> {
        loop {
            let turn = self.turn.lock().await;
            let revision = self.store.revision().await?;
            let rows = self.store.scan_back(range.clone(), SLICE).await?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            let mut changes = Vec::new();
            for (key, value) in &rows {
                match doomed(key, value) {
                    Ok(keys) => changes.extend(keys.into_iter().map(|key| (key, None))),
                    Err(error) => tracing::error!(%error, "passing over a record"),
                }
            }
            changes.sort();
            let deleting = !changes.is_empty();
            if !deleting || self.store.write(revision, changes).await? {
                range.end = last.clone();
            }
            drop(turn);
            // Other nodes start again whenever the records change under them, so leave them gaps.
            tokio::time::sleep(Duration::from_millis(if deleting { 100 } else { 10 })).await;
        }
    }
}
