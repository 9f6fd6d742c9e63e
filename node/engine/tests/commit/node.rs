//! A member's engine with a clock, run as the event loop runs it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use levee_common::resp::{encode_request, split_words};
use levee_common::ring::ShardId;
use levee_common::topology::Topology;
use levee_engine::config::Config;
use levee_engine::log::{LogOffset, Replayer};
use levee_engine::restore::Restorer;
use levee_engine::{Backlog, ClientId, ClientState, Endpoints, Engine, Input};

use crate::clock::Clock;
pub use crate::layout::{master_of, topology};

pub const START: Duration = Duration::from_secs(1_800_000_000);

pub struct Node {
    pub engine: Engine,
    pub clock: Clock,
    /// By any number that the test likes, each with what it has sent that has not run yet.
    clients: BTreeMap<u64, (ClientId, Vec<u8>)>,
}

impl Node {
    pub fn new(shard: ShardId, topology: &Arc<Topology>) -> Self {
        let mut engine = Engine::new(Config { cluster_enabled: true, ..Config::default() });
        engine.store.changes.effects.enabled = true;
        engine.set_topology(master_of(shard), topology.clone());
        engine.store.set_time(START.into());
        Self { engine, clock: Clock(START), clients: BTreeMap::new() }
    }

    /// The master of the only shard.
    pub fn alone() -> Self {
        Self::new(ShardId(0), &topology(1))
    }

    pub fn receive(&mut self, client: u64, bytes: &[u8]) {
        let (_, waiting) = self.clients.entry(client).or_insert_with(|| {
            let address = ([127, 0, 0, 1], 1).into();
            let id = self.engine.connect(Endpoints { peer: address, local: address }, self.clock.0.into());
            (id.inspect(|&id| self.engine.log_in_as_cluster(id)).unwrap(), Vec::new())
        });
        waiting.extend_from_slice(bytes);
        self.run();
    }

    /// Takes turns until nothing more happens.
    pub fn run(&mut self) {
        let mut progressed = true;
        while mem::take(&mut progressed) {
            if self.engine.next_timeout().has_passed(self.clock.0.into()) {
                self.engine.keep_time(&mut self.clock);
            }
            for (client, waiting) in self.clients.values_mut() {
                if !waiting.is_empty() && self.engine.state(*client) == ClientState::Ready {
                    let mut input = [Input::new(*client, waiting, usize::MAX)];
                    self.engine.run(&mut input, &mut self.clock);
                    let consumed = input[0].consumed;
                    waiting.drain(..consumed);
                    progressed |= consumed > 0;
                }
            }
        }
    }

    pub fn advance(&mut self, millis: u64) {
        self.clock.0 += Duration::from_millis(millis);
        while self.engine.maintain(&mut self.clock) != Backlog::None {}
        self.run();
    }

    pub fn disconnect(&mut self, client: u64) {
        if let Some((id, _)) = self.clients.remove(&client) {
            self.engine.disconnect(id);
            self.run();
        }
    }

    pub fn output(&mut self, client: u64) -> Vec<u8> {
        self.clients.get(&client).map_or(Vec::new(), |(id, _)| mem::take(self.engine.output(*id)))
    }

    /// How much of the log must have settled before a client's output may leave.
    pub fn dependency(&mut self, client: u64) -> LogOffset {
        self.engine.take_dependency(self.clients[&client].0).offset
    }

    /// Takes in a record of a move.
    pub fn import(&mut self, commands: &[u8]) {
        if !commands.is_empty() {
            let replayer = Replayer::new(&mut self.engine);
            self.engine.import(&replayer, commands, self.clock.0.into()).unwrap();
            replayer.finish(&mut self.engine);
        }
    }

    pub fn snapshot(&mut self) -> Vec<u8> {
        self.engine.begin_snapshot();
        while !self.engine.step_snapshot() {}
        let mut image = self.engine.end_snapshot().unwrap();
        image.end();
        // Zero stands for no checksum.
        [&image.version().header()[..], &image.take_bytes(), &[0; 8]].concat()
    }

    pub fn restore(&mut self, snapshot: &[u8]) {
        let mut restorer = Restorer::new(snapshot, &self.engine).unwrap();
        while !restorer.step(&mut self.engine).unwrap() {}
    }

    /// What a client has been sent since the last call, on one line.
    pub fn replies(&mut self, client: u64) -> String {
        String::from_utf8_lossy(&self.output(client)).trim_end().replace("\r\n", " ")
    }

    pub fn ask(&mut self, client: u64, lines: &str) -> String {
        self.receive(client, &encode(lines));
        self.replies(client)
    }
}

/// Requests written as for telnet, with semicolons between them.
pub fn encode(lines: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines.split(';').filter(|line| !line.is_empty()) {
        encode_request(&mut bytes, &split_words(line.as_bytes()).unwrap());
    }
    bytes
}
