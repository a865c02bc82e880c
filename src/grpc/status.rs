//! A refusal on the wire: as a call's status, or as an event of a Play stream.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::proto as pb;
use crate::refusal::{Reason, Refusal};

const DOMAIN: &str = "rps.v1";

impl Reason {
    /// As `google.rpc.ErrorInfo` spells it.
    pub(super) fn name(self) -> &'static str {
        pb::ErrorReason::try_from(self as i32).unwrap_or_default().as_str_name().trim_start_matches("ERROR_REASON_")
    }

    fn code(self) -> Code {
        match self {
            Self::InvalidRequest | Self::BadReveal => Code::InvalidArgument,
            Self::BadToken => Code::Unauthenticated,
            Self::NotAllowed => Code::PermissionDenied,
            Self::NotFound => Code::NotFound,
            Self::AlreadyMoved => Code::AlreadyExists,
            Self::TooEarly | Self::MatchOver | Self::OwnInvite | Self::StreamBusy => Code::FailedPrecondition,
            Self::Replaced | Self::NoRematch => Code::Aborted,
            Self::Limit => Code::ResourceExhausted,
            Self::Unavailable => Code::Unavailable,
            Self::Cancelled => Code::Cancelled,
        }
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let mut details = ErrorDetails::with_error_info(refusal.reason.name(), DOMAIN, HashMap::new());
        if refusal.retry_after.is_some() {
            details.set_retry_info(refusal.retry_after);
        }
        Self::with_error_details(refusal.reason.code(), refusal.message, details)
    }
}

/// A peer's answer. Whatever is not one of its refusals means that it could not be reached.
impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let details = status.get_error_details();
        let reason =
            details.error_info().and_then(|info| Reason::ALL.into_iter().find(|reason| reason.name() == info.reason));
        let retry_after = details.retry_info().and_then(|info| info.retry_delay);
        reason.map_or_else(Self::unavailable, |reason| Self {
            retry_after,
            ..reason.because(status.message().to_owned())
        })
    }
}

impl From<pb::Rejected> for Refusal {
    fn from(rejected: pb::Rejected) -> Self {
        let reason = Reason::ALL.into_iter().find(|&reason| reason as i32 == rejected.reason);
        reason.unwrap_or(Reason::Unavailable).because(rejected.message)
    }
}

pub fn rejected(command: u32, refusal: &Refusal) -> pb::GameEvent {
    let (reason, message) = (refusal.reason as i32, refusal.message.to_string());
    pb::game_event::Kind::Rejected(pb::Rejected { command, reason, message }).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_has_the_name_and_the_code_that_the_contract_gives_it() {
        let contract = include_str!("../../proto/rps/v1/game.proto");
        let squeezed = |name: &str| name.replace('_', "").to_lowercase();
        for reason in Reason::ALL {
            assert_eq!(squeezed(reason.name()), squeezed(&format!("{reason:?}")));
            let (before, _) = contract.split_once(&format!("\n  ERROR_REASON_{} =", reason.name())).unwrap();
            let code = before.rsplit("// ").next().unwrap().split('.').next().unwrap();
            assert_eq!(squeezed(code), squeezed(&format!("{:?}", reason.code())));
            assert_eq!(Refusal::from(Status::from(reason.because("why"))), reason.because("why"));
        }
    }
}
