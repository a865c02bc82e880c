//! One match behind its lock, with those who follow it. The caller's own task runs it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use slab::Slab;

use super::{Arena, Pending};
use crate::bell::{self, Bell};
use crate::commitment::Salt;
use crate::computer::Computer;
use crate::game::{Entrant, Game, Move, Step, Time, View};
use crate::ids::{MatchId, PlayerId};
use crate::limits::Counted;
use crate::refusal::{Refusal, Result};
use crate::seat::{BySeat, Seat};
use crate::store::Position;
use crate::store::format::Fact;

/// Roughly what a match without its rounds takes in the journal.
pub const HEADER_BYTES: usize = 160;

pub struct Table {
    pub id: MatchId,
    /// `None` for a match from the archive, which can no longer change.
    arena: Option<Arc<Arena>>,
    state: Mutex<State>,
}

struct State {
    /// Shared only once it has ended.
    game: Arc<Game>,
    /// The batch with this match's latest fact.
    ticket: Position,
    /// When the arena next looks at the clock. A deadline that moves later leaves this alone.
    alarm: Time,
    /// After an outage: until when no clock runs out, and which seats have not moved since.
    grace: Option<Box<(Time, BySeat<bool>)>>,
    computer: Option<Computer>,
    heap_bytes: usize,
    followers: Slab<Ear>,
    spectators: usize,
    /// What its seats count against, until it ends.
    charges: Vec<Counted>,
}

/// A follower, as its table knows it.
enum Ear {
    /// It has read everything, and is to be woken when the next change is stored.
    Listening(Bell),
    /// It is woken when this batch is stored, and need not read before.
    Due(Position),
}

impl Ear {
    fn alert(&mut self, position: Position) -> Option<Bell> {
        match std::mem::replace(self, Self::Due(position)) {
            Self::Listening(bell) => Some(bell),
            earlier => {
                *self = earlier;
                None
            }
        }
    }
}

impl Table {
    pub fn archived(game: Game) -> Arc<Self> {
        Self::new(None, game)
    }

    pub(super) fn new(arena: Option<Arc<Arena>>, game: Game) -> Arc<Self> {
        let (id, alarm) = (game.header().id, Time::ZERO);
        let (game, followers) = (Arc::new(game), Slab::new());
        let state = State {
            game,
            ticket: 0,
            alarm,
            grace: None,
            computer: None,
            heap_bytes: 0,
            followers,
            spectators: 0,
            charges: Vec::new(),
        };
        Arc::new(Self { id, arena, state: Mutex::new(state) })
    }

