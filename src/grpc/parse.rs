//! Requests into the game's own types. A refusal names the field and what it accepts.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::commitment::{Commitment, Salt};
use crate::computer::Level;
use crate::game::{Move, Sealing, Settings};
use crate::ids::{InviteCode, MatchId};
use crate::limits::{DEFAULT_PAGE, LARGEST_PAGE, REQUEST_ID_CHARS};
use crate::proto::{self as pb, join_request::Opponent, submit_move_request::Kind};
use crate::refusal::{Reason, Refusal, Result};
use crate::rules::{Gesture, Ruleset};

const INVITATION_LIFE: Duration = Duration::from_mins(15);

/// What a join asks for, before anything has been looked up.
#[derive(Clone, Copy)]
pub enum Asked {
    Quick {
        settings: Settings,
        rated: bool,
        computer_after: Option<Duration>,
    },
    Computer(Settings, Level),
    Invite(Settings, Duration),
    /// `None` for text that cannot be a code, which still counts as a wrong guess.
    Accept(Option<InviteCode>),
    Rematch(MatchId),
}

pub fn invalid(message: impl Into<std::borrow::Cow<'static, str>>) -> Refusal {
    Reason::InvalidRequest.because(message)
}

pub fn join(request: &pb::JoinRequest) -> Result<Asked> {
    if request.request_id.chars().count() > REQUEST_ID_CHARS {
        return Err(invalid(format!("request_id must be up to {REQUEST_ID_CHARS} characters")));
    }
    let given = request.settings.unwrap_or_default();
    let server_sealed = |settings: Settings, field: &str| match settings.sealing {
        Sealing::Server => Ok(settings),
        Sealing::CommitReveal => Err(invalid(format!("settings.sealing must be SEALING_SERVER with `{field}`"))),
    };
    match request.opponent.as_ref().unwrap_or(&Opponent::Quick(pb::QuickMatch::default())) {
        Opponent::Quick(quick) => {
            let mut settings = settings(given, Settings::default())?;
            if quick.rated {
                if given != (pb::Settings { ruleset: given.ruleset, ..Default::default() }) {
                    return Err(invalid(
                        "settings must have only `ruleset` with quick.rated: rated matches are first to 3",
                    ));
                }
                settings = Settings::rated(settings.ruleset);
            }
            let computer_after =
                time("quick.computer_after", quick.computer_after, Duration::ZERO..=*Settings::TIME.end())?;
            if computer_after.is_some() {
                server_sealed(settings, "quick.computer_after")?;
            }
            Ok(Asked::Quick { settings, rated: quick.rated, computer_after })
        }
        Opponent::Computer(computer) => {
            let level = match pb::computer::Level::try_from(computer.level) {
                Ok(pb::computer::Level::Unspecified | pb::computer::Level::Random) => Level::Random,
                Ok(pb::computer::Level::Expert) => Level::Expert,
                Err(_) => return Err(invalid("computer.level must be LEVEL_RANDOM or LEVEL_EXPERT")),
            };
            Ok(Asked::Computer(server_sealed(settings(given, Settings::against_computer())?, "computer")?, level))
        }
        Opponent::Invite(invite) => {
            let valid_for = time("invite.valid_for", invite.valid_for, Settings::TIME)?.unwrap_or(INVITATION_LIFE);
            Ok(Asked::Invite(settings(given, Settings::default())?, valid_for))
        }
        _ if given != pb::Settings::default() => {
            Err(invalid("settings must be unset with `invite_code` and `rematch_of`, which bring their own"))
        }
        Opponent::InviteCode(code) if code.trim().is_empty() => {
            Err(invalid("invite_code must be the code of an invitation"))
        }
        Opponent::InviteCode(code) => Ok(Asked::Accept(code.parse().ok())),
        Opponent::RematchOf(id) => match_id("rematch_of", id).map(Asked::Rematch),
    }
}

