use std::time::Duration;

use futures_util::future::join_all;
use rps::client::audit::Audit;
use rps::proto::{self as pb, match_result::Reason, submit_move_request::Kind as Sent};

use crate::rig::*;
use crate::until;

#[tokio::test(flavor = "multi_thread")]
async fn simultaneous_moves_both_count_and_resolve_once() {
    let service = Service::start();
    let mut duel = service.duel(first_to(50)).await;
    for round in 1..=50 {
        let (one, two) = tokio::join!(duel.one.throw(&duel.id, round, Paper), duel.two.throw(&duel.id, round, Rock));
        assert_eq!([one, two].into_iter().filter_map(|answer| answer.unwrap().resolved).count(), 1);
    }
    for events in &mut duel.events {
        events.finish().await.unwrap();
        let mut audit = Audit::default();
        events.seen.iter().for_each(|event| _ = audit.check(event).unwrap());
        assert_eq!((audit.ended, audit.score.one, audit.sequence), (true, 50, 1 + 50 * 4 + 1));
    }
}

#[tokio::test]
async fn a_move_retried_after_a_tie_leaves_the_next_round_untouched() {
    let service = Service::start();
    let Duel { id, one, two, .. } = &service.duel(first_to(1)).await;
    one.throw(id, 1, Rock).await.unwrap();
    assert_eq!(refusal(one.throw(id, 1, Paper).await), AlreadyMoved);
    assert_eq!(refusal(one.throw(id, 2, Paper).await), TooEarly);
    two.throw(id, 1, Rock).await.unwrap();

    let retried = one.throw(id, 1, Rock).await.unwrap();
    let open = retried.open_round.unwrap();
    assert_eq!(
        (retried.resolved.unwrap().outcome(), open.number, open.one.unwrap().sealed),
        (pb::Outcome::Tie, 2, false)
    );
    assert_eq!(refusal(one.throw(id, 1, Paper).await), AlreadyMoved);

    one.throw(id, 2, Paper).await.unwrap();
    two.throw(id, 2, Rock).await.unwrap();
    one.profile_after(1).await;
    let from_the_archive = one.throw(id, 2, Paper).await.unwrap();
    assert_eq!((from_the_archive.result.unwrap().outcome(), from_the_archive.open_round), (pb::Outcome::Win, None));
    assert_eq!(refusal(one.throw(id, 3, Paper).await), MatchOver);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_at_the_deadline_counts_or_forfeits_never_both() {
    let service = Service::start();
    let races = (0..40).map(async |race| {
        let mut duel = service.duel(hurried(first_to(1))).await;
        // On a slow machine even the first round may run out, and then there is no race to judge.
        for player in [&duel.one, &duel.two] {
            player.throw(&duel.id, 1, Rock).await.ok()?;
        }
        let open = duel.one.throw(&duel.id, 2, Rock).await.ok()?.open_round?;
        let left = Duration::try_from(open.time_left.unwrap()).unwrap();
        tokio::time::sleep((left + Duration::from_millis(race)).saturating_sub(Duration::from_millis(25))).await;
        let answer = duel.two.throw(&duel.id, 2, Paper).await;
        let end = until!(duel.events[1], MatchEnded);
        let expected =
            if answer.is_ok() { (Reason::Score, pb::Outcome::Win) } else { (Reason::Timeout, pb::Outcome::Loss) };
        assert_eq!((end.reason(), end.outcome()), expected);
        assert!(answer.is_ok() || refusal(answer) == MatchOver);
        Some(())
    });
    assert!(join_all(races).await.into_iter().flatten().count() > 0);
}

#[tokio::test]
async fn commitments_then_reveals_play_a_round() {
    let service = Service::start();
    let Duel { id, one, two, events: [events, _] } = &mut service.duel(committing(first_to(1))).await;
    let [(commit_one, reveal_one), (commit_two, reveal_two)] =
        [sealed(id, 1, pb::Seat::One, Rock, 1), sealed(id, 1, pb::Seat::Two, Paper, 2)];
    assert_eq!(refusal(one.throw(id, 1, Rock).await), InvalidRequest);
    one.submit(id, 1, commit_one.clone()).await.unwrap();
    assert_eq!(refusal(one.submit(id, 1, reveal_one.clone()).await), TooEarly);
    two.submit(id, 1, commit_two).await.unwrap();
    until!(events, RevealOpened);

    assert_eq!(refusal(one.submit(id, 1, sealed(id, 1, pb::Seat::One, Scissors, 1).1).await), BadReveal);
    let open = one.submit(id, 1, reveal_one.clone()).await.unwrap().open_round.unwrap();
    assert_eq!((open.your_gesture(), open.one.unwrap().revealed, open.two.unwrap().revealed), (Rock, true, false));
    let round = two.submit(id, 1, reveal_two).await.unwrap().resolved.unwrap();
    assert_eq!(
        (round.outcome(), Sent::Commitment(round.one.unwrap().commitment)),
        (pb::Outcome::Win, commit_one.clone())
    );
    for repeated in [commit_one, reveal_one] {
        assert!(one.submit(id, 1, repeated).await.unwrap().result.is_some());
    }
}

#[tokio::test]
async fn a_copied_commitment_gains_nothing_and_a_withheld_reveal_loses() {
    let service = Service::start();
    let settings = pb::Settings { move_time: seconds(3.0), ..committing(first_to(1)) };
    let Duel { id, one, two, events: [_, events] } = &mut service.duel(settings).await;
    let (commitment, reveal) = sealed(id, 1, pb::Seat::One, Rock, 1);
    one.submit(id, 1, commitment).await.unwrap();
    two.submit(id, 1, Sent::Commitment(until!(events, MoveSealed).commitment)).await.unwrap();
    one.submit(id, 1, reveal.clone()).await.unwrap();
    assert_eq!(refusal(two.submit(id, 1, reveal).await), BadReveal);
    let end = until!(events, MatchEnded);
    assert_eq!((end.reason(), end.winner()), (Reason::Timeout, pb::Seat::One));
}

#[tokio::test]
async fn the_random_computer_commits_first_and_draws_evenly() {
    let service = Service::start();
    let mut events = service.guest().await.play().await.unwrap();
    events.join(computer(pb::Settings {
        ruleset: pb::Ruleset::LizardSpock.into(),
        max_rounds: 1000,
        ..first_to(1000)
    }));
    let id = until!(events, MatchStarted).match_id;
    let mut drawn = [0; 5];
    for round in 1..=1000 {
        let promised = until!(events, RoundOpened).computer_commitment;
        events.throw(round, Lizard);
        let hand = until!(events, RoundResolved).two.unwrap();
        let text = format!("rps.v1|{id}|{round}|SEAT_TWO|{}|{}", hand.gesture().as_str_name(), hand.salt);
        assert_eq!(promised, data_encoding::HEXLOWER.encode(&<sha2::Sha256 as sha2::Digest>::digest(text)));
        drawn[hand.gesture as usize - 1] += 1;
    }
    // Six standard deviations.
    assert!(drawn.iter().all(|count| (124..=276).contains(count)), "{drawn:?}");
    assert_eq!(until!(events, MatchEnded).reason(), Reason::RoundLimit);
}

#[tokio::test]
async fn the_expert_learns_a_habit() {
    let service = Service::start();
    let mut events = service.guest().await.play().await.unwrap();
    events.join(expert(pb::Settings { max_rounds: 100, ..first_to(100) }));
    for (round, gesture) in (1..=100).zip([Rock, Rock, Scissors].into_iter().cycle()) {
        events.throw(round, gesture);
    }
    assert!(until!(events, MatchEnded).score.unwrap().two >= 70);
}
