use rps::proto::{self as pb, command};

use crate::rig::*;
use crate::until;

fn kinds(events: &Events) -> String {
    let names = events.seen.iter().map(|event| format!("{:?}", event.kind.as_ref().unwrap()));
    names.map(|name| name.split('(').next().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn two_half_closed_streams_without_tokens_play_a_match() {
    let service = Service::start();
    let mut streams = Vec::new();
    for gesture in [Rock, Paper] {
        let mut events = Player::anonymous(service.client()).play().await.unwrap();
        events.join(Default::default()).throw(1, gesture);
        events.commands = None;
        until!(events, Guest);
        streams.push(events);
    }
    for (events, outcome) in streams.iter_mut().zip([pb::Outcome::Loss, pb::Outcome::Win]) {
        assert_eq!(until!(events, MatchEnded).outcome(), outcome);
        assert_eq!(events.next().await, None);
    }
    assert_eq!(
        kinds(&streams[0]),
        "Guest Waiting MatchStarted RoundOpened MoveSealed MoveSealed RoundResolved MatchEnded"
    );
}

#[tokio::test]
async fn a_half_closed_stream_ends_when_it_owes_a_move_or_with_its_last_refusal() {
    let service = Service::start();
    let duel = service.duel(first_to(1)).await;
    let mut events = service.again(&duel.one).play().await.unwrap();
    events
        .send(command::Kind::Watch(pb::WatchRequest { match_id: duel.id.clone(), after_sequence: Some(2) }))
        .throw(1, Rock);
    events.commands = None;
    until!(events, MoveSealed);
    duel.two.throw(&duel.id, 1, Rock).await.unwrap();
    events.finish().await.unwrap();
    assert!(kinds(&events).ends_with("RoundResolved RoundOpened"));

    let mut events = Player::anonymous(service.client()).play().await.unwrap();
    events.join(quick(first_to(1001))).join(accept("AAAAA-AAAAA"));
    events.commands = None;
    assert_eq!((refusal(events.finish().await), kinds(&events)), (NotFound, "Rejected Rejected".into()));
}

#[tokio::test]
async fn one_move_is_held_for_round_one() {
    let service = Service::start();
    for request in [quick(first_to(1)), invite(first_to(1))] {
        let mut events = service.guest().await.play().await.unwrap();
        events
            .join(request.clone())
            .throw(2, Rock)
            .throw(1, Spock)
            .throw(1, Rock)
            .throw(1, Rock)
            .throw(1, Paper)
            .join(rated());
        let code = until!(events, Waiting).invite_code;
        for expected in [(2, TooEarly), (3, InvalidRequest), (6, AlreadyMoved), (7, StreamBusy)] {
            let rejected = until!(events, Rejected);
            assert_eq!((rejected.command, rejected.reason()), expected);
        }
        let other = service.guest().await.play().await.unwrap();
        other.join(if code.is_empty() { request } else { accept(&code) }).throw(1, Scissors);
        assert_eq!(until!(events, MatchEnded).outcome(), pb::Outcome::Win);
    }
}

#[tokio::test]
async fn one_play_stream_goes_from_match_to_match_in_order() {
    let service = Service::start();
    let (player, mut codes) = (service.guest().await, Vec::new());
    for _ in 0..3 {
        let mut hosts = service.guest().await.join(invite(first_to(1))).await.unwrap();
        codes.push(until!(hosts, Waiting).invite_code);
    }
    let mut events = player.play().await.unwrap();
    for code in &codes {
        events.join(accept(code)).join(rated()).resign().throw(1, Rock);
    }
    events.commands = None;
    events.finish().await.unwrap();
    assert_eq!(events.sequences(), [1, 2, 3].repeat(3));
    let rejections = events.seen.iter().filter_map(|event| match &event.kind {
        Some(Kind::Rejected(rejected)) => Some((rejected.command % 4, rejected.reason())),
        _ => None,
    });
    assert_eq!(rejections.collect::<Vec<_>>(), [(2, StreamBusy), (0, MatchOver)].repeat(3));
}

#[tokio::test]
async fn closing_an_old_stream_does_not_disturb_the_new_one() {
    let service = Service::start();
    let Duel { id, one, two, events: [old, _others] } = service.duel(first_to(1)).await;
    let mut new = service.again(&one).watch(&id, None).await.unwrap();
    assert_eq!(until!(new, Snapshot).sequence, 2);
    drop(old);
    one.throw(&id, 1, Paper).await.unwrap();
    two.throw(&id, 1, Rock).await.unwrap();
    new.finish().await.unwrap();
    assert_eq!(new.sequences(), [3, 4, 5, 6]);
}

#[tokio::test]
async fn watch_from_any_sequence_has_no_gap_and_no_repeat() {
    let service = Service::start();
    let duel = service.duel(first_to(30)).await;
    for round in 1..30 {
        duel.round(round, Paper, Rock).await;
    }
    let (reached, spectator) = (duel.one.get(&duel.id).await.unwrap().sequence, Player::anonymous(service.client()));
    assert_eq!(refusal(spectator.watch(&duel.id, Some(reached + 1)).await), InvalidRequest);
    let mut live = Vec::new();
    for after in 0..=reached {
        let mut events = spectator.watch(&duel.id, Some(after)).await.unwrap();
        assert_eq!(until!(events, Heartbeat).open_round.unwrap().number, 30);
        assert!(events.sequences().into_iter().eq(after + 1..=reached));
        live.push(events);
    }
    duel.round(30, Paper, Rock).await;
    duel.one.profile_after(1).await;
    let last = reached + 4;
    for (after, events) in (0..).zip(&mut live) {
        events.finish().await.unwrap();
        assert!(events.sequences().into_iter().eq(after + 1..=last));
    }
    for after in 0..=last {
        let mut archived = spectator.watch(&duel.id, Some(after)).await.unwrap();
        archived.finish().await.unwrap();
        assert!(archived.seen.iter().map(|event| event.sequence).eq(after + 1..=last));
    }
}

#[tokio::test]
async fn a_match_shows_its_latest_hundred_rounds() {
    let service = Service::start();
    let player = service.guest().await;
    let mut events = player.play().await.unwrap();
    events.join(computer(pb::Settings { max_rounds: 130, ..first_to(1000) }));
    (1..=130).for_each(|round| _ = events.throw(round, Rock));
    let id = until!(events, MatchStarted).match_id;
    until!(events, MatchEnded);
    assert!(player.get(&id).await.unwrap().rounds.iter().map(|round| round.number).eq(31..=130));
}

#[tokio::test(start_paused = true)]
async fn silence_brings_heartbeats_and_ends_a_stream_with_no_match() {
    let player = Player::guest(rps::client::Client::new(rps::server::in_memory().await.unwrap()), "").await;
    let start = tokio::time::Instant::now();
    let mut playing = player.join(computer(first_to(1))).await.unwrap();
    for beat in 1..=3 {
        let left = until!(playing, Heartbeat).open_round.unwrap().time_left;
        assert_eq!((start.elapsed().as_secs(), left), (15 * beat, seconds(600.0 - 15.0 * beat as f64)));
    }
    let (mut idle, start) = (player.play().await.unwrap(), tokio::time::Instant::now());
    assert_eq!((refusal(idle.finish().await), start.elapsed().as_secs(), idle.seen.len()), (Limit, 30 * 60, 119));
}
