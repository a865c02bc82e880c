//! The project's own clients. They speak only gRPC, as anybody's would.

pub mod audit;
pub mod bench;
pub mod play;
pub mod verify;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use tonic::metadata::{Ascii, MetadataValue};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;

use crate::auth::is_control;
use crate::proto::game_service_client::GameServiceClient;
use crate::proto::player_service_client::PlayerServiceClient;
use crate::proto::{self as pb, Link};

/// One player's way to a server.
#[derive(Clone)]
pub struct Client {
    link: Link,
    authorization: Option<MetadataValue<Ascii>>,
}

impl Client {
    pub fn new(link: Link) -> Self {
        Self { link, authorization: None }
    }

    /// Another player on the same connection.
    pub fn with_token(&self, token: &str) -> anyhow::Result<Self> {
        let header = format!("Bearer {}", token.trim()).parse().context("that is not a token")?;
        Ok(Self { link: self.link.clone(), authorization: Some(header) })
    }

    pub async fn new_guest(&self, name: &str) -> Result<pb::Guest, Status> {
        Ok(self.players().create_guest(pb::CreateGuestRequest { name: name.into() }).await?.into_inner())
    }

    pub fn game(&self) -> GameServiceClient<Link> {
        GameServiceClient::new(self.link.clone())
    }

    pub fn players(&self) -> PlayerServiceClient<Link> {
        PlayerServiceClient::new(self.link.clone())
    }

    /// A message with this player's token.
    pub fn signed<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        self.authorization.clone().map(|header| request.metadata_mut().insert("authorization", header));
        request
    }
}

/// Takes `host:port` as well as a URL.
pub fn endpoint(server: &str, ca_cert: Option<&Path>) -> anyhow::Result<Endpoint> {
    let (server, scheme) = (server.trim(), if ca_cert.is_some() { "https" } else { "http" });
    let url = url::Url::parse(&if server.contains("://") { server.into() } else { format!("{scheme}://{server}") });
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("--server must be like http://127.0.0.1:50051 or https://example.com")?;
    let endpoint = Endpoint::from_shared(url.origin().ascii_serialization())?
        .connect_timeout(Duration::from_secs(10))
        .http2_keep_alive_interval(Duration::from_secs(20));
    if url.scheme() == "http" {
        ensure!(ca_cert.is_none(), "--ca-cert needs an https:// server");
        return Ok(endpoint);
    }
    let tls = match ca_cert {
        None => ClientTlsConfig::new().with_native_roots(),
        Some(file) => {
            let pem = std::fs::read(file).with_context(|| format!("--ca-cert {}", file.display()))?;
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem))
        }
    };
    Ok(endpoint.tls_config(tls)?)
}

/// Connects now, so that a wrong address is said at once. The link reconnects by itself after that.
pub async fn connect(endpoint: &Endpoint) -> anyhow::Result<Client> {
    let channel = endpoint.connect().await;
    let cause = |error| {
        let cause = anyhow::Error::new(error).root_cause().to_string();
        let hints = [
            ("CaUsedAsEndEntity", ". A server's own certificate needs basicConstraints=CA:FALSE"),
            ("InvalidContentType", ". If it does not use TLS, name it with http://"),
        ];
        let hint = hints.into_iter().find(|(sign, _)| cause.contains(sign)).map_or("", |(_, hint)| hint);
        anyhow!("cannot reach {}: {cause}{hint}", endpoint.uri())
    };
    Ok(Client::new(pb::link(channel.map_err(cause)?)))
}

/// The server's own reason. There is none if the call failed on the way.
pub fn reason(status: &Status) -> Option<pb::ErrorReason> {
    pb::ErrorReason::from_str_name(&format!("ERROR_REASON_{}", status.get_details_error_info()?.reason))
}

pub fn is_worth_retrying(status: &Status) -> bool {
    let broken = matches!(status.code(), Code::Unknown | Code::Internal | Code::Cancelled | Code::DeadlineExceeded);
    status.code() == Code::Unavailable || broken && reason(status).is_none()
}

/// A player who has a seat outwaits a limit too, rather than give up the match.
pub fn is_worth_waiting_out(status: &Status) -> bool {
    is_worth_retrying(status) || status.code() == Code::ResourceExhausted
}

/// Text from the network, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(is_control, "\u{FFFD}")
}

/// People paste the page's links where a code or an id is asked for.
pub fn from_link(text: &str) -> &str {
    text.rsplit('=').next().unwrap_or(text)
}

pub fn explain(status: Status) -> anyhow::Error {
    let message = printable(if status.message().is_empty() { status.code().description() } else { status.message() });
    let hint = if message.contains("frame with invalid size") {
        ". If this is an rps server with TLS, name it with https://"
    } else {
        ""
    };
    anyhow!("{message}{hint}")
}
