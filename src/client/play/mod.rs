//! `rps play`: the terminal game, from signing in to the last tally.

mod bout;
mod console;
mod follow;
mod menu;
mod tokens;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tokio::time::{sleep, timeout};

use super::{Client, connect, endpoint, explain, from_link, printable, reason};
use crate::proto::{self as pb, Link, join_request::Opponent};
use crate::rules::{Outcome, Ruleset};
use bout::Bout;
use console::Console;
use tokens::Tokens;

#[derive(clap::Args)]
#[group(id = "play")]
#[command(group = clap::ArgGroup::new("person").args(["quick", "rated", "invite", "join"]).multiple(true).requires("server"))]
pub struct Options {
    /// Which gestures are in play
    #[arg(long, value_parser = rulesets(), ignore_case = true, default_value = "classic", conflicts_with = "join")]
    rules: Ruleset,
    /// Rounds that a player must win
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000), default_value_t = 1, conflicts_with_all = ["join", "rated"])]
    first_to: u32,
    /// Play the computer that learns your habits
    #[arg(long, conflicts_with = "person")]
    expert: bool,

    /// Play on this server, such as http://127.0.0.1:50051
    #[arg(long, env = "RPS_SERVER", value_name = "URL", help_heading = "Online")]
    pub server: Option<String>,
    /// Play whoever else is waiting with the same options
    #[arg(long, conflicts_with_all = ["invite", "join"], help_heading = "Online")]
    quick: bool,
    /// Play a rated match, first to 3
    #[arg(long, conflicts_with_all = ["invite", "join"], help_heading = "Online")]
    rated: bool,
    /// Get a code for a friend to join with
    #[arg(long, conflicts_with = "join", help_heading = "Online")]
    invite: bool,
    /// Accept a friend's invitation, by its code or its link
    #[arg(long, value_name = "CODE", help_heading = "Online")]
    join: Option<String>,
    /// Keep each move even from the server until both are in; with --join, the invitation decides
    #[arg(long, requires = "person", conflicts_with = "rated", help_heading = "Online")]
    commit_reveal: bool,
    /// Your name; each name is a guest of its own [default: the last one used on this server]
    #[arg(long, env = "RPS_NAME", help_heading = "Online")]
    name: Option<String>,
    /// Play with this token, such as a JWT, instead of as a remembered guest
    #[arg(long, env = "RPS_TOKEN", hide_env_values = true, help_heading = "Online")]
    token: Option<String>,
    /// Trust this PEM certificate instead of the system's
    #[arg(long, env = "RPS_CA_CERT", value_name = "FILE", help_heading = "Online")]
    ca_cert: Option<PathBuf>,
}

fn rulesets() -> impl TypedValueParser<Value = Ruleset> {
    let named =
        |name: String| Ruleset::all().find(|ruleset| ruleset.name().eq_ignore_ascii_case(&name)).unwrap_or_default();
    PossibleValuesParser::new(Ruleset::all().map(Ruleset::name)).map(named)
}

impl Options {
    fn against_computer(&self) -> bool {
        !(self.quick || self.rated || self.invite || self.join.is_some())
    }

    fn request(&self) -> pb::JoinRequest {
        let ruleset = pb::Settings { ruleset: pb::Ruleset::from(self.rules).into(), ..Default::default() };
        let sealing = if self.commit_reveal { pb::Sealing::CommitReveal } else { pb::Sealing::Server };
        let settings = pb::Settings { first_to: self.first_to, sealing: sealing.into(), ..ruleset };
        let (settings, opponent) = match &self.join {
            Some(code) => (None, Opponent::InviteCode(from_link(code).into())),
            None if self.rated => {
                (Some(ruleset), Opponent::Quick(pb::QuickMatch { rated: true, ..Default::default() }))
            }
            None if self.quick => (Some(settings), Opponent::Quick(pb::QuickMatch::default())),
            None if self.invite => (Some(settings), Opponent::Invite(pb::Invite::default())),
            None => {
                let level = if self.expert { pb::computer::Level::Expert } else { pb::computer::Level::Random };
                let unhurried = pb::Settings { move_time: Duration::from_hours(24).try_into().ok(), ..settings };
                (Some(unhurried), Opponent::Computer(pb::Computer { level: level.into() }))
            }
        };
        pb::JoinRequest { settings, opponent: Some(opponent), ..Default::default() }
    }
}

