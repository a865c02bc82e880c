//! Past a limit the refusal names it, and other players do not notice.

use rps::proto as pb;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::rig::*;
use crate::until;

#[track_caller]
fn is_limit<T>(answer: Result<T, Status>, name: &str) -> Status {
    let status = answer.err().expect("it was not refused");
    assert!(status.code() == Code::ResourceExhausted && status.message().contains(name), "{status:?}");
    status
}

/// Repeats a call until a rate refuses it, which must not be before its burst is spent.
async fn exhaust<T>(name: &str, burst: usize, call: impl AsyncFn() -> Result<T, Status>) {
    for calls in (0..100_000).step_by(100) {
        let mut answers = futures_util::future::join_all((0..100).map(|_| call())).await.into_iter();
        if let Some(refused) =
            answers.find(|answer| answer.as_ref().is_err_and(|status| status.code() == Code::ResourceExhausted))
        {
            let wait = is_limit(refused, name).get_details_retry_info().unwrap().retry_delay;
            return assert!(calls + 100 >= burst && wait.is_some());
        }
    }
    panic!("{name} has no limit");
}

#[tokio::test]
async fn matches_and_spectators() {
    let server = Server::start(&["--max-matches", "3", "--max-matches-per-player", "2", "--max-spectators", "1"]);
    let mut duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    duel.one.join(with_id("again", computer(first_to(1)))).await.unwrap();
    is_limit(duel.one.join(rated()).await, "live matches per player (2)");
    let late = server.guest().await;
    let _waiting = late.join(with_id("wait", rated())).await.unwrap();
    duel.two.join(invite(first_to(1))).await.unwrap();
    late.join(with_id("wait", rated())).await.expect("a wait may be resumed");
    is_limit(late.join(computer(first_to(1))).await, "live matches per node (3)");

    let _watching = late.watch(&duel.id, None).await.unwrap();
    is_limit(late.watch(&duel.id, None).await, "spectators per match (1)");
    duel.one.watch(&duel.id, None).await.expect("a player may always come back");
    duel.one.join(with_id("again", computer(first_to(1)))).await.expect("and so may a retry");
    duel.round(1, Rock, Paper).await;
    until!(duel.events[0], MatchEnded);
    late.join(computer(first_to(1))).await.unwrap();
}

#[tokio::test]
async fn queues_streams_disk_and_history() {
    let server = Server::start(&["--max-streams", "35"]);
    let duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    let (player, mut streams) = (server.guest().await, Vec::new());
    for queue in 1..=32 {
        streams.push(player.join(quick(first_to(queue))).await.unwrap());
    }
    is_limit(player.join(quick(first_to(33))).await, "queues per player (32)");
    streams.push(player.play().await.unwrap());
    is_limit(player.play().await, "streams per node (35)");
    streams.push(duel.one.watch(&duel.id, None).await.expect("a player may always come back"));
    streams.push(duel.one.play().await.unwrap());
    is_limit(duel.one.play().await, "streams per node (35)");
    duel.two.watch(&duel.id, None).await.expect("whatever the other does");

    is_limit(Server::start(&["--min-free-disk-mib", "999999999999"]).guest().await.join(rated()).await, "free disk");
    is_limit(Server::start(&["--max-history-mib", "0"]).guest().await.join(rated()).await, "live history per node");
}

#[tokio::test]
async fn the_guests_of_one_address_cannot_fill_a_node() {
    let server = Server::start(&["--max-matches-per-address", "3", "--trusted-proxy", "127.0.0.1"]);
    let (ann, bob, late) = (server.guest().await, server.guest().await, server.guest().await);
    let mut anns = ann.join(with_id("again", rated())).await.unwrap();
    bob.join(rated()).await.unwrap();
    let id = until!(anns, MatchStarted).match_id;
    drop((anns, bob.join(invite(first_to(1))).await.unwrap()));
    is_limit(late.join(computer(first_to(1))).await, "guests' live matches per address (3)");
    ann.join(with_id("again", rated())).await.expect("a player may always come back");

    let mut from_elsewhere = late.client.signed(computer(first_to(1)));
    from_elsewhere.metadata_mut().insert("x-forwarded-for", "192.0.2.1".parse().unwrap());
    late.client.game().join(from_elsewhere).await.expect("others do not notice");
    ann.resign(&id).await.unwrap();
    for _ in 0..2 {
        late.join(computer(first_to(1))).await.unwrap();
    }
}

