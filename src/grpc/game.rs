//! `GameService`. Its three streams are doors to one session, and its calls to the same tables.

use std::sync::Arc;

use futures_util::StreamExt;
use tonic::{Request, Streaming};

use super::session::{Door, Session};
use super::{Reply, Service, parse, render};
use crate::proto::game_service_server::GameService;
use crate::proto::{self as pb, command::Kind, peer::Order};
use crate::rules::{Ruleset, decide};

#[tonic::async_trait]
impl GameService for Service {
    type PlayStream = Session;
    type JoinStream = Session;
    type WatchStream = Session;

    async fn play(self: Arc<Self>, request: Request<Streaming<pb::Command>>) -> Reply<Session> {
        self.answer(request, async |caller, commands| {
            let mut number = 0_u32;
            let orders = commands.map(move |command| {
                number = number.wrapping_add(1);
                Ok(Order { number, command: Some(command?), ..Order::default() })
            });
            Session::new(self.clone(), caller, Door::Play, Some(orders.boxed()))
        })
        .await
    }

    async fn join(self: Arc<Self>, request: Request<pb::JoinRequest>) -> Reply<Session> {
        self.answer(request, |caller, join| Session::call(self.clone(), caller, Kind::Join(join))).await
    }

    async fn watch(self: Arc<Self>, request: Request<pb::WatchRequest>) -> Reply<Session> {
        self.answer(request, |caller, watch| Session::call(self.clone(), caller, Kind::Watch(watch))).await
    }

    async fn submit_move(self: Arc<Self>, request: Request<pb::SubmitMoveRequest>) -> Reply<pb::SubmitMoveResponse> {
        self.answer(request, |caller, request| self.submit(caller, request)).await
    }

    async fn resign(self: Arc<Self>, request: Request<pb::ResignRequest>) -> Reply<pb::ResignResponse> {
        self.answer(request, |caller, request| self.give_up(caller, request)).await
    }

    async fn get_match(self: Arc<Self>, request: Request<pb::GetMatchRequest>) -> Reply<pb::Match> {
        self.answer(request, |caller, request| self.show(caller, request)).await
    }

    async fn list_matches(self: Arc<Self>, request: Request<pb::ListMatchesRequest>) -> Reply<pb::ListMatchesResponse> {
        self.answer(request, |caller, request| self.list(caller, request)).await
    }

    async fn list_rulesets(
        self: Arc<Self>,
        request: Request<pb::ListRulesetsRequest>,
    ) -> Reply<pb::ListRulesetsResponse> {
        self.answer(request, async |caller, _| {
            self.charge_read(&caller)?;
            Ok(pb::ListRulesetsResponse { rulesets: Ruleset::all().map(render::ruleset).collect() })
        })
        .await
    }

    async fn decide(self: Arc<Self>, request: Request<pb::DecideRequest>) -> Reply<pb::DecideResponse> {
        self.answer(request, async |caller, request| {
            self.charge_read(&caller)?;
            let ruleset = parse::ruleset("ruleset", request.ruleset)?;
            let player = parse::gesture("player", ruleset, request.player)?;
            let opponent = parse::gesture("opponent", ruleset, request.opponent)?;
            let verdict = decide(ruleset, player, opponent).map_err(|error| parse::invalid(error.to_string()))?;
            Ok(pb::DecideResponse {
                outcome: pb::Outcome::from(verdict.outcome).into(),
                rule: verdict.rule.map(render::rule),
            })
        })
        .await
    }
}
