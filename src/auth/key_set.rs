//! A JSON Web Key Set that follows its source, and keeps its keys while the source is unreachable.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use parking_lot::RwLock;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::refusal::{Reason, Result};

/// How soon a withdrawn key stops working.
const REFRESH_EVERY: Duration = Duration::from_secs(60);
/// Unknown key ids, which anybody can send, fetch the set no more often than this.
const LEAST_GAP: Duration = Duration::from_secs(1);
const FETCH_TIME: Duration = Duration::from_secs(5);

pub struct KeySet {
    shared: Arc<Shared>,
    _refresher: AbortOnDropHandle<()>,
}

struct Shared {
    source: Source,
    keys: RwLock<Keys>,
    last_fetch: tokio::sync::Mutex<Instant>,
}

enum Source {
    Url(reqwest::Client, reqwest::Url),
    File(String),
}

#[derive(Default)]
struct Keys {
    /// Rises whenever the keys change.
    edition: u64,
    keys: Vec<Jwk>,
    unreachable: bool,
}

impl KeySet {
    pub async fn open(source: &str) -> anyhow::Result<Self> {
        let source = if source.contains("://") {
            let url: reqwest::Url = source.parse()?;
            ensure!(matches!(url.scheme(), "http" | "https"), "a URL must begin with https:// or http://");
            Source::Url(reqwest::Client::builder().timeout(FETCH_TIME).build()?, url)
        } else {
            Source::File(source.into())
        };
        let keys = Keys { keys: source.fetch().await?, ..Keys::default() };
        ensure!(!keys.keys.is_empty(), "it holds no signing key");
        let shared = Arc::new(Shared { source, keys: keys.into(), last_fetch: Instant::now().into() });
        let refreshed = shared.clone();
        let refresher = tokio::spawn(async move {
            loop {
                sleep(REFRESH_EVERY).await;
                refreshed.refresh().await;
            }
        });
        Ok(Self { shared, _refresher: AbortOnDropHandle::new(refresher) })
    }

    pub fn edition(&self) -> u64 {
        self.shared.keys.read().edition
    }

    /// The keys that may have signed a token with this `kid`.
    pub async fn find(&self, id: Option<&str>) -> Result<Vec<DecodingKey>> {
        let known = || -> Vec<_> {
            let keys = &self.shared.keys.read().keys;
            let named = keys.iter().filter(|key| id.is_none() || key.common.key_id.as_deref() == id);
            named.filter_map(|key| DecodingKey::from_jwk(key).ok()).collect()
        };
        if known().is_empty() {
            // Others share this fetch, so it must go on if this caller leaves.
            let shared = self.shared.clone();
            let _ = tokio::spawn(async move { shared.refresh().await }).await;
        }
        let keys = known();
        if keys.is_empty() && self.shared.keys.read().unreachable {
            return Err(Reason::Unavailable.because("the token's key is unknown, and the key server does not answer"));
        }
        Ok(keys)
    }
}

impl Shared {
    /// Returns after a fetch that began no earlier than this call. Callers share one.
    async fn refresh(&self) {
        let asked = Instant::now();
        let mut last_fetch = self.last_fetch.lock().await;
        if *last_fetch >= asked {
            return;
        }
        sleep_until(*last_fetch + LEAST_GAP).await;
        *last_fetch = Instant::now();
        let fetched = self.source.fetch().await;
        let mut known = self.keys.write();
        known.unreachable = fetched.is_err();
        match fetched {
            Ok(keys) if keys == known.keys => {}
            Ok(keys) => (known.keys, known.edition) = (keys, known.edition + 1),
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), "cannot read the key set; keeping the known keys")
            }
        }
    }
}

impl Source {
    async fn fetch(&self) -> anyhow::Result<Vec<Jwk>> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let bytes = match self {
            Self::Url(client, url) => client.get(url.clone()).send().await?.error_for_status()?.bytes().await?.to_vec(),
            Self::File(file) => std::fs::read(file).with_context(|| file.clone())?,
        };
        let document: Document = serde_json::from_slice(&bytes).context("it is not a JSON Web Key Set")?;
        // A set often holds keys for other purposes too.
        let keys = document.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        let signing = |key: &Jwk| {
            key.common.public_key_use != Some(PublicKeyUse::Encryption) && DecodingKey::from_jwk(key).is_ok()
        };
        Ok(keys.filter(signing).collect())
    }
}
