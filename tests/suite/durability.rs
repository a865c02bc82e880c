//! Whatever a client was told is still true after a crash, a full disk or a copy.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use rps::proto as pb;
use tokio::time::sleep;

use crate::proof::{Crowd, Fronts};
use crate::rig::*;
use crate::until;

/// One of everything that a store holds.
pub struct Scene {
    duel: Duel,
    host: Player,
    waiting: pb::Waiting,
    against_computer: String,
    before: Vec<pb::Match>,
    profile: pb::Profile,
}

fn timeless(mut matches: Vec<pb::Match>) -> Vec<pb::Match> {
    matches.iter_mut().filter_map(|it| it.open_round.as_mut()).for_each(|open| open.time_left = None);
    matches
}

impl Scene {
    pub async fn set(server: &Server) -> Self {
        let (host, other) = (server.guest().await, server.guest().await);
        let (_first, mut second) = (host.join(rated()).await.unwrap(), other.join(rated()).await.unwrap());
        other.resign(&until!(second, MatchStarted).match_id).await.unwrap();
        let profile = host.profile_after(1).await;

        let duel = Duel::start(host.clone(), other, committing(first_to(1))).await;
        duel.one.submit(&duel.id, 1, sealed(&duel.id, 1, pb::Seat::One, Paper, 1).0).await.unwrap();
        let mut events = host.join(with_id("mine", expert(first_to(9)))).await.unwrap();
        let against_computer = until!(events, MatchStarted).match_id;
        host.throw(&against_computer, 1, Rock).await.unwrap();
        let mut events = host.join(invite(first_to(1))).await.unwrap();
        let waiting = until!(events, Waiting);
        let before = [host.list(true, 0).await.unwrap(), host.list(false, 0).await.unwrap()].concat();
        Self { duel, host, waiting, against_computer, before: timeless(before), profile }
    }

    pub async fn is_on(&self, server: &Server) {
        let host = self.host.on(server.client());
        assert_eq!(
            timeless([host.list(true, 0).await.unwrap(), host.list(false, 0).await.unwrap()].concat()),
            self.before
        );
        let profile = host.profile(&host.id).await.unwrap();
        assert_eq!(
            (profile.against_players, profile.ratings[0].value),
            (self.profile.against_players, self.profile.ratings[0].value)
        );
    }

    pub async fn plays_on(&self, server: &Server) {
        self.is_on(server).await;
        let (host, other, id) = (self.host.on(server.client()), self.duel.two.on(server.client()), &self.duel.id);
        let (commitment, reveal) = sealed(id, 1, pb::Seat::Two, Rock, 2);
        for (player, sent) in
            [(&other, commitment), (&other, reveal), (&host, sealed(id, 1, pb::Seat::One, Paper, 1).1)]
        {
            player.submit(id, 1, sent).await.unwrap();
        }
        assert_eq!(host.profile_after(2).await.against_players.unwrap().wins, 2);
        let mut events = host.join(with_id("mine", expert(first_to(9)))).await.unwrap();
        assert_eq!(until!(events, MatchStarted).match_id, self.against_computer);
        let promised = &self.before[1].open_round.as_ref().unwrap().two.as_ref().unwrap().commitment;
        assert_eq!(
            &host.throw(&self.against_computer, 2, Rock).await.unwrap().resolved.unwrap().two.unwrap().commitment,
            promised
        );
        let mut events = other.join(accept(&self.waiting.invite_code)).await.unwrap();
        assert_eq!(until!(events, MatchStarted).match_id, self.waiting.match_id);
    }
}

#[tokio::test]
async fn everything_is_as_it_was_after_kill_9_and_after_a_clean_stop() {
    let mut server = Server::start(&[]);
    let scene = Scene::set(&server).await;
    for file in server.store.read_dir().unwrap().map(|file| file.unwrap().path()).chain([server.store.clone()]) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
    server.restart();
    scene.is_on(&server).await;
    assert!(server.terminate().await.success());
    server.restart();
    scene.plays_on(&server).await;
}

#[tokio::test]
async fn nobody_loses_on_time_for_an_outage() {
    let mut server = Server::start(&[]);
    let (one, two) = (server.guest().await, server.guest().await);
    let short = Duel::start(one.clone(), two.clone(), pb::Settings { move_time: seconds(15.0), ..first_to(1) }).await;
    let long = Duel::start(one.clone(), two, pb::Settings { move_time: seconds(600.0), ..first_to(1) }).await;
    let left = async |server: &Server, id| {
        one.on(server.client()).get(id).await.unwrap().open_round.unwrap().time_left.unwrap().seconds
    };
    sleep(Duration::from_millis(2_500)).await;
    let had = left(&server, &long.id).await;
    server.kill();
    sleep(Duration::from_secs(4)).await;
    server.restart();
    assert!((had - 2..=had + 1).contains(&left(&server, &long.id).await) && had < 598);
    assert!((25..=30).contains(&left(&server, &short.id).await));
}

