//! `rps play`, `rps verify` and `rps bench`, as processes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use rps::client::audit::Audit;
use rps::proto as pb;

use crate::rig::*;
use crate::until;

pub fn game(arguments: &[&str], home: &Path) -> Command {
    let mut command = Command::new(BINARY);
    command.arg("play").args(arguments).env("HOME", home).env("XDG_CONFIG_HOME", home).current_dir(home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

pub struct Terminal {
    child: Child,
    screen: BufReader<ChildStdout>,
    shown: String,
}

impl Terminal {
    pub fn open(arguments: &[&str], home: &Path) -> Self {
        let mut child = game(arguments, home).spawn().unwrap();
        Self { screen: BufReader::new(child.stdout.take().unwrap()), child, shown: String::new() }
    }

    pub fn types(mut self, text: impl AsRef<[u8]>) -> Self {
        self.child.stdin.as_mut().unwrap().write_all(text.as_ref()).unwrap();
        self
    }

    /// The next line that has this in it.
    fn shows(&mut self, text: &str) -> String {
        loop {
            let start = self.shown.len();
            assert!(self.screen.read_line(&mut self.shown).unwrap() > 0, "no {text:?} in {}", self.shown);
            if self.shown[start..].contains(text) {
                return self.shown[start..].trim().into();
            }
        }
    }

    /// Ends the input, and gives all that was shown.
    pub fn close(mut self) -> String {
        self.child.stdin = None;
        self.shows("Final tally");
        assert!(self.child.wait().unwrap().success());
        std::mem::take(&mut self.shown)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn offline_it_explains_bad_input_replays_ties_and_keeps_a_true_tally() {
    let home = tempfile::tempdir().unwrap();
    let shown = Terminal::open(&[], home.path()).types(b"banana\n4\n\n\xff\n").types(" ROCK\r\ny\n".repeat(60)).close();
    for expected in [
        "\"banana\" is not a gesture",
        "4 is not on the menu",
        "You typed nothing",
        "Rock beats scissors. You win",
        "Paper beats rock. Computer wins",
    ] {
        assert!(shown.contains(expected), "no {expected:?} in {shown}");
    }
    let [wins, losses, ties] = ["scissors", "paper", "rock"].map(|gesture| {
        shown.matches(&format!("You chose rock. Computer chose {gesture}. (commitment verified)")).count()
    });
    assert_eq!(
        (wins + losses + ties, shown.matches("A tie.\nRound").count(), shown.matches("Play again?").count()),
        (60, ties, wins + losses)
    );
    assert!(shown.ends_with(&format!("Final tally: {wins} wins, {losses} losses, {ties} ties.\n")));
    assert!(!shown.contains('\x1b') && !shown.contains("s left"));
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
}

#[test]
fn offline_it_has_every_rule_set_and_the_expert() {
    let home = tempfile::tempdir().unwrap();
    let shown = Terminal::open(&["--rules", "Lizard-Spock", "--first-to", "20", "--expert"], home.path())
        .types("s\n")
        .types("5\n".repeat(80))
        .close();
    for expected in [
        "4) Spock  5) lizard",
        "could be scissors or Spock",
        "Expert computer wins the match.",
        "Matches: 0 won, 1 lost.",
    ] {
        assert!(shown.contains(expected), "no {expected:?} in {shown}");
    }
}

#[test]
fn friends_play_by_code_through_a_restart_and_then_a_rematch() {
    let (mut server, home) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let address = server.address().to_owned();
    let mut ann = Terminal::open(&["--server", &address, "--name", "Ann", "--invite", "--commit-reveal"], home.path());
    let code = ann.shows("invitation code").rsplit(' ').next().unwrap().to_lowercase();
    let mut bob = Terminal::open(&["--server", &address, "--name", "Bob", "--join", &code], home.path());
    bob.shows("Round 1");
    let mut ann = ann.types("paper\n");
    assert!(bob.shows("Your move").contains("s left"));
    bob.shows("Ann has moved.");

    server.restart_on_the_same_port();
    let mut bob = bob.types("rock\ny\nr\n");
    assert_eq!(ann.shows("You chose"), "You chose paper. Bob chose rock. (commitment verified)");
    let id = ann.shown.lines().find_map(|line| line.strip_prefix("Match ")).unwrap().to_owned();
    bob.shows("for a rematch");
    let shown = ann.types("yes\ns\nn\n").close();
    assert!(shown.contains("Reconnected.") && shown.ends_with("1 win, 1 loss, 0 ties.\n"), "{shown}");

    let verified = String::from_utf8(rps(&["verify", &id, "--server", &address]).stdout).unwrap();
    assert_eq!(verified, "Ann 1, Bob 0, ties 0. Winner: Ann (score).\nVerified. Rounds: 1. Commitments: 2.\n");
    assert!(complaint(&["verify", "nonsense", "--server", &address]).contains("no match with that id"));
}

#[tokio::test]
async fn a_guest_is_remembered_privately_and_told_their_rating() {
    let (server, home) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let first = Terminal::open(&["--server", server.address(), "--name", "Ann"], home.path()).close();
    let file = home.path().join("rps").read_dir().unwrap().next().unwrap().unwrap().path();
    let remembered = std::fs::read_to_string(&file).unwrap();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let mut again = Terminal::open(&["--server", &format!("HTTP://{}/", server.address()), "--rated"], home.path());
    let other = server.guest().await;
    let mut events = other.join(rated()).await.unwrap();
    other.resign(&until!(events, MatchStarted).match_id).await.unwrap();
    assert_eq!(again.shows("rating"), "Your rating is now 1662, provisional.");
    assert!(first.starts_with("You are Ann.") && again.close().starts_with("You are Ann."));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), remembered);
}

#[test]
fn a_player_whose_terminal_died_returns_and_can_still_reveal() {
    let (server, home) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let open = |name| {
        Terminal::open(&["--server", server.address(), "--name", name, "--quick", "--commit-reveal"], home.path())
    };
    let (mut ann, mut bob) = (open("Ann").types("r\np\n"), open("Bob").types("r\n"));
    ann.shows("Round 2");
    ann.shows("Waiting for Bob");
    drop(ann);
    let mut ann = open("Ann");
    ann.shows("you return to it");
    bob = bob.types("r\n");
    assert_eq!(ann.shows("Paper beats"), "Paper beats rock. You win the round.");
    assert!(bob.close().ends_with("0 wins, 1 loss, 1 tie.\n") && ann.close().ends_with("1 win, 0 losses, 1 tie.\n"));
    assert_eq!(home.path().join("rps").read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn the_end_of_input_leaves_a_queue_and_resigns_a_match() {
    let (server, home) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let mut waiting = Terminal::open(&["--server", server.address(), "--rated"], home.path());
    assert_eq!(waiting.shows("Waiting"), "Waiting for an opponent who wants classic rules, rated, first to 3...");
    waiting.close();

    let mut events = server.guest().await.join(invite(first_to(1))).await.unwrap();
    let link = format!("http://example.com/#invite={}", until!(events, Waiting).invite_code);
    let mut playing = Terminal::open(&["--server", server.address(), "--join", &link], home.path());
    playing.shows("Round 1");
    assert!(
        playing
            .close()
            .contains("You resign.\nFinal tally of rounds: 0 wins, 0 losses, 0 ties. Matches: 0 won, 1 lost.")
    );
    assert_eq!(until!(events, MatchEnded).outcome(), pb::Outcome::Win);
}

#[test]
fn empty_variables_are_unset() {
    let home = tempfile::tempdir().unwrap();
    let output = game(&[], home.path()).env("RPS_SERVER", "").env("RPS_CA_CERT", "").output().unwrap();
    assert!(output.status.success());
}

#[test]
fn a_server_that_is_not_there_is_one_clear_line() {
    let address = format!("127.0.0.1:{}", proxy::quiet_port());
    assert!(complaint(&["play", "--server", &address]).contains("cannot reach"));
}

#[tokio::test]
async fn the_audit_catches_a_server_that_cheats() {
    let server = Server::start(&[]);
    let mut events = server.guest().await.play().await.unwrap();
    events.join(computer(pb::Settings { max_rounds: 1, ..first_to(1) })).throw(1, Rock);
    until!(events, MatchEnded);
    let audit = |cheat: &dyn Fn(&mut Kind)| {
        let mut audit = Audit::default();
        events.seen.iter().cloned().try_for_each(|mut event| {
            cheat(event.kind.as_mut().unwrap());
            audit.check(&event).map(drop)
        })
    };
    audit(&|_| {}).unwrap();
    let round = |change: fn(&mut pb::Round)| {
        move |kind: &mut Kind| {
            if let Kind::RoundResolved(round) = kind {
                change(round)
            }
        }
    };
    assert!(audit(&round(|round| round.two.iter_mut().for_each(|hand| hand.gesture = hand.gesture % 3 + 1))).is_err());
    assert!(audit(&round(|round| round.winner = (round.winner + 1) % 3)).is_err());
    assert!(audit(&round(|round| round.score = None)).is_err());
    assert!(
        audit(&|kind| if let Kind::RoundOpened(opened) = kind {
            opened.computer_commitment.clear()
        })
        .is_err()
    );
    assert!(
        audit(&|kind| if let Kind::MatchEnded(end) = kind {
            end.winner = (end.winner + 1) % 3
        })
        .is_err()
    );
}

#[test]
fn the_benchmark_runs_through_every_door() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "s".repeat(32)).unwrap();
    for flags in [
        "--first-to 2 --spectators 3".into(),
        "--via unary --opponent rated --tls".into(),
        "--via web --opponent invite --commit-reveal --first-to 2".into(),
        format!("--opponent expert --pace 5ms-20ms --jwt-secret-file {}", secret.path().display()),
    ] {
        let output = rps(&format!("bench --json --players 4 --duration 1s {flags}").split(' ').collect::<Vec<_>>());
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert!(report["rounds"].as_u64() > Some(0) && report["latency_ms"]["p99"].as_f64() > Some(0.0));
    }
}

#[tokio::test]
async fn a_benchmark_that_is_stopped_leaves_nothing_and_one_that_is_limited_says_what_to_do() {
    for name in ["TERM", "INT"] {
        let folder = tempfile::tempdir().unwrap();
        let mut bench = Command::new(BINARY);
        bench.args(["bench", "--players", "2", "--duration", "1m"]).env("TMPDIR", folder.path()).stderr(Stdio::piped());
        let bench = bench.spawn().unwrap();
        let marker =
            || std::fs::File::open(folder.path().read_dir().ok()?.next()?.ok()?.path().join("store/FORMAT")).ok();
        let marker = eventually("its server has a store", async || marker()).await;
        signal(bench.id(), name);
        assert_eq!(String::from_utf8(bench.wait_with_output().unwrap().stderr).unwrap(), "rps: interrupted\n");
        marker.try_lock().expect("no server holds the store");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
    let server = Server::start(&[]);
    let said = complaint(&["bench", "--server", server.address(), "--players", "4000"]);
    assert!(said.contains("new guests per address") && said.contains("--no-rate-limits"), "{said}");
}
