//! A join, from its request to its match: on this node if an opponent is here, and otherwise on the
//! node where its queue's waiters meet.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::feed::{Feed, Relay};
use super::parse::{self, Asked};
use super::{Caller, Service};
use crate::arena::Table;
use crate::game::{Entrant, Settings};
use crate::ids::{MatchId, WallTime};
use crate::limits::{Counted, Payer};
use crate::lobby::Queue;
use crate::node::{Address, Found, Host, Join, Joined, Wait, Wish};
use crate::proto::{self as pb, game_event::Kind, peer::Order};
use crate::refusal::{Reason, Refusal, Result};

/// How long a waiter stays where it is before it looks whether it should move.
const MOMENT: Duration = Duration::from_millis(200);

/// What a join or a watch has come to so far.
pub enum Begun {
    Following(Feed),
    Waiting(Waiting),
}

pub struct Waiting {
    pub seated: BoxFuture<'static, Result<Feed>>,
    /// Dropping this asks to leave. `seated` then gives CANCELLED, or the match if pairing won.
    pub staying: Option<oneshot::Sender<()>>,
    pub settings: Option<Settings>,
}

pub struct Search {
    service: Arc<Service>,
    caller: Caller,
    number: u32,
    request: pb::JoinRequest,
    asked: Asked,
    since: Instant,
    attempt: WallTime,
    /// Counts against the caller's address while they wait, and then passes to their match.
    seat: Option<Counted>,
}

enum Spot {
    Here(Wait),
    There(Box<Relay>),
}

enum Entered {
    Seated(Feed),
    Waiting(Spot),
}

impl Search {
    pub fn new(service: Arc<Service>, caller: Caller, order: &Order, request: pb::JoinRequest, asked: Asked) -> Self {
        let waited = order.waited.and_then(pb::duration);
        let since = waited.and_then(|waited| Instant::now().checked_sub(waited)).unwrap_or_else(Instant::now);
        let attempt = if caller.is_forwarded() { order.attempt } else { (service.node.world.wall_time)() };
        Self { service, caller, number: order.number, request, asked, since, attempt, seat: None }
    }

    pub async fn begin(mut self) -> Result<Begun> {
        let guesser = self.caller.address().filter(|_| matches!(self.asked, Asked::Accept(_)));
        let entered = self.enter_first(guesser).await;
        if let (Some(guesser), Err(Refusal { reason: Reason::NotFound, .. })) = (guesser, &entered) {
            self.service.rates.wrong_code(guesser);
        }
        Ok(match entered? {
            Entered::Seated(feed) => Begun::Following(charged(feed, self.seat)),
            Entered::Waiting(spot) => {
                let (staying, leaving) = oneshot::channel();
                let settings = if let Spot::Here(wait) = &spot { Some(wait.settings) } else { None };
                let (roams, seat) = (self.roams(), self.seat.take());
                let seated = self.wait(spot, leaving).map(|feed| Ok(charged(feed?, seat))).boxed();
                Begun::Waiting(Waiting {
                    seated: if roams { by_itself(seated) } else { seated },
                    staying: Some(staying),
                    settings,
                })
            }
        })
    }

    async fn enter_first(&mut self, guesser: Option<Payer>) -> Result<Entered> {
        let (service, caller, player) = (&self.service, &self.caller, self.caller.player()?.id);
        caller.identity.as_ref().map_or(Ok(()), |identity| identity.check_expiry())?;
        // A repeated join is a reconnect, which no limit refuses.
        let accepted =
            if let Asked::Accept(Some(code)) = self.asked { service.node.accepted_by(player, code) } else { None };
        if let Some(table) = accepted.or_else(|| service.node.started_by(player, self.request_id(), self.rematch_of()))
        {
            return Feed::from_start(table, caller).map(Entered::Seated);
        }
        if !caller.is_forwarded() {
            service.auth.may_join(player, matches!(self.asked, Asked::Quick { rated: true, .. }))?;
            service.rates.joins.charge(Payer::Player(player))?;
            guesser.map_or(Ok(()), |guesser| service.rates.may_try_code(guesser))?;
            self.seat = service.admit_seat(caller)?;
            let repeatable = self.request_id().is_some() || self.rematch_of().is_some();
            if repeatable && service.node.is_clustered() {
                let claimed = service.claim_everywhere(caller, self.request_id(), self.rematch_of(), self.attempt);
                if let Some(node) = Box::pin(claimed).await? {
                    return self.enter_at(&node).await;
                }
            }
        }
        self.enter_here().await
    }

