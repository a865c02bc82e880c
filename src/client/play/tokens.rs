//! Remembers guest tokens: for each server one file, which only its user can read.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};

/// A line for each name: the token, a space, the name. The last one used comes first.
pub struct Tokens(PathBuf);

impl Tokens {
    pub fn of(server: &http::Uri) -> Result<Self> {
        let folder = dirs::config_dir().context("there is no home folder to keep the guest token in; use --token")?;
        let name: String =
            url::form_urlencoded::byte_serialize(server.to_string().trim_end_matches('/').as_bytes()).collect();
        Ok(Self(folder.join("rps").join(name)))
    }

    /// The token of that name, or with no name the one that was used last.
    pub fn find(&self, name: Option<&str>) -> Option<String> {
        self.read().into_iter().find(|(_, known)| name.is_none_or(|name| name == known)).map(|(token, _)| token)
    }

    pub fn remember(&self, token: &str, name: &str) -> Result<()> {
        let write = || -> std::io::Result<()> {
            let folder = self.0.parent().ok_or(std::io::ErrorKind::NotFound)?;
            std::fs::create_dir_all(folder)?;
            // Two terminals may start together, and a token that is lost is lost for good.
            let turn = std::fs::File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
            // A temporary file is private from the start.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{token} {name}")?;
            for (other, name) in self.read().into_iter().filter(|(other, _)| other != token) {
                writeln!(file, "{other} {name}")?;
            }
            file.as_file().sync_all()?;
            file.persist(&self.0)?;
            drop(turn);
            Ok(())
        };
        write().with_context(|| format!("cannot save the guest token in {}", self.0.display()))
    }

    fn read(&self) -> Vec<(String, String)> {
        let text = std::fs::read_to_string(&self.0).unwrap_or_default();
        text.lines().filter_map(|line| line.split_once(' ')).map(|(token, name)| (token.into(), name.into())).collect()
    }
}