    pub fn read<T>(&self, viewer: Option<PlayerId>, render: impl FnOnce(View<'_>) -> T) -> Pending<T> {
        let state = self.state.lock();
        self.pending(&state, render(state.game.view(viewer, self.now())))
    }

    /// Looks at a match to decide what to do next. Nothing seen here may be told to a client.
    pub fn peek<T>(&self, look: impl FnOnce(&Game) -> T) -> T {
        look(&self.state.lock().game)
    }

    pub fn submit<T>(
        &self,
        player: PlayerId,
        round: u32,
        sent: Move,
        render: impl FnOnce(View<'_>) -> T,
    ) -> Pending<Result<T>> {
        self.act(player, |game| game.judge_move(player, round, sent), render)
    }

    pub fn resign<T>(&self, player: PlayerId, render: impl FnOnce(View<'_>) -> T) -> Pending<Result<T>> {
        let time = self.arena.as_ref().map_or(0, |arena| (arena.world.wall_time)());
        self.act(player, |game| Ok(game.judge_resignation(player)?.map(|ending| Step::End(ending, time))), render)
    }

    /// Gives `Ok` at once, since a follower waits for the commit anyway.
    pub fn accept(&self, entrant: &Entrant) -> Result<(), Pending<Refusal>> {
        self.act(entrant.player.id, |game| game.judge_acceptance(entrant), |_| ()).refusal().map_or(Ok(()), Err)
    }

    pub fn charge(&self, seat: Counted) {
        let mut state = self.state.lock();
        if state.game.ended().is_none() {
            state.charges.push(seat);
        }
    }

    pub fn follow(self: Arc<Self>, viewer: Option<PlayerId>) -> Result<Follower> {
        let mut state = self.state.lock();
        let spectating = viewer.and_then(|viewer| state.game.seat_of(viewer)).is_none();
        let most = self.arena.as_ref().map_or(usize::MAX, |arena| arena.world.limits.max_spectators);
        if spectating && state.spectators >= most {
            return Err(Refusal::limit("spectators per match", most));
        }
        state.spectators += usize::from(spectating);
        let slot = state.followers.insert(Ear::Due(0));
        drop(state);
        Ok(Follower { table: self, viewer, slot, spectating, quiet_at: None })
    }

    /// Makes a match known to the arena. One from a replay comes with the time by which its players
    /// must be back, and a new one is written to the journal.
    pub(super) fn enrol(self: &Arc<Self>, arena: &Arena, grace: Option<Time>) {
        let state = &mut *self.state.lock();
        if let Some(until) = grace {
            state.grace = Some((until, state.game.players().map(|player| player.is_some())).into());
            state.allow_grace(None);
        }
        state.alarm = state.game.deadline().unwrap_or_default();
        // The index comes first, or a trim could pass over a match that the journal already has.
        arena.index.lock().insert(self, &state.game, state.alarm);
        if grace.is_none() {
            // The computer's first move, if any. However late this is, it is no time for an ending.
            state.next_step(arena, Time::ZERO);
            state.write_whole(arena);
        }
        state.weigh(arena);
    }

    /// The arena no longer answers for this match's memory.
    pub(super) fn leave(&self, arena: &Arena) {
        arena.history_bytes.fetch_sub(std::mem::take(&mut self.state.lock().heap_bytes), Relaxed);
    }

    /// Writes a live match again, whole, and gives roughly the bytes that took.
    pub(super) fn rewrite(&self, arena: &Arena) -> usize {
        let mut state = self.state.lock();
        if state.game.ended().is_some() {
            return 0;
        }
        // Nothing has changed, so nobody need wait for this.
        let ticket = state.ticket;
        let bytes = state.write_whole(arena);
        state.ticket = ticket;
        bytes
    }

    /// Ends the match if its time has run out, and otherwise sets the alarm again.
    pub(super) fn ring_alarm(&self, arena: &Arena) {
        let state = &mut *self.state.lock();
        self.advance(state, None, arena.clock.now());
        if let Some(deadline) = state.game.deadline() {
            arena.index.lock().move_alarm(self.id, &mut state.alarm, deadline);
        }
    }

    pub(super) fn wake_followers(&self) {
        bell::ring_all(&mut self.state.lock().followers.iter_mut().filter_map(|(_, ear)| ear.alert(0)).collect());
    }

    fn act<T>(
        &self,
        player: PlayerId,
        judge: impl FnOnce(&Game) -> Result<Option<Step>>,
        render: impl FnOnce(View<'_>) -> T,
    ) -> Pending<Result<T>> {
        let now = self.now();
        let state = &mut *self.state.lock();
        // A request is judged by its arrival, however late the alarm rings.
        if state.game.deadline().is_some_and(|deadline| now >= deadline) {
            self.advance(state, None, now);
        }
        let result = judge(&state.game).map(|step| {
            if step.is_some() {
                self.advance(state, step, now);
            }
            render(state.game.view(Some(player), now))
        });
        self.pending(state, result)
    }

    /// Takes a player's step and the one that follows by itself, and writes them as one.
    fn advance(&self, state: &mut State, step: Option<Step>, now: Time) {
        let Some(arena) = &self.arena else { return };
        let (metrics, rounds) = (&arena.world.metrics, state.game.score().rounds());
        let accepted = matches!(step, Some(Step::Accept(_)));
        if let Some(step) = &step {
            metrics.moves.inc_by(matches!(step, Step::Move(..)).into());
            Arc::make_mut(&mut state.game).apply(step.clone(), now);
            state.allow_grace(if let Step::Move(seat, _) = step { Some(*seat) } else { None });
        }
        let steps = [step, state.next_step(arena, now)];
        if steps.iter().all(Option::is_none) {
            return;
        }
        if state.game.score().rounds() > rounds {
            metrics.rounds.inc();
        }
        let facts = steps.into_iter().flatten().map(|step| Fact::Step(self.id, step));
        let ears = state.followers.iter_mut();
        let bells = |position| ears.filter_map(move |(_, ear)| ear.alert(position));
        if let Some((ending, _)) = state.game.ended() {
            // Under the index's lock, so that endings are settled in the journal's order.
            let mut index = arena.index.lock();
            state.ticket = arena.journal.write(facts, bells);
            index.end(&state.game, state.alarm, state.ticket);
            drop(index);
            (state.computer, state.charges) = (None, Vec::new());
            metrics.endings.get_or_create(&[("reason", ending.name())]).inc();
        } else {
            state.ticket = arena.journal.write(facts, bells);
            if accepted {
                arena.index.lock().seat(&state.game, Seat::Two);
            }
            if let Some(deadline) = state.game.deadline().filter(|deadline| *deadline < state.alarm) {
                arena.index.lock().move_alarm(self.id, &mut state.alarm, deadline);
            }
        }
        state.weigh(arena);
    }

    fn now(&self) -> Time {
        self.arena.as_ref().map_or(Time::ZERO, |arena| arena.clock.now())
    }

    fn pending<T>(&self, state: &State, value: T) -> Pending<T> {
        match &self.arena {
            Some(arena) => Pending::until(&arena.journal, state.ticket, value),
            None => Pending::ready(value),
        }
    }
}

impl State {
    /// Takes the step that needs no player, if one is due: an ending, or the computer's move.
    fn next_step(&mut self, arena: &Arena, now: Time) -> Option<Step> {
        let step = match self.game.judge_ending(now) {
            Some(ending) => Step::End(ending, (arena.world.wall_time)()),
            None => {
                let (rounds, level) = (self.game.computers_turn()?, self.game.computer()?);
                let computer =
                    self.computer.get_or_insert_with(|| Computer::new(level, self.game.header().settings.ruleset));
                // Its own generator, so that its thinking holds no lock that others need.
                let rng = &mut StdRng::from_rng(&mut *arena.world.rng.lock());
                Step::Move(Seat::Two, Move::Reveal(computer.choose(rounds, rng), Salt(rng.random())))
            }
        };
        Arc::make_mut(&mut self.game).apply(step.clone(), now);
        Some(step)
    }

    /// A player who is back must not be able to run out the clock of one who is not yet.
    fn allow_grace(&mut self, moved: Option<Seat>) {
        let Some((until, away)) = self.grace.as_deref_mut() else { return };
        moved.into_iter().for_each(|seat| away[seat] = false);
        if away.one || away.two {
            Arc::make_mut(&mut self.game).extend_to(*until);
        } else {
            self.grace = None;
        }
    }

    fn write_whole(&mut self, arena: &Arena) -> usize {
        let rounds = self.game.pack_history();
        self.ticket = arena.journal.write([Fact::Match(&*self.game, &rounds)], |_| None);
        HEADER_BYTES + rounds.len()
    }

    fn weigh(&mut self, arena: &Arena) {
        let bytes = self.game.heap_bytes() + self.computer.as_ref().map_or(0, Computer::heap_bytes);
        if bytes != self.heap_bytes {
            arena.history_bytes.fetch_add(bytes.wrapping_sub(self.heap_bytes), Relaxed);
            self.heap_bytes = bytes;
        }
    }
}

/// A subscriber. It holds no events: whoever reads through it keeps a sequence number.
pub struct Follower {
    pub table: Arc<Table>,
    viewer: Option<PlayerId>,
    slot: usize,
    spectating: bool,
    /// The last commit at which it was found not to be due. Only a later one can change that.
    quiet_at: Option<Position>,
}

impl Follower {
    /// Whether something has been stored since the last `read`. Until then, reading would only render
    /// events one by one that can leave together.
    pub fn is_due(&mut self) -> bool {
        let Some(arena) = &self.table.arena else { return true };
        let committed = arena.journal.committed();
        let stored = self.quiet_at != Some(committed)
            && matches!(self.table.state.lock().followers[self.slot], Ear::Due(position) if position <= committed);
        self.quiet_at = (!stored).then_some(committed);
        stored || arena.journal.is_closed()
    }

    /// Renders what is new, if anything is. The task is woken when the next change has been stored.
    pub fn read<T: Default>(&self, waker: &Waker, render: impl FnOnce(View<'_>) -> Option<T>) -> Option<Pending<T>> {
        let table = &self.table;
        let state = &mut *table.state.lock();
        state.followers[self.slot] = Ear::Listening(Bell::new(waker));
        let closed = || table.arena.as_ref().is_some_and(|arena| arena.journal.is_closed());
        let news = render(state.game.view(self.viewer, table.now())).or_else(|| closed().then(T::default))?;
        Some(table.pending(state, news))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut state = self.table.state.lock();
        state.followers.remove(self.slot);
        state.spectators -= usize::from(self.spectating);
    }
}
