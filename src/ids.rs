//! Names for matches, invitations and players.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use data_encoding::{Encoding, Specification};
use rand::{CryptoRng, RngExt};
use serde::{Deserialize, Serialize};

/// Which journal holds a match. One machine needs only number 0.
pub type JournalNumber = u16;

/// Microseconds since 1970. For showing and sorting: no deadline depends on it.
pub type WallTime = u64;

pub fn wall_time() -> WallTime {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as u64)
}

/// Crockford's base 32, which sorts like its bytes and forgives what people do when they copy it.
const SYMBOLS: &str = "0123456789abcdefghjkmnpqrstvwxyz";
static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut spec = Specification::new();
    spec.symbols = SYMBOLS.into();
    spec.translate.from = SYMBOLS[10..].to_uppercase() + "oOiIlL";
    spec.translate.to = SYMBOLS[10..].to_owned() + "001111";
    spec.encoding().expect("the alphabet is valid")
});

/// Text that names nothing.
#[derive(Debug)]
pub struct Malformed;

fn decode<const N: usize>(text: &str) -> Result<[u8; N], Malformed> {
    BASE32.decode(text.trim().as_bytes()).map_err(|_| Malformed)?.try_into().map_err(|_| Malformed)
}

/// The second of creation, the journal, and 128 random bits. The time leads so that the archive
/// grows at one end. Whoever knows an id can watch, so `Debug` does not print it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MatchId(pub [u8; 22]);

impl MatchId {
    pub fn new(journal: JournalNumber, created: WallTime, rng: &mut impl CryptoRng) -> Self {
        let mut id = Self::first_of(created);
        id.0[4..6].copy_from_slice(&journal.to_be_bytes());
        rng.fill_bytes(&mut id.0[6..]);
        id
    }

    /// Sorts before every id that was made in that second or later.
    pub fn first_of(time: WallTime) -> Self {
        let mut bytes = [0; 22];
        bytes[..4].copy_from_slice(&((time / 1_000_000) as u32).to_be_bytes());
        Self(bytes)
    }

    pub fn journal(&self) -> JournalNumber {
        u16::from_be_bytes([self.0[4], self.0[5]])
    }
}

impl fmt::Display for MatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(BASE32.encode_mut_str(&self.0, &mut [0; 36]))
    }
}

impl fmt::Debug for MatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MatchId(..)")
    }
}

impl FromStr for MatchId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        decode(text).map(Self)
    }
}

/// Fifty random bits and a journal number, as `7GQ4M-XH2KD`, with a third group past journal 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InviteCode {
    secret: u64,
    pub journal: JournalNumber,
}

impl InviteCode {
    const DIGITS: usize = 10;

    pub fn new(journal: JournalNumber, rng: &mut impl CryptoRng) -> Self {
        Self { secret: rng.random_range(0..1 << (5 * Self::DIGITS)), journal }
    }
}

impl fmt::Display for InviteCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Ten digits fill the top 50 bits.
        let digits = BASE32.encode(&(self.secret << 14).to_be_bytes()).to_uppercase();
        write!(f, "{}-{}", &digits[..5], &digits[5..Self::DIGITS])?;
        if self.journal == 0 { Ok(()) } else { write!(f, "-{}", self.journal) }
    }
}

impl FromStr for InviteCode {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let bare = text.replace(|c: char| c == '-' || c.is_whitespace(), "");
        let (digits, journal) = bare.split_at_checked(Self::DIGITS).ok_or(Malformed)?;
        let journal = if journal.is_empty() { 0 } else { journal.parse().map_err(|_| Malformed)? };
        Ok(Self { secret: u64::from_be_bytes(decode(&format!("{digits}000"))?) >> 14, journal })
    }
}

/// Public and stable. The first byte keeps guests and logins apart, whatever a token says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PlayerId(pub [u8; 15]);

impl PlayerId {
    const GUEST: u8 = 0x80;
    const LOGIN: u8 = 0xA8;

    /// The time leads, as in a match id.
    pub fn guest(created: WallTime, rng: &mut impl CryptoRng) -> Self {
        let mut bytes = [Self::GUEST; 15];
        bytes[1..5].copy_from_slice(&MatchId::first_of(created).0[..4]);
        rng.fill_bytes(&mut bytes[5..]);
        Self(bytes)
    }

    pub fn login(digest: &[u8; 32]) -> Self {
        let mut bytes = [Self::LOGIN; 15];
        bytes[1..].copy_from_slice(&digest[..14]);
        Self(bytes)
    }

    pub fn is_guest(&self) -> bool {
        self.0[0] == Self::GUEST
    }
}

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(BASE32.encode_mut_str(&self.0, &mut [0; 24]))
    }
}

impl FromStr for PlayerId {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        decode(text).map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Player {
    pub id: PlayerId,
    pub name: Arc<str>,
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn names_survive_being_written_and_retyped() {
        let rng = &mut StdRng::seed_from_u64(1);
        for journal in [0, 1, 7, 65_535].repeat(100) {
            let id = MatchId::new(journal, 1_700_000_000_000_000, rng);
            assert_eq!(format!(" {id}\r\n").to_uppercase().parse::<MatchId>().unwrap(), id);
            assert_eq!(id.journal(), journal);

            let code = InviteCode::new(journal, rng);
            for typed in [code.to_string(), code.to_string().to_lowercase().replace('-', " "), format!("-{code}\n")] {
                assert!(typed.parse::<InviteCode>().unwrap() == code);
            }

            let guest = PlayerId::guest(0, rng);
            assert_eq!(guest.to_string().parse::<PlayerId>().unwrap(), guest);
            assert!(guest.is_guest() && !PlayerId::login(&rng.random()).is_guest());
        }
    }

    #[test]
    fn look_alike_letters_are_read_as_digits() {
        assert!("O1IL0-oilAB".parse::<InviteCode>().unwrap() == "01110-011ab".parse().unwrap());
        assert!(["", "ABCDE", "ééééééééééé", "ABCDE-FGHJK-x"].iter().all(|text| text.parse::<InviteCode>().is_err()));
    }
}
