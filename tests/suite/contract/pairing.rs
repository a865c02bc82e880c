use futures_util::future::join_all;
use rps::proto::{self as pb, join_request::Opponent};

use crate::rig::*;
use crate::until;

#[tokio::test]
async fn a_player_who_queues_twice_never_meets_themselves() {
    let service = Service::start();
    let ann = service.guest().await;
    let mut first = ann.join(quick(first_to(1))).await.unwrap();
    until!(first, Waiting);
    let mut second = service.again(&ann).join(quick(pb::Settings::default())).await.unwrap();
    assert_eq!(refusal(first.finish().await), Replaced);

    let bob = service.guest().await;
    let _bobs = bob.join(quick(first_to(1))).await.unwrap();
    let started = until!(second, MatchStarted);
    let mut seated = [started.one.unwrap().id, started.two.unwrap().id];
    seated.sort_by_key(|id| *id != ann.id);
    assert_eq!(seated, [ann.id, bob.id]);
}

#[tokio::test]
async fn only_the_same_settings_are_paired() {
    let service = Service::start();
    let mut waiting = Vec::new();
    for request in [quick(first_to(3)), quick(committing(first_to(3))), quick(first_to(4)), rated()] {
        waiting.push(service.guest().await.join(request).await.unwrap());
        until!(waiting.last_mut().unwrap(), Waiting);
    }
    let spelled_out =
        pb::Settings { ruleset: 1, first_to: 4, max_rounds: 10_000, move_time: seconds(60.0), sealing: 1 };
    let mut events = service.guest().await.join(quick(spelled_out)).await.unwrap();
    let started = until!(events, MatchStarted);
    assert_eq!((started.settings, started.match_id), (Some(spelled_out), until!(waiting[2], MatchStarted).match_id));
}

