//! The changes to the records that are in the log and in memory, and not yet in their sorted places.
//!
//! One match changes six records, on six pages. Many matches' changes share pages, so they gather in a
//! young generation while the old one is filed, a share with each write.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};
use smallvec::SmallVec;

use crate::store::{Change, Key};

/// A generation ends with either of these. They bound the memory, and what a start must read.
const GENERATION_WRITES: u64 = 500;
const GENERATION_BYTES: usize = 16 << 20;
/// A quiet store files everything with its next write.
const LEAST_SHARE: usize = 64;

/// A key with its value, or with `None` if it has been deleted.
pub type Latest<'a> = (&'a [u8], Option<&'a [u8]>);

/// Any key fits inline, so that a search follows no pointer but the tree's own.
type InlineKey = SmallVec<[u8; 48]>;
type Generation = BTreeMap<InlineKey, Option<Box<[u8]>>>;

#[derive(Default)]
pub struct Recent {
    old: Generation,
    young: Generation,
    young_writes: u64,
    young_bytes: usize,
}

impl Recent {
    /// For the log as a start finds it, in order.
    pub fn recover(&mut self, changes: &[Change]) {
        self.old.extend(changes.iter().map(owned));
    }

    /// `None` if the table has the last word.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        self.young.get(key).or_else(|| self.old.get(key)).map(Option::as_deref)
    }

    /// Last first.
    pub fn scan_back<'a>(&'a self, keys: &'a Range<Key>) -> impl Iterator<Item = Latest<'a>> {
        let [young, old] = [&self.young, &self.old].map(|generation| {
            let before = (Unbounded, Excluded(&keys.end[..]));
            generation.range::<[u8], _>(before).rev().map(borrowed).take_while(|(key, _)| **key >= *keys.start)
        });
        young.merge_join_by(old, |young, old| old.0.cmp(young.0)).map(EitherOrBoth::into_left)
    }

    pub fn recovered(&self) -> impl Iterator<Item = Latest<'_>> {
        self.old.iter().map(borrowed)
    }

    /// What a write of this size must file, for the old generation to be gone when the young one is full.
    pub fn share(&self, bytes: usize) -> impl Iterator<Item = Latest<'_>> {
        let (first, last) = self.ends(bytes);
        self.old.iter().take(first).chain(self.old.iter().rev().take(last)).map(borrowed)
    }

    /// If that share is the last, how many of the log's latest writes are still needed.
    pub fn still_needed(&self, bytes: usize) -> Option<u64> {
        let (first, last) = self.ends(bytes);
        (first + last == self.old.len()).then_some(self.young_writes)
    }

    /// Follows a write that has committed, with its share.
    pub fn advance(&mut self, changes: &[Change], bytes: usize) {
        let (first, last) = self.ends(bytes);
        (0..first).for_each(|_| drop(self.old.pop_first()));
        (0..last).for_each(|_| drop(self.old.pop_last()));
        self.young.extend(changes.iter().map(owned));
        self.young_writes += 1;
        self.young_bytes += bytes;
        if self.old.is_empty() {
            *self = Self { old: std::mem::take(&mut self.young), ..Self::default() };
        }
    }

    /// A share comes from both ends, because the most scattered keys, the histories, all sort first.
    fn ends(&self, bytes: usize) -> (usize, usize) {
        let all = self.old.len();
        let by_writes = all.div_ceil((GENERATION_WRITES - self.young_writes) as usize);
        let by_bytes = all.saturating_mul(bytes).div_ceil(GENERATION_BYTES.saturating_sub(self.young_bytes).max(1));
        let share = by_writes.max(by_bytes).max(LEAST_SHARE).min(all);
        (share / 2, share - share / 2)
    }
}

fn owned((key, value): &Change) -> (InlineKey, Option<Box<[u8]>>) {
    (InlineKey::from_slice(key), value.as_deref().map(Box::from))
}

fn borrowed<'a>((key, value): (&'a InlineKey, &'a Option<Box<[u8]>>)) -> Latest<'a> {
    (key, value.as_deref())
}
