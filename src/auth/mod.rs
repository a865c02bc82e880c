//! Who is calling: a guest, by a token that this service signed, or one of the operator's own users.

mod jwt;
mod key_set;

use data_encoding::BASE64URL_NOPAD;
use hmac::{Hmac, KeyInit, Mac};
use rand::{CryptoRng, seq::IndexedRandom};
use sha2::Sha256;

use crate::ids::{Player, PlayerId, WallTime};
use crate::limits::NAME_CHARS;
use crate::refusal::{Reason, Refusal, Result};

pub use jwt::{LoginOptions, Logins};

/// No JWT begins like this, so neither kind of token can be taken for the other.
const GUEST_PREFIX: &str = "guest_";
const TAG_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Guests {
    /// Guests may do everything
    #[default]
    Rated,
    /// Guests may play, but not rated matches
    Casual,
    /// Only players with a JWT may join matches
    Off,
}

#[derive(Clone)]
pub struct Identity {
    pub player: Player,
    /// Seconds since 1970. A guest's token never expires.
    pub expires: Option<u64>,
}

impl Identity {
    pub fn check_expiry(&self) -> Result<()> {
        if self.expires.is_some_and(|end| jsonwebtoken::get_current_timestamp() >= end) {
            Err(expired())
        } else {
            Ok(())
        }
    }
}

fn expired() -> Refusal {
    Reason::BadToken.because("the token has expired")
}

/// A key for one purpose, from the store's secret.
pub fn derive(secret: &[u8], purpose: &str) -> [u8; 32] {
    mac(secret).chain_update(purpose).finalize().into_bytes().into()
}

fn mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

pub struct Auth {
    guest_key: Hmac<Sha256>,
    login_key: [u8; 32],
    logins: Option<Logins>,
    pub guests: Guests,
}

impl Auth {
    pub fn new(secret: &[u8; 32], guests: Guests, logins: Option<Logins>) -> Self {
        Self {
            guest_key: mac(&derive(secret, "guest tokens")),
            login_key: derive(secret, "player ids"),
            logins,
            guests,
        }
    }

    /// `header` is the value of `authorization`.
    pub async fn identify(&self, header: &[u8]) -> Result<Identity> {
        let words = std::str::from_utf8(header).ok().and_then(|text| text.trim().split_once(' '));
        let Some((_, token)) = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(Reason::BadToken.because("authorization must be `Bearer TOKEN`"));
        };
        let token = token.trim();
        let forged = || Reason::BadToken.because("the token is not one that this service gave out");
        match (token.strip_prefix(GUEST_PREFIX), &self.logins) {
            (Some(signed), _) => Ok(Identity { player: self.open(signed).ok_or_else(forged)?, expires: None }),
            (None, Some(logins)) => Box::pin(logins.identify(token, &self.login_key)).await,
            (None, None) => Err(forged()),
        }
    }

    /// A guest and their token. An empty name gets a made-up one.
    pub fn new_guest(&self, name: &str, now: WallTime, rng: &mut impl CryptoRng) -> Result<(Player, String)> {
        if self.guests == Guests::Off {
            return Err(barred());
        }
        let name = name.trim();
        if name.chars().count() > NAME_CHARS || name.chars().any(is_control) {
            let accepted = format!("name must be up to {NAME_CHARS} characters, none of them a control character");
            return Err(Reason::InvalidRequest.because(accepted));
        }
        let name = if name.is_empty() { made_up_name(rng).into() } else { name.into() };
        let player = Player { id: PlayerId::guest(now, rng), name };
        let mut signed = [&player.id.0, player.name.as_bytes()].concat();
        signed.extend_from_slice(&self.guest_key.clone().chain_update(&signed).finalize().into_bytes()[..TAG_BYTES]);
        Ok((player, GUEST_PREFIX.to_owned() + &BASE64URL_NOPAD.encode(&signed)))
    }

    pub fn may_join(&self, player: PlayerId, rated: bool) -> Result<()> {
        match self.guests {
            Guests::Off if player.is_guest() => Err(barred()),
            Guests::Casual if player.is_guest() && rated => {
                Err(Reason::NotAllowed.because("rated matches need a login on this server"))
            }
            _ => Ok(()),
        }
    }

    fn open(&self, signed: &str) -> Option<Player> {
        let bytes = BASE64URL_NOPAD.decode(signed.as_bytes()).ok()?;
        let (content, tag) = bytes.split_last_chunk::<TAG_BYTES>()?;
        self.guest_key.clone().chain_update(content).verify_truncated_left(tag).ok()?;
        let (id, name) = content.split_first_chunk()?;
        Some(Player { id: PlayerId(*id), name: std::str::from_utf8(name).ok()?.into() })
    }
}

fn barred() -> Refusal {
    Reason::NotAllowed.because("this server takes no guests: send a login's token as `authorization: Bearer TOKEN`")
}

/// Also line separators and bidirectional overrides, which would rearrange the text around a name.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn made_up_name(rng: &mut impl CryptoRng) -> String {
    const MANNERS: &str =
        "Bold Brisk Calm Canny Daring Eager Keen Lucky Merry Nimble Quiet Sly Steady Swift Wily Witty";
    const ANIMALS: &str =
        "Badger Crane Ferret Finch Gecko Heron Ibex Lemur Lynx Marten Newt Otter Puffin Stoat Tapir Wren";
    [MANNERS, ANIMALS].map(|words| *words.split(' ').collect::<Vec<_>>().choose(rng).unwrap_or(&words)).join(" ")
}
