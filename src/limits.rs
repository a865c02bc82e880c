//! Every limit. One refuses new work, and never a move that a player owes or a player's reconnect.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;

use crate::ids::PlayerId;
use crate::refusal::{Refusal, Result};

pub const REQUEST_BYTES: usize = 16 << 10;
pub const HEADER_BYTES: u32 = 32 << 10;
pub const STREAMS_PER_CONNECTION: u32 = 10_000;
/// Health watches and reflection streams, which need no token.
pub const STANDARD_STREAMS: usize = 10_000;
/// Descriptors that connections leave for the store, the peers and the logs.
pub const RESERVED_DESCRIPTORS: u64 = 64;
pub const HANDSHAKE: Duration = Duration::from_secs(20);
pub const PING_EVERY: Duration = Duration::from_secs(30);
pub const PING_TIMEOUT: Duration = Duration::from_secs(20);
pub const READER_STALLED: Duration = Duration::from_secs(120);
pub const PLAY_WITHOUT_MATCH: Duration = Duration::from_secs(30 * 60);
pub const UNCOMMITTED_BYTES: usize = 64 << 20;
pub const COMMIT_TIME: Duration = Duration::from_secs(5);
/// Ended matches that wait in memory because the records cannot be written.
pub const UNSETTLED: usize = 200_000;
pub const QUEUES_PER_PLAYER: usize = 32;
pub const SHUTDOWN: Duration = Duration::from_secs(5);

pub const NAME_CHARS: usize = 32;
pub const REQUEST_ID_CHARS: usize = 64;
pub const DEFAULT_PAGE: usize = 50;
pub const LARGEST_PAGE: usize = 200;

/// The limits that an operator would change.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// Open connections, within the descriptor limit
    #[arg(long, env = "RPS_MAX_CONNECTIONS", value_name = "N", default_value_t = Self::default().max_connections)]
    pub max_connections: usize,
    /// Open event streams
    #[arg(long, env = "RPS_MAX_STREAMS", value_name = "N", default_value_t = Self::default().max_streams)]
    pub max_streams: usize,
    /// Live matches on this node
    #[arg(long, env = "RPS_MAX_MATCHES", value_name = "N", default_value_t = Self::default().max_matches)]
    pub max_matches: usize,
    /// Live matches and waits of one player on this node
    #[arg(long, env = "RPS_MAX_MATCHES_PER_PLAYER", value_name = "N", default_value_t = Self::default().max_matches_per_player)]
    pub max_matches_per_player: usize,
    /// Live matches and waits of all the guests at one address
    #[arg(long, env = "RPS_MAX_MATCHES_PER_ADDRESS", value_name = "N", default_value_t = Self::default().max_matches_per_address)]
    pub max_matches_per_address: usize,
    /// Spectators of one match
    #[arg(long, env = "RPS_MAX_SPECTATORS", value_name = "N", default_value_t = Self::default().max_spectators)]
    pub max_spectators: usize,
    /// Memory for the rounds of live matches, past which no match starts
    #[arg(long, env = "RPS_MAX_HISTORY_MIB", value_name = "MIB", default_value_t = Self::default().max_history_mib)]
    pub max_history_mib: usize,
    /// Free disk below which no match starts
    #[arg(long, env = "RPS_MIN_FREE_DISK_MIB", value_name = "MIB", default_value_t = Self::default().min_free_disk_mib)]
    pub min_free_disk_mib: u64,
    /// Turn off the limits by address, and on joins and reads, for benchmarks
    #[arg(long, env = "RPS_NO_RATE_LIMITS", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_rate_limits: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_connections: 50_000,
            max_streams: 400_000,
            max_matches: 200_000,
            max_matches_per_player: 1_000,
            max_matches_per_address: 20_000,
            max_spectators: 10_000,
            max_history_mib: 1024,
            min_free_disk_mib: 256,
            no_rate_limits: false,
        }
    }
}

/// Whom a rate is counted against.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Payer {
    Player(PlayerId),
    Address(IpAddr),
}

