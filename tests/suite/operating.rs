//! What an operator meets: start-up, shutdown, TLS, browsers, metrics, logs, a proxy, and the README.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rps::client::bench::web_client;
use rps::client::{connect, endpoint};
use rps::proto as pb;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::rig::*;
use crate::terminal::Terminal;
use crate::until;

/// Writes a new self-signed pair, and gives their paths.
pub fn certify(folder: &Path) -> [String; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    [("cert.pem", made.cert.pem()), ("key.pem", made.signing_key.serialize_pem())].map(|(name, pem)| {
        std::fs::write(folder.join(name), pem.replace('\n', "\r\n")).unwrap();
        folder.join(name).to_str().unwrap().into()
    })
}

#[test]
fn a_bad_start_is_one_line_that_names_its_cause() {
    let (server, folder, other) = (Server::start(&[]), tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let ([cert, key], [_, wrong_key]) = (certify(folder.path()), certify(other.path()));
    for (flags, expected) in [
        (&["--listen", server.address()][..], "Address already in use"),
        (&["--listen", "nonsense"], "(--listen)"),
        (&["--metrics-listen", server.address()], "(--metrics-listen)"),
        (&["--tls-cert", "missing.pem", "--tls-key", &key], "--tls-cert missing.pem"),
        (&["--tls-cert", &key, "--tls-key", &key], "holds no PEM certificate"),
        (&["--tls-cert", &cert, "--tls-key", &cert], "no unencrypted PEM private key"),
        (&["--tls-cert", &cert, "--tls-key", &wrong_key], "are not a usable pair"),
        (&["--jwt-secret-file", "/dev/null"], "at least 32 bytes"),
        (&["--jwks", &cert, "--jwt-issuer", "us", "--jwt-audience", "rps"], "--jwks: it is not a JSON Web Key Set"),
        (&["--guests", "off"], "nobody could play"),
        (&["--peer-listen", "127.0.0.1:0"], "need a postgres:// store"),
    ] {
        let said = complaint(&[&["serve", "--store", "memory"], flags].concat());
        assert!(said.contains(expected), "{said}");
    }
    for url in [
        "mysql://rps:hunter2@127.0.0.1/rps",
        "postgres://rps:hunter2@127.0.0.1:x/rps",
        "postgres://rps:hunter2@127.0.0.1:1/rps",
    ] {
        assert!(!complaint(&["serve", "--store", url]).contains("hunter2"));
    }
}

#[test]
fn every_flag_of_serve_has_its_variable_and_its_place_in_the_docs() {
    let help = String::from_utf8(rps(&["serve", "--help"]).stdout).unwrap();
    let docs =
        std::fs::read_to_string("docs/operating.md").unwrap() + &std::fs::read_to_string("docs/cluster.md").unwrap();
    let flags: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next()).collect();
    assert!(flags.len() > 20 && help.contains("Examples:"));
    for flag in flags {
        assert!(
            help.contains(&format!("RPS_{}", flag.to_uppercase().replace('-', "_")))
                && docs.contains(&format!("`--{flag}")),
            "{flag}"
        );
    }
    assert_eq!(rps(&["--version"]).stdout, concat!("rps ", env!("CARGO_PKG_VERSION"), "\n").as_bytes());
    assert!(String::from_utf8(rps(&["completions", "bash"]).stdout).unwrap().contains("--keep-matches"));
}

