use rps::proto as pb;

use crate::rig::*;
use crate::until;

pub async fn rated_win(winner: &Player, loser: &Player) {
    let (first, second) = tokio::join!(winner.join(rated()), loser.join(rated()));
    let (mut events, _other) = (first.unwrap(), second.unwrap());
    let started = until!(events, MatchStarted);
    assert!(started.rated);
    loser.resign(&started.match_id).await.unwrap();
}

#[tokio::test]
async fn every_match_is_in_exactly_one_list_in_order() {
    let service = Service::start();
    let (player, mut ids) = (service.guest().await, Vec::new());
    for _ in 0..12 {
        let mut events = service.again(&player).join(computer(first_to(9))).await.unwrap();
        ids.insert(0, until!(events, MatchStarted).match_id);
        player.throw(&ids[0], 1, Rock).await.unwrap();
    }
    let listed = async |live| player.list(live, 5).await.unwrap().into_iter().map(|it| it.id).collect::<Vec<_>>();
    let mut ended = Vec::new();
    for turn in 0..12 {
        assert_eq!((listed(true).await, listed(false).await), (ids.clone(), ended.clone()));
        ended.insert(0, ids.remove(turn * 7 % ids.len()));
        player.resign(&ended[0]).await.unwrap();
        // From here on, some are in the records and some in memory.
        if turn == 5 {
            player.profile_after(6).await;
        }
    }
    let profile = player.profile_after(12).await;
    assert_eq!((profile.against_computer.unwrap().losses, profile.against_players), (12, Some(pb::Tally::default())));
    assert!(
        player
            .list(false, 999)
            .await
            .unwrap()
            .iter()
            .all(|it| it.rounds.is_empty() && it.score != Some(pb::Score::default()))
    );
    assert_eq!(listed(false).await, ended);

    let page = async |live, page_token: &str| {
        let request = pb::ListMatchesRequest { live, page_size: 1, page_token: page_token.into() };
        player.client.game().list_matches(player.client.signed(request)).await
    };
    let token = page(false, "").await.unwrap().into_inner().next_page_token;
    assert_eq!([refusal(page(true, &token).await), refusal(page(false, &token[1..]).await)], [InvalidRequest; 2]);
    assert_eq!(refusal(Player::anonymous(service.client()).list(false, 0).await), BadToken);
}

#[tokio::test]
async fn a_guest_has_a_public_profile() {
    let service = Service::start();
    let (ann, anybody) = (Player::guest(service.client(), "Ann").await, Player::anonymous(service.client()));
    let profile = eventually("it shows", async || anybody.profile(&ann.id).await.ok()).await;
    assert_eq!(profile, ann.profile("").await.unwrap());
    assert_eq!(
        [refusal(anybody.profile("").await), refusal(anybody.profile(&"0".repeat(24)).await)],
        [BadToken, NotFound]
    );
}

#[tokio::test]
async fn rated_matches_move_ratings_and_settled_players_lead() {
    let service = Service::start();
    let (ann, bob) = (service.guest().await, service.guest().await);
    let leaders = async |page_token: String| {
        let request = pb::ListLeadersRequest { page_size: 1, page_token, ..Default::default() };
        service.client().players().list_leaders(request).await.unwrap().into_inner()
    };
    rated_win(&ann, &bob).await;
    let [won, lost] = [ann.profile_after(1).await.ratings[0], bob.profile_after(1).await.ratings[0]];
    assert_eq!((won.value.round(), lost.value.round(), won.provisional), (1662.0, 1338.0, true));
    assert_eq!(leaders(String::new()).await.leaders, []);

    for _ in 0..12 {
        rated_win(&bob, &ann).await;
        rated_win(&ann, &bob).await;
    }
    let rating = ann.profile_after(25).await.ratings[0];
    assert!(rating.deviation < 110.0 && !rating.provisional);
    let first = leaders(String::new()).await;
    let second = leaders(first.next_page_token).await;
    let ranked = [&first.leaders[0], &second.leaders[0]].map(|leader| (leader.rank, leader.player.clone().unwrap().id));
    assert_eq!((ranked, second.next_page_token), ([(1, ann.id), (2, bob.id)], String::new()));
}
