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
const LEAST_SHARE: usize = 32;

/// A key with its value, or with `None` if it has been deleted.
pub type Latest<'a> = (&'a [u8], Option<&'a [u8]>);

/// Any key fits inline, so that a search follows no pointer but the tree's own.
type InlineKey = SmallVec<[u8; 48]>;
type Generation = BTreeMap<InlineKey, Option<Box<[u8]>>>;

#[derive(Default)]
pub struct Recent {
    /// Its lower and upper half, filed side by side: the most scattered keys, the histories, all sort first.
    /// Each is filed upwards, which leaves SQLite's pages full.
    old: [Generation; 2],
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
        Ok(Self { old: halve(old), young: Generation::new(), revision, old_through: revision, steps, bytes })
    }

    /// The young generation has changes only while the old one has.
    pub fn is_empty(&self) -> bool {
        self.old.iter().all(Generation::is_empty)
    }

    /// `None` if the table has the last word.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        [&self.young].into_iter().chain(&self.old).find_map(|changes| changes.get(key)).map(Option::as_deref)
    }

    /// Last first.
    pub fn scan_back<'a>(&'a self, keys: &'a Range<Key>) -> impl Iterator<Item = Latest<'a>> {
        let [young, lower, upper] = [&self.young, &self.old[0], &self.old[1]].map(|generation| {
            let before = (Unbounded, Excluded(&keys.end[..]));
            generation.range::<[u8], _>(before).rev().map(borrowed).take_while(|(key, _)| **key >= *keys.start)
        });
        young.merge_join_by(upper.chain(lower), |young, old| old.0.cmp(young.0)).map(EitherOrBoth::into_left)
    }

    pub fn recovered(&self) -> impl Iterator<Item = Latest<'_>> {
        self.old.iter().flatten().map(borrowed)
    }

    /// What a step that logs this much must file, for the old generation to be gone when the young one is full.
    pub fn share(&self, bytes: usize) -> impl Iterator<Item = Latest<'_>> {
        let share = self.share_of_a_half(bytes);
        self.old.iter().flat_map(move |half| half.iter().take(share)).map(borrowed)
    }

    /// If that share is the last, the revision through which the log is no longer needed.
    pub fn filed_through(&self, bytes: usize) -> Option<u64> {
        let share = self.share_of_a_half(bytes);
        self.old.iter().all(|half| half.len() <= share).then_some(self.old_through)
    }

    /// Follows a step that has committed, with its share.
    pub fn advance(&mut self, revision: u64, changes: &[Change], bytes: usize) {
        let share = self.share_of_a_half(bytes);
        for half in &mut self.old {
            (0..share).for_each(|_| drop(half.pop_first()));
        }
        self.young.extend(changes.iter().map(owned));
        (self.revision, self.steps, self.bytes) = (revision, self.steps + 1, self.bytes + bytes);
        if self.is_empty() {
            let old = halve(std::mem::take(&mut self.young));
            *self = Self { old, revision, old_through: revision, ..Self::default() };
        }
    }

    fn share_of_a_half(&self, bytes: usize) -> usize {
        let all = self.old[0].len().max(self.old[1].len());
        let by_steps = all.div_ceil(GENERATION_STEPS.saturating_sub(self.steps).max(1));
        let by_bytes = all.saturating_mul(bytes).div_ceil(GENERATION_BYTES.saturating_sub(self.bytes).max(1));
        by_steps.max(by_bytes).max(LEAST_SHARE).min(all)
    }
}

fn halve(mut lower: Generation) -> [Generation; 2] {
    let middle = lower.keys().nth(lower.len() / 2).cloned();
    let upper = middle.map(|middle| lower.split_off(&middle)).unwrap_or_default();
    [lower, upper]
}

fn owned((key, value): &Change) -> (InlineKey, Option<Box<[u8]>>) {
    (InlineKey::from_slice(key), value.as_deref().map(Box::from))
}

fn borrowed<'a>((key, value): (&'a InlineKey, &'a Option<Box<[u8]>>)) -> Latest<'a> {
    (key, value.as_deref())
}
