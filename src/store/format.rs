//! The stored bytes, as `docs/storage-format.md` describes them. They owe nothing to the wire protos.
//!
//! postcard writes fields and variants by position, so reordering those of any stored type is a new
//! format. The golden bytes in `tests/suite/format.rs` hold the line.

use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::game::{Game, Step, Time};
use crate::ids::{MatchId, Player};

pub const VERSION: u8 = 1;

/// `G` is a `&Game` when writing.
#[derive(Serialize, Deserialize)]
pub enum Fact<'a, G = Box<Game>> {
    /// A whole match and its packed rounds: a new one, or an old one written again so that the
    /// batches before it can go.
    Match(G, &'a [u8]),
    Step(MatchId, Step),
    Guest(Player),
}

/// Facts that commit together: the version, the match clock, the facts and a checksum.
pub struct Batch {
    bytes: Vec<u8>,
    facts: usize,
}

impl Batch {
    const CLOCK: std::ops::Range<usize> = 1..9;

    pub fn with_capacity(bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(bytes);
        bytes.push(VERSION);
        bytes.resize(Self::CLOCK.end, 0);
        Self { bytes, facts: 0 }
    }

    pub fn push(&mut self, fact: &Fact<'_, &Game>) {
        self.facts += 1;
        append(&mut self.bytes, fact);
    }

    pub fn facts(&self) -> usize {
        self.facts
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn finish(mut self, now: Time) -> Bytes {
        self.bytes[Self::CLOCK].copy_from_slice(&(now.as_micros() as u64).to_le_bytes());
        with_checksum(self.bytes).into()
    }

    pub fn decode(bytes: &[u8]) -> Result<(Time, impl Iterator<Item = Result<Fact<'_>>>)> {
        let (clock, mut rest) = checked(bytes)?.split_first_chunk().ok_or_else(unreadable)?;
        let facts = std::iter::from_fn(move || {
            let next = Some(std::mem::take(&mut rest)).filter(|rest| !rest.is_empty())?;
            Some(postcard::take_from_bytes(next).map_err(|_| unreadable()).map(|(fact, after)| {
                rest = after;
                fact
            }))
        });
        Ok((Duration::from_micros(u64::from_le_bytes(*clock)), facts))
    }
}

/// A record's value: the version, the value and a checksum.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.push(VERSION);
    append(&mut bytes, value);
    with_checksum(bytes)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(checked(bytes)?).map_err(|_| unreadable())
}

pub fn unreadable() -> Error {
    Error::Damaged("it holds bytes that no version of rps wrote".into())
}

fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, bytes).expect("stored types have known lengths, and a Vec takes any");
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The content, if the checksum and the version hold.
pub fn checked(bytes: &[u8]) -> Result<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk().ok_or_else(unreadable)?;
    if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
        return Err(Error::Damaged("a checksum does not match".into()));
    }
    match body.split_first() {
        Some((&VERSION, content)) => Ok(content),
        Some((&newer, _)) if newer > VERSION => Err(Error::Newer(newer.into())),
        _ => Err(unreadable()),
    }
}
