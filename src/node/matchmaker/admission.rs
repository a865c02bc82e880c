//! Whether the node, and the player, have room for one more match.

use std::sync::atomic::Ordering::Relaxed;

use super::{Hall, Node};
use crate::arena::Load;
use crate::ids::PlayerId;
use crate::limits::{QUEUES_PER_PLAYER, UNCOMMITTED_BYTES, UNSETTLED};
use crate::refusal::{Refusal, Result};

impl Node {
    /// A guest takes no room but a place among the unsettled.
    pub fn admit_guest(&self) -> Result<()> {
        check_backlog(self.load())
    }

    pub(super) fn admit(&self, hall: &Hall, player: PlayerId, may_wait: bool) -> Result<()> {
        let (limits, load) = (&self.world.limits, self.load());
        if may_wait && hall.lobby.places(player).count() >= QUEUES_PER_PLAYER {
            Err(Refusal::limit("queues per player", QUEUES_PER_PLAYER))
        } else if load.live >= limits.max_matches {
            Err(Refusal::limit("live matches per node", limits.max_matches))
        } else if load.history_bytes >> 20 >= limits.max_history_mib {
            Err(Refusal::limit("live history per node", format_args!("{} MiB", limits.max_history_mib)))
        } else if load.uncommitted_bytes >= UNCOMMITTED_BYTES {
            Err(Refusal::limit("uncommitted bytes", UNCOMMITTED_BYTES))
        } else if self.disk_is_low.load(Relaxed) {
            Err(Refusal::limit("free disk", format_args!("at least {} MiB", limits.min_free_disk_mib)))
        } else {
            check_backlog(load).and_then(|()| self.admit_player(hall, player))
        }
    }

    /// Each of a player's waits may become a match without asking again.
    pub(super) fn admit_player(&self, hall: &Hall, player: PlayerId) -> Result<()> {
        let most = self.world.limits.max_matches_per_player;
        if self.live_count(player) + hall.lobby.places(player).count() < most {
            Ok(())
        } else {
            Err(Refusal::limit("live matches per player", most))
        }
    }
}

/// Refuses whatever would add to a backlog that the records cannot take.
fn check_backlog(load: Load) -> Result<()> {
    if load.unsettled < UNSETTLED {
        Ok(())
    } else {
        Err(Refusal::limit("ended matches waiting for the records", UNSETTLED))
    }
}
