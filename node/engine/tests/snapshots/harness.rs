//! An engine with a clock and a few clients.

use std::io::BufRead;
use std::time::Duration;

use levee_common::resp::{Value, encode_request};
use levee_common::ring::ShardId;
use levee_engine::config::Config;
use levee_engine::rdb::payload::Payload;
use levee_engine::rdb::{Checksum, DecodeError, Encoder};
use levee_engine::restore::{RestoreError, Restorer};
use levee_engine::store::Entry;
use levee_engine::value::Limits;
use levee_engine::{ClientId, Endpoints, Engine, Input};

use crate::clock::Clock;
use crate::layout;

pub const START: Duration = Duration::from_secs(1_800_000_000);
pub const CLIENTS: usize = 4;

pub struct Harness {
    pub engine: Engine,
    pub clock: Clock,
    /// The database that its clients start in.
    pub home: usize,
    /// Each with what it has sent that has not run yet.
    clients: [(ClientId, Vec<u8>); CLIENTS],
}

fn endpoints() -> Endpoints {
    Endpoints { peer: ([127, 0, 0, 1], 50_000).into(), local: ([127, 0, 0, 1], 6379).into() }
}

impl Harness {
    pub fn new() -> Self {
        Self::with(Config::default())
    }

    /// The master of a cluster's only shard, with its clients in a database where they can mix any keys.
    pub fn member() -> Self {
        let mut harness =
            Self { home: 1, ..Self::with(Config { cluster_enabled: true, ..Config::default() }) };
        harness.engine.set_topology(layout::master_of(ShardId(0)), layout::topology(1));
        (0..CLIENTS).for_each(|client| harness.send(client, &["SELECT", "1"]));
        harness.run();
        harness
    }

    fn with(config: Config) -> Self {
        let mut engine = Engine::new(config);
        let clients = std::array::from_fn(|_| {
            let client = engine.connect(endpoints(), START.into()).unwrap();
            engine.log_in_as_cluster(client);
            (client, Vec::new())
        });
        Self { engine, clock: Clock(START), home: 0, clients }
    }

    pub fn loaded(snapshot: impl BufRead, limits: Limits) -> Result<Self, RestoreError> {
        let mut harness = Self::new();
        let engine = &mut harness.engine;
        engine.store.limits = limits;
        engine.begin_loading(1 << 16);
        let mut restorer = Restorer::new(snapshot, engine)?;
        while !restorer.step(engine)? {}
        engine.end_loading();
        Ok(harness)
    }

    pub fn send(&mut self, client: usize, words: &[impl AsRef<[u8]>]) {
        encode_request(&mut self.clients[client].1, words);
    }

    pub fn is_waiting(&self, client: usize) -> bool {
        !self.clients[client].1.is_empty()
    }

    /// Runs all that can run, and returns the replies.
    pub fn run(&mut self) -> Vec<u8> {
        let (mut replies, mut progressed) = (Vec::new(), true);
        while std::mem::take(&mut progressed) {
            for (client, waiting) in &mut self.clients {
                let mut input = [Input::new(*client, waiting, usize::MAX)];
                self.engine.run(&mut input, &mut self.clock);
                let consumed = input[0].consumed;
                waiting.drain(..consumed);
                replies.append(self.engine.output(*client));
                progressed |= consumed > 0;
            }
        }
        replies
    }

    pub fn call(&mut self, words: &[impl AsRef<[u8]>]) -> String {
        self.send(0, words);
        String::from_utf8_lossy(&self.run()).trim_end().into()
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.call(&line.split(' ').collect::<Vec<_>>())
    }

    /// Asks on a connection of its own, as the others may be waiting.
    fn ask_aside(&mut self, words: &[&[u8]]) -> Vec<u8> {
        let (client, mut request) = (self.engine.connect(endpoints(), START.into()).unwrap(), Vec::new());
        encode_request(&mut request, &["SELECT", &self.home.to_string()]);
        encode_request(&mut request, words);
        self.engine.run(&mut [Input::new(client, &request, usize::MAX)], &mut self.clock);
        let mut reply = std::mem::take(self.engine.output(client));
        self.engine.disconnect(client);
        reply.split_off("+OK\r\n".len())
    }

    pub fn begin_warm_up(&mut self, id: i64) -> String {
        let id = id.to_string();
        self.ask_aside(&[b"WARM.BEGIN", id.as_bytes(), b"1000", b""]);
        id
    }

    /// A key that needs no load gets a void token.
    pub fn fill_token(&mut self, key: &[u8]) -> Vec<u8> {
        match Value::decode(&self.ask_aside(&[b"CACHE.GET", key, b"LEASE", b"20"])) {
            Ok(Some((Value::Array(items), _))) if let Value::Bulk(token) = items[2] => token.into(),
            _ => b"0".into(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.engine.store.databases().iter().flat_map(|database| database.iter())
    }

    pub fn snapshot(&mut self) -> Vec<u8> {
        self.engine.begin_snapshot();
        while !self.engine.step_snapshot() {}
        file(Vec::new(), self.engine.end_snapshot().unwrap())
    }
}

/// A snapshot, from the bytes that were taken from its encoder and the encoder with the rest.
pub fn file(mut body: Vec<u8>, mut rest: Encoder) -> Vec<u8> {
    rest.end();
    body.extend(rest.take_bytes());
    let mut checksum = Checksum::default();
    checksum.update(&body);
    [&rest.version().header()[..], &body, &checksum.finish(rest.version())].concat()
}

/// Reads a payload's contents as if they had come with a good checksum.
pub fn decode_value(contents: &[u8], version: u8) -> Result<Entry, DecodeError> {
    Payload::verify(&sealed(contents, version)).unwrap().value(b"key", None, Limits::default())
}

pub fn sealed(contents: &[u8], version: u8) -> Vec<u8> {
    let mut bytes = [contents, &[version, 0]].concat();
    bytes.extend(crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Redis, &bytes).to_le_bytes());
    bytes
}
