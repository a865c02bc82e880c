//! What a session does with each command, given what it is doing already.

use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tonic::{Code, Status};

use super::{Done, Door, Session, State};
use crate::arena::Pending;
use crate::auth::Identity;
use crate::game::{Move, Settings};
use crate::grpc::feed::Feed;
use crate::grpc::parse::{self, Asked};
use crate::grpc::search::{Begun, Search, by_itself};
use crate::limits::REQUEST_BYTES;
use crate::proto::{self as pb, command::Kind, peer::Order};
use crate::refusal::{Reason, Refusal, Result};

impl Session {
    /// Takes one order, if there is one and its turn has come.
    pub(super) fn poll_order(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let has_turn = match &mut self.state {
            State::Busy(..) | State::Closed => false,
            State::Waiting(_, waiting) => waiting.staying.is_some(),
            State::Following(Feed::Relayed(relay)) => {
                !relay.over && relay.probe.is_none() && ready!(relay.orders.poll_reserve(cx)).is_ok()
            }
            _ => true,
        };
        if !has_turn {
            return Poll::Pending;
        }
        let order = match (self.next.pop_front(), &mut self.orders) {
            (Some(order), _) => order,
            (None, None) => return Poll::Pending,
            (None, Some(orders)) => match ready!(orders.poll_next(cx)) {
                Some(Ok(order)) => order,
                last => {
                    self.orders = None;
                    if let Some(Err(status)) = last {
                        self.end(Some(unreadable(&status)));
                    }
                    return Poll::Ready(());
                }
            },
        };
        let number = order.number;
        if let Err(refusal) = self.obey(order, cx) {
            self.refuse(number, Pending::ready(refusal), cx);
        }
        Poll::Ready(())
    }

    fn obey(&mut self, order: Order, cx: &Context<'_>) -> Result<()> {
        let Some(pb::Command { kind }) = &order.command else {
            // Another node takes its waiter back.
            if let State::Waiting(_, waiting) = &mut self.state {
                waiting.staying = None;
            }
            return Ok(());
        };
        let kind = kind
            .as_ref()
            .ok_or_else(|| parse::invalid("kind must be one of `join`, `watch`, `submit_move` and `resign`"))?;
        let named = match kind {
            Kind::SubmitMove(pb::SubmitMoveRequest { match_id, .. }) | Kind::Resign(pb::ResignRequest { match_id }) => {
                Some(match_id.trim())
            }
            Kind::Join(_) | Kind::Watch(_) => None,
        };
        if let (Some(named), State::Waiting(..) | State::Following(_)) = (named, &self.state) {
            let followed = self.match_id.as_deref().filter(|_| matches!(self.state, State::Following(_)));
            if !named.is_empty() && !followed.is_some_and(|followed| followed.eq_ignore_ascii_case(named)) {
                return Err(parse::invalid("match_id must be empty, or the id of the match that this stream follows"));
            }
        }
        match (&mut self.state, kind) {
            (State::Following(Feed::Local(cursor)), Kind::SubmitMove(request)) => {
                let (table, player, (round, sent)) =
                    (&cursor.follower.table, self.caller.player()?.id, parse::sent(request)?);
                if let Some(settings) = cursor.invitation {
                    return self.hold(order, Some(settings));
                }
                if let Some(refusal) = table.submit(player, round, sent, |_| ()).refusal() {
                    self.refuse(order.number, refusal, cx);
                }
            }
            (State::Following(Feed::Local(cursor)), Kind::Resign(_)) => {
                if let Some(refusal) = cursor.follower.table.resign(self.caller.player()?.id, |_| ()).refusal() {
                    self.refuse(order.number, refusal, cx);
                }
            }
            // The match is over, and only its last events stand before this order.
            (State::Following(Feed::Local(cursor)), _) if cursor.follower.table.peek(|game| game.ended().is_some()) => {
                self.next.push_front(order);
            }
            (State::Following(Feed::Relayed(relay)), _) => {
                self.service.node.world.metrics.forwarded_moves.inc_by(matches!(kind, Kind::SubmitMove(_)).into());
                relay.probe = named.is_none().then(|| order.clone());
                relay.orders.send_item(order).map_err(|_| Refusal::unavailable())?;
            }
            (State::Waiting(_, waiting), Kind::SubmitMove(_)) => {
                let settings = waiting.settings;
                return self.hold(order, settings);
            }
            (State::Waiting(_, waiting), Kind::Resign(_)) => {
                waiting.staying = None;
                self.resigned = Some(order.number);
            }
            (State::Idle { .. }, _) if named.is_some() || self.door != Door::Relay || self.match_id.is_none() => {
                let mut errand = self.errand(&order, kind.clone())?;
                match (&mut errand).now_or_never() {
                    Some(done) => self.finish(order.number, done, cx),
                    None => self.state = State::Busy(order.number, by_itself(errand)),
                }
            }
            _ => return Err(Reason::StreamBusy.because("this stream is already waiting for a match or following one")),
        }
        Ok(())
    }

