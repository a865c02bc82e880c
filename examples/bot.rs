//! Plays one quick match: `cargo run --example bot -- [HOST:PORT] [FIRST_TO]`.

use std::{collections::HashMap, env, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use rand::seq::IndexedRandom;
use rps::proto::{self as pb, Gesture, game_event::Kind, join_request::Opponent, submit_move_request::Kind as Move};
use rps::proto::{game_service_client::GameServiceClient, player_service_client::PlayerServiceClient};
use sha2::{Digest, Sha256};
use tonic::{Code, Request, Status, metadata::AsciiMetadataValue, transport::Endpoint};

/// Your strategy goes here.
fn choose() -> Gesture {
    *[Gesture::Rock, Gesture::Paper, Gesture::Scissors].choose(&mut rand::rng()).expect("there are gestures")
}

fn commitment(match_id: &str, round: u32, seat: &str, gesture: &str, salt: &str) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(format!("rps.v1|{match_id}|{round}|{seat}|{gesture}|{salt}")))
}

async fn play(address: &str, first_to: u32) -> Result<()> {
    // The pings notice a connection that has died without a word.
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
    let channel = endpoint.http2_keep_alive_interval(Duration::from_secs(20)).connect().await?;
    let name = pb::CreateGuestRequest { name: "Rust bot".into() };
    let guest = PlayerServiceClient::new(channel.clone()).create_guest(name).await?.into_inner();
    let bearer: AsciiMetadataValue = format!("Bearer {}", guest.token).parse()?;
    let mut game = GameServiceClient::with_interceptor(channel, |mut request: Request<()>| {
        request.metadata_mut().insert("authorization", bearer.clone());
        Ok(request)
    });
    let computer_after = Some(Duration::from_secs(10).try_into()?);
    let join = pb::JoinRequest {
        settings: Some(pb::Settings { first_to, ..Default::default() }),
        opponent: Some(Opponent::Quick(pb::QuickMatch { rated: false, computer_after })),
        // With this, joining again finds the same match.
        request_id: format!("{:x}", rand::random::<u128>()),
    };
    let (mut match_id, mut sequence, mut promised, mut moves) = (String::new(), 0, String::new(), HashMap::new());
    loop {
        let attempt = async {
            let watch = pb::WatchRequest { match_id: match_id.clone(), after_sequence: Some(sequence) };
            let mut events = if match_id.is_empty() { game.join(join.clone()).await } else { game.watch(watch).await }?;
            while let Some(event) = events.get_mut().message().await? {
                match event.kind {
                    Some(Kind::Waiting(_)) => println!("waiting for an opponent"),
                    Some(Kind::MatchStarted(started)) => {
                        let [one, two] = [started.one, started.two].map(|player| player.unwrap_or_default().name);
                        match_id = started.match_id;
                        println!("match {match_id}: {one} v {two}");
                    }
                    Some(Kind::RoundOpened(pb::RoundOpened { round, computer_commitment, .. })) => {
                        promised = computer_commitment;
                        // A retry must repeat the same move.
                        let kind = Some(Move::Gesture((*moves.entry(round).or_insert_with(choose)).into()));
                        match game.submit_move(pb::SubmitMoveRequest { match_id: match_id.clone(), round, kind }).await
                        {
                            Err(status) if status.code() == Code::FailedPrecondition => {} // The match ended first.
                            answer => drop(answer?),
                        }
                    }
                    Some(Kind::RoundResolved(round)) => {
                        println!("round {}: {}", round.number, round.outcome().as_str_name());
                        let two = round.two.unwrap_or_default();
                        let opened =
                            commitment(&match_id, round.number, "SEAT_TWO", two.gesture().as_str_name(), &two.salt);
                        ensure!(promised.is_empty() || promised == opened, "the computer changed its move");
                    }
                    Some(Kind::MatchEnded(result)) => println!("result: {}", result.outcome().as_str_name()),
                    _ => {}
                }
                // Only now, so that an event whose move was lost comes again.
                sequence = sequence.max(event.sequence);
            }
            Ok(())
        };
        match attempt.await {
            Err(error) if error.downcast_ref().is_some_and(is_broken_connection) => println!("reconnecting"),
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

/// The server's own refusals carry details.
fn is_broken_connection(status: &Status) -> bool {
    status.code() == Code::Unavailable || status.details().is_empty()
}

fn check_vectors(path: &str) -> Result<()> {
    let vectors: Vec<serde_json::Value> = serde_json::from_slice(&fs::read(path)?)?;
    for vector in &vectors {
        let text = |field: &str| vector[field].as_str().unwrap_or_default();
        let round = vector["round"].as_u64().context("a vector has no round")?.try_into()?;
        let found = commitment(text("match_id"), round, text("seat"), text("gesture"), text("salt"));
        ensure!(found == text("commitment"), "{vector} gives {found}");
    }
    println!("{} vectors hold", vectors.len());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let argument = |index, default: &str| env::args().nth(index).unwrap_or(default.into());
    match argument(1, "127.0.0.1:50051").as_str() {
        "--vectors" => check_vectors(&argument(2, "docs/commitment-vectors.json")),
        address => play(address, argument(2, "2").parse()?).await,
    }
}
