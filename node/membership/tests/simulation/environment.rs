//! Time, chance and the network.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use levee_common::topology::{MemberId, Topology};
use levee_membership::metadata::Command;
use levee_membership::shard::Beacon;

use crate::control::{Call, ControlInput};
use crate::data::DataInput;
use crate::host::Thread;
use crate::replication::Link;

/// True time, which no host knows.
pub type Micros = u64;
pub const MS: Micros = 1000;

pub fn micros(span: Duration) -> Micros {
    span.as_micros() as Micros
}

pub type HostId = usize;
/// Raft's quorum, as one more end of the network.
pub const RAFT: HostId = 7;
/// These hold the second shard, and suffer no fault.
pub const BYSTANDERS: [HostId; 2] = [5, 6];
/// The hosts from here on hold a crowd of shards, two each.
pub const CROWD: HostId = 8;

pub fn member_id(host: HostId, disk: u8) -> MemberId {
    let mut id = [disk; 20];
    id[1..3].copy_from_slice(&(host as u16).to_be_bytes());
    MemberId(id)
}

pub fn host_of(member: MemberId) -> HostId {
    u16::from_be_bytes([member.0[1], member.0[2]]).into()
}

/// One run of a host's process. What is sent to an earlier run is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: HostId,
    pub run: u32,
}

/// A mistake for the drivers to make, to show that the checks would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plant {
    NoLeaseCheck,
    PromotesOutsider,
    NoWaiting,
    AlwaysWhole,
}

pub enum Happening {
    Control(Address, ControlInput),
    Data(Address, DataInput),
    Call(Call, Beacon),
    Dial(Link, DataInput),
    Wake(Address, Thread),
    Start(HostId),
    Confirm(Address),
    Learn(Address, Arc<Topology>),
    Commit(Command),
    Chores,
}

pub struct Environment {
    pub now: Micros,
    pub rng: fastrand::Rng,
    pub plant: Option<Plant>,
    pub is_tracing: bool,
    pub agenda: BTreeMap<(Micros, u64), Happening>,
    serial: u64,
    /// By sender, then receiver.
    pub cut_until: Vec<Vec<Micros>>,
    pub no_quorum_until: Micros,
    /// Until then some messages are lost, and some are very late.
    pub rough_until: Micros,
    /// Until then the same goes for proposals and topologies.
    pub slow_raft_until: Micros,
}

impl Environment {
    pub fn new(seed: u64, plant: Option<Plant>, is_tracing: bool) -> Self {
        Self {
            now: 0,
            rng: fastrand::Rng::with_seed(seed),
            plant,
            is_tracing,
            agenda: BTreeMap::new(),
            serial: 0,
            cut_until: vec![vec![0; CROWD]; CROWD],
            no_quorum_until: 0,
            rough_until: 0,
            slow_raft_until: 0,
        }
    }

    pub fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn at(&mut self, time: Micros, happening: Happening) {
        let serial = self.next_serial();
        self.agenda.insert((time, serial), happening);
    }

    pub fn after(&mut self, delay: RangeInclusive<Micros>, happening: Happening) {
        let time = self.now + self.rng.u64(delay);
        self.at(time, happening);
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    /// Up to `most`, and often far less, since races hide at every scale.
    pub fn span(&mut self, most: Micros) -> Micros {
        let scale = self.rng.u32(..4) * 2;
        self.rng.u64(1..=most >> scale)
    }

    /// How long a message takes, unless it is lost.
    pub fn transit(&mut self, from: HostId, to: HostId) -> Option<Micros> {
        let is_rough = self.now < self.rough_until && !BYSTANDERS.contains(&from);
        if self.now < self.cut_until[from][to] || is_rough && self.one_in(12) {
            return None;
        }
        Some(if is_rough && self.one_in(4) { self.span(700 * MS) } else { self.rng.u64(50..2 * MS) })
    }

    pub fn send(&mut self, from: HostId, to: HostId, happening: Happening) {
        if let Some(delay) = self.transit(from, to) {
            self.at(self.now + delay, happening);
        }
    }

    /// When the next message arrives in a queue between two threads, whose last one arrives at `last`.
    pub fn hand_off(&mut self, last: &mut Micros) -> Micros {
        let is_late = self.now < self.rough_until && self.one_in(4);
        let delay = if is_late { self.span(300 * MS) } else { self.rng.u64(..MS) };
        *last = (self.now + delay).max(*last);
        *last
    }

    pub fn raft_delay(&mut self) -> Micros {
        let is_late = self.now < self.slow_raft_until && self.one_in(2);
        self.rng.u64(MS..15 * MS) + if is_late { self.span(2500 * MS) } else { 0 }
    }

    pub fn reaches_raft(&self, host: HostId) -> bool {
        self.cut_until[host][RAFT].max(self.cut_until[RAFT][host]) <= self.now
    }

    /// Shows a member as its host, with a tick for each disk that it has lost.
    pub fn print(&self, mut line: String) {
        for (host, disk) in (0..RAFT).flat_map(|host| (0..8).map(move |disk| (host, disk))) {
            let name = format!("h{host}{}", "'".repeat(disk.into()));
            line = line.replace(&member_id(host, disk).to_string(), &name);
        }
        println!("{:9.3} {line}", self.now as f64 / MS as f64);
    }
}
