//! The production service on a virtual clock, over a store and a network that fail at random.
//!
//! `RPS_SIM_SEEDS` says how many seeds to run, and `RPS_SIM_FROM` the first.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rps::arena::World;
use rps::auth::Auth;
use rps::grpc::Service;
use rps::limits::Limits;
use rps::node::{Keeper, Node};
use rps::proto::Link;
use rps::store::{Change, Directory, Error, Exported, Key, Lease, Memory, Position, Result, Store};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tower::ServiceExt;

use crate::proof::{Crowd, Findings, Fronts};
use crate::rig::setting;

thread_local!(static START: Cell<Option<Instant>> = const { Cell::new(None) });

fn virtual_wall_time() -> u64 {
    thread_local!(static LAST: Cell<(Option<Instant>, u64)> = const { Cell::new((None, 0)) });
    let (start, (run, last)) = (START.get(), LAST.get());
    let now = 1_800_000_000_000_000 + start.unwrap().elapsed().as_micros() as u64;
    // Virtual time stands still while code runs, and real time does not.
    let now = if run == start { now.max(last + 1) } else { now };
    LAST.set((start, now));
    now
}

/// One node's way to the store.
struct Flaky {
    store: Arc<Memory>,
    weather: Arc<Mutex<Weather>>,
}

struct Weather {
    rng: StdRng,
    /// Chance that an operation fails before it takes effect, and as much that it fails after.
    failures: f64,
    hangs_until: Instant,
    down_until: Instant,
    unreachable_until: Instant,
}

impl Flaky {
    /// It runs as a task of its own, since a write that has been sent lands even if its sender dies.
    async fn attempt<T: Send + 'static, F>(&self, operation: impl FnOnce(Arc<Memory>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let failed = || Error::Failed("simulated".into());
        let (arrives, answer_takes, lost, unknown) = {
            let Weather { rng, failures, hangs_until, down_until, .. } = &mut *self.weather.lock();
            let arrives = Instant::now().max(*hangs_until) + Duration::from_millis(rng.random_range(0..8));
            (
                arrives,
                rng.random_range(0..4),
                Instant::now() < *down_until || rng.random_bool(*failures),
                rng.random_bool(*failures),
            )
        };
        let operation = operation(self.store.clone());
        let outcome = tokio::spawn(async move {
            tokio::time::sleep_until(arrives).await;
            if lost { Err(failed()) } else { operation.await }
        });
        let outcome = outcome.await.unwrap();
        sleep(Duration::from_millis(answer_takes)).await;
        if unknown { Err(failed()) } else { outcome }
    }
}

#[async_trait]
impl Store for Flaky {
    fn is_shared(&self) -> bool {
        self.store.is_shared()
    }
    async fn directory(&self) -> Result<Directory> {
        self.attempt(async |store| store.directory().await).await
    }
    async fn acquire(&self, journal: u16, epoch: u64, holder: &str) -> Result<Option<Lease>> {
        let holder = holder.to_owned();
        self.attempt(async move |store| store.acquire(journal, epoch, &holder).await).await
    }
    async fn load(&self, lease: Lease) -> Result<Vec<(Position, Vec<u8>)>> {
        self.attempt(async move |store| store.load(lease).await).await
    }
    async fn append(&self, lease: Lease, position: Position, batch: Bytes, trim: Range<Position>) -> Result<()> {
        self.attempt(async move |store| store.append(lease, position, batch, trim).await).await
    }
    async fn renew(&self, lease: Lease) -> Result<()> {
        self.attempt(async move |store| store.renew(lease).await).await
    }
    async fn release(&self, lease: Lease, vacant: bool) -> Result<()> {
        self.attempt(async move |store| store.release(lease, vacant).await).await
    }
    async fn revision(&self) -> Result<u64> {
        self.attempt(async |store| store.revision().await).await
    }
    async fn get(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        self.attempt(async |store| store.get(keys).await).await
    }
    async fn scan_back(&self, keys: Range<Key>, limit: usize) -> Result<Vec<(Key, Vec<u8>)>> {
        self.attempt(async move |store| store.scan_back(keys, limit).await).await
    }
    async fn write(&self, revision: u64, changes: Vec<Change>) -> Result<bool> {
        self.attempt(async move |store| store.write(revision, changes).await).await
    }
    async fn export(&self, to: tokio::sync::mpsc::Sender<Exported>) -> Result<()> {
        self.store.export(to).await
    }
}

struct Machine {
    service: Arc<Service>,
    weather: Arc<Mutex<Weather>>,
    keeper: AbortOnDropHandle<()>,
}

type Network = Mutex<BTreeMap<String, (Arc<Service>, Arc<Mutex<Weather>>)>>;

struct Simulation {
    rng: StdRng,
    store: Arc<Memory>,
    network: Arc<Network>,
    fronts: Fronts,
    machines: Vec<Machine>,
}