#[tokio::test]
async fn connections() {
    let server = Server::start(&["--max-connections", "2"]);
    let duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    is_limit(server.client().new_guest("").await, "connections (2)");
    duel.round(1, Rock, Paper).await;
    drop(duel);
    eventually("there is room", async || server.client().new_guest("").await.ok()).await;
}

#[tokio::test]
async fn sizes() {
    let server = Server::start(&[]);
    let player = server.guest().await;
    let status = player.get(&"x".repeat(17 << 10)).await.unwrap_err();
    assert!(status.message().contains("the limit is: 16384 bytes"), "{status:?}");
    let mut events = player.play().await.unwrap();
    events.join(accept(&"x".repeat(17 << 10)));
    is_limit(events.finish().await, "request size (16384 bytes)");
    assert_eq!(refusal(Player::with_token(&server.client(), &"x".repeat(30 << 10)).profile("").await), BadToken);
    let oversized = Player::with_token(&server.client(), &"x".repeat(33 << 10)).profile("").await;
    assert_eq!(rps::client::reason(&oversized.unwrap_err()), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn rates() {
    let server = Server::start(&[]);
    let duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    let (player, guesser) = (&duel.one, server.guest().await);
    let mut own = guesser.join(invite(first_to(1))).await.unwrap();
    let own_code = until!(own, Waiting).invite_code;
    let mut other = duel.two.join(invite(first_to(1))).await.unwrap();
    let taken = until!(other, Waiting).invite_code;
    guesser.join(accept(&taken)).await.unwrap();
    exhaust("wrong invite codes per address", 300, async || guesser.join(accept("AAAAA-AAAAA")).await).await;
    // The bar lasts only until the next guess is due, so it is renewed just before each try.
    eventually("a true code is refused unseen", async || {
        guesser.join(accept("AAAAA-AAAAA")).await.err();
        (refusal(guesser.join(accept(&own_code)).await) == Limit).then_some(())
    })
    .await;
    guesser.join(accept(&taken)).await.expect("an invitation that was accepted may be repeated");
    exhaust("reads per caller", 2_000, async || guesser.resign(&format!("{}0", "1".repeat(35))).await).await;
    exhaust("new guests per address", 1_997, async || player.client.new_guest("").await).await;
    exhaust("joins per player", 999, async || player.join(rated()).await).await;
    exhaust("reads per caller", 2_000, async || player.get(&duel.id).await).await;

    duel.two.get(&duel.id).await.expect("others do not notice");
    player.watch(&duel.id, None).await.expect("a player may always come back");
    assert!(duel.round(1, Rock, Paper).await.result.is_some());
}

#[tokio::test]
async fn forwarded_addresses_count_only_from_trusted_proxies() {
    for (flags, apart) in [(&[][..], false), (&["--trusted-proxy", "127.0.0.0/8"], true)] {
        let server = Server::start(flags);
        let guesser = server.guest().await;
        let guess = async |from: &str| {
            let mut request: tonic::Request<pb::JoinRequest> = guesser.client.signed(accept("AAAAA-AAAAA"));
            request.metadata_mut().insert("x-forwarded-for", from.parse().unwrap());
            guesser.client.game().join(request).await
        };
        exhaust("wrong invite codes", 300, async || guess("192.0.2.1").await).await;
        let others = [guess("192.0.2.2").await, guess("192.0.2.3").await, guess("192.0.2.4").await].map(refusal);
        assert_eq!(others == [NotFound; 3], apart);
    }
}