fn settings(given: pb::Settings, defaults: Settings) -> Result<Settings> {
    let count = |field: &str, given: u32, range: RangeInclusive<u16>, default: u16| match u16::try_from(given) {
        Ok(0) => Ok(default),
        Ok(count) if range.contains(&count) => Ok(count),
        _ => Err(invalid(format!("settings.{field} must be from {} to {}", range.start(), range.end()))),
    };
    Ok(Settings {
        ruleset: ruleset("settings.ruleset", given.ruleset)?,
        first_to: count("first_to", given.first_to, Settings::FIRST_TO, defaults.first_to)?,
        max_rounds: count("max_rounds", given.max_rounds, Settings::MAX_ROUNDS, defaults.max_rounds)?,
        move_time: time("settings.move_time", given.move_time, Settings::TIME)?.unwrap_or(defaults.move_time),
        sealing: match pb::Sealing::try_from(given.sealing) {
            Ok(pb::Sealing::Unspecified | pb::Sealing::Server) => Sealing::Server,
            Ok(pb::Sealing::CommitReveal) => Sealing::CommitReveal,
            Err(_) => return Err(invalid("settings.sealing must be SEALING_SERVER or SEALING_COMMIT_REVEAL")),
        },
    })
}

fn time(
    field: &str,
    given: Option<prost_types::Duration>,
    range: RangeInclusive<Duration>,
) -> Result<Option<Duration>> {
    let Some(given) = given else { return Ok(None) };
    let refusal =
        || invalid(format!("{field} must be from {} s to {} h", range.start().as_secs(), range.end().as_secs() / 3600));
    pb::duration(given).filter(|time| range.contains(time)).map(Some).ok_or_else(refusal)
}

pub fn ruleset(field: &str, number: i32) -> Result<Ruleset> {
    pb::ruleset(number).ok_or_else(|| {
        let names: Vec<_> = Ruleset::all().map(|ruleset| pb::Ruleset::from(ruleset).as_str_name()).collect();
        invalid(format!("{field} must be one of {}", names.join(", ")))
    })
}

pub fn gesture(field: &str, ruleset: Ruleset, number: i32) -> Result<Gesture> {
    pb::gesture(ruleset, number).ok_or_else(|| Refusal::unknown_gesture(field, ruleset))
}

/// Ids are opaque, so one that is malformed is simply not found.
pub fn match_id(field: &str, text: &str) -> Result<MatchId> {
    if text.trim().is_empty() {
        return Err(invalid(format!("{field} must be the id of a match")));
    }
    text.parse().map_err(|_| Refusal::no_such_match())
}

/// The round and the move. The match itself checks the gesture against its own rule set.
pub fn sent(request: &pb::SubmitMoveRequest) -> Result<(u32, Move)> {
    if request.round == 0 {
        return Err(invalid("round must be the number of the round, counting from 1"));
    }
    let every_gesture = Ruleset::all().last().unwrap_or_default();
    let gesture = |field: &str, number: i32| {
        gesture(field, every_gesture, number).map_err(|all| invalid(format!("{all} that the match's rule set has")))
    };
    let hex = |field: &str| invalid(format!("{field} must be 64 lower-case hex digits"));
    let sent = match &request.kind {
        None => return Err(invalid("kind must be one of `gesture`, `commitment` and `reveal`")),
        Some(Kind::Gesture(number)) => Move::Gesture(gesture("gesture", *number)?),
        Some(Kind::Commitment(text)) => Move::Commitment(Commitment::from_hex(text).ok_or_else(|| hex("commitment"))?),
        Some(Kind::Reveal(reveal)) => Move::Reveal(
            gesture("reveal.gesture", reveal.gesture)?,
            Salt::from_hex(&reveal.salt).ok_or_else(|| hex("reveal.salt"))?,
        ),
    };
    Ok((request.round, sent))
}

pub fn page_size(asked: u32) -> usize {
    if asked == 0 { DEFAULT_PAGE } else { LARGEST_PAGE.min(asked as usize) }
}
