//! Where each record lives. The first byte says what it is; the rest sorts as it is read.

use std::ops::Range;

use crate::ids::{JournalNumber, MatchId, PlayerId, WallTime};
use crate::rating::Rating;
use crate::rules::Ruleset;
use crate::store::Key;

/// A match without its rounds.
pub fn game(id: MatchId) -> Key {
    [b"m", &id.0[..]].concat()
}

pub fn rounds(id: MatchId) -> Key {
    [b"r", &id.0[..]].concat()
}

pub fn profile(player: PlayerId) -> Key {
    [b"p", &player.0[..]].concat()
}

/// The last position of a journal whose endings and guests are all in the records.
pub fn settled(journal: JournalNumber) -> Key {
    [b"s", &journal.to_be_bytes()[..]].concat()
}

pub fn history(player: PlayerId, (ended, id): (WallTime, MatchId)) -> Key {
    [b"h", &player.0[..], &ended.to_be_bytes(), &id.0].concat()
}

pub fn history_before(player: PlayerId, before: (WallTime, MatchId)) -> Range<Key> {
    [b"h", &player.0[..]].concat()..history(player, before)
}

/// The match that a `game` or `history` key names.
pub fn match_in(key: &[u8]) -> Option<MatchId> {
    key.last_chunk().copied().map(MatchId)
}

/// A place on a leaderboard, as bytes that sort like the rating.
pub type Standing = (u64, PlayerId);

pub fn standing(rating: &Rating, player: PlayerId) -> Standing {
    let bits = rating.value.to_bits();
    (if rating.value.is_sign_negative() { !bits } else { bits | 1 << 63 }, player)
}

pub fn leader(ruleset: Ruleset, (rating, player): Standing) -> Key {
    [&[b'l', ruleset as u8][..], &rating.to_be_bytes(), &player.0].concat()
}

pub fn leaders_below(ruleset: Ruleset, standing: Standing) -> Range<Key> {
    vec![b'l', ruleset as u8]..leader(ruleset, standing)
}

pub fn all_leaders() -> Range<Key> {
    b"l".into()..b"m".into()
}

pub fn games_created_before(time: WallTime) -> Range<Key> {
    b"m".into()..game(MatchId::first_of(time))
}
