//! What can go wrong.

use levee_common::topology::MemberId;
use levee_membership::shard::timing::STALL_LIMIT;

use crate::control::ControlInput;
use crate::disk::Disk;
use crate::environment::{BYSTANDERS, Happening, HostId, MS, Micros, RAFT, host_of, member_id, micros};
use crate::host::{Clock, Thread};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash(HostId),
    Terminate(HostId),
    Reboot(HostId),
    Wipe(HostId),
    Pause(HostId),
    Stall(HostId, Thread),
    Isolate(HostId),
    /// Loses what the first sends to the second.
    Cut(HostId, HostId),
    CrashAll,
    TerminateAll,
    PowerCut,
    NoQuorum,
    SlowRaft,
    RoughNetwork,
    Bid {
        host: HostId,
        is_forced: bool,
    },
}

impl World {
    pub fn subjects(&self) -> Vec<HostId> {
        self.hosts.keys().copied().filter(|host| !BYSTANDERS.contains(host)).collect()
    }

    pub fn any_replica(&mut self) -> HostId {
        let replicas = Vec::from_iter(self.shard().replicas.iter().copied().map(host_of));
        self.env.rng.choice(replicas).unwrap()
    }

    pub fn any_copy(&mut self) -> HostId {
        if self.env.rng.bool() { self.master() } else { self.any_replica() }
    }

    /// Any but a power cut. The loss of a disk's contents becomes a crash where no promise covers it.
    pub fn random_fault(&mut self) -> Fault {
        let subjects = self.subjects();
        let [any, other] = [(); 2].map(|()| subjects[self.env.rng.usize(..subjects.len())]);
        let host = if self.env.one_in(3) { self.master() } else { any };
        match self.env.rng.u8(..26) {
            0..3 if self.can_spare(host) => Fault::Reboot(host),
            3 if self.can_spare(host) => Fault::Wipe(host),
            0..6 => Fault::Crash(host),
            6..8 => Fault::Terminate(host),
            8..10 => Fault::Pause(host),
            10..12 => Fault::Stall(host, Thread::Data),
            12 => Fault::Stall(host, Thread::Control),
            13..15 => Fault::Isolate(host),
            15 => Fault::Cut(host, other),
            16 => Fault::Cut(other, host),
            17 => Fault::Cut(host, RAFT),
            18 => Fault::Cut(RAFT, host),
            19 if self.env.rng.bool() => Fault::CrashAll,
            19 => Fault::TerminateAll,
            20 => Fault::NoQuorum,
            21..23 => Fault::SlowRaft,
            23 => Fault::RoughNetwork,
            _ => Fault::Bid { host: any, is_forced: self.env.rng.bool() },
        }
    }

    /// Whether another candidate is whole, whichever proposal commits.
    fn can_spare(&self, victim: HostId) -> bool {
        let is_other_whole = |&copy: &MemberId| {
            host_of(copy) != victim && self.holder(copy).is_some_and(|host| host.disk.is_whole())
        };
        self.possible_candidates().iter().all(|candidates| candidates.iter().any(is_other_whole))
    }

    pub fn inject(&mut self, fault: Fault, span: Micros) {
        trace!(self.env, "FAULT {fault:?} for {} ms", span / MS);
        let until = self.env.now + span;
        self.quiet_at = self.quiet_at.max(until);
        let extend = |end: &mut Micros| *end = until.max(*end);
        match fault {
            Fault::Crash(host) => {
                let (host, env, ledger) = self.parts(host);
                host.kill(span, env, ledger);
            }
            Fault::Terminate(host) => {
                let (host, ..) = self.parts(host);
                host.stopped_until = until;
                let address = host.address;
                self.tell_control(address, ControlInput::Terminate);
            }
            Fault::Reboot(host) => {
                let (host, env, ledger) = self.parts(host);
                if host.process.is_some() {
                    host.dark_until = until;
                }
                host.kill(span, env, ledger);
                host.disk.lose_power(&mut env.rng);
                host.clock = Clock::new(&mut env.rng);
            }
            Fault::Wipe(host) => {
                let (host, env, ledger) = self.parts(host);
                host.kill(span, env, ledger);
                host.disks_lost += 1;
                (host.id, host.disk) =
                    (member_id(host.address.host, host.disks_lost), Disk::holding(Vec::new()));
            }
            Fault::Pause(host) => {
                for thread in [Thread::Control, Thread::Data] {
                    let (host, env, _) = self.parts(host);
                    host.block(thread, until + env.rng.u64(..MS), env);
                }
            }
            Fault::Stall(host, thread) => {
                let (host, env, _) = self.parts(host);
                host.block(thread, until, env);
                if thread == Thread::Data && span > micros(STALL_LIMIT) {
                    for (time, is_stalled) in [(env.now + micros(STALL_LIMIT), true), (until, false)] {
                        env.at(time, Happening::Control(host.address, ControlInput::Stalled(is_stalled)));
                    }
                }
            }
            Fault::Isolate(host) => (0..=RAFT).for_each(|other| {
                extend(&mut self.env.cut_until[host][other]);
                extend(&mut self.env.cut_until[other][host]);
            }),
            Fault::Cut(from, to) => extend(&mut self.env.cut_until[from][to]),
            Fault::CrashAll => self.inject_everywhere(Fault::Crash, span),
            Fault::TerminateAll => self.inject_everywhere(Fault::Terminate, span),
            Fault::PowerCut => {
                for copy in Vec::from_iter(self.shard().candidates()) {
                    let disk = &self.hosts[&host_of(copy)].disk;
                    if self.hosts[&host_of(copy)].id == copy {
                        self.ledger.forgive_beyond(&disk.records[..disk.synced]);
                    }
                }
                self.inject_everywhere(Fault::Reboot, span);
            }
            Fault::NoQuorum => extend(&mut self.env.no_quorum_until),
            Fault::SlowRaft => extend(&mut self.env.slow_raft_until),
            Fault::RoughNetwork => extend(&mut self.env.rough_until),
            Fault::Bid { host, is_forced } => {
                self.tell_control(self.hosts[&host].address, ControlInput::Bid { is_forced });
            }
        }
    }

    fn inject_everywhere(&mut self, fault: fn(HostId) -> Fault, span: Micros) {
        for host in self.subjects() {
            let span = self.env.rng.u64(span / 2..=span);
            self.inject(fault(host), span);
        }
    }
}