#[derive(Default, PartialEq, Eq)]
struct Tally {
    wins: u32,
    losses: u32,
    ties: u32,
}

impl Tally {
    fn add(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Win => &mut self.wins,
            Outcome::Loss => &mut self.losses,
            Outcome::Tie => &mut self.ties,
        } += 1;
    }
}

/// One run of the game, over any number of matches.
struct Sitting {
    client: Client,
    console: Console,
    online: bool,
    /// Whether a clock matters: only against a person.
    hurried: bool,
    rounds: Tally,
    matches: Tally,
    /// What to resign on leaving, so that nobody waits out a clock.
    live_match: Option<String>,
}

/// `offline` is the server to play on when the options name none.
pub async fn play(options: Options, offline: impl Future<Output = Result<Link>>) -> Result<()> {
    let mut console = Console::open();
    let client = match &options.server {
        Some(server) => sign_in(&options, server, &mut console).await?,
        None => {
            let client = Client::new(offline.await?);
            client.with_token(&client.new_guest("").await.map_err(explain)?.token)?
        }
    };
    let (online, hurried, (rounds, matches)) =
        (options.server.is_some(), !options.against_computer(), Default::default());
    let mut sitting = Sitting { client, console, online, hurried, rounds, matches, live_match: None };
    let played = tokio::select! {
        played = sitting.play(&options) => played,
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    if let Some(match_id) = sitting.live_match.take().filter(|_| played.is_ok()) {
        let (mut game, resign) = (sitting.client.game(), sitting.client.signed(pb::ResignRequest { match_id }));
        let result = timeout(Duration::from_secs(2), game.resign(resign))
            .await
            .ok()
            .and_then(|answer| answer.ok()?.into_inner().result);
        if sitting.hurried && result.is_some_and(|result| result.outcome() == pb::Outcome::Loss) {
            sitting.console.say("You resign.");
            sitting.matches.add(Outcome::Loss);
        }
    }
    played.map(|()| sitting.show_tally("Final tally"))
}

async fn sign_in(options: &Options, server: &str, console: &mut Console) -> Result<Client> {
    let endpoint = endpoint(server, options.ca_cert.as_deref())?;
    let client = connect(&endpoint).await?;
    if let Some(token) = &options.token {
        return client.with_token(token);
    }
    let (tokens, name) =
        (Tokens::of(endpoint.uri())?, options.name.as_deref().map(str::trim).filter(|name| !name.is_empty()));
    let mut guest = None;
    for token in tokens.find(name) {
        match profile(&client.with_token(&token)?).await {
            Ok(profile) => guest = Some(pb::Guest { player: profile.player, token }),
            Err(status) if reason(&status) == Some(pb::ErrorReason::BadToken) => continue,
            Err(status) => return Err(explain(status)),
        }
        break;
    }
    if guest.is_none() && tokens.find(name).next().is_some() {
        console.say("This server does not know the guest that you were, so you are a new one.");
    }
    let guest = match guest {
        Some(guest) => guest,
        None => client.new_guest(name.unwrap_or_default()).await.map_err(explain)?,
    };
    let (name, client) = (printable(&guest.player.unwrap_or_default().name), client.with_token(&guest.token)?);
    tokens.remember(&guest.token, &name)?;
    console.say(format_args!("You are {name}."));
    Ok(client)
}

async fn profile(client: &Client) -> Result<pb::Profile, tonic::Status> {
    Ok(client.players().get_profile(client.signed(pb::GetProfileRequest::default())).await?.into_inner())
}

impl Sitting {
    async fn play(&mut self, options: &Options) -> Result<()> {
        let mut request = options.request();
        let mut left = if self.hurried && options.join.is_none() { self.match_left_behind().await } else { None };
        loop {
            let before = if options.rated { Some(profile(&self.client).await.map_err(explain)?) } else { None };
            // Nobody should be paired with a player who has already left.
            if self.hurried && self.console.is_spent() {
                return Ok(());
            }
            let ended = Bout::play(self, request.clone(), left.take()).await?;
            let Some(ended) = ended.filter(|ended| !ended.match_id.is_empty()) else { return Ok(()) };
            if let Some(before) = before.filter(|_| ended.rated) {
                self.show_rating(&before, ended.ruleset).await;
            }
            self.show_tally("Tally");
            if !self.wants_more().await {
                return Ok(());
            }
            if options.invite || options.join.is_some() {
                request = pb::JoinRequest { opponent: Some(Opponent::RematchOf(ended.match_id)), ..Default::default() };
            }
        }
    }

    /// One against a person, whose clock is running.
    async fn match_left_behind(&mut self) -> Option<String> {
        let request = self.client.signed(pb::ListMatchesRequest { live: true, ..Default::default() });
        let live = self.client.game().list_matches(request).await.ok()?.into_inner().matches;
        let left = live.into_iter().find(|live| live.two.as_ref().is_some_and(|two| !two.computer))?;
        self.console.say("You left a match that is still going on, so you return to it.");
        Some(left.id)
    }

    async fn read(&mut self, asked: bool, unseated: bool) -> Option<String> {
        match (asked, self.hurried) {
            (true, _) => self.console.line().await,
            (false, true) => self.console.unasked(unseated).await,
            // The computer never keeps anybody waiting, so typing ahead is meant.
            (false, false) => std::future::pending().await,
        }
    }

    async fn wants_more(&mut self) -> bool {
        loop {
            self.console.prompt("Play again? [y/n]");
            let Some(line) = self.console.line().await else { return false };
            match menu::yes_or_no(&line) {
                Some(yes) => return yes,
                None => self.console.say("Type y for yes, or n for no."),
            }
        }
    }

    /// A profile trails the end of a match by a moment.
    async fn show_rating(&mut self, before: &pb::Profile, ruleset: Ruleset) {
        let rating =
            |profile: &pb::Profile| profile.ratings.iter().find(|rating| rating.ruleset() == ruleset.into()).copied();
        for _ in 0..25 {
            sleep(Duration::from_millis(200)).await;
            let after =
                profile(&self.client).await.ok().filter(|after| after.against_players != before.against_players);
            if let Some(after) = after.as_ref().and_then(rating) {
                let change =
                    rating(before).map(|before| format!(" ({:+.0})", after.value - before.value)).unwrap_or_default();
                let provisional = if after.provisional { ", provisional" } else { "" };
                return self.console.say(format_args!("Your rating is now {:.0}{change}{provisional}.", after.value));
            }
        }
        self.console.say("Your new rating is not ready yet.");
    }

    fn show_tally(&mut self, title: &str) {
        let count = |count: u32, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
        let (Tally { wins, losses, ties }, matches) = (&self.rounds, &self.matches);
        let rounds =
            [count(*wins, "win", "wins"), count(*losses, "loss", "losses"), count(*ties, "tie", "ties")].join(", ");
        // When every match is one deciding round, the two tallies say the same.
        let differs = (matches.wins, matches.losses) != (*wins, *losses);
        let unit = if differs { " of rounds" } else { "" };
        let matches =
            if differs { format!(" Matches: {} won, {} lost.", matches.wins, matches.losses) } else { String::new() };
        self.console.say(format_args!("{title}{unit}: {rounds}.{matches}"));
    }
}
