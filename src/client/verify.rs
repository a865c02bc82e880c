//! `rps verify`: replays a match and checks all of it.

use anyhow::{Context, Result, ensure};

use super::audit::Audit;
use super::{Client, explain, from_link, printable};
use crate::proto::{self as pb, game_event::Kind};
use crate::seat::BySeat;

/// Gives a report on the match as far as it has been played, or an error that says what is wrong.
pub async fn verify(client: &Client, match_id: &str) -> Result<String> {
    let match_id = from_link(match_id);
    let claimed =
        client.game().get_match(pb::GetMatchRequest { match_id: match_id.into() }).await.map_err(explain)?.into_inner();
    let watch = pb::WatchRequest { match_id: match_id.into(), after_sequence: Some(0) };
    let mut events = client.game().watch(watch).await.map_err(explain)?.into_inner();
    let (mut audit, mut result) = (Audit::default(), None);
    while audit.sequence < claimed.sequence {
        let event = events.message().await.map_err(explain)?.context("the match's events stop short")?;
        audit.check(&event).context("the match does NOT hold")?;
        match event.kind {
            Some(Kind::RoundResolved(round)) => {
                let listed = claimed.rounds.iter().find(|listed| listed.number == round.number);
                ensure!(
                    listed.is_none_or(|listed| *listed == *round),
                    "the server tells round {} in two ways",
                    round.number
                );
            }
            Some(Kind::MatchEnded(ended)) => result = Some(ended),
            _ => {}
        }
    }
    let same_match =
        audit.match_id.is_empty() || audit.match_id == claimed.id && claimed.id.eq_ignore_ascii_case(match_id.trim());
    ensure!(
        same_match && claimed.result == result && claimed.score.unwrap_or_default() == audit.score,
        "the server's summary is not what its events say"
    );

    let names = BySeat { one: claimed.one, two: claimed.two }
        .map(|player| player.map_or("nobody".into(), |player| printable(&player.name)));
    let standing = match result {
        None => "It is still being played.".into(),
        Some(result) => {
            let reason = result.reason().as_str_name().trim_start_matches("REASON_").to_lowercase().replace('_', " ");
            format!("Winner: {} ({reason}).", pb::seat(result.winner).map_or("none", |winner| &names[winner]))
        }
    };
    let trust = if audit.commitments == 0 && audit.round() > 1 {
        "\nThe server sealed these moves itself, so there are no commitments to check."
    } else {
        ""
    };
    let (pb::Score { one, two, ties }, rounds, commitments) = (audit.score, audit.round() - 1, audit.commitments);
    Ok(format!(
        "{} {one}, {} {two}, ties {ties}. {standing}\nVerified. Rounds: {rounds}. Commitments: {commitments}.{trust}",
        names.one, names.two
    ))
}