    async fn enter_here(&self) -> Result<Entered> {
        let wish = match self.wish().await? {
            Found::Here(wish) => wish,
            Found::Elsewhere(node) => return self.enter_at(&node).await,
        };
        let entrant = Entrant { player: self.caller.player()?.clone(), request_id: self.request_id().map(Box::from) };
        match self.service.node.join(Join { entrant, wish, since: self.since.into_std(), attempt: self.attempt })? {
            Joined::Seated(table) => Feed::from_start(table, &self.caller).map(Entered::Seated),
            Joined::Waiting(wait) => Ok(Entered::Waiting(Spot::Here(wait))),
            Joined::Refused(refusal) => Err(refusal.open().await?),
        }
    }

    /// Boxed, so that a join that stays on this node carries none of its weight.
    fn enter_at<'a>(&'a self, node: &'a Address) -> BoxFuture<'a, Result<Entered>> {
        async { self.enter_through(Relay::open(&self.service, &self.caller, node).await?).await }.boxed()
    }

    async fn enter_through(&self, mut relay: Box<Relay>) -> Result<Entered> {
        let join = Order::new(self.number, pb::command::Kind::Join(self.request.clone()));
        relay.send(Order { waited: self.since.elapsed().try_into().ok(), attempt: self.attempt, ..join }).await?;
        let first = relay.next().await?;
        if matches!(&first.kind, Some(Kind::Waiting(waiting)) if waiting.match_id.is_empty()) {
            return Ok(Entered::Waiting(Spot::There(relay)));
        }
        relay.first = Some(first);
        Ok(Entered::Seated(Feed::Relayed(relay)))
    }

    /// Looks up what the request refers to, or the node that can.
    async fn wish(&self) -> Result<Found<Wish>> {
        let (node, player, forwarded) = (&self.service.node, self.caller.player()?.id, self.caller.is_forwarded());
        Ok(Found::Here(match self.asked {
            Asked::Computer(settings, level) => Wish::Computer(settings, level),
            Asked::Invite(settings, valid_for) => Wish::Invite(settings, valid_for),
            Asked::Quick { settings, rated: false, computer_after } => {
                Wish::Quick { settings, rating: None, computer_after }
            }
            Asked::Quick { settings, computer_after, .. } => {
                let rating = node.world.records.profile(player).await?.map(|profile| profile.rating(settings.ruleset));
                Wish::Quick { settings, rating: Some(rating.unwrap_or_default().value as i32), computer_after }
            }
            Asked::Accept(code) => {
                let code = code.ok_or_else(Refusal::no_such_invitation)?;
                match node.host(code.journal, forwarded).await? {
                    Host::Arena(_) => Wish::Accept(code),
                    Host::Peer(peer) => return Ok(Found::Elsewhere(peer)),
                    Host::Archive => return Err(Refusal::no_such_invitation()),
                }
            }
            Asked::Rematch(of) => {
                let table = match Box::pin(node.find(of, forwarded)).await? {
                    Found::Here(table) => table,
                    Found::Elsewhere(peer) => return Ok(Found::Elsewhere(peer)),
                };
                let wish = table.read(Some(player), |view| {
                    let (game, seat) = (view.game, view.game.seated(player)?);
                    game.ended().ok_or_else(|| Reason::TooEarly.because("the match to replay has not ended"))?;
                    game.has_started()
                        .then_some(())
                        .ok_or_else(|| parse::invalid("rematch_of must be a match that had two sides"))?;
                    Ok::<_, Refusal>(Wish::Rematch {
                        of,
                        settings: game.header().settings,
                        seat,
                        computer: game.computer(),
                    })
                });
                wish.open().await??
            }
        }))
    }