#[tokio::test]
async fn sigterm_ends_every_stream_and_exits_despite_frozen_clients() {
    let mut server = Server::start(&[]);
    let mut duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    let (mut idle, mut waiting) = (duel.one.play().await.unwrap(), duel.one.join(rated()).await.unwrap());
    let mut health = HealthClient::new(server.link()).watch(HealthCheckRequest::default()).await.unwrap().into_inner();
    assert_eq!(health.message().await.unwrap().unwrap().status(), ServingStatus::Serving);

    let _silent = std::net::TcpStream::connect(server.address()).unwrap();
    let shut = endpoint(server.address(), None).unwrap().initial_stream_window_size(1).connect_lazy();
    let _frozen = Player::anonymous(rps::client::Client::new(pb::link(shut))).watch(&duel.id, Some(0)).await.unwrap();
    duel.round(1, Rock, Rock).await;

    assert!(server.terminate().await.success());
    assert_eq!(health.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    for events in [&mut duel.events[0], &mut idle, &mut waiting] {
        assert_eq!(refusal(events.finish().await), Unavailable);
    }
}

#[tokio::test]
async fn tls_is_served_and_reloaded_on_sighup() {
    let (folder, old) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let [cert, key] = certify(folder.path());
    std::fs::copy(&cert, &old).unwrap();
    let server = Server::start(&["--tls-cert", &cert, "--tls-key", &key]);
    let url = format!("https://{}", server.address());
    let trusting = async |cert: &Path| connect(&endpoint(&url, Some(cert)).unwrap()).await;
    let early = Player::guest(trusting(old.path()).await.unwrap(), "").await;
    assert!(server.client().new_guest("").await.is_err());
    assert!(
        Terminal::open(&["--server", &url, "--ca-cert", &cert], folder.path())
            .types("1\n")
            .close()
            .contains("You chose rock")
    );

    std::fs::write(&key, "half written").unwrap();
    server.signal("HUP");
    eventually("it complains", async || server.log().contains("keeping the old certificate").then_some(())).await;
    trusting(old.path()).await.unwrap();

    certify(folder.path());
    server.signal("HUP");
    eventually("it has the new one", async || trusting(cert.as_ref()).await.ok()).await;
    assert!(trusting(old.path()).await.is_err() && early.profile("").await.is_ok());
}

#[tokio::test]
async fn browsers_get_the_page_and_grpc_web_from_allowed_origins() {
    let server = Server::start(&["--allow-origin", "HTTPS://Friend.example:443/"]);
    let web = web_client(&endpoint(server.address(), None).unwrap());
    let mut duel = Duel::start(Player::guest(web, "").await, server.guest().await, first_to(1)).await;
    duel.round(1, Paper, Rock).await;
    assert_eq!(until!(duel.events[0], MatchEnded).outcome(), pb::Outcome::Win);
    assert_eq!(refusal(duel.one.get("nonsense").await), NotFound);

    let (http, url) = (reqwest::Client::new(), format!("http://{}", server.address()));
    let page = http.get(&url).send().await.unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().contains("default-src 'none'"));
    let again = http.get(&url).header("if-none-match", &page.headers()["etag"]).send().await.unwrap();
    assert!(again.status() == 304 && page.text().await.unwrap().contains("<title>"));
    assert_eq!(http.get(format!("{url}/metrics")).send().await.unwrap().status(), 404);
    for (origin, allowed) in [("https://friend.example", true), ("https://stranger.example", false)] {
        let preflight =
            http.request(http::Method::OPTIONS, format!("{url}/rps.v1.GameService/Join")).header("origin", origin);
        let answer = preflight.header("access-control-request-method", "POST").send().await.unwrap();
        assert_eq!(answer.headers().contains_key("access-control-allow-origin"), allowed);
    }
    let unasked = http.post(format!("{url}/rps.v1.PlayerService/CreateGuest")).header("content-type", "text/plain");
    assert_eq!(unasked.send().await.unwrap().status(), 415);
    let peers_only =
        http.post(format!("{url}/rps.peer.v1.PeerService/Claim")).header("content-type", "application/grpc-web");
    assert_eq!(peers_only.send().await.unwrap().headers()["grpc-status"], "12");
}

#[tokio::test]
async fn metrics_count_and_logs_can_be_json() {
    let server = Server::start(&["--metrics-listen", "127.0.0.1:0", "--log-format", "JSON"]);
    let duel = Duel::start(server.guest().await, server.guest().await, first_to(1)).await;
    let _waiting = duel.one.join(rated()).await.unwrap();
    duel.round(1, Rock, Rock).await;
    duel.one.throw(&duel.id, 1, Paper).await.unwrap_err();
    assert_eq!(server.metric("rps_live_matches").await, 1.0);
    duel.round(2, Rock, Paper).await;
    for (name, expected) in [
        ("rps_connections", 2.0),
        ("rps_waiting_players", 1.0),
        ("rps_live_matches", 0.0),
        ("rps_rounds_total", 2.0),
        ("rps_endings_total{reason=\"score\"}", 1.0),
        ("rps_refusals_total{reason=\"ALREADY_MOVED\"}", 1.0),
        ("rps_commit_seconds_count", 8.0),
        ("rps_batch_facts_sum", 9.0),
    ] {
        assert_eq!(server.metric(name).await, expected, "{name}");
    }
    assert!(
        server
            .log()
            .lines()
            .all(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string())
    );
}

