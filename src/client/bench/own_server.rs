//! A server in a process of its own, whose CPU and memory can then be read.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

/// Killed when dropped.
pub struct OwnServer {
    pub child: Child,
    pub address: String,
}

impl OwnServer {
    /// `command` runs `rps serve`.
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut server =
            Self { child: command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?, address: String::new() };
        let mut line = String::new();
        BufReader::new(server.child.stdout.take().context("the server has no output")?).read_line(&mut line)?;
        server.address = line.trim().strip_prefix("listening on ").context("the server did not start")?.into();
        Ok(server)
    }

    /// `rps serve` on a free port, untouched by the environment's own `RPS_` settings.
    pub fn command(program: &Path, store: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.args(["serve", "--store"]).arg(store);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("RPS_")) {
            command.env_remove(name);
        }
        command.env("RPS_LISTEN", "127.0.0.1:0");
        command
    }

    pub fn cpu(&self) -> Option<Duration> {
        cpu_of(self.child.id())
    }

    /// On Linux.
    pub fn resident_mib(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.trim_end_matches("kB").trim();
        Some(kib.parse::<f64>().ok()? / 1024.0)
    }
}

/// The time that a process's living threads have run, on Linux.
pub fn cpu_of(process: u32) -> Option<Duration> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next()?.parse().ok().map(Duration::from_nanos)).sum()
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