#[tokio::test]
async fn the_player_who_is_back_first_cannot_run_out_the_others_clock() {
    let mut server = Server::start(&[]);
    let Duel { id, one, two, .. } = Duel::start(
        server.guest().await,
        server.guest().await,
        pb::Settings { move_time: seconds(5.0), ..first_to(9) },
    )
    .await;
    one.throw(&id, 1, Rock).await.unwrap();
    server.restart();
    let (one, two) = (one.on(server.client()), two.on(server.client()));
    let left = |answer: pb::SubmitMoveResponse| answer.open_round.unwrap().time_left.unwrap().seconds;
    assert!(left(two.throw(&id, 1, Rock).await.unwrap()) > 20);
    one.throw(&id, 2, Rock).await.unwrap();
    assert!(left(two.throw(&id, 2, Rock).await.unwrap()) <= 5, "both are back");
}

#[tokio::test]
async fn damaged_records_hold_up_nobody_else_and_a_copy_reports_them() {
    let (mut server, folder) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let (ann, bob) = (server.guest().await, server.guest().await);
    Duel::start(ann.clone(), bob.clone(), first_to(1)).await.round(1, Rock, Paper).await;
    bob.profile_after(1).await;
    let records = rusqlite::Connection::open(server.store.join("records.db")).unwrap();
    let logged = || records.query_row("SELECT 1 FROM recent", [], |_| Ok(())).is_ok();
    eventually("an idle server files its log", async || (!logged()).then_some(())).await;
    server.terminate().await;
    let profile = [b"p", &ann.id.parse::<rps::ids::PlayerId>().unwrap().0[..]].concat();
    records
        .execute("UPDATE records SET value = x'0102030405' WHERE key = ? OR substr(key, 1, 1) = x'6d'", [profile])
        .unwrap();
    let said = complaint(&["copy", "--from", server.store.to_str().unwrap(), "--to", folder.path().to_str().unwrap()]);
    assert!(said.contains("2 of its records are unreadable"), "{said}");

    let server = Server::on(&server.store, &["--keep-matches", "1s"]);
    let duel = Duel::start(ann.on(server.client()), bob.on(server.client()), first_to(1)).await;
    duel.round(1, Rock, Paper).await;
    assert_eq!(duel.two.profile_after(2).await.against_players.unwrap().wins, 2);
    assert_eq!(refusal(duel.one.profile("").await), Unavailable);
    assert_eq!(
        refusal::<()>(Err(eventually("it is forgotten", async || duel.two.get(&duel.id).await.err()).await)),
        NotFound
    );

    records.execute_batch("BEGIN IMMEDIATE").unwrap();
    server.guest().await;
    eventually("records that cannot be written are unhealthy", async || (!server.is_healthy().await).then_some(()))
        .await;
    records.execute_batch("END").unwrap();
    eventually("it is healthy", async || server.is_healthy().await.then_some(())).await;
}

/// `RPS_KILLS` says how many.
#[tokio::test(flavor = "multi_thread")]
async fn no_kill_under_load_loses_or_changes_anything() {
    let (mut server, fronts, kills) =
        (Server::start(&["--no-rate-limits"]), Fronts::default(), setting("RPS_KILLS", 6));
    *fronts.lock() = vec![server.link()];
    let crowd = Crowd::gather(fronts.clone(), 40, rand::random(), Duration::from_millis(4), false).await;
    for _ in 0..kills {
        sleep(Duration::from_millis(rand::random_range(50..900))).await;
        tokio::task::block_in_place(|| server.restart());
        *fronts.lock() = vec![server.link()];
    }
    let findings = crowd.disperse(Duration::ZERO).await;
    println!("{kills} kills: {findings:?}");
    assert!(findings.acknowledged_moves > 50);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_disk_that_takes_no_writes_is_unavailable_until_it_does() {
    let server = Server::start(&[]);
    let mut duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    duel.one.throw(&duel.id, 1, Rock).await.unwrap();
    let allow = |bytes| {
        rlimit::prlimit(server.process.child.id() as _, rlimit::Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None)
            .unwrap()
    };
    allow(2048);
    assert_eq!(refusal(duel.two.throw(&duel.id, 1, Paper).await), Unavailable);
    assert_eq!(refusal(duel.events[0].finish().await), Unavailable);
    assert_eq!(duel.events[0].sequences(), [1, 2, 3]);
    eventually("it is unhealthy", async || (!server.is_healthy().await).then_some(())).await;
    sleep(Duration::from_millis(1500)).await;
    assert_eq!((refusal(duel.one.get(&duel.id).await), server.is_healthy().await), (Unavailable, false));

    allow(rlimit::INFINITY);
    eventually("it is healthy", async || server.is_healthy().await.then_some(())).await;
    assert_eq!(duel.two.throw(&duel.id, 1, Scissors).await.unwrap().result.unwrap().outcome(), pb::Outcome::Loss);
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = folder.read_dir().unwrap().map(|file| file.unwrap());
    // SQLite's shared-memory files are an index that it rebuilds, and hold no data.
    let files = files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap()));
    files.filter(|(name, _)| !name.ends_with("-shm")).collect()
}

