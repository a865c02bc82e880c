//! Page tokens. One says only where its own listing goes on, so a forged one harms nobody else.

use data_encoding::BASE64URL_NOPAD;
use serde::{Deserialize, Serialize};

use super::keys::Standing;
use crate::ids::{MatchId, WallTime};
use crate::refusal::{Reason, Refusal, Result};
use crate::rules::Ruleset;
use crate::store::format;

/// The last entry of the page before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PageToken {
    Matches { live: bool, time: WallTime, id: MatchId },
    Leaders { ruleset: Ruleset, standing: Standing, rank: u32 },
}

impl PageToken {
    pub fn encode(&self) -> String {
        BASE64URL_NOPAD.encode(&format::encode(self))
    }

    /// An empty token asks for the first page.
    pub fn decode(text: &str) -> Result<Option<Self>> {
        let Some(text) = Some(text.trim()).filter(|text| !text.is_empty()) else { return Ok(None) };
        let bytes = BASE64URL_NOPAD.decode(text.as_bytes()).map_err(|_| Self::invalid())?;
        format::decode(&bytes).map(Some).map_err(|_| Self::invalid())
    }

    pub fn invalid() -> Refusal {
        Reason::InvalidRequest.because("page_token must be empty, or the next_page_token of this same listing")
    }
}
