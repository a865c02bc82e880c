use pb::Outcome::{Loss, Tie, Unspecified, Win};
use rps::proto::{self as pb, join_request::Opponent, match_result::Reason};

use crate::rig::*;
use crate::until;

/// One `match_ended` closes the stream, and GetMatch says the same before and after settling.
async fn ends(player: &Player, id: &str, events: &mut Events, reason: Reason, outcome: pb::Outcome) {
    let end = until!(events, MatchEnded);
    assert_eq!((end.reason(), end.outcome(), events.next().await), (reason, outcome, None));
    let fresh = player.get(id).await.unwrap();
    assert_eq!((fresh.result, fresh.state(), &fresh.open_round), (Some(end), pb::MatchState::Ended, &None));
    assert_eq!(Some(&fresh.sequence), events.sequences().last());
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    assert_eq!(player.get(id).await.unwrap(), fresh);
}

async fn both(mut duel: Duel, reason: Reason, [one, two]: [pb::Outcome; 2]) -> Duel {
    let [first, second] = &mut duel.events;
    tokio::join!(ends(&duel.one, &duel.id, first, reason, one), ends(&duel.two, &duel.id, second, reason, two));
    duel
}

#[tokio::test]
async fn by_score_and_by_the_round_limit() {
    let service = Service::start();
    let play = async |max_rounds, rounds: &[(pb::Gesture, pb::Gesture)]| {
        let duel = service.duel(pb::Settings { max_rounds, ..first_to(2) }).await;
        for (round, (one, two)) in (1..).zip(rounds) {
            duel.round(round, *one, *two).await;
        }
        duel
    };
    let (won, ..) = tokio::join!(
        both(play(3, &[(Rock, Scissors), (Rock, Rock), (Paper, Rock)]).await, Reason::Score, [Win, Loss]),
        both(play(2, &[(Rock, Rock), (Rock, Paper)]).await, Reason::RoundLimit, [Loss, Win]),
        both(play(2, &[(Paper, Rock), (Rock, Paper)]).await, Reason::RoundLimit, [Tie, Tie]),
    );
    assert_eq!(refusal(won.two.resign(&won.id).await), MatchOver);
}

#[tokio::test]
async fn by_resignation_which_is_safe_to_retry() {
    let service = Service::start();
    let duel = service.duel(first_to(1)).await;
    let result = duel.two.resign(&duel.id).await.unwrap();
    let duel = both(duel, Reason::Resignation, [Win, Loss]).await;
    assert_eq!(duel.two.resign(&duel.id).await.unwrap(), result);
    assert_eq!(refusal(duel.one.resign(&duel.id).await), MatchOver);
}

#[tokio::test]
async fn by_the_clock() {
    let service = Service::start();
    let stall = async |tie_first: bool, one_moves: bool| {
        let duel = service.duel(pb::Settings { move_time: seconds(3.0), ..first_to(1) }).await;
        if tie_first {
            duel.round(1, Rock, Rock).await;
        }
        if one_moves {
            duel.one.throw(&duel.id, 1 + u32::from(tie_first), Rock).await.unwrap();
        }
        duel
    };
    let (.., aborted) = tokio::join!(
        both(stall(true, true).await, Reason::Timeout, [Win, Loss]),
        both(stall(true, false).await, Reason::Timeout, [Tie, Tie]),
        both(stall(false, false).await, Reason::Aborted, [Unspecified; 2]),
        both(stall(false, true).await, Reason::Aborted, [Unspecified; 2]),
    );
    assert_eq!(aborted.one.profile("").await.unwrap().against_players, Some(pb::Tally::default()));
}

#[tokio::test(start_paused = true)]
async fn a_rated_player_who_never_moves_loses() {
    let client = rps::client::Client::new(rps::server::in_memory().await.unwrap());
    let (ann, bob) = (Player::guest(client.clone(), "").await, Player::guest(client, "").await);
    let (mut anns, _bobs) = (ann.join(rated()).await.unwrap(), bob.join(rated()).await.unwrap());
    let id = until!(anns, MatchStarted).match_id;
    ann.throw(&id, 1, Rock).await.unwrap();
    ends(&ann, &id, &mut anns, Reason::Timeout, Win).await;
}

#[tokio::test]
async fn an_invitation_expires_or_is_withdrawn() {
    let service = Service::start();
    for withdrawn in [false, true] {
        let (host, valid_for) = (service.guest().await, seconds(if withdrawn { 600.0 } else { 1.0 }));
        let mut events = host.join(request(None, Opponent::Invite(pb::Invite { valid_for }))).await.unwrap();
        let waiting = until!(events, Waiting);
        if withdrawn {
            host.resign(&waiting.match_id).await.unwrap();
        }
        ends(&host, &waiting.match_id, &mut events, Reason::Aborted, Unspecified).await;
        assert_eq!((events.sequences(), host.resign(&waiting.match_id).await.is_ok()), (vec![1], withdrawn));
        assert_eq!(refusal(service.guest().await.join(accept(&waiting.invite_code)).await), NotFound);
        assert_eq!(refusal(host.join(rematch(&waiting.match_id)).await), InvalidRequest);
    }
}
