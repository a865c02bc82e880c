//! A viewer's view of a match, and the records, as wire messages.

use std::time::Duration;

use crate::commitment::Commitment;
use crate::computer::Level;
use crate::game::{Ending, Event, Score, Sealing, Settings, View};
use crate::ids::{Player, WallTime};
use crate::proto::{self as pb, game_event::Kind, match_result::Reason};
use crate::rating::Rating;
use crate::records::{Profile, Tally};
use crate::rules::{Rule, Ruleset};
use crate::seat::{BySeat, Seat};

/// How many of the latest rounds a `Match` carries.
pub const LATEST_ROUNDS: u32 = 100;

pub fn event(view: &View<'_>, sequence: u32, event: Event) -> pb::GameEvent {
    let kind = match event {
        Event::Started => {
            let (header, BySeat { one, two }) = (view.game.header(), players(view));
            let (match_id, settings) = (header.id.to_string(), Some(settings(&header.settings)));
            let (rated, your_seat) = (view.game.is_rated(), seat(view.seat));
            Kind::MatchStarted(pb::MatchStarted { match_id, settings, rated, one, two, your_seat }.into())
        }
        Event::RoundOpened { round, time_left: left, computer } => Kind::RoundOpened(pb::RoundOpened {
            round,
            time_left: left.map(time_left),
            computer_commitment: hex(computer),
        }),
        Event::MoveSealed { round, seat: sealer, commitment } => {
            Kind::MoveSealed(pb::MoveSealed { round, seat: seat(Some(sealer)), commitment: hex(commitment) })
        }
        Event::RevealOpened { round, time_left: left } => {
            Kind::RevealOpened(pb::RevealOpened { round, time_left: left.map(time_left) })
        }
        Event::RoundResolved(number) => Kind::RoundResolved(round(view, number).unwrap_or_default().into()),
        Event::Ended => Kind::MatchEnded(result(view).unwrap_or_default()),
    };
    pb::GameEvent { sequence, kind: Some(kind) }
}

/// A match with up to `rounds` of its latest rounds.
pub fn whole(view: &View<'_>, rounds: u32, rematch_offered_by: Option<Seat>) -> pb::Match {
    let (game, header, BySeat { one, two }) = (view.game, view.game.header(), players(view));
    let state = match game.ended() {
        Some(_) => pb::MatchState::Ended,
        None if game.has_started() => pb::MatchState::Playing,
        None => pb::MatchState::Waiting,
    };
    let played = game.score().rounds();
    pb::Match {
        id: header.id.to_string(),
        state: state.into(),
        settings: Some(settings(&header.settings)),
        rated: game.is_rated(),
        one,
        two,
        your_seat: seat(view.seat),
        score: Some(score(game.score())),
        rounds: (played.saturating_sub(rounds)..played).filter_map(|before| round(view, before + 1)).collect(),
        open_round: open_round(view),
        result: result(view),
        invite_code: view.invite_code().map(|code| code.to_string()).unwrap_or_default(),
        sequence: game.sequence(),
        create_time: Some(timestamp(header.created)),
        end_time: game.ended().map(|(_, time)| timestamp(time)),
        rematch_offered_by: seat(rematch_offered_by),
    }
}

pub fn round(view: &View<'_>, number: u32) -> Option<pb::Round> {
    let resolved = view.resolved(number)?;
    let BySeat { one, two } = resolved.hands.map(|hand| {
        let (commitment, salt) =
            hand.proof.map(|(commitment, salt)| (commitment.hex(), salt.hex())).unwrap_or_default();
        Some(pb::Hand { gesture: pb::Gesture::from(hand.gesture).into(), commitment, salt })
    });
    let (winner, outcome) = (seat(resolved.winner), outcome(view.seat, resolved.winner));
    Some(pb::Round { number, one, two, winner, outcome, score: Some(score(resolved.score)) })
}

pub fn open_round(view: &View<'_>) -> Option<pb::OpenRound> {
    let open = view.open_round()?;
    let BySeat { one, two } = open.progress.map(|seat| {
        Some(pb::SeatProgress { sealed: seat.sealed, commitment: hex(seat.commitment), revealed: seat.revealed })
    });
    let your_gesture = open.own_gesture.map(pb::Gesture::from).unwrap_or_default().into();
    Some(pb::OpenRound { number: open.number, one, two, your_gesture, time_left: Some(time_left(open.time_left)) })
}

