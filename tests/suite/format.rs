//! What is stored, byte for byte. A change that fails here needs a new format and a migration, and the
//! bytes below must then still open.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rps::arena::Replay;
use rps::commitment::{Commitment, Salt};
use rps::computer::Level;
use rps::game::{Ending, Entrant, Game, Header, Move, Opponent, Origin, Sealing, Settings, Step};
use rps::ids::{MatchId, Player, PlayerId};
use rps::records::{Entry, PageToken, Records};
use rps::rules::{Gesture, Ruleset};
use rps::seat::Seat;
use rps::store::format::{Batch, Fact};
use rps::store::{self, Access, Error, Location, Memory, Store};
use rusqlite::Connection;

const BATCH: &str = include_str!("golden/batch.hex");
const RECORDS: &str = include_str!("golden/records.hex");

fn entrant(who: u8, name: &str) -> Entrant {
    Entrant {
        player: Player { id: PlayerId([who; 15]), name: name.into() },
        request_id: (who == 1).then(|| "id".into()),
    }
}

fn game(id: u8, settings: Settings, origin: Origin, two: Opponent) -> Game {
    let header =
        Header { id: MatchId([id; 22]), created: 1_800_000_000_000_000, settings, origin, one: entrant(1, "Ann"), two };
    Game::new(header, Duration::from_millis(61_500))
}

/// Every kind of fact, step, move, ending, origin and opponent.
fn batch() -> Vec<u8> {
    let committing =
        Settings { ruleset: Ruleset::LizardSpock, sealing: Sealing::CommitReveal, first_to: 2, ..Settings::default() };
    let bob = || Opponent::Player(entrant(2, "Bob"));
    let mut resumed =
        game(2, Settings::against_computer(), Origin::Rematch(MatchId([9; 22])), Opponent::Computer(Level::Expert));
    for (seat, sent) in
        [(Seat::Two, Move::Reveal(Gesture::Paper, Salt([3; 32]))), (Seat::One, Move::Gesture(Gesture::Paper))]
    {
        resumed.apply(Step::Move(seat, sent), Duration::from_secs(2)).unwrap();
    }
    let mut batch = Batch::with_capacity(0);
    batch.push(&Fact::Guest(entrant(1, "Ann").player));
    for game in [game(1, committing, Origin::Invitation("7GQ4M-XH2KD-3".parse().unwrap()), Opponent::Nobody), resumed] {
        batch.push(&Fact::Match(&game, &game.pack_history()));
    }
    batch.push(&Fact::Step(MatchId([1; 22]), Step::Accept(entrant(2, "Bob"))));
    for (seat, sent) in [
        (Seat::Two, Move::Commitment(Commitment([4; 32]))),
        (Seat::One, Move::Commitment(Commitment([5; 32]))),
        (Seat::One, Move::Reveal(Gesture::Lizard, Salt([6; 32]))),
        (Seat::Two, Move::Reveal(Gesture::Spock, Salt([7; 32]))),
    ] {
        batch.push(&Fact::Step(MatchId([1; 22]), Step::Move(seat, sent)));
    }
    let endings = [
        Ending::Score(Seat::One),
        Ending::RoundLimit(None),
        Ending::Resignation(Seat::Two),
        Ending::Timeout(Some(Seat::One)),
        Ending::Aborted,
        Ending::Withdrawn,
    ];
    for (id, ending) in (10..).zip(endings) {
        let (origin, two) =
            if id % 2 == 0 { (Origin::Rated, bob()) } else { (Origin::Casual, Opponent::Computer(Level::Random)) };
        batch.push(&Fact::Match(&game(id, Settings::rated(Ruleset::Spock), origin, two), &[]));
        batch.push(&Fact::Step(MatchId([id; 22]), Step::Move(Seat::One, Move::Gesture(Gesture::Scissors))));
        batch.push(&Fact::Step(MatchId([id; 22]), Step::End(ending, 1_800_000_001_000_000)));
    }
    batch.finish(Duration::from_secs(3)).into()
}

fn unhex(text: &str) -> Vec<u8> {
    HEXLOWER.decode(text.replace('\n', "").as_bytes()).unwrap()
}

fn golden_records() -> Vec<(Vec<u8>, Vec<u8>)> {
    RECORDS.lines().map(|line| line.split_once('=').unwrap()).map(|(key, value)| (unhex(key), unhex(value))).collect()
}

#[test]
fn a_batch_is_written_and_read_as_it_always_was() {
    assert_eq!(HEXLOWER.encode(&batch()), BATCH.replace('\n', ""));
    let mut replay = Replay::default();
    replay.read(1, &unhex(BATCH)).unwrap();
    let mut live: Vec<_> = replay
        .live()
        .map(|game| (game.header().id.0[0], game.sequence(), game.score().wins.one, game.deadline()))
        .collect();
    live.sort();
    assert_eq!(live, [(1, 7, 1, Some(Duration::from_secs(63))), (2, 5, 0, Some(Duration::from_secs(602)))]);
}

