//! What outlives a match: the archive, each player's history, tallies and ratings, and the leaders.

mod keys;
mod page;
mod settle;
mod sweep;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::game::Game;
use crate::ids::{JournalNumber, MatchId, Player, PlayerId, WallTime};
use crate::rating::Rating;
use crate::rules::Ruleset;
use crate::store::{Key, Position, Result, Store, format};

pub use page::PageToken;
pub use settle::{Entry, in_slices};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub wins: u32,
    pub losses: u32,
    pub draws: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Profile {
    pub player: Player,
    pub against_players: Tally,
    pub against_computer: Tally,
    /// For the rule sets in which the player has played a rated match.
    pub ratings: Vec<(Ruleset, Rating)>,
}

impl Profile {
    pub fn new(player: Player) -> Self {
        Self { player, against_players: Tally::default(), against_computer: Tally::default(), ratings: Vec::new() }
    }

    pub fn rating(&self, ruleset: Ruleset) -> Rating {
        self.ratings.iter().find(|(rated, _)| *rated == ruleset).map(|(_, rating)| *rating).unwrap_or_default()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Leader {
    pub player: Player,
    pub rating: Rating,
}

/// A page of leaders, each with their rank.
pub struct Leaders {
    pub ranked: Vec<(u32, Leader)>,
    pub next: Option<PageToken>,
}

#[derive(Clone)]
pub struct Records {
    store: Arc<dyn Store>,
    /// This node's writers take turns, rather than make each other start again.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Records {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, turn: Arc::default() }
    }

    pub async fn game(&self, id: MatchId) -> Result<Option<Game>> {
        let [Some(game), rounds] = &self.store.get(vec![keys::game(id), keys::rounds(id)]).await?[..] else {
            return Ok(None);
        };
        let rounds: Vec<u8> = rounds.as_deref().map(format::decode).transpose()?.unwrap_or_default();
        format::decode::<Game>(game)?.with_history(&rounds).map(Some).ok_or_else(format::unreadable)
    }

    /// A player's ended matches without their rounds, last ended first.
    pub async fn history(&self, player: PlayerId, before: (WallTime, MatchId), limit: usize) -> Result<Vec<Game>> {
        let entries = self.store.scan_back(keys::history_before(player, before), limit).await?;
        let games = entries.iter().filter_map(|(key, _)| keys::match_in(key)).map(keys::game);
        Ok(self.read(games.collect()).await?.into_iter().flatten().collect())
    }

    pub async fn profile(&self, player: PlayerId) -> Result<Option<Profile>> {
        Ok(self.read(vec![keys::profile(player)]).await?.pop().flatten())
    }

    pub async fn leaders(
        &self,
        ruleset: Ruleset,
        after: Option<PageToken>,
        size: usize,
        now: WallTime,
    ) -> Result<Leaders> {
        let (mut below, mut rank) = match after {
            Some(PageToken::Leaders { standing, rank, .. }) => (standing, rank),
            _ => ((u64::MAX, PlayerId([0; _])), 0),
        };
        let (mut ranked, mut last) = (Vec::new(), None);
        loop {
            let rows = self.store.scan_back(keys::leaders_below(ruleset, below), size + 1).await?;
            for (_, value) in &rows {
                let Leader { player, rating } = format::decode(value)?;
                below = keys::standing(&rating, player.id);
                // A leader who has been idle for long drops out before the sweep notices.
                let rating = rating.at(now);
                if rating.is_provisional() {
                    continue;
                }
                if ranked.len() == size {
                    return Ok(Leaders { ranked, next: last });
                }
                rank = rank.saturating_add(1);
                ranked.push((rank, Leader { player, rating }));
                last = Some(PageToken::Leaders { ruleset, standing: below, rank });
            }
            if rows.len() <= size {
                return Ok(Leaders { ranked, next: None });
            }
        }
    }

    /// The position up to which a journal has been settled.
    pub async fn settled(&self, journal: JournalNumber) -> Result<Position> {
        Ok(self.read(vec![keys::settled(journal)]).await?.pop().flatten().unwrap_or(0))
    }

    async fn read<T: DeserializeOwned>(&self, keys: Vec<Key>) -> Result<Vec<Option<T>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.store.get(keys).await?.iter().map(|value| value.as_deref().map(format::decode).transpose()).collect()
    }
}
