//! Who waits for whom: quick-match queues and rematch offers. Nothing here is stored.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use crate::game::{Entrant, Settings};
use crate::ids::{MatchId, PlayerId};
use crate::rules::Ruleset;

/// Rating points between players who may be paired at once, and how that grows each second.
const WINDOW: f64 = 100.0;
const WIDENING: f64 = 100.0;
/// Waiters look again only so often, so this leaves room within the promised ten seconds.
const ANYONE_AFTER: Duration = Duration::from_secs(9);

/// Any two players in one queue would play each other. A rematch is a queue that only two can join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Queue {
    Casual(Settings),
    Rated(Ruleset),
    Rematch(MatchId),
}

#[derive(Clone)]
pub struct Seeker {
    pub entrant: Entrant,
    pub queue: Queue,
    /// Zero outside rated queues.
    pub rating: i32,
    pub since: Instant,
}

impl Seeker {
    fn reaches(&self, other: &Self, now: Instant) -> bool {
        let waited = now.saturating_duration_since(self.since);
        waited >= ANYONE_AFTER
            || f64::from(self.rating.abs_diff(other.rating)) <= WINDOW + WIDENING * waited.as_secs_f64()
    }
}

/// Where a seeker stands. It is never given out twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    queue: Queue,
    order: Order,
}

/// By rating, then by arrival.
type Order = (i32, u64);

/// `T` is the caller's way to reach a seeker.
pub struct Lobby<T> {
    queues: HashMap<Queue, BTreeMap<Order, (Seeker, T)>>,
    places: HashMap<PlayerId, Vec<Place>>,
    arrivals: u64,
    waiting: usize,
}

impl<T> Default for Lobby<T> {
    fn default() -> Self {
        Self { queues: HashMap::new(), places: HashMap::new(), arrivals: 0, waiting: 0 }
    }
}

impl<T> Lobby<T> {
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn enter(&mut self, seeker: Seeker, contact: T) -> Place {
        self.arrivals += 1;
        self.waiting += 1;
        let place = Place { queue: seeker.queue, order: (seeker.rating, self.arrivals) };
        self.places.entry(seeker.entrant.player.id).or_default().push(place);
        self.queues.entry(place.queue).or_default().insert(place.order, (seeker, contact));
        place
    }

    pub fn leave(&mut self, place: Place) -> Option<(Seeker, T)> {
        let queue = self.queues.get_mut(&place.queue)?;
        let (seeker, contact) = queue.remove(&place.order)?;
        if queue.is_empty() {
            self.queues.remove(&place.queue);
        }
        let player = seeker.entrant.player.id;
        let places = self.places.get_mut(&player)?;
        places.retain(|other| *other != place);
        if places.is_empty() {
            self.places.remove(&player);
        }
        self.waiting -= 1;
        Some((seeker, contact))
    }

    pub fn get(&self, place: Place) -> Option<&(Seeker, T)> {
        self.queues.get(&place.queue)?.get(&place.order)
    }

    /// Everywhere that a player waits.
    pub fn places(&self, player: PlayerId) -> impl Iterator<Item = (Place, &Seeker, &T)> {
        let places = self.places.get(&player).into_iter().flatten();
        places.filter_map(|&place| self.get(place).map(|(seeker, contact)| (place, seeker, contact)))
    }

    /// In order of arrival.
    pub fn everyone(&self) -> Vec<Place> {
        let mut places: Vec<_> = self.places.values().flatten().copied().collect();
        places.sort_by_key(|place| place.order.1);
        places
    }

    /// The nearest other player in the seeker's queue, if either's window reaches the other.
    pub fn opponent_for(&self, seeker: &Seeker, now: Instant) -> Option<Place> {
        let queue = self.queues.get(&seeker.queue)?;
        let middle = (seeker.rating, 0);
        let is_other = |(_, (other, _)): &(_, &(Seeker, T))| other.entrant.player.id != seeker.entrant.player.id;
        let neighbours =
            [queue.range(..middle).rfind(is_other), queue.range((Excluded(middle), Unbounded)).find(is_other)];
        let willing = neighbours.into_iter().flatten();
        let willing = willing.filter(|(_, (other, _))| seeker.reaches(other, now) || other.reaches(seeker, now));
        let (&order, _) = willing.min_by_key(|((rating, _), _)| rating.abs_diff(seeker.rating))?;
        Some(Place { queue: seeker.queue, order })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Player;

    fn at(second: u64) -> Instant {
        static START: std::sync::LazyLock<Instant> = std::sync::LazyLock::new(Instant::now);
        *START + Duration::from_secs(second)
    }

    fn seeker(who: u8, rating: i32, since: u64) -> Seeker {
        let entrant = Entrant { player: Player { id: PlayerId([who; 15]), name: "".into() }, request_id: None };
        Seeker { entrant, queue: Queue::Rated(Ruleset::Classic), rating, since: at(since) }
    }

    #[test]
    fn the_nearest_rating_is_chosen_and_never_oneself() {
        let mut lobby = Lobby::default();
        let places = [(1, 1420), (2, 1530), (3, 1500)].map(|(who, rating)| lobby.enter(seeker(who, rating, 0), ()));
        assert!(lobby.opponent_for(&seeker(3, 1500, 0), at(0)) == Some(places[1]));
        lobby.leave(places[1]);
        assert!(lobby.opponent_for(&seeker(3, 1500, 0), at(0)) == Some(places[0]));
        lobby.leave(places[0]);
        assert!(lobby.opponent_for(&seeker(3, 1500, 0), at(99)).is_none());
        lobby.leave(places[2]);
        assert!(lobby.queues.is_empty() && lobby.places.is_empty() && lobby.waiting() == 0);
    }

    #[test]
    fn the_window_widens_to_everyone() {
        let mut lobby = Lobby::default();
        lobby.enter(seeker(1, 1500, 0), ());
        let paired_after =
            |rating| (0..20).find(|&second| lobby.opponent_for(&seeker(2, rating, second), at(second)).is_some());
        assert_eq!([1550, 1900, 1100, 9000].map(paired_after), [Some(0), Some(3), Some(3), Some(9)]);
    }
}
