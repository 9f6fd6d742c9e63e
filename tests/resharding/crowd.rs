//! Clients that each count in keys of their own, all round the ring, and so know what every reply must be.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::{ConnectionLike, RedisResult};

use crate::failover::site::Site;
use crate::support::{eventually, wait_until};

const KEYS_EACH: usize = 600;
const PACE: Duration = Duration::from_micros(500);
/// A way to count in each type, which answers with the count. `$` is the key.
const COUNTERS: [&str; 4] = ["INCR $", "RPUSH $ element", "HINCRBY $ field 1", "ZINCRBY $ 1 member"];

#[derive(Clone)]
pub enum Door {
    /// Through a cluster client, which starts from these addresses.
    Nodes(Vec<String>),
    Router(u16),
}

#[derive(Default)]
struct Shared {
    is_over: AtomicBool,
    answered: AtomicUsize,
}

pub struct Crowd {
    shared: Arc<Shared>,
    clients: Vec<JoinHandle<Vec<String>>>,
}

struct Client {
    name: usize,
    door: Door,
    connection: Option<Box<dyn ConnectionLike>>,
    /// A write that failed may have been applied, and a cluster client repeats one whose connection broke.
    counts: Vec<RangeInclusive<i64>>,
    may_repeat: bool,
    errors: Vec<String>,
}

impl Door {
    pub fn nodes(site: &Site) -> Self {
        Self::Nodes(
            (0..site.file.members.len()).map(|node| format!("redis://{}", site.address(node))).collect(),
        )
    }

    fn open(&self) -> RedisResult<Box<dyn ConnectionLike>> {
        Ok(match self {
            Self::Nodes(addresses) => Box::new(ClusterClient::new(addresses.clone())?.get_connection()?),
            Self::Router(port) => Box::new(redis::Client::open(("127.0.0.1", *port))?.get_connection()?),
        })
    }
}

impl Crowd {
    /// Returns once every key exists. `has_faults` allows for writes that a client library sends twice.
    pub fn start(doors: impl IntoIterator<Item = Door>, has_faults: bool) -> Self {
        let shared = Arc::<Shared>::default();
        let spawn = |(name, door)| {
            let (shared, counts) = (shared.clone(), vec![0..=0; KEYS_EACH]);
            thread::spawn(move || {
                Client { name, door, connection: None, counts, may_repeat: has_faults, errors: Vec::new() }
                    .run(&shared)
            })
        };
        let crowd = Self { clients: doors.into_iter().enumerate().map(spawn).collect(), shared };
        wait_until("the keys to be written", || crowd.shared.answered.load(Relaxed) >= crowd.clients.len());
        crowd
    }

    pub fn key_count(&self) -> usize {
        self.clients.len() * KEYS_EACH
    }

    /// Has each key checked once more, and returns the errors that clients met.
    pub fn finish(mut self) -> Vec<String> {
        self.shared.is_over.store(true, Relaxed);
        self.clients.drain(..).flat_map(|client| client.join().unwrap()).collect()
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Relaxed);
    }
}

impl Client {
    fn run(mut self, shared: &Shared) -> Vec<String> {
        let visit_all =
            |client: &mut Self| (0..KEYS_EACH).for_each(|key| eventually("a count", || client.count(key)));
        visit_all(&mut self);
        shared.answered.fetch_add(1, Relaxed);
        while !shared.is_over.load(Relaxed) {
            self.count(fastrand::usize(..KEYS_EACH)).ok();
            thread::sleep(PACE);
        }
        visit_all(&mut self);
        self.errors
    }

    fn count(&mut self, index: usize) -> RedisResult<()> {
        let (key, mut command) = (format!("crowd:{}:{index}", self.name), redis::Cmd::new());
        COUNTERS[index % COUNTERS.len()].split(' ').for_each(|word| _ = command.arg(word.replace('$', &key)));
        let outcome =
            self.connection.take().map_or_else(|| self.door.open(), Ok).and_then(|mut connection| {
                let count = command.query::<i64>(&mut *connection)?;
                self.connection = Some(connection);
                Ok(count)
            });
        let (least, most) = self.counts[index].clone().into_inner();
        let most = most + 1 + i64::from(self.may_repeat);
        self.counts[index] = match &outcome {
            Ok(count) => {
                assert!((least + 1..=most).contains(count), "{key} has gone from {least} to {count}");
                *count..=*count
            }
            Err(error) => {
                self.errors.push(format!("{key}: {error}"));
                least..=most
            }
        };
        outcome.map(drop)
    }
}
