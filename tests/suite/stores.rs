//! One suite for every store.

use std::sync::Arc;

use rps::store::{Access, Error, LEASE_TERM, Lease, Location, Store, Tenure};

use crate::rig::postgres::Postgres;

async fn journals_keep_order_and_fence(store: &dyn Store) {
    let first = store.acquire(7, 0, "a").await.unwrap().unwrap();
    let other = store.acquire(8, 0, "b").await.unwrap().unwrap();
    store.append(other, 1, "other".into(), 0..0).await.unwrap();
    for position in 1..=5 {
        store
            .append(first, position, vec![position as u8; 3000].into(), if position == 5 { 1..3 } else { 0..0 })
            .await
            .unwrap();
    }
    assert!(store.acquire(7, first.epoch, "b").await.unwrap().is_none(), "the lease is running");
    assert!(store.acquire(7, 0, "a").await.unwrap().is_none(), "the epoch is stale");

    let second = store.acquire(7, first.epoch, "a").await.unwrap().unwrap();
    assert!(matches!(store.append(first, 6, "late".into(), 3..5).await, Err(Error::Fenced)));
    assert!(
        matches!(store.renew(first).await, Err(Error::Fenced))
            && matches!(store.release(first, true).await, Err(Error::Fenced))
    );
    assert_eq!(store.load(second).await.unwrap(), [3, 4, 5].map(|position| (position, vec![position as u8; 3000])));

    let tenures = async || {
        store.directory().await.unwrap().journals.into_iter().map(|it| (it.number, it.tenure)).collect::<Vec<_>>()
    };
    assert_eq!(tenures().await[0], (7, Tenure::Held("a".into())));
    store.release(second, false).await.unwrap();
    store.release(other, true).await.unwrap();
    assert_eq!(tenures().await, [(7, Tenure::Released), (8, Tenure::Vacant)]);
    assert!(matches!(store.append(second, 6, "late".into(), 0..0).await, Err(Error::Fenced)));
}

async fn records_sort_and_change_as_one(store: &dyn Store) {
    let set = |key: &[u8], value: &[u8]| (key.to_vec(), Some(value.to_vec()));
    let changes = vec![set(b"a", b""), set(b"b\x00", b"2"), set(b"b\xff", b"3"), set(b"c", b"4")];
    assert!(store.write(0, changes).await.unwrap());
    assert!(!store.write(0, vec![set(b"d", b"stale"), (b"a".into(), None)]).await.unwrap());
    assert!(store.write(1, vec![set(b"b\x00", b"new"), (b"c".into(), None), (b"never".into(), None)]).await.unwrap());
    assert_eq!(store.revision().await.unwrap(), 2);
    let found = store.get([&b"c"[..], b"b\x00", b"d", b"a"].map(Vec::from).into()).await.unwrap();
    assert_eq!(found, [None, Some(b"new".into()), None, Some(vec![])]);
    let keys = async |from: &[u8], to: &[u8], limit| {
        store
            .scan_back(from.into()..to.into(), limit)
            .await
            .unwrap()
            .into_iter()
            .map(|(key, _)| key)
            .collect::<Vec<_>>()
    };
    assert_eq!(keys(b"a", b"z", 2).await, [b"b\xff", b"b\x00"]);
    assert_eq!(keys(b"a", b"b\x00", 9).await, [b"a"]);
}

async fn suite(location: Location) -> Arc<dyn Store> {
    let store = location.open(Access::Write).await.unwrap();
    journals_keep_order_and_fence(&*store).await;
    records_sort_and_change_as_one(&*store).await;
    store
}

#[tokio::test]
async fn memory() {
    suite(Location::Memory).await;
}

#[tokio::test]
async fn sqlite() {
    let folder = tempfile::tempdir().unwrap();
    suite(Location::Folder(folder.path().into())).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres() {
    let database = Postgres::start();
    let location = Location::from(&*database.url());
    futures_util::future::try_join_all((0..8).map(|_| location.open(Access::Write)))
        .await
        .expect("nodes may start together");
    let store = suite(location).await;

    let lease = store.acquire(1, 0, "a").await.unwrap().unwrap();
    tokio::time::sleep(LEASE_TERM.mul_f64(1.1)).await;
    assert_eq!(store.directory().await.unwrap().journals[0].tenure, Tenure::Lapsed("a".into()));
    let mut lease = store.acquire(1, lease.epoch, "b").await.unwrap().unwrap();

    // Whatever the old holder was told is stored, the new one loads.
    let mut position = 0;
    for _ in 0..100 {
        let (old, writing): (Lease, _) = (lease, store.clone());
        let writer = tokio::spawn(async move {
            while writing.append(old, position + 1, "batch".into(), 0..0).await.is_ok() {
                position += 1;
            }
            position
        });
        tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        lease = store.acquire(1, old.epoch, "b").await.unwrap().unwrap();
        let loaded = store.load(lease).await.unwrap().len() as u64;
        position = writer.await.unwrap();
        assert_eq!(loaded, position);
    }
}
