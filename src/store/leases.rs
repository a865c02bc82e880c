//! Leases for the stores that live inside one process.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Directory, Error, JournalState, LEASE_TERM, Lease, Result, Tenure};
use crate::ids::JournalNumber;

pub struct Leases {
    journals: BTreeMap<JournalNumber, (JournalState, Instant)>,
    pub lapse: bool,
    started: Instant,
}

impl Default for Leases {
    fn default() -> Self {
        Self { journals: BTreeMap::new(), lapse: false, started: Instant::now() }
    }
}

impl Leases {
    /// Notes a journal that an earlier process left.
    pub fn found(&mut self, number: JournalNumber) {
        self.set(number, 1, Tenure::Released);
    }

    pub fn directory(&self) -> Directory {
        Directory {
            journals: self.journals.keys().filter_map(|&number| self.get(number)).collect(),
            time: self.started.elapsed(),
        }
    }

    pub fn acquire(&mut self, journal: JournalNumber, epoch: u64, holder: &str) -> Option<Lease> {
        let free = match self.get(journal) {
            None => epoch == 0,
            Some(JournalState { tenure: Tenure::Held(other), .. }) if *other != *holder => false,
            Some(state) => state.epoch == epoch,
        };
        free.then(|| {
            self.set(journal, epoch + 1, Tenure::Held(holder.into()));
            Lease { journal, epoch: epoch + 1 }
        })
    }

    pub fn renew(&mut self, lease: Lease) -> Result<()> {
        let held = self.journals.get_mut(&lease.journal).filter(|(state, _)| state.epoch == lease.epoch);
        held.map(|(_, renewed)| *renewed = Instant::now()).ok_or(Error::Fenced)
    }

    pub fn release(&mut self, lease: Lease, vacant: bool) -> Result<()> {
        self.renew(lease)?;
        self.set(lease.journal, lease.epoch + 1, if vacant { Tenure::Vacant } else { Tenure::Released });
        Ok(())
    }

    fn get(&self, number: JournalNumber) -> Option<JournalState> {
        let (state, renewed) = self.journals.get(&number)?;
        let tenure = match &state.tenure {
            Tenure::Held(holder) if self.lapse && renewed.elapsed() > LEASE_TERM => Tenure::Lapsed(holder.clone()),
            tenure => tenure.clone(),
        };
        Some(JournalState { tenure, ..*state })
    }

    fn set(&mut self, number: JournalNumber, epoch: u64, tenure: Tenure) {
        self.journals.insert(number, (JournalState { number, epoch, tenure }, Instant::now()));
    }
}