#[tokio::test]
async fn records_are_written_and_read_as_they_always_were() {
    let ended = |id: u8, winner: Seat| {
        let mut game = game(id, Settings::rated(Ruleset::Classic), Origin::Rated, Opponent::Player(entrant(2, "Bob")));
        let moves = [(Seat::Two, Gesture::Rock), (Seat::One, Gesture::Paper)]
            .map(|(seat, gesture)| Step::Move(seat, Move::Gesture(gesture)));
        for step in moves.into_iter().chain([Step::End(Ending::Resignation(winner), 1_800_000_001_000_000)]) {
            game.apply(step, Duration::from_secs(2)).unwrap();
        }
        (u64::from(id), Entry::Ended(game.into()))
    };
    let written = Arc::new(Memory::default());
    let entries: Vec<_> = (1..=20).map(|id| ended(id, Seat::BOTH[usize::from(id % 2)])).collect();
    for through in [7, 20, 20] {
        Records::new(written.clone()).settle(3, &entries[..through]).await.unwrap();
    }
    // Of the matches, only the first. The last bits of a rating depend on the platform's mathematics.
    let mut rows = written.scan_back(vec![]..vec![255], 999).await.unwrap();
    rows.retain(|(key, _)| !b"mrh".contains(&key[0]) || key.ends_with(&[1; 22]));
    let golden = golden_records();
    let exact = |rows: &[(Vec<u8>, Vec<u8>)]| {
        let blur = |(key, value): &(Vec<u8>, Vec<u8>)| {
            if b"lp".contains(&key[0]) {
                (key[..6].to_vec(), vec![0; value.len()])
            } else {
                (key.clone(), value.clone())
            }
        };
        rows.iter().map(blur).collect::<Vec<_>>()
    };
    assert_eq!(exact(&rows), exact(&golden));

    let old = Arc::new(Memory::default());
    old.write(0, golden.into_iter().map(|(key, value)| (key, Some(value))).collect()).await.unwrap();
    let records = Records::new(old);
    let ann = records.profile(PlayerId([1; 15])).await.unwrap().unwrap();
    assert_eq!((&*ann.player.name, ann.against_players.wins, ann.against_players.losses), ("Ann", 10, 10));
    let leaders = records.leaders(Ruleset::Classic, None, 9, 1_800_000_001_000_000).await.unwrap().ranked;
    assert_eq!((leaders.len(), leaders[0].1.rating), (2, ann.rating(Ruleset::Classic)));
    assert!(
        (1500.0..1550.0).contains(&leaders[0].1.rating.value) && (70.0..110.0).contains(&leaders[0].1.rating.deviation)
    );
    assert_eq!(records.game(MatchId([1; 22])).await.unwrap().unwrap().sequence(), 7);
    assert_eq!(records.history(PlayerId([2; 15]), (u64::MAX, MatchId([0; 22])), 9).await.unwrap().len(), 1);
    assert_eq!(records.settled(3).await.unwrap(), 20);
}

fn folder_of_format_1() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let [journal, records] =
        ["journal.db", "records.db"].map(|name| Connection::open(folder.path().join(name)).unwrap());
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE batches (id INTEGER PRIMARY KEY, batch BLOB NOT NULL) STRICT";
    journal.execute_batch(schema).unwrap();
    journal.execute("INSERT INTO batches VALUES (1, ?)", [unhex(BATCH)]).unwrap();
    let schema = "PRAGMA journal_mode = WAL;
        CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB NOT NULL) STRICT, WITHOUT ROWID;
        CREATE TABLE revision AS SELECT 4 AS latest";
    records.execute_batch(schema).unwrap();
    for row in golden_records() {
        records.execute("INSERT INTO records VALUES (?, ?)", row).unwrap();
    }
    std::fs::write(folder.path().join("FORMAT"), "rps store, format 1\n").unwrap();
    folder
}