    fn errand(&self, order: &Order, kind: Kind) -> Result<BoxFuture<'static, Result<Done>>> {
        let (service, mut caller) = (self.service.clone(), self.caller.clone());
        // A move that crossed its match's ending is answered as a call of its own would be.
        let or_last = |named: String| match self.match_id.clone() {
            _ if !named.trim().is_empty() => Ok(named),
            last => {
                last.ok_or_else(|| parse::invalid("match_id must be the id of a match, unless the stream follows one"))
            }
        };
        Ok(match kind {
            Kind::SubmitMove(request) => {
                let request = pb::SubmitMoveRequest { match_id: or_last(request.match_id)?, ..request };
                async move { service.submit(caller, request).await.map(|_| Done::default()) }.boxed()
            }
            Kind::Resign(request) => {
                let request = pb::ResignRequest { match_id: or_last(request.match_id)? };
                async move { service.give_up(caller, request).await.map(|_| Done::default()) }.boxed()
            }
            Kind::Watch(request) => {
                let feed = Feed::watch(service, caller, order.number, request);
                feed.map(|feed| Ok(Done { begun: Some(Begun::Following(feed?)), guest: None })).boxed()
            }
            Kind::Join(request) => {
                let asked = parse::join(&request)?;
                let needs_token = !request.request_id.is_empty() || matches!(asked, Asked::Rematch(_));
                // The guest is kept, and told, only if the join is not refused.
                let guest =
                    (caller.identity.is_none() && !needs_token).then(|| service.new_guest(&caller, "")).transpose()?;
                if let Some((player, _)) = &guest {
                    caller.identity = Some(Identity { player: player.clone(), expires: None });
                }
                let begun = Search::new(service, caller, order, request, asked).begin();
                begun.map(|begun| Ok(Done { begun: Some(begun?), guest })).boxed()
            }
        })
    }

    fn hold(&mut self, order: Order, settings: Option<Settings>) -> Result<()> {
        let sent = |order: &Order| match &order.command {
            Some(pb::Command { kind: Some(Kind::SubmitMove(request)) }) => parse::sent(request),
            _ => Err(parse::invalid("kind must be `submit_move`")),
        };
        let (round, new) = sent(&order)?;
        settings.map_or(Ok(()), |settings| settings.admit(&new))?;
        match self.held.as_deref().map(sent).transpose()? {
            _ if round != 1 || matches!(new, Move::Reveal(..)) => return Err(Refusal::not_open(round)),
            Some((_, held)) if held != new => return Err(Refusal::already_moved(round)),
            Some(_) => {}
            None => self.held = Some(order.into()),
        }
        Ok(())
    }
}

/// Nothing after a command that cannot be read can be trusted to be the next one.
fn unreadable(status: &Status) -> Refusal {
    match status.code() {
        Code::OutOfRange => Refusal::limit("request size", format_args!("{REQUEST_BYTES} bytes")),
        _ => parse::invalid(format!("a command must be an rps.v1.Command: {}", status.message())),
    }
}
