//! What the server counts, in Prometheus's terms.

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::{Registry, Unit};

pub type ByReason = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    registry: Registry,
    pub connections: Gauge,
    pub streams: Gauge,
    pub waiting_players: Gauge,
    pub live_matches: Gauge,
    pub unsettled: Gauge,
    pub rounds: Counter,
    pub moves: Counter,
    pub forwarded_moves: Counter,
    pub endings: ByReason,
    pub refusals: ByReason,
    pub commit_time: Histogram,
    pub batch_size: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("rps");
        let commit_time = Histogram::new(exponential_buckets(0.000_125, 2.0, 16));
        registry.register_with_unit("commit", "Time to store a batch", Unit::Seconds, commit_time.clone());
        let batch_size = Histogram::new(exponential_buckets(1.0, 4.0, 9));
        registry.register("batch_facts", "Facts in a stored batch", batch_size.clone());
        let r = &mut registry;
        Self {
            connections: add(r, "connections", "Open client connections"),
            streams: add(r, "streams", "Open event streams"),
            waiting_players: add(r, "waiting_players", "Players waiting in a queue or for a rematch"),
            live_matches: add(r, "live_matches", "Matches being played, and open invitations"),
            unsettled: add(r, "unsettled", "Ended matches and new guests not yet in the records"),
            rounds: add(r, "rounds", "Resolved rounds"),
            moves: add(r, "moves", "Moves and reveals accepted by this node"),
            forwarded_moves: add(r, "forwarded_moves", "Moves and reveals passed on to another node"),
            endings: add(r, "endings", "Ended matches"),
            refusals: add(r, "refusals", "Refused requests"),
            commit_time,
            batch_size,
            registry,
        }
    }
}

fn add<M: prometheus_client::registry::Metric + Default + Clone>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    /// The OpenMetrics text.
    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