#[tokio::test]
async fn a_killed_waiter_leaves_no_ticket() {
    use std::io::BufRead;
    let server = Server::start(&["--metrics-listen", "127.0.0.1:0"]);
    let home = tempfile::tempdir().unwrap();
    let mut waiter = crate::terminal::game(&["--server", server.address(), "--quick"], home.path()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(waiter.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Waiting")));
    assert_eq!(server.metric("rps_waiting_players").await, 1.0);
    waiter.kill().unwrap();
    waiter.wait().unwrap();
    eventually("the ticket is gone", async || (server.metric("rps_waiting_players").await == 0.0).then_some(())).await;
    let mut next = server.guest().await.join(quick(first_to(1))).await.unwrap();
    assert!(matches!(next.next().await.unwrap().kind, Some(Kind::Waiting(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_that_races_a_pairing_has_one_winner() {
    let service = Service::start();
    let races = (1..=60).map(async |race| {
        let (ann, bob) = (service.guest().await, service.guest().await);
        let (mut anns, mut bobs) = (ann.play().await.unwrap(), bob.play().await.unwrap());
        anns.join(quick(first_to(race)));
        until!(anns, Waiting);
        bobs.join(quick(first_to(race)));
        // In a cluster the two meet after a moment, so some races are run then.
        tokio::time::sleep(std::time::Duration::from_millis([0, 1, 195, 200, 205][race as usize % 5])).await;
        anns.resign();
        match anns.next().await.unwrap().kind.unwrap() {
            Kind::Rejected(rejected) => {
                assert_eq!((rejected.command, rejected.reason()), (1, Cancelled));
                until!(bobs, Waiting);
                assert_eq!(bob.list(true, 0).await.unwrap(), []);
            }
            Kind::MatchStarted(started) => {
                assert_eq!(until!(bobs, MatchStarted).match_id, started.match_id);
                let ends = [until!(anns, MatchEnded), until!(bobs, MatchEnded)];
                assert_eq!(ends.map(|end| end.outcome()), [pb::Outcome::Loss, pb::Outcome::Win]);
            }
            other => panic!("{other:?}"),
        }
    });
    join_all(races).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_race_for_an_invitation_and_one_gets_it() {
    let service = Service::start();
    let host = service.guest().await;
    let mut hosts = host.join(invite(first_to(1))).await.unwrap();
    let code = until!(hosts, Waiting).invite_code;
    assert_eq!(refusal(service.again(&host).join(accept(&code)).await), OwnInvite);

    let guests = join_all((0..50).map(|_| service.guest())).await;
    let typed = format!(" {}\n", code.to_lowercase().replace('-', " "));
    let answers = join_all(guests.iter().map(async |guest| (guest, guest.join(accept(&typed)).await))).await;
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|(_, answer)| answer.is_ok());
    assert_eq!(won.len(), 1);
    assert!(lost.into_iter().all(|(_, answer)| refusal(answer) == NotFound));
    let started = until!(hosts, MatchStarted);
    assert_eq!((&started.two.unwrap().id, started.your_seat), (&won[0].0.id, pb::Seat::One.into()));

    let mut again = service.again(won[0].0).join(accept(&code)).await.unwrap();
    assert_eq!(until!(again, MatchStarted).match_id, started.match_id);
}

#[tokio::test]
async fn an_invitation_outlives_its_stream_and_shows_its_code_only_to_the_inviter() {
    let service = Service::start();
    let host = service.guest().await;
    let mut events = host.join(with_id("mine", invite(first_to(1)))).await.unwrap();
    let waiting = until!(events, Waiting);
    drop(events);
    let mut events = service.again(&host).join(with_id("mine", invite(first_to(1)))).await.unwrap();
    assert_eq!(until!(events, Waiting), waiting);
    assert_eq!(host.get(&waiting.match_id).await.unwrap().invite_code, waiting.invite_code);
    let public = service.guest().await.get(&waiting.match_id).await.unwrap();
    assert_eq!((public.state(), public.invite_code.as_str(), public.sequence), (pb::MatchState::Waiting, "", 0));
    assert_eq!(refusal(host.throw(&waiting.match_id, 1, Rock).await), TooEarly);
}

#[tokio::test]
async fn a_request_id_resumes_its_wait_and_then_its_match() {
    let service = Service::start();
    let (ann, request) = (service.guest().await, with_id("once", quick(first_to(2))));
    let mut first = ann.join(request.clone()).await.unwrap();
    let mut second = service.again(&ann).join(request.clone()).await.unwrap();
    assert_eq!(refusal(first.finish().await), Replaced);
    let _bobs = service.guest().await.join(quick(first_to(2))).await.unwrap();
    let id = until!(second, MatchStarted).match_id;

    for _ in 0..3 {
        let mut retried = service.again(&ann).join(request.clone()).await.unwrap();
        assert_eq!((until!(retried, MatchStarted).match_id, retried.sequences()), (id.clone(), vec![1]));
    }
    assert_eq!(ann.list(true, 0).await.unwrap().len(), 1);
    assert_eq!(refusal(Player::anonymous(service.client()).join(request).await), BadToken);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_request_id_sent_many_times_at_once_makes_one_match() {
    let service = Service::start();
    let ann = service.guest().await;
    join_all((0..12).map(async |_| service.again(&ann).join(with_id("once", computer(first_to(9)))).await)).await;
    assert_eq!(ann.list(true, 0).await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_computer_steps_in_unrated_with_the_queues_settings() {
    let service = Service::start();
    let impatient = Opponent::Quick(pb::QuickMatch { rated: true, computer_after: seconds(0.6) });
    let mut events = service.guest().await.join(request(None, impatient)).await.unwrap();
    until!(events, Waiting);
    let started = until!(events, MatchStarted);
    let settings = started.settings.unwrap();
    assert_eq!((started.rated, settings.first_to, settings.move_time), (false, 3, seconds(60.0)));
    assert_eq!(started.two.map(|two| (two.computer, two.id)), Some((true, String::new())));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rematch_asked_from_both_sides_at_once_makes_one_match() {
    let service = Service::start();
    let duel = service.duel(first_to(1)).await;
    assert_eq!(refusal(duel.two.join(rematch(&duel.id)).await), TooEarly);
    let mut id = duel.id.clone();
    for _ in 0..10 {
        duel.one.resign(&id).await.unwrap();
        let (two, one) = tokio::join!(duel.two.join(rematch(&id)), duel.one.join(rematch(&id)));
        let (mut one, mut two) = (one.unwrap(), two.unwrap());
        let (first, second) = (until!(one, MatchStarted), until!(two, MatchStarted));
        assert_eq!((&first.match_id, first.your_seat, second.your_seat), (&second.match_id, 1, 2));
        assert_eq!(duel.one.list(true, 0).await.unwrap().len(), 1);
        let mut repeated = service.again(&duel.two).join(rematch(&id)).await.unwrap();
        id = until!(repeated, MatchStarted).match_id;
        assert_eq!(id, first.match_id);
    }
    assert_eq!(refusal(service.guest().await.join(rematch(&duel.id)).await), NotAllowed);
}

#[tokio::test]
async fn a_rematch_offer_shows_while_its_stream_lives() {
    let service = Service::start();
    let duel = service.duel(first_to(1)).await;
    duel.round(1, Rock, Paper).await;
    let offer = duel.two.join(rematch(&duel.id)).await.unwrap();
    assert_eq!(duel.one.get(&duel.id).await.unwrap().rematch_offered_by(), pb::Seat::Two);
    drop(offer);
    eventually("the offer is gone", async || duel.one.get(&duel.id).await.ok().filter(|it| it.rematch_offered_by == 0))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_rematch_that_nobody_answers_ends_after_a_minute() {
    let client = rps::client::Client::new(rps::server::in_memory().await.unwrap());
    let duel = Duel::start(Player::guest(client.clone(), "").await, Player::guest(client, "").await, first_to(1)).await;
    duel.round(1, Rock, Paper).await;
    let asked = tokio::time::Instant::now();
    assert_eq!(refusal(duel.one.join(rematch(&duel.id)).await.unwrap().finish().await), NoRematch);
    assert_eq!(asked.elapsed().as_secs(), 60);
}
