//! `ListMatches`: what every node holds in memory, merged with the records.

use std::cmp::Reverse;

use futures_util::future::try_join_all;

use super::peers::check_coverage;
use super::{Caller, Service, parse, render};
use crate::game::Time;
use crate::ids::{MatchId, PlayerId, WallTime};
use crate::proto::{self as pb, peer};
use crate::records::PageToken;
use crate::refusal::Result;
use crate::seat::BySeat;

/// A match's place in a listing: when it ended, or if it is live when it was created.
type Rank = (WallTime, MatchId);

impl Service {
    pub(super) async fn list(
        &self,
        caller: Caller,
        request: pb::ListMatchesRequest,
    ) -> Result<pb::ListMatchesResponse> {
        let (player, size, before) = (caller.player()?.id, parse::page_size(request.page_size), start(&request)?);
        self.charge_read(&caller)?;
        let (journals, nodes) = self.node.survey().await?;
        let asked = nodes.iter().map(async |node| {
            let request = caller.forward(peer::ListHeldRequest { page: Some(request.clone()) });
            Ok(self.peers.node(node).list_held(request).await?.into_inner())
        });
        let (own, mut answers) = tokio::try_join!(self.held(player, &request), try_join_all(asked))?;
        answers.push(own);
        check_coverage(&journals, answers.iter().flat_map(|answer| &answer.journals))?;

        let mut matches: Vec<_> = answers.into_iter().flat_map(|answer| answer.matches).collect();
        // Memory was read first, so a match that is being settled is seen twice rather than never.
        if !request.live {
            let games = self.node.world.records.history(player, before, size + 1).await?;
            matches.extend(games.iter().map(|game| render::whole(&game.view(Some(player), Time::ZERO), 0, None)));
        }
        keep_first(&mut matches, size + 1);
        let more = matches.len() > size;
        matches.truncate(size);
        for listed in matches.iter_mut().filter(|_| !request.live) {
            let players = BySeat { one: &listed.one, two: &listed.two }.map(|player| player.as_ref()?.id.parse().ok());
            let offer = listed.id.parse().ok().and_then(|id| self.node.rematch_offer(id, players));
            listed.set_rematch_offered_by(offer.map(Into::into).unwrap_or_default());
        }
        let last = matches.last().and_then(rank).filter(|_| more);
        let next = last.map(|(time, id)| PageToken::Matches { live: request.live, time, id }.encode());
        Ok(pb::ListMatchesResponse { matches, next_page_token: next.unwrap_or_default() })
    }

    /// This node's part of a page.
    pub(super) async fn held(
        &self,
        player: PlayerId,
        request: &pb::ListMatchesRequest,
    ) -> Result<peer::ListHeldResponse> {
        let (mut held, before) = (peer::ListHeldResponse::default(), start(request)?);
        for arena in self.node.arenas() {
            let read = arena.tables_of(player, request.live).into_iter().map(|table| {
                table.read(Some(player), |view| {
                    let ended = view.game.ended().map(|(_, time)| time);
                    let listed = ended.is_none() == request.live
                        && (ended.unwrap_or(view.game.header().created), table.id) < before;
                    listed.then(|| render::whole(&view, 0, None))
                })
            });
            for listed in arena.pending(read.collect::<Vec<_>>()).open().await? {
                held.matches.extend(listed.open().await?);
            }
            held.journals.push(arena.number().into());
        }
        keep_first(&mut held.matches, parse::page_size(request.page_size) + 1);
        Ok(held)
    }
}

fn start(request: &pb::ListMatchesRequest) -> Result<Rank> {
    match PageToken::decode(&request.page_token)? {
        None => Ok((WallTime::MAX, MatchId::first_of(0))),
        Some(PageToken::Matches { live, time, id }) if live == request.live => Ok((time, id)),
        Some(_) => Err(PageToken::invalid()),
    }
}

fn rank(listed: &pb::Match) -> Option<Rank> {
    let time = listed.end_time.or(listed.create_time)?;
    Some((time.seconds as u64 * 1_000_000 + time.nanos as u64 / 1_000, listed.id.parse().ok()?))
}

fn keep_first(matches: &mut Vec<pb::Match>, count: usize) {
    matches.sort_by_cached_key(|listed| Reverse(rank(listed)));
    matches.dedup_by(|one, other| one.id == other.id);
    matches.truncate(count);
}
