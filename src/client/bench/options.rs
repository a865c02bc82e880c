//! The flags of `rps bench`.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;

#[derive(clap::Args)]
#[group(id = "bench")]
pub struct Options {
    /// Load this server of yours, started with --no-rate-limits [default: one that the benchmark starts]
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// How many play at once: an even number, unless they play the computer
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub players: u32,
    /// How many of them share a connection
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=4_000))]
    pub per_connection: u32,
    /// How long to measure, after everyone is seated
    #[arg(long, default_value = "5s", value_parser = duration)]
    pub duration: Duration,
    /// Which calls carry the moves
    #[arg(long, value_enum, ignore_case = true, default_value = "play")]
    pub via: Via,
    /// How players find their opponents
    #[arg(long, value_enum, ignore_case = true, default_value = "quick")]
    pub opponent: Opponent,
    /// Rounds that a player must win; rated matches are always first to 3
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub first_to: u32,
    /// Commit to each move, then reveal it; for quick matches and invitations
    #[arg(long)]
    pub commit_reveal: bool,
    /// Think this long before each move, such as 2s-10s, and count latency from when the move was due
    #[arg(long, value_name = "LEAST-MOST", value_parser = pace)]
    pub pace: Option<RangeInclusive<Duration>>,
    /// How many watch the first player's matches
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub spectators: u32,
    /// Play with JWTs signed with the HS256 secret in this file, instead of as guests
    #[arg(long, value_name = "FILE")]
    pub jwt_secret_file: Option<PathBuf>,
    /// Trust this PEM certificate instead of the system's
    #[arg(long, value_name = "FILE", requires = "server")]
    pub ca_cert: Option<PathBuf>,
    /// Give the benchmark's own server a certificate. For your own, name it with https://
    #[arg(long, conflicts_with = "server")]
    pub tls: bool,
    /// The store of the benchmark's own server [default: a temporary folder]
    #[arg(long, conflicts_with = "server")]
    pub store: Option<String>,
    /// Print the figures as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    /// One Play stream a player
    Play,
    /// Join, and SubmitMove for each move
    Unary,
    /// The same over gRPC-Web on HTTP/1.1, with two connections a player and no TLS
    Web,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Opponent {
    Quick,
    Rated,
    Invite,
    Computer,
    Expert,
}

impl Options {
    pub fn against_computer(&self) -> bool {
        matches!(self.opponent, Opponent::Computer | Opponent::Expert)
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.against_computer() || self.players.is_multiple_of(2),
            "--players must be even, unless they play the computer"
        );
        ensure!(
            !self.commit_reveal || matches!(self.opponent, Opponent::Quick | Opponent::Invite),
            "--commit-reveal needs --opponent quick or invite"
        );
        Ok(())
    }
}

fn duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text.trim())?;
    ensure!(!duration.is_zero() && duration <= Duration::from_hours(10), "it must be above zero and at most 10h");
    Ok(duration)
}

fn pace(text: &str) -> anyhow::Result<RangeInclusive<Duration>> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let pace = duration(least)?..=duration(most)?;
    ensure!(!pace.is_empty(), "the shorter time comes first");
    Ok(pace)
}
