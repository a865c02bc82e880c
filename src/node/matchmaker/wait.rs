//! A seeker's side of waiting: for an opponent, for a wider window, or for their patience to run out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::{Node, Wish, now, pair};
use crate::arena::Table;
use crate::computer::Level;
use crate::game::{Opponent, Origin, Settings};
use crate::lobby::{Place, Queue};
use crate::refusal::{Reason, Refusal, Result};

const REMATCH_WAIT: Duration = Duration::from_secs(60);
/// How often a rated waiter looks again, as the window widens.
const RATED_REVIEW: Duration = Duration::from_millis(500);

/// A place in the lobby, which is given up when this is dropped.
pub struct Wait {
    pub(super) node: Arc<Node>,
    /// `None` once the answer has come.
    pub(super) place: Option<Place>,
    pub queue: Queue,
    pub settings: Settings,
    pub(super) wish: Wish,
    pub(super) since: Instant,
    pub(super) answered: oneshot::Receiver<Result<Arc<Table>>>,
}

impl Wait {
    /// Safe to drop and call again, until it has given its answer.
    pub async fn seated(&mut self) -> Result<Arc<Table>> {
        loop {
            let review = self.next_review();
            tokio::select! {
                biased;
                answer = &mut self.answered => {
                    self.place = None;
                    return answer.unwrap_or_else(|_| Err(Refusal::unavailable()));
                }
                () = tokio::time::sleep_until(review.unwrap_or(self.since).into()), if review.is_some() => self.review(),
            }
        }
    }

    /// Leaves the lobby, unless the wait has been answered first.
    pub fn withdraw(&mut self) -> bool {
        self.place.take().is_some_and(|place| self.node.hall.lock().lobby.leave(place).is_some())
    }

    fn patience(&self) -> Option<Instant> {
        match self.wish {
            Wish::Quick { computer_after, .. } => Some(self.since + computer_after?),
            _ => Some(self.since + REMATCH_WAIT),
        }
    }

    fn next_review(&self) -> Option<Instant> {
        let periods = now().saturating_duration_since(self.since).div_duration_f64(RATED_REVIEW) as u32;
        let widened = self.since + RATED_REVIEW * periods.saturating_add(1);
        let rated = matches!(self.wish, Wish::Quick { rating: Some(_), .. });
        [self.patience(), rated.then_some(widened)].into_iter().flatten().min()
    }

    fn review(&self) {
        let hall = &mut *self.node.hall.lock();
        let Some((place, (seeker, _))) = self.place.and_then(|place| Some((place, hall.lobby.get(place)?))) else {
            return;
        };
        let opponent = hall.lobby.opponent_for(seeker, now());
        if opponent.is_none() && self.patience().is_none_or(|end| now() < end) {
            return;
        }
        let Some((seeker, contact)) = hall.lobby.leave(place) else { return };
        let answer = self.node.own_arena().and_then(|arena| {
            match (opponent.and_then(|other| hall.lobby.leave(other)), &self.wish) {
                (Some(opponent), _) => Ok(pair(&arena, self.settings, opponent, seeker)),
                (None, Wish::Rematch { .. }) => {
                    Err(Reason::NoRematch.because("the other player did not ask for a rematch"))
                }
                (None, _) => {
                    self.node.admit(hall, seeker.entrant.player.id, false)?;
                    Ok(arena.start(self.settings, Origin::Casual, seeker.entrant, Opponent::Computer(Level::Random)))
                }
            }
        });
        let _ = contact.answer.send(answer);
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        self.withdraw();
    }
}
