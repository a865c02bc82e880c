//! Real servers, and players to put on them.

pub mod player;
pub mod postgres;
pub mod proxy;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rps::client::bench::own_server::OwnServer;
use rps::client::{Client, endpoint};
use rps::proto as pb;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tonic::Status;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

pub use player::*;
use postgres::Postgres;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rps");
/// How long anything may take before a test calls it hung.
pub const PATIENCE: Duration = Duration::from_secs(40);

pub struct Server {
    pub process: OwnServer,
    pub store: PathBuf,
    flags: Vec<String>,
    folder: TempDir,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::start_in(folder.path().join("store"), flags, folder, |_| {})
    }

    pub fn on(store: impl AsRef<Path>, flags: &[&str]) -> Self {
        Self::start_in(store.as_ref().into(), flags, tempfile::tempdir().unwrap(), |_| {})
    }

    fn start_in(store: PathBuf, flags: &[&str], folder: TempDir, prepare: impl Fn(&mut Command)) -> Self {
        let flags: Vec<_> = flags.iter().map(|flag| flag.to_string()).collect();
        Self { process: launch(&store, &flags, folder.path(), prepare), store, flags, folder }
    }

    /// Under `ulimit` with these arguments.
    pub fn limited(ulimit: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::start_in(folder.path().join("store"), flags, folder, |command| {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("ulimit {ulimit} && exec \"$@\""), "sh"])
                .arg(command.get_program())
                .args(command.get_args());
            shell.env("RPS_LISTEN", "127.0.0.1:0");
            *command = shell;
        })
    }

    pub fn kill(&mut self) {
        self.process.child.kill().unwrap();
        self.process.child.wait().unwrap();
    }

    /// After `kill -9`, on a new port.
    pub fn restart(&mut self) {
        self.kill();
        self.process = launch(&self.store, &self.flags, self.folder.path(), |_| {});
    }

    pub fn restart_on_the_same_port(&mut self) {
        let address = self.process.address.clone();
        self.kill();
        self.process = launch(&self.store, &self.flags, self.folder.path(), |command| {
            command.env("RPS_LISTEN", &address);
        });
    }

    pub fn signal(&self, name: &str) {
        signal(self.process.child.id(), name);
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        eventually("the server exits", async || self.process.child.try_wait().unwrap()).await
    }

    pub fn address(&self) -> &str {
        &self.process.address
    }

    /// On a connection of its own.
    pub fn link(&self) -> pb::Link {
        pb::link(endpoint(self.address(), None).unwrap().connect_lazy())
    }

    pub fn client(&self) -> Client {
        Client::new(self.link())
    }

    pub async fn guest(&self) -> Player {
        Player::guest(self.client(), "").await
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The address on the last line of the log that says this.
    pub fn logged_address(&self, message: &str) -> String {
        let log = self.log();
        let line = log.lines().rfind(|line| line.contains(message)).unwrap();
        let address = &line[line.find("127.0.0.1:").unwrap()..];
        address.split([' ', '"']).next().unwrap().into()
    }

    /// Needs `--metrics-listen`.
    pub async fn metric(&self, name: &str) -> f64 {
        let text = reqwest::get(format!("http://{}/metrics", self.logged_address("serving metrics")))
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    }

    pub async fn is_healthy(&self) -> bool {
        let answer = HealthClient::new(self.link()).check(HealthCheckRequest::default()).await;
        answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the log of {}\n{}", self.address(), lines[lines.len().saturating_sub(40)..].join("\n"));
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

fn launch(store: &Path, flags: &[String], folder: &Path, prepare: impl Fn(&mut Command)) -> OwnServer {
    let mut command = OwnServer::command(BINARY.as_ref(), store);
    prepare(command.args(flags));
    let log = std::fs::File::options().append(true).create(true).open(folder.join("log")).unwrap();
    OwnServer::start(command.stderr(log))
        .unwrap_or_else(|_| panic!("{}", std::fs::read_to_string(folder.join("log")).unwrap()))
}

pub fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// The service as a client meets it: one server, or with `RPS_TEST_CLUSTER` set three nodes, each
/// client on the next. The contract is the same.
pub struct Service {
    pub nodes: Vec<Server>,
    turn: AtomicUsize,
    _database: Option<Postgres>,
}

impl Service {
    pub fn start() -> Self {
        let database = std::env::var_os("RPS_TEST_CLUSTER").map(|_| Postgres::start());
        let nodes = match &database {
            Some(database) => (0..3).map(|_| Server::on(database.url(), &[])).collect(),
            None => vec![Server::start(&[])],
        };
        Self { nodes, turn: 0.into(), _database: database }
    }

    pub fn client(&self) -> Client {
        self.nodes[self.turn.fetch_add(1, Relaxed) % self.nodes.len()].client()
    }

    pub async fn guest(&self) -> Player {
        Player::guest(self.client(), "").await
    }

    /// The same player on a new connection.
    pub fn again(&self, player: &Player) -> Player {
        player.on(self.client())
    }

    pub async fn duel(&self, settings: pb::Settings) -> Duel {
        Duel::start(self.guest().await, self.guest().await, settings).await
    }
}

pub fn rps(arguments: &[&str]) -> Output {
    Command::new(BINARY).args(arguments).env("RPS_LISTEN", "127.0.0.1:0").output().unwrap()
}

/// What a command that must fail says, which is one line.
pub fn complaint(arguments: &[&str]) -> String {
    let output = rps(arguments);
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), 1), "{said}");
    said
}

pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        sleep(Duration::from_millis(50)).await;
    }
}

#[track_caller]
pub fn refusal<T>(answer: Result<T, Status>) -> pb::ErrorReason {
    let Err(status) = answer else { panic!("it was not refused") };
    rps::client::reason(&status).unwrap_or_else(|| panic!("no reason in {status:?}"))
}

/// For the long runs, which are the short ones with a larger number.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}