#[tokio::test]
async fn a_store_that_cannot_be_used_is_refused_by_name_and_left_untouched() {
    let mut server = Server::start(&[]);
    Scene::set(&server).await;
    assert!(
        complaint(&["serve", "--store", server.store.to_str().unwrap()]).contains("is in use by another rps server")
    );
    server.kill();
    let crashed = contents(&server.store);
    server.restart();
    server.terminate().await;
    let stopped = contents(&server.store);

    type Files = BTreeMap<String, Vec<u8>>;
    let refused = |files: &Files, spoil: &dyn Fn(&mut Files), expected: &str| {
        let (folder, mut files) = (tempfile::tempdir().unwrap(), files.clone());
        spoil(&mut files);
        files.retain(|_, bytes| !bytes.is_empty());
        files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
        let said = complaint(&["serve", "--store", folder.path().to_str().unwrap()]);
        assert!(said.contains(expected), "{said}");
        assert!(contents(folder.path()) == files, "{said} but changed it");
    };
    for files in [&crashed, &stopped] {
        refused(
            files,
            &|files| _ = files.insert("FORMAT".into(), b"rps store, format 3\n".into()),
            "from a newer version",
        );
        refused(files, &|files| _ = files.remove("FORMAT"), "is not an rps store");
        refused(files, &|files| _ = files.remove("records.db"), "damaged: records.db is missing");
    }
    for name in ["journal.db", "records.db"] {
        refused(&stopped, &|files| files.get_mut(name).unwrap()[..100].fill(7), "damaged");
        refused(&stopped, &|files| files.get_mut(name).unwrap().truncate(5000), "damaged");
    }
    let flip = |files: &mut Files| {
        let journal = files.get_mut("journal.db").unwrap();
        let place = journal.windows(4).position(|bytes| bytes == b"mine").unwrap();
        journal[place] ^= 1;
    };
    refused(&stopped, &flip, "damaged: a checksum does not match");
    refused(&crashed, &|files| _ = files.remove("journal.db-wal"), "damaged: the journal is older than the records");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_of_a_busy_store_is_whole_and_never_overwrites() {
    let (server, folder) = (Server::start(&["--no-rate-limits"]), tempfile::tempdir().unwrap());
    let (scene, backup) = (Scene::set(&server).await, folder.path().join("backup"));
    let busy = server.guest().await;
    let churn = tokio::spawn({
        let busy = busy.clone();
        async move {
            let mut events = busy.play().await.unwrap();
            for _ in 0..100_000 {
                events.join(computer(first_to(1))).resign();
                until!(events, MatchEnded);
            }
        }
    });
    busy.profile_after(1).await;
    let arguments = ["copy", "--from", server.store.to_str().unwrap(), "--to", backup.to_str().unwrap()];
    assert!(rps(&arguments).stdout.starts_with(b"copied"));
    churn.abort();
    let copied = contents(&backup);
    assert!(complaint(&arguments).contains("never overwrites") && contents(&backup) == copied);

    let restored = Server::on(&backup, &[]);
    scene.plays_on(&restored).await;
    let busy = busy.on(restored.client());
    let ended = busy.list(false, 200).await.unwrap().len() as u32;
    assert_eq!(busy.profile_after(ended).await.against_computer.unwrap().losses, ended);
}

#[tokio::test]
async fn old_matches_are_forgotten_on_request_and_their_tallies_are_not() {
    let server = Server::start(&["--keep-matches", "1s"]);
    let duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    let live = Duel::start(duel.one.clone(), duel.two.clone(), first_to(1)).await;
    duel.round(1, Paper, Rock).await;
    eventually("it is gone", async || duel.one.get(&duel.id).await.err()).await;
    assert_eq!((refusal(duel.one.get(&duel.id).await), duel.two.list(false, 0).await.unwrap()), (NotFound, vec![]));
    assert_eq!(duel.one.profile("").await.unwrap().against_players.unwrap().wins, 1);
    assert!(duel.one.get(&live.id).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_journal_follows_live_matches_and_not_history() {
    use rps::store::{Lease, Memory, Store};
    let store = std::sync::Arc::new(Memory::default());
    let limits = rps::limits::Limits { no_rate_limits: true, ..Default::default() };
    let world = rps::arena::World { trim_after: 20_000, ..rps::arena::World::new(store.clone(), limits) };
    let player = Player::guest(rps::client::Client::new(rps::server::embed(world).await.unwrap()), "").await;
    let mut slow = player.join(computer(pb::Settings { move_time: seconds(86_400.0), ..first_to(1) })).await.unwrap();
    let id: rps::ids::MatchId = until!(slow, MatchStarted).match_id.parse().unwrap();
    let mut events = player.play().await.unwrap();
    for _ in 0..2_000 {
        events.join(computer(first_to(1))).resign();
        until!(events, MatchEnded);
        sleep(Duration::from_millis(50)).await;
    }
    let batches = store.load(Lease { journal: 0, epoch: 1 }).await.unwrap();
    assert!(batches.len() < 100 && batches[0].0 > 3_000, "{} batches", batches.len());
    let mut replay = rps::arena::Replay::default();
    batches.iter().for_each(|(position, batch)| replay.read(*position, batch).unwrap());
    assert!(replay.live().map(|game| game.header().id).eq([id]));
}
