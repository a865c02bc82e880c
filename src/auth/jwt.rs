//! The operator's own users, by the JWTs that their login service signs.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use quick_cache::sync::Cache;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::key_set::KeySet;
use super::{Identity, derive, expired, is_control};
use crate::ids::{Player, PlayerId};
use crate::limits::NAME_CHARS;
use crate::refusal::{Reason, Refusal, Result};

/// Checking a signature costs more than a move does, so the answers for this many tokens are kept.
const REMEMBERED_TOKENS: usize = 100_000;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Logins")]
pub struct LoginOptions {
    /// Accept JWTs signed with HS256 and the secret in this file
    #[arg(long, env = "RPS_JWT_SECRET_FILE", value_name = "FILE", conflicts_with = "jwks")]
    pub jwt_secret_file: Option<PathBuf>,
    /// Accept JWTs signed with RS256, ES256 or EdDSA by a key in this key set
    #[arg(long, env = "RPS_JWKS", value_name = "URL|FILE", requires_all = ["jwt_issuer", "jwt_audience"])]
    pub jwks: Option<String>,
    /// The `iss` that a JWT must have
    #[arg(long, env = "RPS_JWT_ISSUER", value_name = "ISSUER")]
    pub jwt_issuer: Option<String>,
    /// The `aud` that a JWT must include
    #[arg(long, env = "RPS_JWT_AUDIENCE", value_name = "AUDIENCE")]
    pub jwt_audience: Option<String>,
}

enum Keys {
    Secret(DecodingKey),
    Set(KeySet),
}

pub struct Logins {
    keys: Keys,
    validation: Validation,
    /// By the token's hash, with the edition of the key set that vouched for it.
    verified: Cache<[u8; 32], (u64, Identity)>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
    #[serde(default)]
    iss: String,
    #[serde(default)]
    name: serde_json::Value,
}

impl LoginOptions {
    pub async fn load(&self) -> anyhow::Result<Option<Logins>> {
        let keys = if let Some(file) = &self.jwt_secret_file {
            let named = || format!("--jwt-secret-file {}", file.display());
            let secret = std::fs::read(file).with_context(named)?;
            let secret = secret.trim_ascii();
            ensure!(secret.len() >= 32, "{}: an HS256 secret must be at least 32 bytes", named());
            Keys::Secret(DecodingKey::from_secret(secret).with_context(named)?)
        } else if let Some(source) = &self.jwks {
            Keys::Set(KeySet::open(source.trim()).await.context("--jwks")?)
        } else {
            let unused = self.jwt_issuer.is_some() || self.jwt_audience.is_some();
            ensure!(!unused, "--jwt-issuer and --jwt-audience need --jwt-secret-file or --jwks");
            return Ok(None);
        };
        let mut validation = Validation::new(Algorithm::HS256);
        // The leeway is for `nbf`, since an issuer's clock may be ahead. Expiry is checked exactly, later.
        (validation.validate_nbf, validation.validate_aud) = (true, self.jwt_audience.is_some());
        validation.iss = self.jwt_issuer.clone().map(|issuer| [issuer].into());
        validation.aud = self.jwt_audience.clone().map(|audience| [audience].into());
        let required =
            [("sub", true), ("exp", true), ("iss", validation.iss.is_some()), ("aud", validation.aud.is_some())];
        validation.required_spec_claims = required.iter().filter(|claim| claim.1).map(|claim| claim.0.into()).collect();
        Ok(Some(Logins { keys, validation, verified: Cache::new(REMEMBERED_TOKENS) }))
    }
}

impl Logins {
    pub(super) async fn identify(&self, token: &str, id_key: &[u8; 32]) -> Result<Identity> {
        let hash: [u8; 32] = Sha256::digest(token).into();
        let edition = if let Keys::Set(set) = &self.keys { set.edition() } else { 0 };
        let identity = match self.verified.get(&hash) {
            Some((vouched, identity)) if vouched == edition => identity,
            _ => {
                let identity = self.verify(token).await?.identity(id_key)?;
                self.verified.insert(hash, (edition, identity.clone()));
                identity
            }
        };
        identity.check_expiry().map(|()| identity)
    }

    async fn verify(&self, token: &str) -> Result<Claims> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused("it is not a signed JWT"))?;
        let keys = match (&self.keys, header.alg) {
            (Keys::Secret(key), Algorithm::HS256) => vec![key.clone()],
            (Keys::Set(set), Algorithm::RS256 | Algorithm::ES256 | Algorithm::EdDSA) => {
                set.find(header.kid.as_deref()).await?
            }
            _ => return Err(refused("this server does not take its algorithm")),
        };
        let validation = Validation { algorithms: vec![header.alg], ..self.validation.clone() };
        for key in keys {
            return Err(match jsonwebtoken::decode(token, &key, &validation).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => expired(),
                Err(ErrorKind::ImmatureSignature) => refused("its `nbf` has not come yet"),
                Err(ErrorKind::InvalidIssuer) => refused("its `iss` is not the one that this server expects"),
                Err(ErrorKind::InvalidAudience) => refused("its `aud` is not the one that this server expects"),
                Err(ErrorKind::MissingRequiredClaim(claim)) => refused(&format!("it has no `{claim}`")),
                Err(ErrorKind::Json(_) | ErrorKind::InvalidClaimFormat(_)) => {
                    refused("it needs a string `sub` and a numeric `exp`")
                }
                Err(_) => continue,
            });
        }
        Err(refused("no known key signed it"))
    }
}

impl Claims {
    fn identity(self, id_key: &[u8; 32]) -> Result<Identity> {
        if self.sub.is_empty() {
            return Err(refused("its `sub` is empty"));
        }
        let id = PlayerId::login(&derive(id_key, &format!("{}:{}{}", self.iss.len(), self.iss, self.sub)));
        // The user cannot mend a name that their login service chose, so it is trimmed and not refused.
        let name = self.name.as_str().unwrap_or_default().trim().chars().filter(|&c| !is_control(c));
        let name = Some(name.take(NAME_CHARS).collect::<String>()).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| format!("Player {}", &id.to_string()[18..])).into();
        Ok(Identity { player: Player { id, name }, expires: Some(self.exp as u64) })
    }
}

fn refused(why: &str) -> Refusal {
    Reason::BadToken.because(format!("the token is refused: {why}"))
}