impl Simulation {
    async fn boot(&mut self) -> Machine {
        let now = Instant::now();
        let weather = Weather {
            rng: StdRng::from_rng(&mut self.rng),
            failures: 0.0,
            hangs_until: now,
            down_until: now,
            unreachable_until: now,
        };
        let weather = Arc::new(Mutex::new(weather));
        let world = World {
            rng: StdRng::from_rng(&mut self.rng).into(),
            wall_time: virtual_wall_time,
            trim_after: self.rng.random_range(1_000..30_000),
            ..World::new(
                Arc::new(Flaky { store: self.store.clone(), weather: weather.clone() }),
                Limits { no_rate_limits: true, ..Limits::default() },
            )
        };
        let address = if self.store.is_shared() { format!("{:08x}", self.rng.random::<u32>()) } else { "self".into() };
        let (node, network) = (Node::new(world, address.as_str().into()), Arc::downgrade(&self.network));
        let dial = Box::new(move |address: &str| dial(network.clone(), address.into()));
        let service = Service::new(node.clone(), Auth::new(&[7; 32], Default::default(), None), dial);
        self.network.lock().insert(address, (service.clone(), weather.clone()));
        let keeper = Keeper::start(node).await.unwrap();
        Machine { service, weather, keeper: AbortOnDropHandle::new(tokio::spawn(keeper.run(None))) }
    }

    fn publish(&self) {
        *self.fronts.lock() = self.machines.iter().map(|machine| rps::proto::link(machine.service.routes())).collect();
    }

    async fn fault(&mut self) {
        let which = self.rng.random_range(0..self.machines.len());
        // Most faults are short, and some outlast every clock.
        let long = self.rng.random_ratio(1, 8);
        let lasts = Duration::from_millis(self.rng.random_range(0..if long { 40_000 } else { 4_000 }));
        let (machine, until) = (&mut self.machines[which], Instant::now() + lasts);
        match self.rng.random_range(0..8) {
            0 => machine.weather.lock().failures = 0.02,
            1 => machine.weather.lock().hangs_until = Instant::now() + lasts.min(Duration::from_secs(7)),
            2 => machine.weather.lock().down_until = until,
            3 => self.machines.iter().for_each(|machine| machine.weather.lock().down_until = until),
            4 => machine.weather.lock().unreachable_until = Instant::now() + lasts.min(Duration::from_secs(3)),
            kind => {
                if kind == 5 {
                    machine.service.node.closing.cancel();
                    (&mut machine.keeper).await.unwrap();
                }
                machine.keeper.abort();
                machine.weather.lock().down_until = until + Duration::from_hours(1);
                self.network.lock().retain(|_, (service, _)| !Arc::ptr_eq(service, &machine.service));
                sleep(lasts).await;
                self.machines[which] = self.boot().await;
                self.publish();
            }
        }
    }
}

fn dial(network: std::sync::Weak<Network>, address: String) -> Link {
    Link::new(tower::service_fn(move |request| {
        let reached = network.upgrade().and_then(|network| network.lock().get(&address).cloned());
        async move {
            let (service, weather) = reached
                .filter(|(_, weather)| Instant::now() >= weather.lock().unreachable_until)
                .ok_or_else(|| Status::unavailable("no route"))?;
            let delay = weather.lock().rng.random_range(0..5);
            sleep(Duration::from_millis(delay)).await;
            Ok(service.peer_routes().oneshot(request).await.unwrap())
        }
    }))
}

/// Every third seed is a cluster of three.
fn simulate(seed: u64) -> Findings {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        START.set(Some(Instant::now()));
        let (store, nodes) = if seed.is_multiple_of(3) { (Memory::shared(), 3) } else { (Memory::default(), 1) };
        let (network, fronts, machines) = Default::default();
        let mut world = Simulation { rng: StdRng::seed_from_u64(seed), store: store.into(), network, fronts, machines };
        for _ in 0..nodes {
            let machine = world.boot().await;
            world.machines.push(machine);
        }
        world.publish();
        let crowd = Crowd::gather(world.fronts.clone(), 6, seed, Duration::from_millis(150), true).await;
        for _ in 0..4 {
            sleep(Duration::from_millis(world.rng.random_range(0..2_000))).await;
            world.fault().await;
        }
        for machine in &world.machines {
            let weather = &mut *machine.weather.lock();
            (weather.failures, weather.hangs_until, weather.unreachable_until) = (0.0, Instant::now(), Instant::now());
        }
        let mended = world.machines.iter().map(|machine| machine.weather.lock().down_until).max().unwrap();
        tokio::time::sleep_until(mended.max(Instant::now()) + Duration::from_secs(1)).await;
        crowd.disperse(Duration::from_secs(8)).await
    })
}

#[test]
fn clients_are_never_lied_to_whatever_fails() {
    let (from, seeds) = (setting("RPS_SIM_FROM", 0), setting("RPS_SIM_SEEDS", 300));
    let (mut matches, mut moves) = (0, 0);
    for seed in from..from + seeds {
        let findings = std::panic::catch_unwind(|| simulate(seed));
        let findings = findings
            .unwrap_or_else(|_| panic!("seed {seed} failed; repeat it with RPS_SIM_FROM={seed} RPS_SIM_SEEDS=1"));
        (matches, moves) = (matches + findings.matches, moves + findings.acknowledged_moves);
    }
    println!("{seeds} seeds, {matches} matches, {moves} acknowledged moves");
    assert!(matches as u64 >= seeds && moves as u64 >= seeds);
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..6 {
        assert_eq!(simulate(seed), simulate(seed));
    }
}
