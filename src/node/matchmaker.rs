//! From a join to a table. One lock covers all of it, so a cancel, a retry and a pairing have an order.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::Node;
use crate::arena::{Arena, Pending, Table};
use crate::computer::Level;
use crate::game::{Entrant, Opponent, Origin, Settings};
use crate::ids::{InviteCode, MatchId, PlayerId, WallTime};
use crate::limits::{QUEUES_PER_PLAYER, UNCOMMITTED_BYTES, UNSETTLED};
use crate::lobby::{Lobby, Place, Queue, Seeker};
use crate::refusal::{Reason, Refusal, Result};
use crate::seat::{BySeat, Seat};

const REMATCH_WAIT: Duration = Duration::from_secs(60);
/// How often a rated waiter looks again, as the window widens.
const RATED_REVIEW: Duration = Duration::from_millis(500);
/// Far longer than any join can be on its way between nodes.
const FENCE_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Join {
    pub entrant: Entrant,
    pub wish: Wish,
    pub since: Instant,
    /// Orders the attempts at one `request_id` across nodes.
    pub attempt: WallTime,
}

#[derive(Clone)]
pub enum Wish {
    Quick { settings: Settings, rating: Option<i32>, computer_after: Option<Duration> },
    Computer(Settings, Level),
    Invite(Settings, Duration),
    Accept(InviteCode),
    Rematch { of: MatchId, settings: Settings, seat: Seat, computer: Option<Level> },
}

pub enum Joined {
    Seated(Arc<Table>),
    Waiting(Wait),
    /// For a reason that is not stored yet.
    Refused(Pending<Refusal>),
}

#[derive(Default)]
pub struct Hall {
    lobby: Lobby<Contact>,
    /// The latest attempt at each `request_id` that a node has claimed, and when.
    fences: HashMap<(PlayerId, Box<str>), (WallTime, Instant)>,
}

struct Contact {
    wish: Wish,
    attempt: WallTime,
    answer: oneshot::Sender<Result<Arc<Table>>>,
}

impl Hall {
    fn dismiss(&mut self, place: Place, refusal: Refusal) {
        if let Some((_, contact)) = self.lobby.leave(place) {
            let _ = contact.answer.send(Err(refusal));
        }
    }

