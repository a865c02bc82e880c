//! `PlayerService`: guests, profiles and leaders.

use std::sync::Arc;

use tonic::Request;

use super::{Caller, Reply, Service, parse, render};
use crate::ids::{Player, PlayerId};
use crate::proto as pb;
use crate::proto::player_service_server::PlayerService;
use crate::records::{PageToken, Profile};
use crate::refusal::{Reason, Result};

#[tonic::async_trait]
impl PlayerService for Service {
    async fn create_guest(self: Arc<Self>, request: Request<pb::CreateGuestRequest>) -> Reply<pb::Guest> {
        self.answer(request, async |caller, request| {
            let (player, guest) = self.new_guest(&caller, &request.name)?;
            self.node.own_arena()?.welcome(player).map(|()| guest).open().await
        })
        .await
    }

    async fn get_profile(self: Arc<Self>, request: Request<pb::GetProfileRequest>) -> Reply<pb::Profile> {
        self.answer(request, async |caller, request| {
            self.charge_read(&caller)?;
            let unknown = || Reason::NotFound.because("there is no player with that id");
            let id = match request.player_id.trim() {
                "" => caller.player()?.id,
                id => id.parse().map_err(|_| unknown())?,
            };
            let profile = self.profile(&caller, id).await?.ok_or_else(unknown)?;
            Ok(render::profile(&profile, (self.node.world.wall_time)()))
        })
        .await
    }

    async fn list_leaders(self: Arc<Self>, request: Request<pb::ListLeadersRequest>) -> Reply<pb::ListLeadersResponse> {
        self.answer(request, async |caller, request| {
            self.charge_read(&caller)?;
            let (world, ruleset) = (&self.node.world, parse::ruleset("ruleset", request.ruleset)?);
            let after = PageToken::decode(&request.page_token)?;
            if after
                .is_some_and(|token| !matches!(token, PageToken::Leaders { ruleset: listed, .. } if listed == ruleset))
            {
                return Err(PageToken::invalid());
            }
            let page =
                world.records.leaders(ruleset, after, parse::page_size(request.page_size), (world.wall_time)()).await?;
            let leaders = page.ranked.into_iter().map(|(rank, leader)| pb::Leader {
                rank,
                player: Some(render::player(&leader.player)),
                rating: Some(render::rating(ruleset, leader.rating)),
            });
            let next_page_token = page.next.as_ref().map(PageToken::encode).unwrap_or_default();
            Ok(pb::ListLeadersResponse { leaders: leaders.collect(), next_page_token })
        })
        .await
    }
}

impl Service {
    /// A guest whom the records do not know yet.
    pub(super) fn new_guest(&self, caller: &Caller, name: &str) -> Result<(Player, pb::Guest)> {
        caller.address().map_or(Ok(()), |address| self.rates.guests.charge(address))?;
        self.node.admit_guest()?;
        let world = &self.node.world;
        let (player, token) = self.auth.new_guest(name, (world.wall_time)(), &mut *world.rng.lock())?;
        let guest = pb::Guest { player: Some(render::player(&player)), token };
        Ok((player, guest))
    }

    async fn profile(&self, caller: &Caller, id: PlayerId) -> Result<Option<Profile>> {
        let records = &self.node.world.records;
        let stored = records.profile(id).await?;
        if let Some(own) = caller.player().ok().filter(|own| own.id == id) {
            return Ok(Some(Profile { player: own.clone(), ..stored.unwrap_or_else(|| Profile::new(own.clone())) }));
        }
        if stored.is_some() {
            return Ok(stored);
        }
        match self.node.arenas().into_iter().find_map(|arena| Some(arena.pending(arena.newcomer(id)?))) {
            Some(newcomer) => Ok(Some(Profile::new(newcomer.open().await?))),
            // They may have been settled between the two looks.
            None => Ok(records.profile(id).await?),
        }
    }
}