impl Payer {
    /// One subscriber commonly has a whole IPv6 /64.
    pub fn address(address: IpAddr) -> Self {
        Self::Address(match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

pub struct Rates {
    pub guests: Rate,
    pub joins: Rate,
    pub reads: Rate,
    invite_codes: Rate,
    /// Addresses that have guessed too often, and when they may guess again.
    barred: Mutex<HashMap<Payer, Instant>>,
}

impl Rates {
    pub fn new(limits: &Limits) -> Self {
        let rate = |name: &'static str, per_second: u32, burst: u32| {
            let [per_second, burst] = [per_second, burst].map(|n| NonZeroU32::new(n).unwrap_or(NonZeroU32::MIN));
            let quota = Quota::per_second(per_second).allow_burst(burst);
            Rate { name, quota, limiter: (!limits.no_rate_limits).then(|| DefaultKeyedRateLimiter::keyed(quota)) }
        };
        Self {
            guests: rate("new guests per address", 20, 2_000),
            joins: rate("joins per player", 100, 1_000),
            reads: rate("reads per caller", 500, 2_000),
            invite_codes: rate("wrong invite codes per address", 1, 300),
            barred: Mutex::default(),
        }
    }

    /// Comes before the code is looked up: otherwise a refusal would only tell a guesser to go on.
    pub fn may_try_code(&self, payer: Payer) -> Result<()> {
        let mut barred = self.barred.lock();
        let Some(until) = barred.get(&payer) else { return Ok(()) };
        if let Some(wait) = until.checked_duration_since(Instant::now()) {
            return Err(self.invite_codes.refusal(wait));
        }
        barred.remove(&payer);
        drop(barred);
        // The guess that caused the bar is still unpaid.
        self.wrong_code(payer);
        Ok(())
    }

    pub fn wrong_code(&self, payer: Payer) {
        if let Some(wait) = self.invite_codes.charge(payer).err().and_then(|refusal| refusal.retry_after) {
            self.barred.lock().insert(payer, Instant::now() + wait);
        }
    }

    /// Forgets the payers whose allowance is whole again.
    pub fn tidy(&self) {
        self.barred.lock().retain(|_, until| *until > Instant::now());
        let rates = [&self.guests, &self.joins, &self.reads, &self.invite_codes];
        for limiter in rates.into_iter().filter_map(|rate| rate.limiter.as_ref()) {
            limiter.retain_recent();
            limiter.shrink_to_fit();
        }
    }
}

pub struct Rate {
    name: &'static str,
    quota: Quota,
    limiter: Option<DefaultKeyedRateLimiter<Payer>>,
}

impl Rate {
    pub fn charge(&self, payer: Payer) -> Result<()> {
        let Some(limiter) = &self.limiter else { return Ok(()) };
        limiter.check_key(&payer).map_err(|until| self.refusal(until.wait_time_from(limiter.clock().now())))
    }

    fn refusal(&self, retry_after: Duration) -> Refusal {
        let per_second = 1.0 / self.quota.replenish_interval().as_secs_f64();
        let most = format_args!("{per_second:.0} a second, in bursts of {}", self.quota.burst_size());
        Refusal { retry_after: Some(retry_after), ..Refusal::limit(self.name, most) }
    }
}

/// Counts things that exist at once.
#[derive(Clone, Default)]
pub struct Census(Arc<AtomicUsize>);

/// One of the things counted, until it is dropped.
pub struct Counted(Census);

impl Census {
    pub fn add(&self) -> Counted {
        self.0.fetch_add(1, Relaxed);
        Counted(self.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

/// A census for each of many owners.
pub struct Censuses<K>(Mutex<HashMap<K, Census>>);

impl<K> Default for Censuses<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq> Censuses<K> {
    /// `None` if the owner has `most` already.
    pub fn add_within(&self, owner: K, most: usize) -> Option<Counted> {
        let mut all = self.0.lock();
        (all.get(&owner).map_or(0, Census::count) < most).then(|| all.entry(owner).or_default().add())
    }

    pub fn tidy(&self) {
        self.0.lock().retain(|_, census| census.count() > 0);
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_counted_by_subscriber() {
        let payer = |text: &str| Payer::address(text.parse().unwrap());
        assert!(payer("2001:db8:1:2::1") == payer("2001:db8:1:2:ffff::9"));
        assert!(payer("2001:db8:1:2::1") != payer("2001:db8:1:3::1"));
        assert!(payer("::ffff:192.0.2.1") == payer("192.0.2.1"));
        assert!(payer("::ffff:192.0.2.1") != payer("::ffff:192.0.2.2"));
    }
}