    fn waiting_with(&self, player: PlayerId, request_id: &str) -> Option<(Place, &Seeker, &Contact)> {
        self.lobby.places(player).find(|(_, seeker, _)| seeker.entrant.request_id.as_deref() == Some(request_id))
    }
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

fn replaced() -> Refusal {
    Reason::Replaced.because("your newer request has taken this one's place")
}

impl Node {
    pub fn join(self: &Arc<Self>, mut join: Join) -> Result<Joined> {
        let hall = &mut *self.hall.lock();
        let (arena, player) = (self.own_arena()?, join.entrant.player.id);
        if self.closing.is_cancelled() {
            return Err(Refusal::unavailable());
        }
        let rematch_of = if let Wish::Rematch { of, .. } = join.wish { Some(of) } else { None };
        if let Some(table) = self.started_by(player, join.entrant.request_id.as_deref(), rematch_of) {
            return Ok(Joined::Seated(table));
        }
        let mut resumed = false;
        if let Some(request_id) = &join.entrant.request_id {
            if hall.fences.get(&(player, request_id.clone())).is_some_and(|(latest, _)| join.attempt < *latest) {
                return Err(replaced());
            }
            if let Some((place, seeker, contact)) = hall.waiting_with(player, request_id) {
                (join.wish, join.since, resumed) = (contact.wish.clone(), seeker.since, true);
                hall.dismiss(place, replaced());
            }
        }
        let Join { entrant, wish, since, attempt } = join;
        let (queue, settings) = match wish {
            Wish::Accept(code) => return self.accept(hall, code, &entrant),
            Wish::Quick { settings, rating: None, .. } => (Queue::Casual(settings), settings),
            Wish::Quick { settings, .. } => (Queue::Rated(settings.ruleset), settings),
            Wish::Rematch { of, settings, computer: None, .. } => (Queue::Rematch(of), settings),
            Wish::Rematch { of, settings, computer: Some(level), .. } => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.start(
                    settings,
                    Origin::Rematch(of),
                    entrant,
                    Opponent::Computer(level),
                )));
            }
            Wish::Computer(settings, level) => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.start(settings, Origin::Casual, entrant, Opponent::Computer(level))));
            }
            Wish::Invite(settings, valid_for) => {
                self.admit(hall, player, false)?;
                return Ok(Joined::Seated(arena.invite(settings, entrant, valid_for)));
            }
        };
        let earlier = hall.lobby.places(player).find(|(_, seeker, _)| seeker.queue == queue);
        match earlier.map(|(place, seeker, _)| (place, seeker.since)) {
            // This one has come from another node, and is the older.
            Some((_, other_since)) if since < other_since => return Err(replaced()),
            Some((place, _)) => hall.dismiss(place, replaced()),
            None if resumed => {}
            None => self.admit(hall, player, true)?,
        }
        let rating = if let Wish::Quick { rating: Some(rating), .. } = wish { rating } else { 0 };
        let seeker = Seeker { entrant, queue, rating, since };
        if let Some(opponent) = hall.lobby.opponent_for(&seeker, now()).and_then(|place| hall.lobby.leave(place)) {
            return Ok(Joined::Seated(pair(&arena, settings, opponent, seeker)));
        }
        let (answer, answered) = oneshot::channel();
        let place = hall.lobby.enter(seeker, Contact { wish: wish.clone(), attempt, answer });
        Ok(Joined::Waiting(Wait { node: self.clone(), place: Some(place), queue, settings, wish, since, answered }))
    }

    /// Stops every earlier attempt at a join on this node, and finds the live match that one started.
    pub fn claim(
        &self,
        player: PlayerId,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
        attempt: WallTime,
    ) -> Option<MatchId> {
        let hall = &mut *self.hall.lock();
        if let Some(request_id) = request_id {
            let fence = hall.fences.entry((player, request_id.into())).or_insert((attempt, now()));
            *fence = (attempt.max(fence.0), now());
            if let Some((place, ..)) =
                hall.waiting_with(player, request_id).filter(|(.., older)| older.attempt < attempt)
            {
                hall.dismiss(place, replaced());
            }
        }
        self.started_by(player, request_id, rematch_of).map(|table| table.id)
    }

    /// Which of a match's players waits here for a rematch.
    pub fn rematch_offer(&self, of: MatchId, players: BySeat<Option<PlayerId>>) -> Option<Seat> {
        let lobby = &self.hall.lock().lobby;
        players.find(|player| {
            player.is_some_and(|player| lobby.places(player).any(|(_, seeker, _)| seeker.queue == Queue::Rematch(of)))
        })
    }

    pub fn live_count(&self, player: PlayerId) -> usize {
        self.arenas.read().iter().map(|arena| arena.live_count(player)).sum()
    }

    pub fn waiting(&self) -> usize {
        self.hall.lock().lobby.waiting()
    }

    /// Their streams end as UNAVAILABLE.
    pub(super) fn dismiss_waiters(&self) {
        let hall = &mut *self.hall.lock();
        for place in hall.lobby.everyone() {
            hall.dismiss(place, Refusal::unavailable());
        }
    }

    pub(super) fn tidy_hall(&self) {
        self.hall.lock().fences.retain(|_, (_, set)| now() < *set + FENCE_LIFE);
    }

    pub fn started_by(
        &self,
        player: PlayerId,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
    ) -> Option<Arc<Table>> {
        request_id.map(drop).or(rematch_of.map(drop))?;
        self.arenas.read().iter().find_map(|arena| arena.started_by(player, request_id, rematch_of))
    }

    /// The live match whose invitation this player has accepted already.
    pub fn accepted_by(&self, player: PlayerId, code: InviteCode) -> Option<Arc<Table>> {
        self.arena(code.journal)?
            .invitation(code)
            .filter(|table| table.peek(|game| game.seat_of(player)) == Some(Seat::Two))
    }

    /// Refuses whatever would add to a backlog that the records cannot take.
    pub fn check_backlog(&self) -> Result<()> {
        if self.load().unsettled < UNSETTLED {
            Ok(())
        } else {
            Err(Refusal::limit("ended matches waiting for the records", UNSETTLED))
        }
    }

    fn accept(&self, hall: &Hall, code: InviteCode, entrant: &Entrant) -> Result<Joined> {
        let arena = self.arena(code.journal).ok_or_else(Refusal::unavailable)?;
        let Some(table) = arena.invitation(code) else {
            return Ok(Joined::Refused(arena.pending(Refusal::no_such_invitation())));
        };
        if table.peek(|game| game.seat_of(entrant.player.id)).is_none() {
            self.admit_player(hall, entrant.player.id)?;
        }
        Ok(table.accept(entrant).map_or_else(Joined::Refused, |()| Joined::Seated(table)))
    }

    fn admit(&self, hall: &Hall, player: PlayerId, may_wait: bool) -> Result<()> {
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
            self.check_backlog().and_then(|()| self.admit_player(hall, player))
        }
    }

    /// Each of a player's waits may become a match without asking again.
    fn admit_player(&self, hall: &Hall, player: PlayerId) -> Result<()> {
        let most = self.world.limits.max_matches_per_player;
        if self.live_count(player) + hall.lobby.places(player).count() < most {
            Ok(())
        } else {
            Err(Refusal::limit("live matches per player", most))
        }
    }
}

/// Seats a waiter, whom it tells, with a newcomer.
fn pair(arena: &Arc<Arena>, settings: Settings, (waiter, contact): (Seeker, Contact), newcomer: Seeker) -> Arc<Table> {
    let origin = match waiter.queue {
        Queue::Casual(_) => Origin::Casual,
        Queue::Rated(_) => Origin::Rated,
        Queue::Rematch(of) => Origin::Rematch(of),
    };
    let (one, two) = match contact.wish {
        Wish::Rematch { seat: Seat::Two, .. } => (newcomer, waiter),
        _ => (waiter, newcomer),
    };
    let table = arena.start(settings, origin, one.entrant, Opponent::Player(two.entrant));
    // A waiter who has just gone never moves, and the clock aborts the match.
    let _ = contact.answer.send(Ok(table.clone()));
    table
}

/// A place in the lobby, which is given up when this is dropped.
pub struct Wait {
    node: Arc<Node>,
    /// `None` once the answer has come.
    place: Option<Place>,
    pub queue: Queue,
    pub settings: Settings,
    wish: Wish,
    since: Instant,
    answered: oneshot::Receiver<Result<Arc<Table>>>,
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
