//! Where a stream gets one match's events: from a table on this node, or from another node.

use std::sync::Arc;
use std::task::Waker;

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::PollSender;
use tonic::Streaming;

use super::{Caller, Service, parse, render};
use crate::arena::{Follower, Pending, Table};
use crate::game::Settings;
use crate::node::{Address, Found};
use crate::proto::{self as pb, game_event::Kind, peer::Order};
use crate::refusal::{Refusal, Result};
use crate::seat::Seat;

/// A reader who is far behind catches up this many events at a time.
const RUN: usize = 64;

pub enum Feed {
    Local(Cursor),
    Relayed(Box<Relay>),
}

pub struct Cursor {
    pub follower: Follower,
    /// The last event that has been rendered.
    sequence: u32,
    opening: Option<Opening>,
    /// The task to wake, once the reader has caught up.
    listener: Option<Waker>,
    /// Send a heartbeat on catching up.
    pub heartbeat: bool,
    /// The settings, while the reader was last seen to be an inviter who waits.
    pub invitation: Option<Settings>,
}

enum Opening {
    /// Its code, if the match is an open invitation.
    Invitation,
    Snapshot {
        rematch_offered_by: Option<Seat>,
    },
}

/// How a match stands for a reader who has caught up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Waiting,
    Playing { owes_move: bool },
    Ended,
}

impl Feed {
    /// For a player who has just been seated.
    pub fn from_start(table: Arc<Table>, caller: &Caller) -> Result<Self> {
        let follower = table.follow(caller.id())?;
        Ok(Self::Local(Cursor {
            follower,
            sequence: 0,
            opening: Some(Opening::Invitation),
            heartbeat: false,
            invitation: None,
            listener: None,
        }))
    }

    pub async fn watch(service: Arc<Service>, caller: Caller, number: u32, request: pb::WatchRequest) -> Result<Self> {
        let table = match service.find(&caller, parse::match_id("match_id", &request.match_id)?).await? {
            Found::Here(table) => table,
            Found::Elsewhere(node) => {
                let mut relay = Relay::open(&service, &caller, &node).await?;
                relay.match_id = request.match_id.trim().into();
                relay.send(Order::new(number, pb::command::Kind::Watch(request))).await?;
                relay.first = Some(relay.next().await?);
                return Ok(Self::Relayed(relay));
            }
        };
        let sequence = request.after_sequence.unwrap_or(0);
        if sequence > table.peek(|game| game.sequence()) {
            let refusal = table
                .read(None, |view| parse::invalid(format!("after_sequence must be at most {}", view.game.sequence())));
            return Err(refusal.open().await?);
        }
        let snapshot = request.after_sequence.is_none();
        let opening = snapshot.then(|| Opening::Snapshot { rematch_offered_by: service.rematch_offer(&table) });
        Ok(Self::Local(Cursor {
            follower: table.follow(caller.id())?,
            sequence,
            opening,
            heartbeat: !snapshot,
            invitation: None,
            listener: None,
        }))
    }
}

impl Cursor {
    pub fn has_news(&mut self, waker: &Waker) -> bool {
        self.heartbeat
            || !self.listener.as_ref().is_some_and(|listener| listener.will_wake(waker))
            || self.follower.is_due()
    }

    /// The next run of events, if there are any, and how the match stands if they are the last so far.
    pub fn advance(&mut self, waker: &Waker) -> (Option<Pending<Vec<pb::GameEvent>>>, Option<Standing>) {
        let mut standing = None;
        let events = self.follower.read(waker, |view| {
            let (game, last) = (view.game, view.game.sequence());
            self.invitation = view.invite_code().map(|_| game.header().settings);
            let opening = self.opening.take().and_then(|opening| match opening {
                Opening::Invitation => view.invite_code().map(|code| {
                    Kind::Waiting(pb::Waiting { match_id: game.header().id.to_string(), invite_code: code.to_string() })
                }),
                Opening::Snapshot { rematch_offered_by } => {
                    self.sequence = last;
                    Some(Kind::Snapshot(render::whole(&view, render::LATEST_ROUNDS, rematch_offered_by).into()))
                }
            });
            let mut events = Vec::with_capacity(RUN.min((last - self.sequence) as usize));
            events.extend(opening.map(pb::GameEvent::from));
            for (sequence, event) in view.events_after(self.sequence).take(RUN) {
                events.push(render::event(&view, sequence, event));
                self.sequence = sequence;
            }
            if self.sequence == last {
                standing = Some(match game.ended() {
                    Some(_) => Standing::Ended,
                    None if game.has_started() => Standing::Playing { owes_move: view.owes_move() },
                    None => Standing::Waiting,
                });
                if standing != Some(Standing::Ended) && std::mem::take(&mut self.heartbeat) {
                    events.push(Kind::Heartbeat(pb::Heartbeat { open_round: render::open_round(&view) }.into()).into());
                }
            }
            // The end of a stream tells of the ending too, so it must wait like an event.
            (!events.is_empty() || standing == Some(Standing::Ended)).then_some(events)
        });
        self.listener = standing
            .map(|_| self.listener.take().filter(|known| known.will_wake(waker)).unwrap_or_else(|| waker.clone()));
        (events, standing)
    }
}

/// A session on another node, which does all that one here would.
pub struct Relay {
    pub node: Address,
    pub match_id: String,
    pub orders: PollSender<Order>,
    pub events: Streaming<pb::GameEvent>,
    /// An event that has been read and not yet passed on.
    pub first: Option<pb::GameEvent>,
    /// The other node has said that its match is over.
    pub over: bool,
    /// A join or a watch that waits to hear whether the match was over by then.
    pub probe: Option<Order>,
}

impl Relay {
    pub async fn open(service: &Service, caller: &Caller, node: &Address) -> Result<Box<Self>> {
        let (orders, queued) = mpsc::channel(4);
        let events = service.peers.node(node).relay(caller.forward(ReceiverStream::new(queued))).await?.into_inner();
        Ok(Box::new(Self {
            node: node.clone(),
            match_id: String::new(),
            orders: PollSender::new(orders),
            events,
            first: None,
            over: false,
            probe: None,
        }))
    }

    pub async fn send(&mut self, order: Order) -> Result<()> {
        let reserved = std::future::poll_fn(|cx| self.orders.poll_reserve(cx)).await;
        (reserved.is_ok() && self.orders.send_item(order).is_ok()).then_some(()).ok_or_else(Refusal::unavailable)
    }

    /// The next event that answers a join or a watch.
    pub async fn next(&mut self) -> Result<pb::GameEvent> {
        match self.events.message().await?.ok_or_else(Refusal::unavailable)? {
            pb::GameEvent { kind: Some(Kind::Rejected(rejected)), .. } => Err(rejected.into()),
            event => {
                match &event.kind {
                    Some(Kind::MatchStarted(started)) => self.match_id.clone_from(&started.match_id),
                    Some(Kind::Waiting(waiting)) => self.match_id.clone_from(&waiting.match_id),
                    _ => {}
                }
                Ok(event)
            }
        }
    }
}
