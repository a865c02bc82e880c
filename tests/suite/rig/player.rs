//! A player as a test wants one: short calls, and streams that fail loudly.

use std::time::Duration;

use rps::client::Client;
use rps::proto::{self as pb, command, join_request::Opponent, submit_move_request::Kind as Sent};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

use super::{PATIENCE, eventually};

pub use pb::ErrorReason::*;
pub use pb::Gesture::{Lizard, Paper, Rock, Scissors, Spock};
pub use pb::game_event::Kind;

#[derive(Clone)]
pub struct Player {
    pub client: Client,
    pub id: String,
    pub token: String,
}

impl Player {
    pub async fn guest(client: Client, name: &str) -> Self {
        let guest = client.new_guest(name).await.unwrap();
        Self { client: client.with_token(&guest.token).unwrap(), id: guest.player.unwrap().id, token: guest.token }
    }

    pub fn anonymous(client: Client) -> Self {
        Self { client, id: String::new(), token: String::new() }
    }

    pub fn with_token(client: &Client, token: &str) -> Self {
        Self { client: client.with_token(token).unwrap(), id: String::new(), token: token.into() }
    }

    pub fn on(&self, client: Client) -> Self {
        Self { id: self.id.clone(), ..Self::with_token(&client, &self.token) }
    }

    pub async fn join(&self, request: pb::JoinRequest) -> Result<Events, Status> {
        Ok(Events::new(self.client.game().join(self.client.signed(request)).await?.into_inner(), None))
    }

    pub async fn watch(&self, match_id: &str, after_sequence: Option<u32>) -> Result<Events, Status> {
        let request = self.client.signed(pb::WatchRequest { match_id: match_id.into(), after_sequence });
        Ok(Events::new(self.client.game().watch(request).await?.into_inner(), None))
    }

    pub async fn play(&self) -> Result<Events, Status> {
        let (commands, queued) = mpsc::unbounded_channel();
        let events = self.client.game().play(self.client.signed(UnboundedReceiverStream::new(queued))).await?;
        Ok(Events::new(events.into_inner(), Some(commands)))
    }

    pub async fn submit(&self, match_id: &str, round: u32, sent: Sent) -> Result<pb::SubmitMoveResponse, Status> {
        let request = pb::SubmitMoveRequest { match_id: match_id.into(), round, kind: Some(sent) };
        Ok(self.client.game().submit_move(self.client.signed(request)).await?.into_inner())
    }

    pub async fn throw(
        &self,
        match_id: &str,
        round: u32,
        gesture: pb::Gesture,
    ) -> Result<pb::SubmitMoveResponse, Status> {
        self.submit(match_id, round, Sent::Gesture(gesture.into())).await
    }

    pub async fn resign(&self, match_id: &str) -> Result<pb::MatchResult, Status> {
        let request = self.client.signed(pb::ResignRequest { match_id: match_id.into() });
        Ok(self.client.game().resign(request).await?.into_inner().result.unwrap())
    }

    pub async fn get(&self, match_id: &str) -> Result<pb::Match, Status> {
        Ok(self
            .client
            .game()
            .get_match(self.client.signed(pb::GetMatchRequest { match_id: match_id.into() }))
            .await?
            .into_inner())
    }

    /// Every page.
    pub async fn list(&self, live: bool, page_size: u32) -> Result<Vec<pb::Match>, Status> {
        let (mut matches, mut page_token) = (Vec::new(), String::new());
        loop {
            let request = self.client.signed(pb::ListMatchesRequest { live, page_size, page_token });
            let page = self.client.game().list_matches(request).await?.into_inner();
            matches.extend(page.matches);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(matches);
            }
        }
    }

    pub async fn profile(&self, player_id: &str) -> Result<pb::Profile, Status> {
        let request = self.client.signed(pb::GetProfileRequest { player_id: player_id.into() });
        Ok(self.client.players().get_profile(request).await?.into_inner())
    }

    /// Their own profile, once it counts this many matches.
    pub async fn profile_after(&self, matches: u32) -> pb::Profile {
        let counted = |profile: &pb::Profile| {
            let tallies = [profile.against_players, profile.against_computer].into_iter().flatten();
            tallies.map(|tally| tally.wins + tally.losses + tally.draws).sum::<u32>() >= matches
        };
        eventually("the matches are counted", async || self.profile("").await.ok().filter(counted)).await
    }
}

pub struct Events {
    pub stream: Streaming<pb::GameEvent>,
    pub commands: Option<mpsc::UnboundedSender<pb::Command>>,
    pub seen: Vec<pb::GameEvent>,
}

/// Reads up to the next event of this kind, and gives its content.
#[macro_export]
macro_rules! until {
    ($events:expr, $kind:ident) => {
        loop {
            match $events.next().await.expect("the stream ended").kind {
                Some(rps::proto::game_event::Kind::$kind(content)) => break content,
                #[allow(unreachable_patterns)]
                Some(rps::proto::game_event::Kind::Rejected(rejected)) => panic!("{rejected:?}"),
                _ => {}
            }
        }
    };
}