    async fn wait(self, mut spot: Spot, mut leaving: oneshot::Receiver<()>) -> Result<Feed> {
        let mut queue = self.rematch_of().map(Queue::Rematch);
        loop {
            let at = match &spot {
                Spot::Here(wait) => {
                    queue = Some(wait.queue);
                    None
                }
                Spot::There(relay) => Some(relay.node.clone()),
            };
            let moving = queue
                .filter(|_| self.roams())
                .map_or_else(|| pending().boxed(), |queue| self.next_home(queue, at).boxed());
            let destination = tokio::select! {
                biased;
                answer = spot.answer() => return spot.into_feed(answer?, &self.caller),
                _ = &mut leaving => None,
                home = moving => Some(home),
            };
            match spot.withdraw().await {
                Err(Refusal { reason: Reason::Cancelled, .. }) => {}
                answer => return spot.into_feed(answer?, &self.caller),
            }
            let entered = match destination.ok_or_else(Refusal::cancelled)? {
                Some(relay) => self.enter_through(relay).boxed().await,
                None => self.enter_here().boxed().await,
            };
            spot = match entered? {
                Entered::Seated(feed) => return Ok(feed),
                Entered::Waiting(spot) => spot,
            };
        }
    }

    /// Waits until the queue's home is somewhere else that can be reached. `None` is this node.
    async fn next_home(&self, queue: Queue, at: Option<Address>) -> Option<Box<Relay>> {
        loop {
            sleep(MOMENT).await;
            match self.service.node.home(queue) {
                home if home == at => {}
                None => return None,
                Some(home) => {
                    if let Ok(relay) = Relay::open(&self.service, &self.caller, &home).await {
                        return Some(relay);
                    }
                }
            }
        }
    }

    fn roams(&self) -> bool {
        self.service.node.is_clustered() && !self.caller.is_forwarded()
    }

    fn request_id(&self) -> Option<&str> {
        Some(&*self.request.request_id).filter(|id| !id.is_empty())
    }

    fn rematch_of(&self) -> Option<MatchId> {
        if let Asked::Rematch(of) = self.asked { Some(of) } else { None }
    }
}

fn charged(feed: Feed, seat: Option<Counted>) -> Feed {
    if let (Feed::Local(cursor), Some(seat)) = (&feed, seat) {
        cursor.follower.table.charge(seat);
    }
    feed
}

/// Gives work a task of its own. A session stands still while its client does not read, and must not
/// do so with a database connection or a lock in its hands.
pub fn by_itself<T: Send + 'static>(work: BoxFuture<'static, Result<T>>) -> BoxFuture<'static, Result<T>> {
    AbortOnDropHandle::new(tokio::spawn(work)).map(|done| done.unwrap_or_else(|_| Err(Refusal::unavailable()))).boxed()
}

/// A table here, or nothing when a relay has the match's first event in hand.
type Answer = Option<Arc<Table>>;

impl Spot {
    async fn answer(&mut self) -> Result<Answer> {
        match self {
            Self::Here(wait) => wait.seated().await.map(Some),
            Self::There(relay) => loop {
                let event = relay.next().await?;
                if event.sequence > 0 {
                    relay.first = Some(event);
                    return Ok(None);
                }
            },
        }
    }

    /// Gives CANCELLED, unless the wait was answered first.
    async fn withdraw(&mut self) -> Result<Answer> {
        match self {
            Self::Here(wait) => (!wait.withdraw()).then_some(()).ok_or_else(Refusal::cancelled)?,
            Self::There(relay) => relay.send(Order::default()).boxed().await?,
        }
        self.answer().await
    }

    fn into_feed(self, answer: Answer, caller: &Caller) -> Result<Feed> {
        match self {
            Self::Here(_) => Feed::from_start(answer.ok_or_else(Refusal::unavailable)?, caller),
            Self::There(relay) => Ok(Feed::Relayed(relay)),
        }
    }
}
