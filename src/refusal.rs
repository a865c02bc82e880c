//! The one catalogue of errors that a client can be given.

use std::borrow::Cow;
use std::time::Duration;

use crate::rules::Ruleset;

/// Why a request was refused. The numbers are those of the wire's `ErrorReason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    InvalidRequest = 1,
    BadReveal,
    BadToken,
    NotAllowed,
    NotFound,
    AlreadyMoved,
    TooEarly,
    MatchOver,
    OwnInvite,
    StreamBusy,
    Replaced,
    NoRematch,
    Limit,
    Unavailable,
    Cancelled,
}

/// A refused request changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: Cow<'static, str>,
    /// Set by rate limits.
    pub retry_after: Option<Duration>,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Reason {
    pub const ALL: [Self; 15] = {
        use Reason::*;
        [
            InvalidRequest,
            BadReveal,
            BadToken,
            NotAllowed,
            NotFound,
            AlreadyMoved,
            TooEarly,
            MatchOver,
            OwnInvite,
            StreamBusy,
            Replaced,
            NoRematch,
            Limit,
            Unavailable,
            Cancelled,
        ]
    };

    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { reason: self, message: message.into(), retry_after: None }
    }
}

impl Refusal {
    pub fn unavailable() -> Self {
        Reason::Unavailable.because("the server cannot serve this right now: retry, and resume a match with Watch")
    }

    pub fn no_such_match() -> Self {
        Reason::NotFound.because("there is no match with that id")
    }

    pub fn no_such_invitation() -> Self {
        Reason::NotFound.because("there is no open invitation with that code")
    }

    pub fn unknown_gesture(field: &str, ruleset: Ruleset) -> Self {
        let names: Vec<_> = ruleset.gestures().map(|gesture| gesture.name().to_uppercase()).collect();
        Reason::InvalidRequest.because(format!("{field} must be one of GESTURE_{}", names.join(", GESTURE_")))
    }

    pub fn cancelled() -> Self {
        Reason::Cancelled.because("you left the queue")
    }

    pub fn already_moved(round: u32) -> Self {
        Reason::AlreadyMoved.because(format!("you have made a different move in round {round}"))
    }

    pub fn not_open(round: u32) -> Self {
        Reason::TooEarly.because(format!("round {round} has not opened"))
    }

    pub fn limit(name: &str, most: impl std::fmt::Display) -> Self {
        Reason::Limit.because(format!("limit reached: {name} ({most})"))
    }
}
