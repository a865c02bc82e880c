//! One stream of events, and the commands that steer it.
//!
//! It runs inside the task that sends the response, and only slow work gets a task of its own. While
//! its client does not read, it is not polled, and so takes no commands and no more memory.

mod latch;
mod orders;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::time::Instant;
use tokio_util::sync::WaitForCancellationFutureOwned;
use tonic::Status;

use self::latch::Latched;
use super::feed::{Feed, Standing};
use super::search::{Begun, Waiting};
use super::{Caller, Service, status};
use crate::arena::Pending;
use crate::auth::Identity;
use crate::ids::Player;
use crate::limits::{Counted, PLAY_WITHOUT_MATCH};
use crate::proto::{self as pb, game_event::Kind, peer::Order};
use crate::refusal::{Refusal, Result};
use crate::timer::Timer;

const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Play,
    /// Join or Watch: one command, whose refusal ends the stream.
    Call,
    /// Play for another node, which is told when the one match is over.
    Relay,
}

pub struct Session {
    service: Arc<Service>,
    caller: Caller,
    door: Door,
    /// `None` once the client has half-closed.
    orders: Option<Latched<Result<Order, Status>>>,
    /// Orders that have been read and whose turn has not come.
    next: VecDeque<Order>,
    /// The move for round 1, sent while there is no opponent.
    held: Option<Box<Order>>,
    /// The number of a `resign` sent while waiting, which stands if the pairing came first.
    resigned: Option<u32>,
    state: State,
    outbox: VecDeque<Pending<Outgoing>>,
    /// The match that this stream follows, or followed last.
    match_id: Option<String>,
    last_refusal: Option<Refusal>,
    spoke: Instant,
    timer: Timer,
    closing: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    _counted: (Counted, Option<Counted>),
}

enum State {
    Idle {
        since: Instant,
    },
    /// The numbered order is being carried out, and the next ones wait.
    Busy(u32, BoxFuture<'static, Result<Done>>),
    Waiting(u32, Waiting),
    Following(Feed),
    Closed,
}

#[derive(Default)]
struct Done {
    begun: Option<Begun>,
    guest: Option<(Player, pb::Guest)>,
}

enum Outgoing {
    Events(std::vec::IntoIter<pb::GameEvent>),
    Refusal(u32, Refusal),
    End(Option<Refusal>),
}

impl Session {
    pub(super) fn new(
        service: Arc<Service>,
        caller: Caller,
        door: Door,
        orders: Option<BoxStream<'static, Result<Order, Status>>>,
    ) -> Result<Self> {
        let now = Instant::now();
        Ok(Self {
            _counted: service.admit_stream(&caller)?,
            timer: service.timers.at(now + HEARTBEAT),
            service,
            caller,
            door,
            orders: orders.map(Latched::new),
            next: VecDeque::new(),
            held: None,
            resigned: None,
            state: State::Idle { since: now },
            outbox: VecDeque::with_capacity(1),
            match_id: None,
            last_refusal: None,
            spoke: now,
            closing: None,
        })
    }

    /// Waits for the first event, so that a refusal is the call's own error.
    pub(super) async fn call(service: Arc<Service>, caller: Caller, kind: pb::command::Kind) -> Result<Self> {
        let mut session = Self::new(service, caller, Door::Call, None)?;
        session.next.push_back(Order::new(1, kind));
        if let Some(first) = poll_fn(|cx| session.poll_event(cx)).await? {
            session.outbox.push_front(Pending::ready(Outgoing::Events(vec![first].into_iter())));
        }
        session.next.shrink_to_fit();
        Ok(session)
    }

    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<pb::GameEvent>>> {
        loop {
            if let Some(front) = self.outbox.front_mut() {
                let said = match ready!(front.poll_open(cx)) {
                    Ok(Outgoing::Events(events)) => match events.next() {
                        Some(event) => return Poll::Ready(Ok(Some(event))),
                        None => Ok(None),
                    },
                    Ok(Outgoing::Refusal(number, refusal)) if self.door != Door::Call => {
                        self.service.count(refusal);
                        self.last_refusal = Some(refusal.clone());
                        Ok(Some(status::rejected(*number, refusal)))
                    }
                    Ok(Outgoing::Refusal(_, refusal)) => Err(Some(refusal.clone())),
                    Ok(Outgoing::End(refusal)) => Err(refusal.take()),
                    Err(refusal) => Err(Some(refusal)),
                };
                self.outbox.pop_front();
                self.spoke = Instant::now();
                match said {
                    Ok(None) => continue,
                    Ok(event) => return Poll::Ready(Ok(event)),
                    Err(refusal) => {
                        self.state = State::Closed;
                        self.outbox.clear();
                        return Poll::Ready(refusal.map_or(Ok(None), Err));
                    }
                }
            }
            if matches!(self.state, State::Closed) {
                return Poll::Ready(Ok(None));
            }
            // A command comes before rendering, so that it joins the batch that the events wait for.
            let obeyed = self.poll_order(cx).is_ready();
            if self.poll_state(cx).is_pending() && !obeyed {
                ready!(self.poll_timer(cx));
            }
        }
    }

