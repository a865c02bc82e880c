//! `PeerService`, and this node's way to the same service on the others.

use std::collections::HashMap;
use std::sync::Arc;

use data_encoding::BASE64URL_NOPAD;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tonic::{Request, Streaming};

use super::session::{Door, Session};
use super::{Caller, Reply, Service};
use crate::auth::Identity;
use crate::ids::{JournalNumber, MatchId, PlayerId, WallTime};
use crate::node::Address;
use crate::proto::Link;
use crate::proto::game_service_client::GameServiceClient;
use crate::proto::peer::{self, peer_service_client::PeerServiceClient, peer_service_server::PeerService};
use crate::refusal::{Refusal, Result};

pub const PLAYER_HEADER: &str = "rps-player";
/// Nodes come and go with new ports, so the links to them are not kept for ever.
const MOST_LINKS: usize = 256;

/// Makes a link to a node, which connects when it is first used.
pub type Dial = Box<dyn Fn(&str) -> Link + Send + Sync>;

pub struct Peers {
    dial: Dial,
    links: Mutex<HashMap<Address, Link>>,
}

impl Peers {
    pub fn new(dial: Dial) -> Self {
        Self { dial, links: Mutex::default() }
    }

    pub fn game(&self, node: &Address) -> GameServiceClient<Link> {
        GameServiceClient::new(self.link(node))
    }

    pub fn node(&self, node: &Address) -> PeerServiceClient<Link> {
        PeerServiceClient::new(self.link(node))
    }

    fn link(&self, node: &Address) -> Link {
        let mut links = self.links.lock();
        if links.len() >= MOST_LINKS {
            links.clear();
        }
        links.entry(node.clone()).or_insert_with(|| (self.dial)(node)).clone()
    }
}

impl Caller {
    pub(super) fn forward<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let player = self.player().ok().and_then(|player| postcard::to_stdvec(player).ok());
        let header = player.and_then(|player| BASE64URL_NOPAD.encode(&player).parse().ok());
        header.map(|header| request.metadata_mut().insert(PLAYER_HEADER, header));
        request
    }
}

pub fn identity(header: &[u8]) -> Option<Identity> {
    let player = postcard::from_bytes(&BASE64URL_NOPAD.decode(header).ok()?).ok()?;
    Some(Identity { player, expires: None })
}

/// Fails, rather than answer in part, if some journal is between holders.
pub fn check_coverage<'a>(journals: &[JournalNumber], answered: impl Iterator<Item = &'a u32>) -> Result<()> {
    let answered: Vec<_> = answered.collect();
    journals.iter().all(|&journal| answered.contains(&&journal.into())).then_some(()).ok_or_else(Refusal::unavailable)
}

impl Service {
    /// Stops the earlier attempts at a join on every node. Gives the other node, if any, on which one
    /// of them has started a match.
    pub(super) async fn claim_everywhere(
        &self,
        caller: &Caller,
        request_id: Option<&str>,
        rematch_of: Option<MatchId>,
        attempt: WallTime,
    ) -> Result<Option<Address>> {
        let (journals, nodes) = self.node.survey().await?;
        let rematch_of = rematch_of.map(|id| id.to_string()).unwrap_or_default();
        let request = peer::ClaimRequest { request_id: request_id.unwrap_or_default().into(), rematch_of, attempt };
        let asked = nodes
            .iter()
            .map(async |node| Ok(self.peers.node(node).claim(caller.forward(request.clone())).await?.into_inner()));
        let (own, answers) = tokio::try_join!(self.claim_here(caller.player()?.id, &request), try_join_all(asked))?;
        check_coverage(&journals, answers.iter().chain([&own]).flat_map(|answer| &answer.journals))?;
        Ok(nodes.iter().zip(answers).find(|(_, answer)| !answer.match_id.is_empty()).map(|(node, _)| node.clone()))
    }

    async fn claim_here(&self, player: PlayerId, request: &peer::ClaimRequest) -> Result<peer::ClaimResponse> {
        let arenas = self.node.arenas();
        let request_id = Some(&*request.request_id).filter(|id| !id.is_empty());
        let found = self.node.claim(player, request_id, request.rematch_of.parse().ok(), request.attempt);
        let mut journals = Vec::new();
        for arena in arenas {
            journals.push(arena.pending(arena.number().into()).open().await?);
        }
        Ok(peer::ClaimResponse { journals, match_id: found.map(|id| id.to_string()).unwrap_or_default() })
    }
}

#[tonic::async_trait]
impl PeerService for Service {
    type RelayStream = Session;

    async fn relay(self: Arc<Self>, request: Request<Streaming<peer::Order>>) -> Reply<Session> {
        self.answer(request, async |caller, orders| {
            Session::new(self.clone(), caller, Door::Relay, Some(orders.boxed()))
        })
        .await
    }

    async fn list_held(self: Arc<Self>, request: Request<peer::ListHeldRequest>) -> Reply<peer::ListHeldResponse> {
        self.answer(request, async |caller, request| {
            self.held(caller.player()?.id, &request.page.unwrap_or_default()).await
        })
        .await
    }

    async fn claim(self: Arc<Self>, request: Request<peer::ClaimRequest>) -> Reply<peer::ClaimResponse> {
        self.answer(request, async |caller, request| self.claim_here(caller.player()?.id, &request).await).await
    }
}
