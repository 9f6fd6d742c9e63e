//! Concurrent clients that count, lock and read, and keep a record of it all.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use levee_common::slot::Slot;
use redis::{Connection, RedisError};

use super::history::{Operation, Request, is_linearizable};
use super::site::Site;
use crate::support::{DEADLINE, eventually, wait_until};

/// A shard's clients move on to new keys this often, as the checker needs short histories.
const OPERATIONS_PER_KEY: i64 = 300;
/// Between a client's requests, and between its attempts.
const PACE: Duration = Duration::from_millis(2);
/// After this long a hasty client tries another node. A patient one stays with a frozen master.
const HASTE: Duration = Duration::from_millis(400);

pub struct Workload {
    shards: Vec<Arc<ShardLoad>>,
    clients: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct ShardLoad {
    tag: String,
    addresses: Vec<String>,
    is_over: AtomicBool,
    sent: AtomicI64,
    acknowledged: AtomicI64,
    histories: Mutex<BTreeMap<String, Vec<Operation>>>,
    /// What went wrong for the patient clients, redirections aside.
    failures: Mutex<Vec<String>>,
}

struct Client {
    load: Arc<ShardLoad>,
    patience: Duration,
    address: String,
    connection: Option<Connection>,
}

impl Workload {
    pub fn start(site: &Site) -> Self {
        Self::on_tags(site, (0..site.file.shards.len()).map(|shard| site.tag(shard)))
    }

    /// Each hash tag then counts as a shard.
    pub fn on_tags(site: &Site, tags: impl IntoIterator<Item = String>) -> Self {
        let addresses = Vec::from_iter((0..site.file.members.len()).map(|node| site.address(node)));
        let load = |tag| Arc::new(ShardLoad { tag, addresses: addresses.clone(), ..Default::default() });
        let mut workload = Self { shards: tags.into_iter().map(load).collect(), clients: Vec::new() };
        for shard in 0..workload.shards.len() {
            let slot = Slot::of_key(workload.shards[shard].tag.as_bytes());
            let master = site.address(site.node_of(site.topology().master_of(slot).0));
            for patience in [DEADLINE, DEADLINE, HASTE, HASTE] {
                workload.spawn(shard, master.clone(), patience);
            }
        }
        workload.wait_for_progress();
        workload
    }

    /// Adds clients that take `node` for the shard's master, and waits until they have asked it something.
    pub fn send_clients_to(&mut self, site: &Site, shard: usize, node: usize) {
        (0..3).for_each(|_| self.spawn(shard, site.address(node), DEADLINE));
        self.wait_for_progress_of(shard);
    }

    fn spawn(&mut self, shard: usize, address: String, patience: Duration) {
        let client = Client { load: self.shards[shard].clone(), patience, address, connection: None };
        self.clients.push(thread::spawn(move || client.run()));
    }

    #[track_caller]
    pub fn wait_for_progress_of(&self, shard: usize) {
        let acknowledged = &self.shards[shard].acknowledged;
        let goal = acknowledged.load(Relaxed) + 30;
        wait_until("acknowledged writes", || acknowledged.load(Relaxed) >= goal);
    }

    #[track_caller]
    pub fn wait_for_progress(&self) {
        (0..self.shards.len()).for_each(|shard| self.wait_for_progress_of(shard));
    }

    /// Checks that the clients of all shards but `spared` have met no error since the last call.
    #[track_caller]
    pub fn expect_no_failures_except(&self, spared: &[usize]) {
        for (shard, load) in self.shards.iter().enumerate() {
            let failures = std::mem::take(&mut *load.failures.lock().unwrap());
            assert!(spared.contains(&shard) || failures.is_empty(), "shard {shard}: {failures:?}");
        }
    }

