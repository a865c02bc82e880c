//! The life of a store as a whole: the secret that it is born with, and copies of it.

use std::collections::BTreeMap;

use rand::{CryptoRng, RngExt};
use tokio::sync::mpsc;

use super::{Error, Exported, Lease, Result, Store, format};

const SECRET: &[u8] = b"k";
/// Present from a copy's first write to its last.
const UNFINISHED: &[u8] = b"c";

/// The store's secret, from which every key is derived. The first caller creates it.
pub async fn secret(store: &dyn Store, rng: &mut impl CryptoRng) -> Result<[u8; 32]> {
    loop {
        let revision = store.revision().await?;
        match &store.get(vec![SECRET.into(), UNFINISHED.into()]).await?[..] {
            [_, Some(_)] => {
                return Err(Error::Failed("the store is an unfinished copy: delete it and copy again".into()));
            }
            [Some(secret), _] => return format::decode(secret),
            _ if revision > 0 => return Err(Error::Damaged("its secret is missing".into())),
            _ => store.write(0, vec![(SECRET.into(), Some(format::encode(&rng.random::<[u8; 32]>())))]).await?,
        };
    }
}

/// Copies a store, which may be in use, into an empty one. `progress` hears of each piece's size.
pub async fn copy(from: &dyn Store, to: &dyn Store, mut progress: impl FnMut(usize)) -> Result<()> {
    let in_use = || Error::Failed("the destination already holds data, and a copy never overwrites".into());
    let mut revision = 0;
    let mut write = async |changes| {
        revision += 1;
        to.write(revision - 1, changes).await?.then_some(()).ok_or_else(in_use)
    };
    write(vec![(UNFINISHED.into(), Some(Vec::new()))]).await?;

    let (sender, mut pieces) = mpsc::channel(16);
    let mut leases: BTreeMap<_, Lease> = BTreeMap::new();
    let mut damaged = 0;
    let import = async {
        while let Some(piece) = pieces.recv().await {
            match piece {
                Exported::Batch(journal, position, batch) => {
                    drop(format::Batch::decode(&batch)?);
                    let lease = match leases.get(&journal) {
                        Some(&lease) => lease,
                        None => to.acquire(journal, 0, "copy").await?.ok_or_else(in_use)?,
                    };
                    leases.insert(journal, lease);
                    progress(batch.len());
                    to.append(lease, position, batch.into(), 0..0).await?;
                }
                Exported::Records(records) if records.iter().any(|(key, _)| key == UNFINISHED) => {
                    return Err(Error::Failed("the source is itself an unfinished copy".into()));
                }
                Exported::Records(records) => {
                    damaged += records
                        .iter()
                        .filter(|(_, value)| !value.is_empty() && format::checked(value).is_err())
                        .count();
                    progress(records.iter().map(|(key, value)| key.len() + value.len()).sum());
                    write(records.into_iter().map(|(key, value)| (key, Some(value))).collect()).await?;
                }
            }
        }
        Ok(())
    };
    tokio::try_join!(from.export(sender), import)?;
    for lease in leases.into_values() {
        to.release(lease, false).await?;
    }
    write(vec![(UNFINISHED.into(), None)]).await?;
    while to.catch_up().await? {}
    // All that can be saved has been, but nobody must take this for a good backup.
    if damaged == 0 {
        Ok(())
    } else {
        Err(Error::Damaged(format!("{damaged} of its records are unreadable, in the copy too")))
    }
}
