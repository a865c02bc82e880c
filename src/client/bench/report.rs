//! A benchmark's figures, for people and as JSON.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::options::{Opponent, Options, Via};
use super::player::Counts;

#[derive(Serialize)]
pub struct Report {
    players: u32,
    spectators: u32,
    via: Via,
    opponent: Opponent,
    seconds: f64,
    rounds: u64,
    matches: u64,
    moves: u64,
    rounds_per_second: f64,
    /// From when a move was due until it was announced as sealed.
    latency_ms: Latency,
    /// Known only for the benchmark's own server, on Linux.
    server: Option<Cost>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
struct Cost {
    cpu_us_per_round: f64,
    cores: f64,
    resident_mib: f64,
}

impl Report {
    pub(super) fn new(
        options: &Options,
        counts: &Counts,
        time: Duration,
        cpu: Option<Duration>,
        resident_mib: Option<f64>,
    ) -> Self {
        let Counts { rounds, matches, moves, .. } = *counts;
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|share| counts.latency.value_at_quantile(share) as f64 / 1e3);
        let server = cpu.zip(resident_mib).map(|(cpu, resident_mib)| Cost {
            cpu_us_per_round: cpu.as_secs_f64() * 1e6 / rounds as f64,
            cores: cpu.div_duration_f64(time),
            resident_mib,
        });
        let (seconds, latency_ms) = (time.as_secs_f64(), Latency { p50, p90, p99, p999, max });
        let Options { players, spectators, via, opponent, .. } = *options;
        Self {
            players,
            spectators,
            via,
            opponent,
            seconds,
            rounds,
            matches,
            moves,
            rounds_per_second: rounds as f64 / seconds,
            latency_ms,
            server,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            players,
            seconds,
            rounds,
            matches,
            rounds_per_second,
            latency_ms: Latency { p50, p90, p99, p999, max },
            ..
        } = self;
        writeln!(f, "{players} players for {seconds:.1} s: {rounds} rounds and {matches} matches ended, all checked")?;
        writeln!(f, "rate     {rounds_per_second:.0} rounds/s")?;
        write!(f, "latency  p50 {p50:.2} ms, p90 {p90:.2}, p99 {p99:.2}, p99.9 {p999:.2}, max {max:.2}")?;
        let Some(Cost { cpu_us_per_round, cores, resident_mib }) = &self.server else { return Ok(()) };
        write!(f, "\nserver   {cpu_us_per_round:.1} µs of CPU a round, {cores:.2} cores, {resident_mib:.0} MiB")
    }
}
