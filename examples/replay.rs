//! Scores the expert computer against recorded games: `cargo run --release --example replay -- FILE.csv`.
//!
//! The file has the columns `game`, `round`, `move_a` (the person) and `move_b` (their opponent), with moves as
//! R, P and S or in full. The expert takes the opponent's seat: it sees the recorded rounds so far, picks a gesture,
//! and is scored against what the person really threw next.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rps::computer::{Computer, Level, Seen};
use rps::rules::{Gesture, Outcome, Ruleset, decide};

const COLUMNS: [&str; 4] = ["game", "round", "move_a", "move_b"];
const OPENING: usize = 20;
/// The expert leaves some moves to chance, so each game is scored this many times.
const REPEATS: usize = 10;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [path] = arguments.as_slice() else {
        eprintln!("usage: replay FILE.csv, with the columns {}", COLUMNS.join(", "));
        return ExitCode::from(2);
    };
    let scored =
        fs::read(path).map_err(Into::into).and_then(|file| report(&read_games(&String::from_utf8_lossy(&file))?));
    scored.map_or_else(
        |error| {
            eprintln!("error: {}: {error:#}", path.display());
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Each game's rounds in order, whatever the order of the rows.
fn read_games(text: &str) -> Result<Vec<Vec<Seen>>> {
    ensure!(!text.contains('\0'), "this is not UTF-8 text: save it as CSV in UTF-8");
    let rows = |delimiter| {
        let mut reader = ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        let rows = reader.from_reader(text.as_bytes()).into_records().flatten();
        rows.filter(|row| row.iter().any(|field| !field.is_empty()))
    };
    // Spreadsheets write titles above the header, and semicolons or tabs for commas.
    let header = b",;\t".map(rows).into_iter().find_map(|mut rows| Some((rows.find_map(|row| places(&row))?, rows)));
    let (places, rows) = header.with_context(|| format!("no line names the columns {}", COLUMNS.join(", ")))?;

    let mut games = BTreeMap::<u32, BTreeMap<u32, Seen>>::new();
    for row in rows {
        let [game, round, theirs, own] = places.map(|place| row.get(place).unwrap_or_default());
        let mut add = || {
            let (game, round) = (number(game).context("game")?, number(round).context("round")?);
            let seen = Seen { theirs: gesture(theirs).context("move_a")?, own: gesture(own).context("move_b")? };
            let earlier = games.entry(game).or_default().insert(round, seen);
            ensure!(earlier.is_none(), "game {game} already has a round {round}");
            Ok(())
        };
        add().with_context(|| format!("line {}", line_of(&row, text)))?;
    }
    ensure!(!games.is_empty(), "there are no rounds below the header");
    Ok(games.into_values().map(|rounds| rounds.into_values().collect()).collect())
}

/// Where each of the columns is, if this row is the header.
fn places(row: &StringRecord) -> Option<[usize; 4]> {
    let place = |column| row.iter().position(|name| name.to_lowercase().replace([' ', '-'], "_") == column);
    COLUMNS.into_iter().map(place).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The reader's own position is that of the line break, or the blank lines, before the row.
fn line_of(row: &StringRecord, text: &str) -> u64 {
    row.position().map_or(0, |position| {
        let breaks = text.bytes().skip(position.byte() as usize).take_while(|byte| b"\r\n".contains(byte));
        position.line() + breaks.filter(|&byte| byte == b'\n').count() as u64
    })
}

fn number(text: &str) -> Result<u32> {
    // A data frame with a gap in a column writes the rest of it as 1.0, 2.0 and so on.
    text.strip_suffix(".0").unwrap_or(text).parse().ok().with_context(|| format!("{text:?} is not a whole number"))
}

fn gesture(text: &str) -> Result<Gesture> {
    let spells = |name: &str| text.eq_ignore_ascii_case(name) || text.eq_ignore_ascii_case(&name[..1]);
    let Some(gesture) = Ruleset::Classic.gestures().find(|gesture| spells(gesture.name())) else {
        bail!("{text:?} is not R, P or S");
    };
    Ok(gesture)
}

fn report(games: &[Vec<Seen>]) -> Result<()> {
    let (mut rng, started) = (StdRng::seed_from_u64(1), Instant::now());
    let (mut whole, mut opening) = (Vec::new(), Vec::new());
    for game in games {
        let mut nets = vec![0.0; game.len()];
        for _ in 0..REPEATS {
            let mut computer = Computer::new(Level::Expert, Ruleset::Classic);
            for (played, (net, next)) in nets.iter_mut().zip(game).enumerate() {
                let own = computer.choose(game[..played].iter().copied(), &mut rng);
                *net += match decide(Ruleset::Classic, own, next.theirs)?.outcome {
                    Outcome::Win => 1.0 / REPEATS as f64,
                    Outcome::Loss => -1.0 / REPEATS as f64,
                    Outcome::Tie => 0.0,
                };
            }
        }
        whole.push(mean(&nets));
        opening.push(mean(&nets[..nets.len().min(OPENING)]));
    }
    let rounds: usize = games.iter().map(Vec::len).sum();
    let micros = started.elapsed().as_secs_f64() * 1e6 / (rounds * REPEATS) as f64;
    // The time goes to standard error, so that standard output depends on the file alone.
    eprintln!("{micros:.1} µs a move");
    println!("games {} rounds {rounds}", games.len());
    if games.len() > 1 {
        println!("standard errors over games: {:.3} and {:.3}", standard_error(&whole), standard_error(&opening));
    }
    println!("all {:+.3} first{OPENING} {:+.3}", mean(&whole), mean(&opening));
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn standard_error(values: &[f64]) -> f64 {
    let (mean, count) = (mean(values), values.len() as f64);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt()
}