#[tokio::test]
async fn a_folder_of_format_1_is_copied_as_it_is_and_upgraded_when_served() {
    let folder = folder_of_format_1();
    let (location, marker) = (Location::Folder(folder.path().into()), folder.path().join("FORMAT"));
    let is_whole = async |store: &dyn Store, epoch| {
        let lease = store.acquire(0, epoch, "self").await.unwrap().unwrap();
        assert_eq!(store.load(lease).await.unwrap(), [(1, unhex(BATCH))]);
        assert_eq!(store.scan_back(vec![]..vec![255], 999).await.unwrap(), golden_records());
    };
    let epoch = async |store: &dyn Store| store.directory().await.unwrap().journals[0].epoch;

    let copy = Memory::default();
    store::copy(&*location.open(Access::Read).await.unwrap(), &copy, |_| ()).await.unwrap();
    is_whole(&copy, epoch(&copy).await).await;
    assert_eq!(std::fs::read_to_string(&marker).unwrap(), "rps store, format 1\n");

    // These records have no secret, so a server refuses them.
    assert!(store::secret(&*location.open(Access::Write).await.unwrap(), &mut rand::rng()).await.is_err());
    assert_eq!(std::fs::read_to_string(&marker).unwrap(), "rps store, format 1\n");

    // The second time, as after a crash between the upgrade's two steps.
    for revision in [4, 5] {
        std::fs::write(&marker, "rps store, format 1\n").unwrap();
        let store = location.open(Access::Write).await.unwrap();
        assert!(store.write(revision, vec![(b"absent".into(), None)]).await.unwrap());
        is_whole(&*store, epoch(&*store).await).await;
        assert_eq!(std::fs::read_to_string(&marker).unwrap(), "rps store, format 2\n");
    }
}

#[tokio::test]
async fn the_log_of_format_2_is_written_and_read_as_it_always_was() {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::Folder(folder.path().into());
    let changes = vec![(b"a".into(), Some(b"xy".into())), (b"b".into(), None)];
    assert!(location.open(Access::Write).await.unwrap().write(0, changes).await.unwrap());

    let records = Connection::open(folder.path().join("records.db")).unwrap();
    let logged: (u32, Vec<u8>) = records.query_row("SELECT * FROM recent", [], |row| row.try_into()).unwrap();
    assert_eq!(logged, (1, unhex("0102016101027879016200c287e5c7")));
    let read = location.open(Access::Write).await.unwrap().get(vec![b"a".into()]).await.unwrap();
    assert_eq!(read, [Some(b"xy".into())]);

    records.execute("UPDATE recent SET changes = unhex(replace(hex(changes), '7879', '7878'))", []).unwrap();
    assert!(matches!(location.open(Access::Write).await, Err(Error::Damaged(_))));
    records.execute("DROP TABLE recent", []).unwrap();
    assert!(matches!(location.open(Access::Read).await, Err(Error::Damaged(_))));
}

/// Tokens and player ids are as lasting as the store whose secret makes them.
#[tokio::test]
async fn tokens_and_ids_stay_valid() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "s".repeat(32)).unwrap();
    let logins = rps::auth::LoginOptions { jwt_secret_file: Some(secret.path().into()), ..Default::default() }
        .load()
        .await
        .unwrap();
    let auth = rps::auth::Auth::new(&[7; 32], Default::default(), logins);
    let claims = serde_json::json!({ "iss": "us", "sub": "ann", "name": "Ann", "exp": 99_999_999_999_u64 });
    let jwt = jsonwebtoken::encode(
        &Default::default(),
        &claims,
        &jsonwebtoken::EncodingKey::from_secret(&[b's'; 32]).unwrap(),
    )
    .unwrap();
    for (token, id) in [
        ("guest_gGtJ0gBhGDDTZBpo-UppQW5u4vFW7dphsGUYzehaFx6ZRlt3viY", "g1nmkmg0c4c31mv439mfjjk9"),
        (&jwt, "n0whnx43pd4xrqqd30wxerwh"),
    ] {
        let player = auth.identify(format!("bearer  {token} ").as_bytes()).await.unwrap().player;
        assert_eq!((&*player.name, &*player.id.to_string()), ("Ann", id));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_batch_is_refused(place in any::<prop::sample::Index>(), flip in 1..=255_u8, cut in any::<bool>()) {
        let mut bytes = unhex(BATCH);
        let place = place.index(bytes.len());
        if cut { bytes.truncate(place) } else { bytes[place] ^= flip }
        prop_assert!(Replay::default().read(1, &bytes).is_err());
    }

    #[test]
    fn whatever_passes_the_checksum_is_refused_or_can_be_shown(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut bytes = unhex(BATCH);
        bytes.truncate(bytes.len() - 4);
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let mut replay = Replay::default();
        if replay.read(1, &bytes).is_ok() {
            for game in replay.live() {
                prop_assert!(game.view(None, Duration::ZERO).events_after(0).count() as u32 <= game.sequence());
            }
        }
    }

    #[test]
    fn page_tokens_come_back_whole_or_not_at_all(live: bool, time: u64, id: [u8; 22], place: prop::sample::Index, noise in ".{1,9}") {
        let token = PageToken::Matches { live, time, id: MatchId(id) };
        let mut text = token.encode();
        prop_assert_eq!(PageToken::decode(&text), Ok(Some(token)));
        text.insert_str(place.index(text.len()), &noise);
        prop_assert!(PageToken::decode(&text).is_err() || PageToken::decode(&text) == Ok(Some(token)));
    }
}