pub fn result(view: &View<'_>) -> Option<pb::MatchResult> {
    let (ending, _) = view.game.ended()?;
    let reason = match ending {
        Ending::Score(_) => Reason::Score,
        Ending::RoundLimit(_) => Reason::RoundLimit,
        Ending::Resignation(_) => Reason::Resignation,
        Ending::Timeout(_) => Reason::Timeout,
        Ending::Aborted | Ending::Withdrawn => Reason::Aborted,
    };
    Some(pb::MatchResult {
        reason: reason.into(),
        winner: seat(ending.winner()),
        outcome: outcome(view.seat.filter(|_| ending.counts()), ending.winner()),
        score: Some(score(view.game.score())),
    })
}

pub fn player(player: &Player) -> pb::Player {
    pb::Player { id: player.id.to_string(), name: player.name.to_string(), computer: false }
}

pub fn profile(profile: &Profile, now: WallTime) -> pb::Profile {
    let tally = |Tally { wins, losses, draws }: Tally| Some(pb::Tally { wins, losses, draws });
    pb::Profile {
        player: Some(player(&profile.player)),
        against_players: tally(profile.against_players),
        against_computer: tally(profile.against_computer),
        ratings: profile.ratings.iter().map(|(ruleset, stored)| rating(*ruleset, stored.at(now))).collect(),
    }
}

pub fn rating(ruleset: Ruleset, rating: Rating) -> pb::Rating {
    let (ruleset, provisional) = (pb::Ruleset::from(ruleset).into(), rating.is_provisional());
    pb::Rating { ruleset, value: rating.value, deviation: rating.deviation, provisional }
}

pub fn ruleset(ruleset: Ruleset) -> pb::RulesetInfo {
    pb::RulesetInfo {
        ruleset: pb::Ruleset::from(ruleset).into(),
        gestures: ruleset.gestures().map(|gesture| pb::Gesture::from(gesture).into()).collect(),
        rules: ruleset.rules().map(rule).collect(),
    }
}

pub fn rule(Rule { winner, verb, loser }: Rule) -> pb::Rule {
    pb::Rule { winner: pb::Gesture::from(winner).into(), verb: verb.into(), loser: pb::Gesture::from(loser).into() }
}

fn players(view: &View<'_>) -> BySeat<Option<pb::Player>> {
    let computer = |level: Level| {
        let name = if level == Level::Expert { "Expert computer" } else { "Computer" };
        pb::Player { id: String::new(), name: name.into(), computer: true }
    };
    let human = |seat: Seat| view.game.entrant(seat).map(|entrant| player(&entrant.player));
    BySeat::from_fn(|seat| human(seat).or_else(|| view.game.computer().map(computer)))
}

fn settings(settings: &Settings) -> pb::Settings {
    let sealing = match settings.sealing {
        Sealing::Server => pb::Sealing::Server,
        Sealing::CommitReveal => pb::Sealing::CommitReveal,
    };
    pb::Settings {
        ruleset: pb::Ruleset::from(settings.ruleset).into(),
        first_to: settings.first_to.into(),
        max_rounds: settings.max_rounds.into(),
        move_time: settings.move_time.try_into().ok(),
        sealing: sealing.into(),
    }
}

fn score(score: Score) -> pb::Score {
    pb::Score { one: score.wins.one.into(), two: score.wins.two.into(), ties: score.ties.into() }
}

fn seat(seat: Option<Seat>) -> i32 {
    seat.map(pb::Seat::from).unwrap_or_default().into()
}

fn outcome(viewer: Option<Seat>, winner: Option<Seat>) -> i32 {
    viewer.map(|seat| pb::Outcome::from(seat.outcome(winner))).unwrap_or_default().into()
}

fn hex(commitment: Option<Commitment>) -> String {
    commitment.as_ref().map(Commitment::hex).unwrap_or_default()
}

fn time_left(time: Duration) -> prost_types::Duration {
    prost_types::Duration { seconds: time.as_secs() as i64, nanos: time.subsec_millis() as i32 * 1_000_000 }
}

fn timestamp(time: WallTime) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: (time / 1_000_000) as i64, nanos: (time % 1_000_000 * 1_000) as i32 }
}
