//! A PostgreSQL of a test's own, on loopback. `pg_config` or `RPS_TEST_PG_BIN` says where it is.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

const NOBODY: u32 = 65_534;
pub const PASSWORD: &str = "open-sesame";

pub struct Postgres {
    pub port: u16,
    folder: TempDir,
    /// PostgreSQL will not run as root.
    user: Option<u32>,
}

impl Postgres {
    pub fn start() -> Self {
        Self::start_with(&[], "")
    }

    /// With more files in its data folder, and more lines of configuration.
    pub fn start_with(files: &[(&str, &str)], configuration: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let user = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
        chown(folder.path(), user, user).unwrap();
        let this = Self { port: super::proxy::quiet_port(), folder, user };
        this.write("password", PASSWORD);
        this.run(
            "initdb",
            &["--no-sync", "--username=rps", "--auth=password", "--pwfile=password", "--locale=C", "--encoding=UTF8"],
        );
        let own = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\n{configuration}\n",
            this.port
        );
        this.write("data/postgresql.auto.conf", &own);
        files.iter().for_each(|(name, content)| this.write(&format!("data/{name}"), content));
        this.resume();
        this
    }

    pub fn url(&self) -> String {
        url(self.port)
    }

    /// As a power cut would: it recovers from its log when it resumes.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--log=log"]);
    }

    pub async fn execute(&self, sql: &str) {
        let (client, connection) = tokio_postgres::connect(&self.url(), tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(sql).await.unwrap();
    }

    fn write(&self, name: &str, content: &str) {
        let file = self.folder.path().join(name);
        std::fs::write(&file, content).unwrap();
        std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        chown(file, self.user, self.user).unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(programs().join(program));
        command.current_dir(self.folder.path()).env("PGDATA", self.folder.path().join("data"));
        self.user.map(|user| command.uid(user).gid(user));
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) {
        let output = self.command(program).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?} {:?}", std::fs::read_to_string(self.folder.path().join("log")));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}

pub fn url(port: u16) -> String {
    format!("postgres://rps:{PASSWORD}@127.0.0.1:{port}/postgres")
}

fn programs() -> PathBuf {
    std::env::var_os("RPS_TEST_PG_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let output = Command::new("pg_config").arg("--bindir").output().expect("PostgreSQL is not installed");
        Path::new(String::from_utf8(output.stdout).unwrap().trim()).into()
    })
}
