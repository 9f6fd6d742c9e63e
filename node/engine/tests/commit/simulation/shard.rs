//! A master and its replica, with a log between them that arrives late.

use std::collections::VecDeque;
use std::sync::Arc;

use levee_common::resp::encode_request;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;
use levee_common::topology::Topology;
use levee_engine::log::record::{HEADER_LEN, Header};
use levee_engine::log::{Epoch, LogOffset, Replayer};
use levee_engine::replication::Serving;

use crate::node::Node;

pub struct Shard {
    pub master: Node,
    pub replica: Node,
    replayer: Replayer,
    /// The payloads of records that the replica lacks, each with the offset of its end.
    unsent: VecDeque<(Vec<u8>, LogOffset)>,
    epoch: Epoch,
}

impl Shard {
    pub fn new(id: ShardId, topology: &Arc<Topology>) -> Self {
        Self::led_by(Node::new(id, topology), Epoch(1), id, topology)
    }

    /// The replica starts from a snapshot.
    fn led_by(mut master: Node, epoch: Epoch, id: ShardId, topology: &Arc<Topology>) -> Self {
        let mut replica = Node::new(id, topology);
        replica.engine.set_serving(Serving::Standby);
        replica.advance((master.clock.0 - replica.clock.0).as_millis() as u64);
        replica.restore(&master.snapshot());
        master.engine.set_serving(Serving::Open);
        master.engine.begin_epoch(epoch);
        Self { master, replayer: Replayer::new(&mut replica.engine), replica, unsent: VecDeque::new(), epoch }
    }

    /// The replica takes over, with whatever it has.
    pub fn fail_over(self, id: ShardId, topology: &Arc<Topology>) -> Self {
        Self::led_by(self.replica, Epoch(self.epoch.0 + 1), id, topology)
    }

    /// Takes a copy of another shard's keys.
    pub fn adopt(&mut self, source: &Self, keys: impl IntoIterator<Item = String>) {
        let mut commands = Vec::new();
        for key in keys.into_iter().map(String::into_bytes) {
            match source.master.engine.store.peek_in(0, Slot::of_key(&key), &key) {
                Some(entry) => encode_request(&mut commands, &[b"SET", &key[..], entry.string().unwrap()]),
                None => encode_request(&mut commands, &[b"DEL", &key[..]]),
            }
        }
        self.master.import(&commands);
    }

    /// Ends the master's turn. Returns whether the replica is behind.
    pub fn cut(&mut self) -> bool {
        let (effects, unsent) = (&mut self.master.engine.store.changes.effects, &mut self.unsent);
        let head = effects.head();
        effects.cut(|mut records| {
            while let Some(header) = records.first_chunk() {
                let record = records.split_off(..HEADER_LEN + Header::payload_len_of(header)).unwrap();
                unsent.push_back((record[HEADER_LEN..].into(), LogOffset(head.0 - records.len() as u64)));
            }
        });
        !unsent.is_empty()
    }

    pub fn replicate(&mut self) {
        self.cut();
        for (payload, end) in self.unsent.drain(..) {
            let now = self.replica.clock.0.into();
            self.replayer.apply_record(&mut self.replica.engine, &payload, now).unwrap();
            self.master.engine.settle(end);
        }
    }
}
