//! What the game remembers between runs, in files that only their user can read: guest tokens, and
//! moves that are committed to but not yet revealed.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::commitment::{Commitment, Salt};
use crate::rules::Gesture;

/// A line for each name: the token, a space, the name. The last one used comes first.
pub struct Tokens(PathBuf);

impl Tokens {
    pub fn of(server: &http::Uri) -> Result<Self> {
        let name: String =
            url::form_urlencoded::byte_serialize(server.to_string().trim_end_matches('/').as_bytes()).collect();
        Ok(Self(folder()?.join(name)))
    }

    /// The tokens of that name, or of any, last used first. One address may have served several stores.
    pub fn find(&self, name: Option<&str>) -> impl Iterator<Item = String> {
        self.read().into_iter().filter(move |(_, known)| name.is_none_or(|name| name == known)).map(|(token, _)| token)
    }

    pub fn remember(&self, token: &str, name: &str) -> Result<()> {
        // Two terminals may start together, and a token that is lost is lost for good.
        let _turn = File::open(folder()?).and_then(|folder| folder.lock().map(|()| folder));
        let others = self.read().into_iter().filter(|(other, _)| other != token);
        let others: String = others.map(|(other, name)| format!("{other} {name}\n")).collect();
        save(&self.0, format!("{token} {name}\n{others}").as_bytes())
    }

    fn read(&self) -> Vec<(String, String)> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        text.lines().filter_map(|line| line.split_once(' ')).map(|(token, name)| (token.into(), name.into())).collect()
    }
}

/// A move, filed under its commitment, so that a player who comes back can still reveal it.
pub struct Secret(PathBuf);

impl Secret {
    pub fn of(commitment: Commitment) -> Result<Self> {
        Ok(Self(folder()?.join(format!("move-{}", commitment.hex()))))
    }

    pub fn keep(&self, thrown: (Gesture, Salt)) -> Result<()> {
        save(&self.0, &serde_json::to_vec(&thrown)?)
    }

    pub fn recall(&self) -> Option<(Gesture, Salt)> {
        serde_json::from_slice(&std::fs::read(&self.0).ok()?).ok()
    }

    pub fn forget(self) {
        let _ = std::fs::remove_file(self.0);
    }
}

fn folder() -> Result<PathBuf> {
    let folder = dirs::config_dir().context("there is no home folder to keep the guest token in")?.join("rps");
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

fn save(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        // A temporary file is private from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder()?)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
