//! The command line: arguments in, exit code out.

use std::ffi::OsStr;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Arg, CommandFactory, FromArgMatches, Parser};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use rps::client::{self, bench, play, verify};
use rps::server::{self, Certificate, LogFormat, Server};
use rps::store::{self, Access, Location};

/// A match service for Rock-Paper-Scissors, and a game to play on it
#[derive(Parser)]
#[command(
    name = "rps",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  rps play                                    play the computer, with no server
  rps serve                                   serve on 127.0.0.1:50051, and keep matches in ./rps-data
  rps play --server 127.0.0.1:50051 --quick   play whoever else is waiting"
)]
enum Command {
    /// Serve gRPC, gRPC-Web and the page
    #[command(after_help = "\
Examples:
  rps serve --store memory
  rps serve --listen 0.0.0.0:443 --tls-cert fullchain.pem --tls-key key.pem
  rps serve --listen 0.0.0.0:50051 --store postgres://rps@db.example.com/rps")]
    Serve(Box<server::Options>),
    /// Play in the terminal, offline or on a server
    #[command(after_help = "\
Examples:
  rps play --expert --rules lizard-spock --first-to 10
  rps play --server 127.0.0.1:50051 --name Ann --invite --commit-reveal
  rps play --server 127.0.0.1:50051 --name Bob --join 7GQ4M-XH2KD

To leave, type q or press Ctrl-D or Ctrl-C; in a match, that resigns. If the terminal closes instead,
the same command returns to the match.")]
    Play(play::Options),
    /// Replay a match, and check every commitment and result
    #[command(after_help = "Example:\n  rps verify MATCH_ID --server https://rps.example.com")]
    Verify {
        /// The match's id, or its link
        match_id: String,
        /// The server that it was played on
        #[arg(long, env = "RPS_SERVER", value_name = "URL", default_value = "http://127.0.0.1:50051")]
        server: String,
        /// Trust this PEM certificate instead of the system's
        #[arg(long, env = "RPS_CA_CERT", value_name = "FILE")]
        ca_cert: Option<PathBuf>,
    },
    /// Copy a store, even one in use, into a new one
    #[command(after_help = "\
Examples:
  rps copy --from rps-data --to backups/monday
  rps copy --from rps-data --to postgres://rps@db.example.com/rps")]
    Copy {
        /// A folder or a postgres:// URL
        #[arg(long, env = "RPS_FROM", hide_env_values = true, value_name = "STORE")]
        from: Location,
        /// A new or empty folder, or an empty database
        #[arg(long, env = "RPS_TO", hide_env_values = true, value_name = "STORE")]
        to: Location,
    },
    /// Measure a server under load
    #[command(after_help = "\
Examples:
  rps bench --via unary --opponent rated
  rps bench --players 20000 --pace 2s-10s --duration 30s --json")]
    Bench(bench::Options),
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(rps completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let command = parse();
    let json = matches!(&command, Command::Serve(options) if matches!(options.log_format, LogFormat::Json));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ran = runtime.map_err(Into::into).and_then(|runtime| {
        let ran = runtime.block_on(run(command));
        // Nothing is left to save, and a store that hangs must not hold up the exit.
        std::mem::forget(runtime);
        ran
    });
    let Err(error) = ran else { return ExitCode::SUCCESS };
    if json {
        tracing::error!("{error:#}");
    } else {
        let _ = writeln!(stderr(), "rps: {error:#}");
    }
    ExitCode::FAILURE
}

/// An environment variable that is empty counts as unset.
fn parse() -> Command {
    let is_empty = |name: &OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let unset = |flag: Arg| if flag.get_env().is_some_and(is_empty) { flag.env(None) } else { flag };
    let matches = Command::command().mut_subcommands(|command| command.mut_args(unset)).get_matches();
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Serve(options) => serve(*options).await,
        Command::Play(options) => play::play(options, server::in_memory()).await,
        Command::Verify { match_id, server, ca_cert } => {
            let client = client::connect(&client::endpoint(&server, ca_cert.as_deref())?).await?;
            print(verify::verify(&client, &match_id).await?)
        }
        Command::Copy { from, to } => copy(&from, &to).await,
        Command::Bench(options) if options.json => print(serde_json::to_string(&bench::bench(options).await?)?),
        Command::Bench(options) => print(bench::bench(options).await?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "rps", &mut script);
            print(String::from_utf8(script)?)
        }
    }
}

fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(stdout(), "{text}").context("cannot write the output")
}

async fn serve(options: server::Options) -> Result<()> {
    let log = tracing_subscriber::fmt().with_writer(stderr).with_target(false).log_internal_errors(false);
    match options.log_format {
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let server = Server::start(options).await?;
    let stop = signals(server.certificate.clone())?;
    print(format_args!("listening on {}", server.address))?;
    server.run(stop).await;
    Ok(())
}

/// Reloads the certificate on SIGHUP, and finishes on SIGTERM or SIGINT.
#[cfg(unix)]
fn signals(certificate: Option<Arc<Certificate>>) -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt, mut hang_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    // Past a limit on file size a write then fails, as on a full disk, instead of killing the process.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    Ok(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => return,
                _ = interrupt.recv() => return,
                _ = hang_up.recv() => match certificate.as_ref().map(|certificate| certificate.reload()) {
                    Some(Ok(())) => tracing::info!("reloaded the certificate"),
                    Some(Err(error)) => tracing::error!(error = format!("{error:#}"), "keeping the old certificate"),
                    None => {}
                },
            }
        }
    })
}

#[cfg(not(unix))]
fn signals(_: Option<Arc<Certificate>>) -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

async fn copy(from: &Location, to: &Location) -> Result<()> {
    ensure!(
        ![from, to].iter().any(|store| matches!(store, Location::Memory)),
        "the memory store keeps nothing, so it has no part in a copy"
    );
    let from = from.open(Access::Read).await.context("--from")?;
    let to = to.open(Access::Create).await.context("--to")?;
    let progress =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{spinner} {bytes} copied, {bytes_per_sec}")?);
    let copied = store::copy(&*from, &*to, |bytes| progress.inc(bytes as u64)).await;
    progress.finish_and_clear();
    copied?;
    print(format_args!("copied {}", HumanBytes(progress.position())))
}
