//! The public port's certificate, which can be replaced while the server runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
pub struct Certificate {
    chain: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl Certificate {
    pub fn load(chain: PathBuf, key: PathBuf) -> anyhow::Result<Arc<Self>> {
        let current = RwLock::new(read(&chain, &key)?);
        Ok(Arc::new(Self { chain, key, current }))
    }

    /// If the files are bad, the certificate in use stays. Open connections are not disturbed.
    pub fn reload(&self) -> anyhow::Result<()> {
        *self.current.write() = read(&self.chain, &self.key)?;
        Ok(())
    }

    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let builder =
            ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().clone())
    }
}

fn read(chain_file: &Path, key_file: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let (chain_flag, key_flag) =
        (format!("--tls-cert {}", chain_file.display()), format!("--tls-key {}", key_file.display()));
    let chain: Vec<_> =
        CertificateDer::pem_file_iter(chain_file).and_then(Iterator::collect).context(chain_flag.clone())?;
    ensure!(!chain.is_empty(), "{chain_flag} holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_file(key_file)
        .with_context(|| format!("{key_flag} gives no unencrypted PEM private key"))?;
    let pair = CertifiedKey::from_der(chain, key, &default_provider());
    Ok(pair.with_context(|| format!("{chain_flag} and {key_flag} are not a usable pair"))?.into())
}
