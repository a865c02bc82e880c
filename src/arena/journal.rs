//! Stored before told: facts gather in the open batch, and whatever depends on them waits for it.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::bell::{self, Bell};
use crate::game::Game;
use crate::refusal::{Refusal, Result};
use crate::store::Position;
use crate::store::format::{Batch, Fact};

pub struct Journal {
    open: Mutex<Open>,
    committed: AtomicU64,
    origin: Instant,
    /// Microseconds after `origin` until which nobody else can hold this journal. Zero once closed.
    trusted_until: AtomicU64,
    /// Told when the open batch gets its first fact.
    pub(super) work: Notify,
}

struct Open {
    batch: Batch,
    position: Position,
    /// Who waits for this batch, and who for the one before it, which is being stored.
    waiting: Vec<Bell>,
    waiting_for_previous: Vec<Bell>,
}

const FOR_EVER: u64 = u64::MAX;

impl Journal {
    pub(super) fn after(committed: Position) -> Self {
        let (waiting, waiting_for_previous) = Default::default();
        let open = Open { batch: Batch::with_capacity(0), position: committed + 1, waiting, waiting_for_previous };
        let (origin, work) = (Instant::now(), Notify::new());
        Self { open: Mutex::new(open), committed: committed.into(), origin, trusted_until: FOR_EVER.into(), work }
    }

    /// Adds facts that commit together. `bells` hears their position, and names whom to wake then.
    pub(super) fn write<'a, B: IntoIterator<Item = Bell>>(
        &self,
        facts: impl IntoIterator<Item = Fact<'a, &'a Game>>,
        bells: impl FnOnce(Position) -> B,
    ) -> Position {
        let mut open = self.open.lock();
        let bells = bells(open.position);
        if self.is_closed() {
            bell::ring_all(&mut bells.into_iter().collect());
            return open.position;
        }
        if open.batch.facts() == 0 {
            self.work.notify_one();
        }
        facts.into_iter().for_each(|fact| open.batch.push(&fact));
        open.waiting.extend(bells);
        open.position
    }

    /// The position that covers everything written so far.
    pub(super) fn latest(&self) -> Position {
        let open = self.open.lock();
        open.position - u64::from(open.batch.facts() == 0)
    }

    pub(super) fn committed(&self) -> Position {
        self.committed.load(SeqCst)
    }

    /// The open batch's facts and bytes.
    pub(super) fn backlog(&self) -> (usize, usize) {
        let open = self.open.lock();
        (open.batch.facts(), open.batch.bytes())
    }

    /// Takes the open batch to be stored, and opens the next.
    pub(super) fn seal(&self) -> (Position, Batch) {
        let open = &mut *self.open.lock();
        mem::swap(&mut open.waiting, &mut open.waiting_for_previous);
        open.position += 1;
        let next = Batch::with_capacity((open.batch.bytes() + 128).min(1 << 20));
        (open.position - 1, mem::replace(&mut open.batch, next))
    }

    pub(super) fn confirm(&self, position: Position, lease_ends: Option<Instant>) {
        let mut bells = {
            let mut open = self.open.lock();
            self.committed.store(position, SeqCst);
            if let Some(end) = lease_ends.filter(|_| !self.is_closed()) {
                self.trusted_until.store(self.micros(end).max(1), SeqCst);
            }
            let room = Vec::with_capacity(open.waiting_for_previous.len());
            mem::replace(&mut open.waiting_for_previous, room)
        };
        bell::ring_all(&mut bells);
    }

    /// Fails every ticket, now and later. Memory is never rolled back: it is dropped and replayed.
    pub(super) fn close(&self) {
        let mut open = self.open.lock();
        self.trusted_until.store(0, SeqCst);
        bell::ring_all(&mut open.waiting);
        bell::ring_all(&mut open.waiting_for_previous);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.trusted_until.load(SeqCst) == 0
    }

    /// How much longer this node may speak for the journal.
    pub(super) fn trust_left(&self) -> Duration {
        match self.trusted_until.load(SeqCst) {
            FOR_EVER => Duration::MAX,
            until => Duration::from_micros(until.saturating_sub(self.micros(Instant::now()))),
        }
    }

    fn micros(&self, time: Instant) -> u64 {
        time.duration_since(self.origin).as_micros() as u64
    }

    fn poll_committed(&self, position: Position, cx: &Context<'_>) -> Poll<Result<()>> {
        if position > self.committed() {
            let mut open = self.open.lock();
            if position > self.committed() && !self.is_closed() {
                let bells = if position == open.position { &mut open.waiting } else { &mut open.waiting_for_previous };
                bells.push(Bell::new(cx.waker()));
                return Poll::Pending;
            }
        }
        Poll::Ready(if self.trust_left().is_zero() { Err(Refusal::unavailable()) } else { Ok(()) })
    }
}

/// A value that nobody may be told until the facts behind it are stored.
#[must_use]
pub struct Pending<T> {
    value: T,
    ticket: Option<(Arc<Journal>, Position)>,
}

impl<T> Pending<T> {
    /// For a value that depends on nothing unstored.
    pub fn ready(value: T) -> Self {
        Self { value, ticket: None }
    }

    pub(super) fn until(journal: &Arc<Journal>, position: Position, value: T) -> Self {
        Self { value, ticket: Some((journal.clone(), position)) }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Pending<U> {
        Pending { value: change(self.value), ticket: self.ticket }
    }

    pub async fn open(self) -> Result<T> {
        let Self { value, ticket } = self;
        poll_fn(|cx| poll_ticket(ticket.as_ref(), cx)).await.map(|()| value)
    }

    pub fn poll_open(&mut self, cx: &Context<'_>) -> Poll<Result<&mut T>> {
        ready!(poll_ticket(self.ticket.as_ref(), cx))?;
        self.ticket = None;
        Poll::Ready(Ok(&mut self.value))
    }
}

impl<T> Pending<Result<T>> {
    /// For a caller to whom only a refusal is told.
    pub fn refusal(self) -> Option<Pending<Refusal>> {
        Some(Pending { value: self.value.err()?, ticket: self.ticket })
    }
}

fn poll_ticket(ticket: Option<&(Arc<Journal>, Position)>, cx: &Context<'_>) -> Poll<Result<()>> {
    ticket.map_or(Poll::Ready(Ok(())), |(journal, position)| journal.poll_committed(*position, cx))
}
