//! One suite for every store.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rps::store::{self, Access, Error, LEASE_TERM, Lease, Location, Memory, Store, Tenure, format};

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

fn logged_writes(folder: &std::path::Path) -> (u32, u32) {
    let records = rusqlite::Connection::open(folder.join("records.db")).unwrap();
    records.query_row("SELECT count(*), total(length(changes)) >> 20 FROM recent", [], |row| row.try_into()).unwrap()
}

/// Few keys, so that one is often in the table, the old generation and the young one at once.
#[tokio::test]
async fn sqlite_answers_like_memory_wherever_a_record_is() {
    let (folder, model, rng) = (tempfile::tempdir().unwrap(), Memory::default(), &mut StdRng::seed_from_u64(6));
    let location = Location::Folder(folder.path().into());
    let key = |rng: &mut StdRng| [&b"x"[..], &rng.random_range(0..1_500_u16).to_be_bytes()].concat();
    let everything = async |store: &dyn Store| store.scan_back(vec![]..vec![255], 9_999).await.unwrap();
    let mut store = location.open(Access::Write).await.unwrap();
    for revision in 0..400 {
        let count = *[0, 3, 40, 500].choose(rng).unwrap();
        let changes = (0..count).map(|_| (key(rng), rng.random_bool(0.7).then(|| format::encode(&revision))));
        let changes: Vec<_> = changes.collect();
        assert!(!store.write(revision + 1, vec![(key(rng), None)]).await.unwrap());
        assert!(store.write(revision, changes.clone()).await.unwrap() && model.write(revision, changes).await.unwrap());
        for _ in 0..*[0, 0, 0, 0, 0, 1, 1, 30].choose(rng).unwrap() {
            store.catch_up().await.unwrap();
        }
        if rng.random_bool(0.03) {
            let copy = Memory::default();
            store::copy(&*location.open(Access::Read).await.unwrap(), &copy, |_| ()).await.unwrap();
            assert_eq!(everything(&copy).await, everything(&model).await);
            drop(store);
            store = location.open(Access::Write).await.unwrap();
        }
        let (keys, range, limit) = (vec![key(rng), key(rng), key(rng)], key(rng)..key(rng), rng.random_range(0..300));
        assert_eq!(store.get(keys.clone()).await.unwrap(), model.get(keys).await.unwrap());
        assert_eq!(store.scan_back(range.clone(), limit).await.unwrap(), model.scan_back(range, limit).await.unwrap());
    }
    assert_eq!(everything(&*store).await, everything(&model).await);
}

#[tokio::test]
async fn sqlites_log_is_bounded_across_restarts_and_drains_when_quiet() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Folder(folder.path().into());
    let (mut revision, mut most) = (0_u64, (0, 0));
    // No run is as long as a generation, and each write has more keys than the least share.
    for (runs, writes, keys, bytes) in [(12, 5, 200, 4_000), (7, 200, 100, 0)] {
        for _ in 0..runs {
            let store = location.open(Access::Write).await.unwrap();
            for _ in 0..writes {
                let change = |key| ([revision, key].map(u64::to_be_bytes).concat(), Some(vec![0; bytes]));
                assert!(store.write(revision, (0..keys).map(change).collect()).await.unwrap());
                revision += 1;
                let (rows, mib) = logged_writes(folder.path());
                most = (most.0.max(rows), most.1.max(mib));
            }
        }
    }
    assert!(most.0 <= 1_000 && most.1 <= 33, "{most:?}");
    let store = location.open(Access::Write).await.unwrap();
    while store.catch_up().await.unwrap() {}
    assert_eq!(logged_writes(folder.path()), (0, 0));
    assert_eq!(store.scan_back(vec![]..vec![255], usize::MAX).await.unwrap().len(), 12 * 5 * 200 + 7 * 200 * 100);
}

#[tokio::test]
async fn sqlite_recovers_from_a_write_that_landed_unknown_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Location::Folder(folder.path().into()).open(Access::Write).await.unwrap();
    let records = rusqlite::Connection::open(folder.path().join("records.db")).unwrap();
    let changes: Vec<store::Change> = vec![(b"a".into(), Some(b"landed".into()))];
    records.execute("INSERT INTO recent VALUES (1, ?)", [format::encode(&changes)]).unwrap();
    records.execute("UPDATE revision SET latest = 1", []).unwrap();
    assert!(!store.write(1, vec![(b"a".into(), None)]).await.unwrap(), "the writer must read again");
    assert_eq!(store.get(vec![b"a".into()]).await.unwrap(), [Some(b"landed".into())]);
    assert!(store.write(1, Vec::new()).await.unwrap());
}

#[tokio::test]
async fn a_reader_of_sqlite_sees_a_write_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let store = Location::Folder(folder.path().into()).open(Access::Write).await.unwrap();
    // Each write moves one unit between two of many keys, so their sum never changes.
    let (mut counts, rng) = ([100_u8; 300], &mut StdRng::seed_from_u64(7));
    let change = |place: usize, count: u8| (place.to_be_bytes().to_vec(), Some(vec![count]));
    store.write(0, (0..).zip(counts).map(|(place, count)| change(place, count)).collect()).await.unwrap();
    let writing = async {
        for revision in 1..200 {
            let places = rand::seq::index::sample(rng, counts.len(), 100).into_iter().enumerate();
            let changes = places.map(|(nth, place)| {
                counts[place] = counts[place].strict_add_signed([1, -1][nth % 2]);
                change(place, counts[place])
            });
            assert!(store.write(revision, changes.collect()).await.unwrap());
        }
    };
    let reading = async {
        loop {
            let got = store.get((0..300).map(|place| change(place, 0).0).collect()).await.unwrap();
            assert_eq!(got.into_iter().map(|value| u32::from(value.unwrap()[0])).sum::<u32>(), 30_000);
            let scanned = store.scan_back(vec![]..vec![255], 999).await.unwrap();
            assert_eq!(scanned.into_iter().map(|(_, value)| u32::from(value[0])).sum::<u32>(), 30_000);
        }
    };
    tokio::select! { () = writing => {}, () = reading => {} }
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