fn code_blocks(file: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn the_docs_grpcurl_lines_work() {
    let server = Server::start(&[]);
    let shell = |script: &str| {
        let mut shell = tokio::process::Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", &script.replace("localhost:50051", server.address())]);
        async move {
            let output = tokio::time::timeout(PATIENCE, shell.kill_on_drop(true).output()).await.unwrap().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        }
    };
    let with_grpcurl =
        |file| code_blocks(file, "sh").into_iter().filter(|block| block.contains("grpcurl ")).collect::<Vec<_>>();
    let readme = with_grpcurl("README.md").concat();
    let shells: Vec<_> = readme.split("# Shell").skip(1).map(|part| shell(part.split_once('\n').unwrap().1)).collect();
    let outputs = futures_util::future::join_all(shells).await;
    assert!(outputs.iter().all(|output| output.contains("matchEnded")), "{outputs:?}");
    assert!(outputs[0].contains("OUTCOME_LOSS") && outputs[1].contains("OUTCOME_WIN"));

    assert!(shell(&with_grpcurl("docs/protocol.md").concat()).await.contains("REASON_RESIGNATION"));
    let refused = shell("grpcurl -plaintext -d '{}' localhost:50051 rps.v1.GameService/GetMatch 2>&1 || true").await;
    assert!(refused.contains("\"reason\": \"INVALID_REQUEST\""), "{refused}");
    for version in ["v1", "v1alpha"] {
        let call = format!(
            "grpcurl -plaintext -d '{{\"list_services\":\"\"}}' localhost:50051 grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
        );
        assert!(shell(&call).await.contains("rps.v1.GameService"));
    }
}

#[tokio::test]
#[ignore = "needs nginx, and outwaits its idle timeout"]
async fn a_quiet_stream_outlives_the_idle_timeout_of_the_docs_nginx() {
    let (server, folder, port) =
        (Server::start(&["--trusted-proxy", "127.0.0.1"]), tempfile::tempdir().unwrap(), proxy::quiet_port());
    let [cert, key] = certify(folder.path());
    let site = code_blocks("docs/operating.md", "nginx").concat();
    assert!(site.contains("grpc_read_timeout 60s") && site.contains("proxy_read_timeout 60s"));
    let site = site
        .replace("127.0.0.1:50051", server.address())
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/ssl/rps/fullchain.pem", &cert)
        .replace("/etc/ssl/rps/key.pem", &key)
        .replace("60s", "20s");
    let own = "daemon off; master_process off; pid pid; events {} http { access_log off; client_body_temp_path body; proxy_temp_path proxy;";
    std::fs::write(folder.path().join("nginx.conf"), format!("{own} {site} }}")).unwrap();
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
    let _nginx = tokio::process::Command::from(nginx).kill_on_drop(true).spawn().unwrap();

    let url = format!("https://127.0.0.1:{port}");
    let client =
        eventually("nginx listens", async || connect(&endpoint(&url, Some(cert.as_ref())).unwrap()).await.ok()).await;
    let player = Player::guest(client, "").await;
    let mut playing = player.play().await.unwrap();
    playing.join(computer(first_to(9)));
    let id = until!(playing, MatchStarted).match_id;
    let mut watching = player.watch(&id, None).await.unwrap();

    let browser = reqwest::Client::builder()
        .tls_certs_only([reqwest::Certificate::from_pem(&std::fs::read(&cert).unwrap()).unwrap()])
        .build()
        .unwrap();
    assert!(browser.get(&url).send().await.unwrap().text().await.unwrap().contains("<title>"));
    let message = prost::Message::encode_to_vec(&pb::WatchRequest { match_id: id.clone(), after_sequence: None });
    let web =
        browser.post(format!("{url}/rps.v1.GameService/Watch")).header("content-type", "application/grpc-web+proto");
    let mut web = web.body([&[0, 0, 0, 0, message.len() as u8], &message[..]].concat()).send().await.unwrap();
    assert!(web.chunk().await.unwrap().is_some(), "events are not held back");

    tokio::time::sleep(Duration::from_secs(35)).await;
    playing.throw(1, Rock).resign();
    assert_eq!(until!(playing, MatchEnded), until!(watching, MatchEnded));
    assert!(web.bytes().await.unwrap().ends_with(b"grpc-status:0\r\n"));
}