    /// Reads every key once more, and has each one's history judged.
    #[track_caller]
    pub fn check(mut self) {
        self.wait_for_progress();
        self.stop();
        for load in &self.shards {
            let address = load.addresses[0].clone();
            let mut client = Client { load: load.clone(), patience: HASTE, address, connection: None };
            let keys = Vec::from_iter(load.histories.lock().unwrap().keys().cloned());
            for key in keys {
                eventually("a last read", || client.perform(&key, Request::Get));
            }
            for (key, history) in &*load.histories.lock().unwrap() {
                assert!(is_linearizable(history), "{key}: {history:#?}");
            }
        }
    }

    fn stop(&mut self) {
        self.shards.iter().for_each(|load| load.is_over.store(true, Relaxed));
        self.clients.drain(..).filter(|_| !thread::panicking()).for_each(|client| client.join().unwrap());
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Client {
    fn run(mut self) {
        let mut held = None;
        while !self.load.is_over.load(Relaxed) {
            let number = self.load.sent.fetch_add(1, Relaxed);
            let key = |kind| format!("{}{kind}:{}", self.load.tag, number / OPERATIONS_PER_KEY);
            let (key, request) = match (fastrand::u8(..5), held.take()) {
                (_, Some((key, token))) => (key, Request::Unlock(token)),
                (0, _) => (key("lock"), Request::Lock(number)),
                (1, _) => (key("lock"), Request::Get),
                (2, _) => (key("count"), Request::Get),
                _ => (key("count"), Request::Increment),
            };
            match (self.perform(&key, request), request) {
                (Ok(Some(1)), Request::Lock(token)) => held = Some((key, token)),
                (Err(error), _) if self.patience == DEADLINE && error.redirect_node().is_none() => {
                    self.load.failures.lock().unwrap().push(error.to_string());
                }
                _ => {}
            }
            thread::sleep(PACE);
        }
    }

    /// Makes one attempt, and records it unless it is known to have had no effect.
    fn perform(&mut self, key: &str, request: Request) -> Result<Option<i64>, RedisError> {
        let outcome = self.connect().and_then(|mut connection| {
            let (mut command, sent_at) = (redis::Cmd::new(), Instant::now());
            match request {
                Request::Get => command.arg("GET").arg(key),
                Request::Increment => command.arg("INCR").arg(key),
                Request::Lock(token) => command.arg("SET").arg(key).arg(token).arg("NX"),
                Request::Unlock(token) => command.arg("DELIFEQ").arg(key).arg(token),
            };
            let reply = command
                .query::<Option<String>>(&mut connection)
                .map(|reply| reply.map(|text| text.parse().unwrap_or(1)));
            let outcome = reply.as_ref().ok().map(|&reply| (Instant::now(), reply));
            let was_refused = |error: &RedisError| {
                matches!(error.code(), Some("MOVED" | "CLUSTERDOWN" | "LOADING" | "TRYAGAIN"))
            };
            if !reply.as_ref().is_err_and(|error| request == Request::Get || was_refused(error)) {
                self.load.histories.lock().unwrap().entry(key.into()).or_default().push(Operation {
                    request,
                    sent_at,
                    outcome,
                });
            }
            self.connection = reply.is_ok().then_some(connection);
            reply
        });
        match &outcome {
            Ok(_) => drop(self.load.acknowledged.fetch_add(i64::from(request != Request::Get), Relaxed)),
            Err(error) => {
                let any = || &*self.load.addresses[fastrand::usize(..self.load.addresses.len())];
                self.address = error.redirect_node().map_or_else(any, |(address, _)| address).into();
            }
        }
        outcome
    }

    fn connect(&mut self) -> Result<Connection, RedisError> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        // With no handshake, a request reaches a frozen node's socket at once.
        let info: redis::ConnectionInfo = format!("redis://{}", self.address).parse()?;
        let info = info.set_redis_settings(redis::RedisConnectionInfo::default().set_skip_set_lib_name());
        let connection = redis::Client::open(info)?.get_connection_with_timeout(HASTE)?;
        connection.set_read_timeout(Some(self.patience))?;
        Ok(connection)
    }
}
