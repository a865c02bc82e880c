//! Several real nodes on a real PostgreSQL. The contract's own tests run on a cluster too.

use std::time::Duration;

use rps::proto as pb;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use crate::durability::Scene;
use crate::proof::{Crowd, Fronts};
use crate::rig::postgres::{PASSWORD, Postgres, url};
use crate::rig::proxy::Proxy;
use crate::rig::*;
use crate::until;

/// A node whose cables to the database and from its peers can be pulled.
struct Machine {
    node: Server,
    database: Proxy,
    peers: Proxy,
}

impl Machine {
    async fn start(database: &Postgres) -> Self {
        let (database, peers) = (Proxy::to(&format!("127.0.0.1:{}", database.port)).await, Proxy::to("").await);
        let flags =
            ["--no-rate-limits", "--peer-listen", "127.0.0.1:0", "--advertise", &format!("127.0.0.1:{}", peers.port)];
        let node = block_in_place(|| Server::on(url(database.port), &flags));
        *peers.target.lock() = node.logged_address("taking calls from other nodes");
        Self { node, database, peers }
    }
}

/// `RPS_FAULTS` says how many.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_fault_under_load_loses_or_changes_anything() {
    let (database, fronts, faults) = (Postgres::start(), Fronts::default(), setting("RPS_FAULTS", 12));
    let mut machines =
        vec![Machine::start(&database).await, Machine::start(&database).await, Machine::start(&database).await];
    let publish = |machines: &[Machine]| *fronts.lock() = machines.iter().map(|machine| machine.node.link()).collect();
    publish(&machines);
    let crowd = Crowd::gather(fronts.clone(), 30, rand::random(), Duration::from_millis(20), false).await;
    for fault in 0..faults {
        sleep(Duration::from_millis(rand::random_range(300..1_500))).await;
        // Some end before a lease lapses, and some after.
        let (which, lasts) = (rand::random_range(0..3), Duration::from_millis(rand::random_range(200..4_500)));
        let cut = async |cables: &[&Proxy]| {
            cables.iter().for_each(|cable| _ = cable.cut.send_replace(true));
            sleep(lasts).await;
            cables.iter().for_each(|cable| _ = cable.cut.send_replace(false));
        };
        match fault % 6 {
            0 => {
                machines[which].node.kill();
                sleep(lasts).await;
                machines[which] = Machine::start(&database).await;
            }
            1 => {
                machines[which].node.signal("STOP");
                sleep(lasts).await;
                machines[which].node.signal("CONT");
            }
            2 => cut(&[&machines[which].database]).await,
            3 => cut(&machines.iter().map(|machine| &machine.peers).collect::<Vec<_>>()).await,
            4 => {
                block_in_place(|| database.crash());
                sleep(lasts / 2).await;
                block_in_place(|| database.resume());
            }
            _ => {
                for which in 0..3 {
                    assert!(machines[which].node.terminate().await.success());
                    machines[which] = Machine::start(&database).await;
                    publish(&machines);
                }
            }
        }
        publish(&machines);
    }
    let findings = crowd.disperse(Duration::from_secs(4)).await;
    println!("{faults} faults: {findings:?}");
    assert!(findings.acknowledged_moves > 50 && machines.iter().all(|machine| !machine.node.log().contains(PASSWORD)));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn matches_outlive_their_node_and_the_database() {
    let database = Postgres::start();
    let mut nodes: Vec<_> = (0..3).map(|_| Server::on(database.url(), &[])).collect();
    let scene = Scene::set(&nodes[0]).await;
    let duel = Duel::start(nodes[0].guest().await, nodes[0].guest().await, first_to(1)).await;
    let resumes = async |node: &Server, round: u32, what: &str| {
        let (since, player) = (Instant::now(), duel.one.on(node.client()));
        let attempt = async || {
            player
                .throw(&duel.id, round, Rock)
                .await
                .inspect_err(|status| assert_eq!(status.code(), tonic::Code::Unavailable))
        };
        eventually("the match is playable", async || attempt().await.ok()).await;
        println!("playable {:?} after {what}", since.elapsed());
        duel.two.on(node.client()).throw(&duel.id, round, Rock).await.unwrap();
    };
    nodes[0].signal("TERM");
    eventually("it is leaving", async || (!nodes[0].is_healthy().await).then_some(())).await;
    resumes(&nodes[1], 1, "SIGTERM").await;

    let owner = 1 + usize::from(nodes[2].log().contains("journal=0"));
    nodes[owner].kill();
    let last = &nodes[3 - owner];
    resumes(last, 2, "kill -9").await;

    database.crash();
    eventually("it is unhealthy", async || (!last.is_healthy().await).then_some(())).await;
    assert_eq!(refusal(duel.one.on(last.client()).get(&duel.id).await), Unavailable);
    database.resume();
    resumes(last, 3, "the database came back").await;
    eventually("every journal is served", async || duel.one.on(last.client()).list(true, 0).await.ok()).await;
    scene.plays_on(last).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_paused_node_wakes_and_contradicts_nobody() {
    let database = Postgres::start();
    let [paused, other] = [(); 2].map(|()| Server::on(database.url(), &[]));
    let mut duel = Duel::start(paused.guest().await, paused.guest().await, first_to(1)).await;
    duel.one.throw(&duel.id, 1, Rock).await.unwrap();
    paused.signal("STOP");
    let elsewhere = duel.two.on(other.client());
    eventually("it is taken over", async || {
        // A signal takes a moment to stop every thread, and until then the old holder may answer.
        other.log().contains("journal=0").then_some(())
    })
    .await;
    eventually("the new holder serves", async || elsewhere.throw(&duel.id, 1, Paper).await.ok()).await;
    // These wait in the paused node's sockets, and are the first that it sees.
    let (stale_move, stale_read, ()) =
        tokio::join!(duel.two.throw(&duel.id, 1, Scissors), duel.one.get(&duel.id), async {
            sleep(Duration::from_millis(200)).await;
            paused.signal("CONT");
        });
    assert!([Unavailable, AlreadyMoved].contains(&refusal(stale_move)));
    assert!(stale_read.is_err() || stale_read.unwrap().result.is_some());
    assert_eq!((refusal(duel.events[0].finish().await), duel.events[0].sequences()), (Unavailable, vec![1, 2, 3]));
    let result = eventually("it serves again", async || duel.two.get(&duel.id).await.ok()).await.result.unwrap();
    assert_eq!(result.outcome(), pb::Outcome::Win);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_store_moves_to_postgres_and_back() {
    let (first, database, folder) = (Server::start(&[]), Postgres::start(), tempfile::tempdir().unwrap());
    let (scene, url) = (Scene::set(&first).await, database.url());
    let there = ["copy", "--from", first.store.to_str().unwrap(), "--to", &url];
    assert!(rps(&there).status.success());
    assert!(complaint(&there).contains("never overwrites"));

    let nodes = [(); 2].map(|()| Server::on(&url, &[]));
    scene.is_on(&nodes[1]).await;
    let second = Scene::set(&nodes[1]).await;
    assert!(rps(&["copy", "--from", &url, "--to", folder.path().to_str().unwrap()]).status.success());
    let back = Server::on(folder.path(), &[]);
    scene.plays_on(&back).await;
    second.plays_on(&back).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn newer_formats_are_refused() {
    let database = Postgres::start();
    let mut node = Server::on(database.url(), &[]);
    let mut events = node.guest().await.join(invite(first_to(1))).await.unwrap();
    until!(events, Waiting);
    node.terminate().await;
    let newer = data_encoding::HEXLOWER.encode(&[&[2], &crc32fast::hash(&[2]).to_le_bytes()[..]].concat());
    database
        .execute(&format!("INSERT INTO rps_batches SELECT 0, max(position) + 1, '\\x{newer}' FROM rps_batches"))
        .await;
    let said = || String::from_utf8(rps(&["serve", "--store", &database.url()]).stderr).unwrap();
    assert!(said().contains("format 2, from a newer version"));
    database.execute("UPDATE rps_store SET format = 3").await;
    assert!(said().contains("format 3, from a newer version"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_to_the_database_follows_sslmode_and_peers_need_a_certificate() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let ([cert, key], [stranger, _]) =
        (crate::operating::certify(folder.path()), crate::operating::certify(other.path()));
    let [cert_pem, key_pem] = [&cert, &key].map(|file| std::fs::read_to_string(file).unwrap());
    let files = [
        ("server.crt", &*cert_pem),
        ("server.key", &key_pem),
        ("pg_hba.conf", "hostssl all all 127.0.0.1/32 password"),
    ];
    let (database, plain) = (Postgres::start_with(&files, "ssl = on"), Postgres::start());
    let (by_address, by_name) = (database.url(), database.url().replace("127.0.0.1", "localhost"));
    for (url, works) in [
        (by_address.clone(), true),
        (format!("{by_address}?sslmode=disable"), false),
        (format!("{by_address}?sslmode=require&application_name=test"), true),
        (format!("{}?sslmode=require", plain.url()), false),
        (format!("{by_address}?sslmode=verify-full&sslrootcert={cert}"), true),
        (format!("{by_address}?sslmode=verify-full"), false),
        (format!("{by_name}?sslmode=verify-full&sslrootcert={cert}"), false),
        (format!("{by_name}?sslmode=verify-ca&sslrootcert={cert}"), true),
        (format!("{by_name}?sslmode=verify-ca&sslrootcert={stranger}"), false),
        (by_address.replace(PASSWORD, "wrong-sesame"), false),
    ] {
        let opened = rps::store::Location::from(&*url).open(rps::store::Access::Write).await;
        assert_eq!(opened.is_ok(), works, "{url}");
        assert!(opened.err().is_none_or(|error| !error.to_string().contains("sesame")));
    }

    let node = Server::on(&by_address, &[]);
    let peer_port = node.logged_address("taking calls from other nodes");
    let outsider = reqwest::Client::builder().tls_danger_accept_invalid_certs(true).build().unwrap();
    for scheme in ["http", "https"] {
        assert!(outsider.post(format!("{scheme}://{peer_port}/rps.v1.GameService/ListRulesets")).send().await.is_err());
    }
}
