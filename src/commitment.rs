//! Commitments: proof, shown before a round resolves, of a gesture that is shown after.

use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::rules::Gesture;
use crate::seat::Seat;

/// Keeps a commitment from being opened by trying each gesture. Secret until the round resolves.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Salt(pub [u8; 32]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commitment(pub [u8; 32]);

impl Commitment {
    /// The match, round and seat are hashed too, so a copied commitment opens for nobody else.
    pub fn new(match_id: impl std::fmt::Display, round: u32, seat: Seat, gesture: Gesture, salt: &Salt) -> Self {
        let seat = match seat {
            Seat::One => "ONE",
            Seat::Two => "TWO",
        };
        let (gesture, salt) = (gesture.name().to_ascii_uppercase(), salt.hex());
        Self(Sha256::digest(format!("rps.v1|{match_id}|{round}|SEAT_{seat}|GESTURE_{gesture}|{salt}")).into())
    }

    pub fn hex(&self) -> String {
        HEXLOWER.encode(&self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        from_hex(text).map(Self)
    }
}

impl Salt {
    pub fn hex(&self) -> String {
        HEXLOWER.encode(&self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        from_hex(text).map(Self)
    }
}

fn from_hex(text: &str) -> Option<[u8; 32]> {
    HEXLOWER_PERMISSIVE.decode(text.trim().as_bytes()).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_contracts_example_holds() {
        let salt = Salt::from_hex(&format!("{:064x}", 42)).unwrap();
        assert_eq!(
            Commitment::new("demo", 1, Seat::One, Gesture::Rock, &salt).hex(),
            "5dfa667ecc686b7597fb7cb39fd090474f0133f20b03256cc527d2296aeae96c"
        );
    }
}
