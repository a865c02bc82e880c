//! From a `postgres://` URL to connections, with libpq's meanings of `sslmode` and `sslrootcert`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use deadpool_postgres::{Manager, Pool};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Connector {
    config: tokio_postgres::Config,
    tls: MakeRustlsConnect,
}

impl Connector {
    /// No error repeats the URL, which may hold a password.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let known = ["postgres", "postgresql"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        ensure!(known, "a store is `memory`, a folder, or a postgres:// URL");
        // The driver knows neither the verifying modes nor `sslrootcert`.
        let (base, query) = rest.rsplit_once('?').filter(|(_, query)| query.contains('=')).unwrap_or((rest, ""));
        let (ssl, other): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let option = |name: &str| {
            let mut pairs = ssl.iter().flat_map(|pair| url::form_urlencoded::parse(pair.as_bytes()));
            pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let url = format!("postgres://{base}?{}", other.join("&"));
        let mut config: tokio_postgres::Config = url.parse().ok().context("the postgres:// URL is not valid")?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }

        let root = option("sslrootcert");
        let (mode, check_chain, check_name) = match option("sslmode").unwrap_or("prefer".into()).to_lowercase().as_str()
        {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, false, false),
            "require" => (SslMode::Require, root.is_some(), false),
            "verify-ca" => (SslMode::Require, true, false),
            "verify-full" => (SslMode::Require, true, true),
            _ => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        config.ssl_mode(mode).connect_timeout(Duration::from_secs(2));
        if config.get_application_name().is_none() {
            config.application_name("rps");
        }
        let builder = rustls::ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let algorithms = provider().signature_verification_algorithms;
        let chain = check_chain.then(|| roots(root.as_deref())).transpose()?;
        let verifier = Arc::new(Verifier { chain, check_name, algorithms });
        let tls = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }

    pub fn pool(&self, size: usize) -> anyhow::Result<Pool> {
        // Nothing may be acknowledged before it is on disk, whatever the database's default is.
        // A node that is paused inside a transaction must not hold its locks for long.
        const SESSION: &str = "SELECT set_config('synchronous_commit', 'on', false)
            WHERE current_setting('synchronous_commit') = 'off';
            SET idle_in_transaction_session_timeout = '5s';
            SET default_transaction_isolation = 'read committed'";
        let prepare = deadpool_postgres::Hook::async_fn(|client: &mut deadpool_postgres::ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(deadpool_postgres::HookError::Backend) })
        });
        Ok(Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(size)
            .post_create(prepare)
            .build()?)
    }
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

fn roots(file: Option<&str>) -> anyhow::Result<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) => {
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect).context("cannot read sslrootcert")?
        }
    });
    WebPkiServerVerifier::builder_with_provider(roots.into(), provider())
        .build()
        .context("sslrootcert holds no certificate")
}

/// Checks as much of the database's certificate as `sslmode` asks.
#[derive(Debug)]
struct Verifier {
    chain: Option<Arc<WebPkiServerVerifier>>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.chain.as_ref().map(|chain| chain.verify_server_cert(certificate, intermediates, name, ocsp, now)) {
            // The name is checked last, so the chain has passed.
            Some(Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if !self.check_name =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