    /// `Ready` if anything changed.
    fn poll_state(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (half_closed, may_close) = (self.is_half_closed(), self.may_close());
        if !matches!(self.state, State::Following(Feed::Local(_)) | State::Closed) && self.poll_closing(cx).is_ready() {
            self.end(Some(Refusal::unavailable()));
            return Poll::Ready(());
        }
        match &mut self.state {
            State::Idle { .. } if half_closed => {
                self.end(self.last_refusal.clone().filter(|_| self.match_id.is_none()))
            }
            State::Idle { .. } | State::Closed => return Poll::Pending,
            State::Busy(number, errand) => {
                let (number, done) = (*number, ready!(errand.poll_unpin(cx)));
                self.finish(number, done, cx);
            }
            State::Waiting(number, waiting) => {
                let (number, seated) = (*number, ready!(waiting.seated.poll_unpin(cx)));
                self.finish(number, seated.map(|feed| Done { begun: Some(Begun::Following(feed)), guest: None }), cx);
            }
            State::Following(Feed::Local(cursor)) => {
                let hurried = !self.next.is_empty() || may_close;
                return if hurried || cursor.has_news(cx.waker()) { self.poll_table(cx) } else { Poll::Pending };
            }
            State::Following(Feed::Relayed(_)) => return self.poll_relay(cx),
        }
        Poll::Ready(())
    }

    fn finish(&mut self, number: u32, done: Result<Done>, cx: &Context<'_>) {
        self.state = State::Idle { since: Instant::now() };
        let (held, resigned) = (self.held.take(), self.resigned.take());
        let Done { begun, guest } = match done {
            Ok(done) => done,
            Err(refusal) => return self.refuse(number, Pending::ready(refusal), cx),
        };
        if let Some((player, guest)) = guest {
            self.caller.identity = Some(Identity { player: player.clone(), expires: None });
            match self.service.node.own_arena() {
                Ok(arena) => self.say_when(arena.welcome(player).map(|()| vec![Kind::Guest(guest.into()).into()])),
                Err(refusal) => return self.end(Some(refusal)),
            }
        }
        match begun {
            None => {}
            Some(Begun::Waiting(waiting)) => {
                // On a busy node this leaves with the next commit, often in one write with the match.
                let news = vec![Kind::Waiting(pb::Waiting::default()).into()];
                match self.service.node.own_arena() {
                    Ok(arena) => self.say_when(arena.pending(news)),
                    Err(refusal) => return self.end(Some(refusal)),
                }
                self.state = State::Waiting(number, waiting);
            }
            Some(Begun::Following(feed)) => {
                self.match_id = Some(match &feed {
                    Feed::Local(cursor) => cursor.follower.table.id.to_string(),
                    Feed::Relayed(relay) => relay.match_id.clone(),
                });
                self.state = State::Following(feed);
                self.closing = None;
                self.next.extend(held.map(|order| *order));
                self.next
                    .extend(resigned.map(|number| Order::new(number, pb::command::Kind::Resign(Default::default()))));
                // The next order depends on how the match stands.
                let _ = self.poll_table(cx);
            }
        }
    }

