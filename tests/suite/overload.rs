//! Clients that misbehave, against a server under a memory cap. Memory stays bounded, no core spins,
//! and players carry on.
#![cfg(target_os = "linux")]

use std::time::Duration;

use futures_util::future::join_all;
use rps::client::{Client, endpoint};
use rps::proto as pb;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::rig::*;
use crate::until;

/// It counts every thread's stack too, so it grows with the machine.
fn capped() -> Server {
    let mib = 160 + 4 * std::thread::available_parallelism().unwrap().get();
    Server::limited(&format!("-d {}", mib << 10), &["--no-rate-limits", "--metrics-listen", "127.0.0.1:0"])
}

async fn carries_on(server: &Server, duel: &Duel, grown_from: f64, most_mib: f64) {
    eventually("the server is idle", async || {
        let before = server.process.cpu().unwrap();
        sleep(Duration::from_millis(500)).await;
        (server.process.cpu().unwrap() - before < Duration::from_millis(25)).then_some(())
    })
    .await;
    let grown = server.process.resident_mib().unwrap() - grown_from;
    assert!(grown < most_mib, "memory grew by {grown} MiB");
    assert!(duel.round(1, Rock, Paper).await.result.is_some());
}

async fn bystanders(server: &Server) -> (Duel, f64) {
    let settings = pb::Settings { move_time: seconds(600.0), ..first_to(1) };
    (Duel::start(server.guest().await, server.guest().await, settings).await, server.process.resident_mib().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn spectators_who_stop_reading_and_a_slow_replay_of_ten_thousand_rounds() {
    let server = capped();
    let (duel, memory) = bystanders(&server).await;
    let long = Duel::start(duel.one.clone(), duel.two.clone(), first_to(1)).await;
    let narrow = endpoint(server.address(), None)
        .unwrap()
        .initial_stream_window_size(4096)
        .initial_connection_window_size(1 << 30)
        .connect_lazy();
    let spectator = Player::anonymous(Client::new(pb::link(narrow)));
    // Queued, their events would come to 200 MiB even as bytes.
    let mut frozen = join_all((0..400).map(async |_| spectator.watch(&long.id, Some(0)).await.unwrap())).await;

    drop(long.events);
    let play = async |player: &Player| {
        let mut events = player.play().await.unwrap();
        events.send(pb::command::Kind::Watch(pb::WatchRequest { match_id: long.id.clone(), after_sequence: Some(0) }));
        for round in 1..=10_000 {
            until!(events, RoundOpened);
            events.throw(round, Rock);
            events.seen.clear();
        }
        until!(events, MatchEnded);
    };
    tokio::join!(play(&long.one), play(&long.two));
    frozen.extend(join_all((0..200).map(async |_| spectator.watch(&long.id, Some(0)).await.unwrap())).await);
    carries_on(&server, &duel, memory, 64.0).await;

    for index in [0, 599] {
        frozen[index].finish().await.unwrap();
        assert!(frozen[index].sequences().into_iter().eq(1..=40_002));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_oversized_requests() {
    let server = capped();
    let (duel, memory) = bystanders(&server).await;
    let flood = (0..20).map(async |_| {
        let flooder = Player::anonymous(server.client());
        for _ in 0..5 {
            assert!(
                join_all((0..10).map(async |_| flooder.get(&"x".repeat(1 << 20)).await))
                    .await
                    .iter()
                    .all(Result::is_err)
            );
        }
    });
    join_all(flood).await;
    carries_on(&server, &duel, memory, 64.0).await;
}

#[tokio::test]
async fn running_out_of_descriptors() {
    let server = capped();
    let (duel, memory) = bystanders(&server).await;
    // Lowered behind the server's back, so that its own count of connections does not save it.
    rlimit::prlimit(server.process.child.id() as _, rlimit::Resource::NOFILE, Some((100, 100)), None).unwrap();
    let sockets = join_all((0..200).map(async |_| TcpStream::connect(server.address()).await.unwrap())).await;
    eventually("accept fails", async || server.log().contains("cannot accept").then_some(())).await;
    carries_on(&server, &duel, memory, 16.0).await;
    drop(sockets);
    server.guest().await;
}

#[tokio::test]
#[ignore = "waits a minute for the ping timeout"]
async fn connections_that_go_silent_without_closing() {
    let server = capped();
    let (duel, memory) = bystanders(&server).await;
    let cable = proxy::Proxy::to(server.address()).await;
    let vanishing = Client::new(pb::link(endpoint(&format!("127.0.0.1:{}", cable.port), None).unwrap().connect_lazy()));
    let _waiting = Player::guest(vanishing, "").await.join(rated()).await.unwrap();
    cable.cut.send_replace(true);
    let silent = ["", "PRI * HTTP/2", "GET / HTTP/1.1\r\nHost:"].map(async |opening| {
        let mut socket = TcpStream::connect(server.address()).await.unwrap();
        socket.write_all(opening.as_bytes()).await.unwrap();
        let _ = socket.read_to_end(&mut Vec::new()).await;
    });
    tokio::time::timeout(PATIENCE, join_all(silent)).await.expect("they are closed");
    assert_eq!(server.metric("rps_waiting_players").await, 1.0);
    sleep(Duration::from_secs(20)).await;
    eventually("the waiter is gone", async || (server.metric("rps_waiting_players").await == 0.0).then_some(())).await;
    assert_eq!(server.metric("rps_connections").await, 2.0);
    carries_on(&server, &duel, memory, 16.0).await;
}