impl Events {
    fn new(stream: Streaming<pb::GameEvent>, commands: Option<mpsc::UnboundedSender<pb::Command>>) -> Self {
        Self { stream, commands, seen: Vec::new() }
    }

    pub async fn next(&mut self) -> Option<pb::GameEvent> {
        self.try_next().await.unwrap()
    }

    pub async fn try_next(&mut self) -> Result<Option<pb::GameEvent>, Status> {
        let event = timeout(PATIENCE, self.stream.message())
            .await
            .unwrap_or_else(|_| panic!("nothing came after {:?}", self.seen.last()))?;
        self.seen.extend(event.clone());
        Ok(event)
    }

    /// Reads to the end, and gives how the stream ended.
    pub async fn finish(&mut self) -> Result<(), Status> {
        while self.try_next().await?.is_some() {}
        Ok(())
    }

    pub fn send(&self, kind: command::Kind) -> &Self {
        // A stream that has broken says so when it is read.
        let _ = self.commands.as_ref().unwrap().send(pb::Command { kind: Some(kind) });
        self
    }

    pub fn join(&self, request: pb::JoinRequest) -> &Self {
        self.send(command::Kind::Join(request))
    }

    pub fn submit(&self, round: u32, sent: Sent) -> &Self {
        self.send(command::Kind::SubmitMove(pb::SubmitMoveRequest { round, kind: Some(sent), ..Default::default() }))
    }

    pub fn throw(&self, round: u32, gesture: pb::Gesture) -> &Self {
        self.submit(round, Sent::Gesture(gesture.into()))
    }

    pub fn resign(&self) -> &Self {
        self.send(command::Kind::Resign(Default::default()))
    }

    pub fn sequences(&self) -> Vec<u32> {
        self.seen.iter().map(|event| event.sequence).filter(|&sequence| sequence > 0).collect()
    }
}

/// Two players in a match, each with their stream.
pub struct Duel {
    pub id: String,
    pub one: Player,
    pub two: Player,
    pub events: [Events; 2],
}

impl Duel {
    pub async fn start(one: Player, two: Player, settings: pb::Settings) -> Self {
        let mut first = one.join(invite(settings)).await.unwrap();
        let waiting = until!(first, Waiting);
        let second = two.join(accept(&waiting.invite_code)).await.unwrap();
        Self { id: waiting.match_id, one, two, events: [first, second] }
    }

    pub async fn round(&self, round: u32, one: pb::Gesture, two: pb::Gesture) -> pb::SubmitMoveResponse {
        self.one.throw(&self.id, round, one).await.unwrap();
        self.two.throw(&self.id, round, two).await.unwrap()
    }
}

pub fn first_to(first_to: u32) -> pb::Settings {
    pb::Settings { first_to, ..Default::default() }
}

pub fn hurried(settings: pb::Settings) -> pb::Settings {
    pb::Settings { move_time: seconds(1.0), ..settings }
}

pub fn committing(settings: pb::Settings) -> pb::Settings {
    pb::Settings { sealing: pb::Sealing::CommitReveal.into(), ..settings }
}

pub fn seconds(seconds: f64) -> Option<prost_types::Duration> {
    Duration::from_secs_f64(seconds).try_into().ok()
}

pub fn request(settings: Option<pb::Settings>, opponent: Opponent) -> pb::JoinRequest {
    pb::JoinRequest { settings, opponent: Some(opponent), ..Default::default() }
}

pub fn quick(settings: pb::Settings) -> pb::JoinRequest {
    request(Some(settings), Opponent::Quick(Default::default()))
}

pub fn rated() -> pb::JoinRequest {
    request(None, Opponent::Quick(pb::QuickMatch { rated: true, ..Default::default() }))
}

pub fn computer(settings: pb::Settings) -> pb::JoinRequest {
    request(Some(settings), Opponent::Computer(Default::default()))
}

pub fn expert(settings: pb::Settings) -> pb::JoinRequest {
    request(Some(settings), Opponent::Computer(pb::Computer { level: pb::computer::Level::Expert.into() }))
}

pub fn invite(settings: pb::Settings) -> pb::JoinRequest {
    request(Some(settings), Opponent::Invite(Default::default()))
}

pub fn accept(code: &str) -> pb::JoinRequest {
    request(None, Opponent::InviteCode(code.into()))
}

pub fn rematch(of: &str) -> pb::JoinRequest {
    request(None, Opponent::RematchOf(of.into()))
}

pub fn with_id(request_id: &str, request: pb::JoinRequest) -> pb::JoinRequest {
    pb::JoinRequest { request_id: request_id.into(), ..request }
}

/// A commitment and its reveal, made from the contract's text and not by the server's code.
pub fn sealed(match_id: &str, round: u32, seat: pb::Seat, gesture: pb::Gesture, salt: u128) -> (Sent, Sent) {
    use sha2::Digest;
    let salt = format!("{salt:064x}");
    let text = format!("rps.v1|{match_id}|{round}|{}|{}|{salt}", seat.as_str_name(), gesture.as_str_name());
    let commitment = data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(text));
    (Sent::Commitment(commitment), Sent::Reveal(pb::Reveal { gesture: gesture.into(), salt }))
}