    fn poll_table(&mut self, cx: &Context<'_>) -> Poll<()> {
        let may_close = self.may_close();
        let State::Following(Feed::Local(cursor)) = &mut self.state else { return Poll::Pending };
        let (events, standing) = cursor.advance(cx.waker());
        let news = events.map(|events| self.say_when(events));
        match standing {
            Some(Standing::Ended) => {
                self.held = None;
                self.state = State::Idle { since: Instant::now() };
                if self.door == Door::Relay {
                    self.say(pb::GameEvent::default());
                }
            }
            Some(Standing::Playing { .. }) if self.held.is_some() => {
                self.next.extend(self.held.take().map(|order| *order))
            }
            Some(Standing::Playing { owes_move: true }) if may_close => self.end(None),
            _ => return news.map_or(Poll::Pending, Poll::Ready),
        }
        Poll::Ready(())
    }

    fn poll_relay(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let may_close = self.may_close();
        let State::Following(Feed::Relayed(relay)) = &mut self.state else { return Poll::Pending };
        if relay.over || may_close && relay.probe.is_none() {
            // The other node still answers the orders that it has, and then ends its stream.
            relay.orders.abort_send();
            relay.orders.close();
        }
        let event = match relay.first.take() {
            Some(first) => Some(Ok(first)),
            None => ready!(relay.events.poll_next_unpin(cx)),
        };
        match event {
            Some(Ok(pb::GameEvent { kind: None, .. })) => relay.over = true,
            Some(Ok(event)) => {
                let answered =
                    |probe: &mut Order| matches!(&event.kind, Some(Kind::Rejected(it)) if it.command == probe.number);
                match relay.probe.take_if(answered) {
                    Some(probe) if relay.over => self.next.push_front(probe),
                    _ => self.say(event),
                }
            }
            Some(Err(_)) => self.end(Some(Refusal::unavailable())),
            None => self.state = State::Idle { since: Instant::now() },
        }
        Poll::Ready(())
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // It is not moved at every event, only when it has run out.
        ready!(self.timer.poll_unpin(cx));
        if self.spoke.elapsed() >= HEARTBEAT {
            self.spoke = Instant::now();
            match &mut self.state {
                State::Following(Feed::Local(cursor)) => cursor.heartbeat = true,
                State::Following(Feed::Relayed(_)) => {}
                State::Idle { since } if since.elapsed() >= PLAY_WITHOUT_MATCH => {
                    self.end(Some(Refusal::limit(
                        "a Play stream with no match",
                        humantime::format_duration(PLAY_WITHOUT_MATCH),
                    )));
                }
                _ => self.say(Kind::Heartbeat(Box::default()).into()),
            }
        }
        self.timer = self.service.timers.at(self.spoke + HEARTBEAT);
        Poll::Ready(())
    }

    /// A stream that follows a table hears of a shutdown from its arena instead.
    fn poll_closing(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let token = &self.service.node.closing;
        self.closing.get_or_insert_with(|| Box::pin(token.clone().cancelled_owned())).as_mut().poll(cx)
    }

    fn is_half_closed(&self) -> bool {
        self.orders.is_none() && self.next.is_empty()
    }

    /// Whether the stream ends when the match needs a move. Join and Watch go on to the match's end.
    fn may_close(&self) -> bool {
        self.is_half_closed() && self.door != Door::Call
    }

    fn say(&mut self, event: pb::GameEvent) {
        self.say_when(Pending::ready(vec![event]));
    }

    fn say_when(&mut self, events: Pending<Vec<pb::GameEvent>>) {
        self.outbox.push_back(events.map(|events| Outgoing::Events(events.into_iter())));
    }

    /// What had happened before the command is told before its refusal.
    fn refuse(&mut self, number: u32, refusal: Pending<Refusal>, cx: &Context<'_>) {
        let _ = self.poll_table(cx);
        self.outbox.push_back(refusal.map(|refusal| Outgoing::Refusal(number, refusal)));
    }

    fn end(&mut self, refusal: Option<Refusal>) {
        self.state = State::Closed;
        self.outbox.push_back(Pending::ready(Outgoing::End(refusal)));
    }
}

impl Stream for Session {
    type Item = Result<pb::GameEvent, Status>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let event = ready!(self.poll_event(cx));
        Poll::Ready(event.map_err(|refusal| self.service.status(refusal)).transpose())
    }
}
