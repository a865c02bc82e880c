//! The port on which nodes call each other, under mutual TLS.
//!
//! The authority's key comes from the store's secret, so whoever can read the database is a node, and
//! nobody else is. Each node issues its own certificate when it starts.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use rustls::crypto::{CryptoProvider, aws_lc_rs::default_provider};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tonic::Status;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tower::ServiceExt;

use super::{Options, listener, no_peers};
use crate::auth::derive;
use crate::grpc::Dial;
use crate::limits::COMMIT_TIME;
use crate::proto::{self, Link};
use crate::store::Store;

const NODE_NAME: &str = "node.rps.invalid";
/// PKCS #8 for Ed25519, up to the 32 bytes of the key (RFC 8410).
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
/// A node that is paused or cut off is given up about when its lease lapses.
const PING_EVERY: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

pub struct PeerPort {
    pub listener: TcpListener,
    /// As the other nodes reach it.
    pub address: Arc<str>,
    pub acceptor: TlsAcceptor,
    client: ClientTlsConfig,
}

impl PeerPort {
    pub async fn bind(options: &Options, public: IpAddr, store: &dyn Store, secret: &[u8; 32]) -> anyhow::Result<Self> {
        let own = store.own_address().await?.unwrap_or(Ipv4Addr::LOCALHOST.into());
        // A node behind a proxy on its own machine must still be reachable from the others.
        let default = SocketAddr::new(if own.is_loopback() { public } else { own }, 0).to_string();
        ensure!(
            options.advertise.is_none() || options.peer_listen.is_some(),
            "--advertise needs --peer-listen, to fix the port"
        );
        let listener = listener::bind("--peer-listen", options.peer_listen.as_ref().unwrap_or(&default)).await?;
        let bound = listener.local_addr()?;
        let reachable = if bound.ip().is_unspecified() { SocketAddr::new(own, bound.port()) } else { bound };
        let address: Arc<str> = options.advertise.clone().unwrap_or_else(|| reachable.to_string()).into();
        tracing::info!(address = %bound, advertised = %address, "taking calls from other nodes");

        let seed = PrivatePkcs8KeyDer::from([PKCS8_HEAD, &derive(secret, "peer authority")].concat());
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "rps authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::from_pkcs8_der_and_sign_algo(&seed, &PKCS_ED25519)?)?;
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let certificate = CertificateParams::new([NODE_NAME.into()])?.signed_by(&key, &authority)?;

        let (provider, mut roots): (Arc<CryptoProvider>, _) = (default_provider().into(), RootCertStore::empty());
        roots.add(authority.der().clone())?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build()?)
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        server.alpn_protocols = vec![b"h2".into()];
        let client = ClientTlsConfig::new()
            .domain_name(NODE_NAME)
            .timeout(PATIENCE)
            .ca_certificate(Certificate::from_pem(authority.pem()))
            .identity(Identity::from_pem(certificate.pem(), key.serialize_pem()));
        Ok(Self { listener, address, acceptor: Arc::new(server).into(), client })
    }

    pub fn dial(&self) -> Dial {
        let tls = self.client.clone();
        Box::new(move |address| {
            let endpoint = Endpoint::from_shared(format!("https://{address}"))
                .and_then(|endpoint| endpoint.tls_config(tls.clone()));
            let Ok(endpoint) = endpoint else { return no_peers()(address) };
            let endpoint = endpoint
                .connect_timeout(PATIENCE)
                .http2_keep_alive_interval(PING_EVERY)
                .keep_alive_timeout(PATIENCE)
                // Relays whose clients do not read must never use up the window that the others share.
                .initial_stream_window_size(16 << 10)
                .initial_connection_window_size(i32::MAX as u32);
            // Calls queue behind each other's attempts to connect, so each has a deadline of its own.
            let link = proto::link(endpoint.connect_lazy());
            Link::new(tower::service_fn(move |request| {
                let answer = tokio::time::timeout(COMMIT_TIME, link.clone().oneshot(request));
                async { answer.await.unwrap_or_else(|_| Err(Status::unavailable("the node does not answer"))) }
            }))
        })
    }
}
