//! The calls that name one match: each finds its table, or the node that has it.

use std::sync::Arc;

use super::{Caller, Service, parse, render};
use crate::arena::Table;
use crate::ids::MatchId;
use crate::limits::Payer;
use crate::node::Found;
use crate::proto as pb;
use crate::refusal::Result;
use crate::seat::Seat;

impl Service {
    pub(super) async fn submit(
        &self,
        caller: Caller,
        request: pb::SubmitMoveRequest,
    ) -> Result<pb::SubmitMoveResponse> {
        let (player, (round, sent)) = (caller.player()?.id, parse::sent(&request)?);
        match self.find(&caller, parse::match_id("match_id", &request.match_id)?).await? {
            Found::Here(table) => {
                let answer = table.submit(player, round, sent, |view| pb::SubmitMoveResponse {
                    resolved: render::round(&view, round),
                    open_round: render::open_round(&view),
                    result: render::result(&view),
                });
                answer.open().await?
            }
            Found::Elsewhere(node) => {
                self.node.world.metrics.forwarded_moves.inc();
                // Boxed, so that a move that stays on this node carries none of its weight.
                Ok(Box::pin(async move { self.peers.game(&node).submit_move(caller.forward(request)).await })
                    .await?
                    .into_inner())
            }
        }
    }

    pub(super) async fn give_up(&self, caller: Caller, request: pb::ResignRequest) -> Result<pb::ResignResponse> {
        let player = caller.player()?.id;
        match self.find(&caller, parse::match_id("match_id", &request.match_id)?).await? {
            Found::Here(table) => {
                table.resign(player, |view| pb::ResignResponse { result: render::result(&view) }).open().await?
            }
            Found::Elsewhere(node) => Ok(self.peers.game(&node).resign(caller.forward(request)).await?.into_inner()),
        }
    }

    pub(super) async fn show(&self, caller: Caller, request: pb::GetMatchRequest) -> Result<pb::Match> {
        self.charge_read(&caller)?;
        match self.node.find(parse::match_id("match_id", &request.match_id)?, caller.is_forwarded()).await? {
            Found::Here(table) => {
                let offer = self.rematch_offer(&table);
                table.read(caller.id(), |view| render::whole(&view, render::LATEST_ROUNDS, offer)).open().await
            }
            Found::Elsewhere(node) => Ok(self.peers.game(&node).get_match(caller.forward(request)).await?.into_inner()),
        }
    }

    /// Free for a player of a match in memory, and otherwise a read. Only the match's own node can tell.
    pub(super) async fn find(&self, caller: &Caller, id: MatchId) -> Result<Found<Arc<Table>>> {
        let Some(player) = caller.id() else {
            self.charge_read(caller)?;
            return Box::pin(self.node.find(id, caller.is_forwarded())).await;
        };
        let arena = self.node.arena(id.journal());
        let table = arena.as_ref().and_then(|arena| arena.table(id));
        if let Some(table) = table.filter(|table| table.peek(|game| game.seat_of(player)).is_some()) {
            return Ok(Found::Here(table));
        }
        if arena.is_some() || self.node.is_vacant(id.journal()) {
            self.rates.reads.charge(Payer::Player(player))?;
        }
        Box::pin(self.node.find(id, caller.is_forwarded())).await
    }

    pub(super) fn rematch_offer(&self, table: &Table) -> Option<Seat> {
        let players = table.peek(|game| game.ended().map(|_| game.players()))?;
        self.node.rematch_offer(table.id, players)
    }
}
