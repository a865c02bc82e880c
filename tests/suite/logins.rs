//! The operator's own users, with a key server on loopback.

use std::sync::Arc;

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::rig::*;
use crate::until;

const SECRET: &str = "a secret that is thirty-two bytes long";

fn claims(sub: &str, more: Value) -> Value {
    let mut claims =
        json!({ "sub": sub, "exp": jsonwebtoken::get_current_timestamp() + 600, "iss": "us", "aud": "rps" });
    claims.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn hs256(claims: &Value, secret: &str) -> String {
    jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap()
}

fn with_secret(flags: &[&str]) -> (Server, tempfile::NamedTempFile) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{SECRET}\r\n")).unwrap();
    (Server::start(&[&["--jwt-secret-file", file.path().to_str().unwrap()], flags].concat()), file)
}

#[tokio::test]
async fn only_good_tokens_are_taken() {
    let (server, _secret) = with_secret(&["--jwt-issuer", "us", "--jwt-audience", "rps"]);
    let (client, now) = (server.client(), jsonwebtoken::get_current_timestamp());
    let who =
        async |token: &str| Player::with_token(&client, token).profile("").await.map(|profile| profile.player.unwrap());
    let good = hs256(&claims("ann@example.com", json!({ "name": "Ann\n<b>", "aud": ["other", "rps"] })), SECRET);
    let ann = who(&good).await.unwrap();
    assert!(ann.name == "Ann<b>" && !ann.id.contains("ann"));

    for wrong in [
        json!({ "exp": now - 1 }),
        json!({ "exp": null }),
        json!({ "nbf": now + 600 }),
        json!({ "sub": null }),
        json!({ "sub": "" }),
        json!({ "iss": "them" }),
        json!({ "iss": null }),
        json!({ "aud": "other" }),
        json!({ "aud": null }),
    ] {
        assert_eq!(refusal(who(&hs256(&claims("ann", wrong), SECRET)).await), BadToken);
    }
    let unsigned =
        format!("{}.{}.", data_encoding::BASE64URL_NOPAD.encode(br#"{"alg":"none"}"#), good.split('.').nth(1).unwrap());
    for forged in [hs256(&claims("ann", json!({})), &SECRET.replace('a', "b")), unsigned, format!("guest_{good}")] {
        assert_eq!(refusal(who(&forged).await), BadToken);
    }
    let guest = server.guest().await;
    assert_ne!(who(&hs256(&claims(&guest.id, json!({})), SECRET)).await.unwrap().id, guest.id);
}

#[tokio::test]
async fn one_connection_carries_thousands_of_players_whose_ids_last() {
    let (mut server, _secret) = with_secret(&[]);
    let player =
        |client: &_, number: u32| Player::with_token(client, &hs256(&claims(&number.to_string(), json!({})), SECRET));
    let client = server.client();
    let seat = async |number| {
        let mut events = player(&client, number).join(computer(first_to(1))).await.unwrap();
        (until!(events, MatchStarted).one.unwrap().id, events)
    };
    let seated = futures_util::future::join_all((0..2_000).map(seat)).await;
    assert_eq!(seated.iter().map(|(id, _)| id).collect::<std::collections::BTreeSet<_>>().len(), 2_000);
    player(&client, 8).profile(&seated[7].0).await.expect("a player in a first match has a profile");
    server.restart();
    assert_eq!(player(&server.client(), 7).list(true, 0).await.unwrap()[0].one.as_ref().unwrap().id, seated[7].0);
}

#[tokio::test]
async fn expiry_stops_the_next_join_and_never_a_match() {
    let (server, _secret) = with_secret(&[]);
    let player = Player::with_token(
        &server.client(),
        &hs256(&claims("ann", json!({ "exp": jsonwebtoken::get_current_timestamp() + 3 })), SECRET),
    );
    let mut events = player.play().await.unwrap();
    events.join(computer(first_to(5)));
    until!(events, MatchStarted);
    eventually("it expires", async || player.profile("").await.err()).await;
    events.throw(1, Rock).resign().join(rated());
    assert_eq!(until!(events, MatchEnded).reason(), rps::proto::match_result::Reason::Resignation);
    assert_eq!(until!(events, Rejected).reason(), BadToken);
}

#[tokio::test]
async fn guests_may_be_kept_from_rated_matches_or_from_all() {
    let login = hs256(&claims("ann", json!({})), SECRET);
    let (casual, _secret) = with_secret(&["--guests", "Casual"]);
    assert_eq!(refusal(casual.guest().await.join(rated()).await), NotAllowed);
    casual.guest().await.join(quick(first_to(1))).await.unwrap();
    Player::with_token(&casual.client(), &login).join(rated()).await.unwrap();

    let (off, _secret) = with_secret(&["--guests", "off"]);
    assert_eq!(refusal(off.client().new_guest("").await), NotAllowed);
    assert_eq!(refusal(Player::anonymous(off.client()).join(computer(first_to(1))).await), NotAllowed);
    Player::with_token(&off.client(), &login).join(rated()).await.unwrap();
}

struct Signer(Algorithm, EncodingKey, &'static str);

impl Signer {
    fn new(algorithm: Algorithm, id: &'static str) -> Self {
        let pkcs8 = |kind| rcgen::KeyPair::generate_for(kind).unwrap().serialize_der();
        let key = match algorithm {
            Algorithm::ES256 => EncodingKey::from_ec_der(&pkcs8(&rcgen::PKCS_ECDSA_P256_SHA256)),
            Algorithm::EdDSA => EncodingKey::from_ed_der(
                &[
                    &b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"[..],
                    &rand::random::<[u8; 32]>(),
                ]
                .concat(),
            ),
            // The PKCS #1 key follows 26 bytes of PKCS #8.
            _ => EncodingKey::from_rsa_der(&pkcs8(&rcgen::PKCS_RSA_SHA256)[26..]),
        };
        Self(algorithm, key, id)
    }

    fn token(&self, sub: &str) -> String {
        jsonwebtoken::encode(
            &Header { kid: Some(self.2.into()), ..Header::new(self.0) },
            &claims(sub, json!({})),
            &self.1,
        )
        .unwrap()
    }
}

fn key_set(signers: &[&Signer]) -> String {
    let keys = signers.iter().map(|Signer(algorithm, key, id)| {
        let mut jwk = Jwk::from_encoding_key(key, *algorithm).unwrap();
        jwk.common.key_id = Some(id.to_string());
        json!(jwk)
    });
    json!({ "keys": keys.chain([json!({ "kty": "something new" })]).collect::<Vec<_>>() }).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_set_is_followed_through_rotation_and_outage() {
    let [rsa, ec, ed] = [(Algorithm::RS256, "r"), (Algorithm::ES256, "e"), (Algorithm::EdDSA, "d")]
        .map(|(kind, id)| Signer::new(kind, id));
    let (published, listener) =
        (Arc::new(Mutex::new(key_set(&[&rsa, &ec]))), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, served) = (format!("http://{}/keys", listener.local_addr().unwrap()), published.clone());
    let key_server = tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let _ = socket.read(&mut [0; 4096]).await;
            let response = format!("HTTP/1.0 200 OK\r\n\r\n{}", served.lock());
            let _ = socket.write_all(response.as_bytes()).await;
        }
    });
    assert_eq!(rps(&["serve", "--store", "memory", "--jwks", &url, "--jwt-issuer", "us"]).status.code(), Some(2));
    let server = Server::start(&["--jwks", &url, "--jwt-issuer", "us", "--jwt-audience", "rps"]);
    let who = async |token: &str| {
        Player::with_token(&server.client(), token).profile("").await.map(|profile| profile.player.unwrap().id)
    };
    let old = rsa.token("ann");
    let ann = who(&old).await.unwrap();
    assert_eq!(who(&ec.token("ann")).await.unwrap(), ann);
    for forged in [
        ed.token("ann"),
        Signer::new(Algorithm::ES256, "e").token("ann"),
        hs256(&claims("ann", json!({})), &key_set(&[&rsa])),
    ] {
        assert_eq!(refusal(who(&forged).await), BadToken);
    }

    *published.lock() = key_set(&[&ec, &ed]);
    assert_eq!(who(&ed.token("ann")).await.unwrap(), ann);
    assert_eq!(refusal(who(&old).await), BadToken);
    key_server.abort();
    assert_eq!(refusal(who(&rsa.token("bob")).await), Unavailable);
    who(&ed.token("bob")).await.unwrap();

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, key_set(&[&ed])).unwrap();
    let from_file =
        Server::start(&["--jwks", file.path().to_str().unwrap(), "--jwt-issuer", "us", "--jwt-audience", "rps"]);
    Player::with_token(&from_file.client(), &ed.token("ann")).profile("").await.unwrap();
}
