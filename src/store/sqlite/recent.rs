//! The changes to the records that are in the log and in memory, and not yet in their sorted places.
//!
//! One match changes six records, on six pages. Many matches' changes share pages, so they gather in a
//! young generation while the old one is filed, a share at a step: with each write, and when none comes.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};
use smallvec::SmallVec;

use crate::store::{Change, Key, Result, format};

/// A generation ends with either of these. They bound the memory, and what a start must read.
const GENERATION_STEPS: usize = 500;
const GENERATION_BYTES: usize = 16 << 20;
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
    /// The last write, and the last one of the old generation.
    pub revision: u64,
    old_through: u64,
    /// What the young generation has used of its allowance.
    steps: usize,
    bytes: usize,
}

impl Recent {
    /// The whole log becomes the old generation. What it has beyond one generation's allowance counts
    /// against the young one, or each restart would let the log grow further.
    pub fn recover(revision: u64, log: impl Iterator<Item = Result<Vec<u8>>>) -> Result<Self> {
        let (mut old, mut writes, mut bytes) = (Generation::new(), 0_usize, 0);
        for logged in log {
            let logged = logged?;
            old.extend(format::decode::<Vec<Change>>(&logged)?.iter().map(owned));
            (writes, bytes) = (writes + 1, bytes + logged.len());
        }
        let (steps, bytes) = (writes.saturating_sub(GENERATION_STEPS), bytes.saturating_sub(GENERATION_BYTES));
        Ok(Self { old, young: Generation::new(), revision, old_through: revision, steps, bytes })
    }

    /// The young generation has changes only while the old one has.
    pub fn is_empty(&self) -> bool {
        self.old.is_empty()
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

    /// What a step that logs this much must file, for the old generation to be gone when the young one is full.
    pub fn share(&self, bytes: usize) -> impl Iterator<Item = Latest<'_>> {
        let (first, last) = self.ends(bytes);
        self.old.iter().take(first).chain(self.old.iter().rev().take(last)).map(borrowed)
    }

    /// If that share is the last, the revision through which the log is no longer needed.
    pub fn filed_through(&self, bytes: usize) -> Option<u64> {
        let (first, last) = self.ends(bytes);
        (first + last == self.old.len()).then_some(self.old_through)
    }

    /// Follows a step that has committed, with its share.
    pub fn advance(&mut self, revision: u64, changes: &[Change], bytes: usize) {
        let (first, last) = self.ends(bytes);
        (0..first).for_each(|_| drop(self.old.pop_first()));
        (0..last).for_each(|_| drop(self.old.pop_last()));
        self.young.extend(changes.iter().map(owned));
        (self.revision, self.steps, self.bytes) = (revision, self.steps + 1, self.bytes + bytes);
        if self.old.is_empty() {
            *self = Self { old: std::mem::take(&mut self.young), revision, old_through: revision, ..Self::default() };
        }
    }

    /// A share comes from both ends, because the most scattered keys, the histories, all sort first.
    fn ends(&self, bytes: usize) -> (usize, usize) {
        let all = self.old.len();
        let by_steps = all.div_ceil(GENERATION_STEPS.saturating_sub(self.steps).max(1));
        let by_bytes = all.saturating_mul(bytes).div_ceil(GENERATION_BYTES.saturating_sub(self.bytes).max(1));
        let share = by_steps.max(by_bytes).max(LEAST_SHARE).min(all);
        (share / 2, share - share / 2)
    }
}

fn owned((key, value): &Change) -> (InlineKey, Option<Box<[u8]>>) {
    (InlineKey::from_slice(key), value.as_deref().map(Box::from))
}

fn borrowed<'a>((key, value): (&'a InlineKey, &'a Option<Box<[u8]>>)) -> Latest<'a> {
    (key, value.as_deref())
}
