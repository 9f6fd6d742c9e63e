//! The whole cluster, and the loop that runs it.

use std::collections::BTreeMap;

use levee_common::ring::ShardId;
use levee_common::topology::{Durability, MemberId, Shard};
use levee_membership::shard::Answer;

use crate::control::ControlInput;
use crate::data::DataInput;
use crate::environment::{Address, BYSTANDERS, CROWD, Environment, Happening, HostId, MS, Micros, host_of};
use crate::host::{Host, Process, Thread};
use crate::ledger::{Ledger, Verdict, Violation, ensure};
use crate::raft::{BYSTANDER, Raft, SUBJECT};

/// How long a shard may take to be whole again, once nothing is wrong any more.
const RECOVERY_LIMIT: Micros = 6000 * MS;

pub struct Layout {
    pub replicas: usize,
    pub has_spare: bool,
    pub has_bystander: bool,
    pub durability: Durability,
}

pub struct World {
    pub env: Environment,
    pub hosts: BTreeMap<HostId, Host>,
    pub raft: Raft,
    /// That of the shard that suffers the faults.
    pub ledger: Ledger,
    pub bystander_ledger: Ledger,
    pub crowd_ledgers: Vec<Ledger>,
    /// When the last fault ends.
    pub quiet_at: Micros,
}

impl World {
    pub fn new(env: Environment, layout: &Layout) -> Self {
        let bystanders = BYSTANDERS.into_iter().filter(|_| layout.has_bystander);
        let hosts = Vec::from_iter((0..=layout.replicas + usize::from(layout.has_spare)).chain(bystanders));
        Self::with_raft(env, &hosts, Raft::found(&hosts, layout.replicas, layout.durability))
    }

    pub fn with_raft(mut env: Environment, hosts: &[HostId], raft: Raft) -> Self {
        env.at(0, Happening::Chores);
        Self {
            hosts: hosts.iter().map(|&host| (host, Host::new(host, &mut env))).collect(),
            raft,
            env,
            ledger: Ledger::default(),
            bystander_ledger: Ledger::default(),
            crowd_ledgers: Vec::new(),
            quiet_at: 0,
        }
    }

    pub fn shard(&self) -> &Shard {
        &self.raft.topology().shards[&SUBJECT]
    }

    pub fn master(&self) -> HostId {
        host_of(self.shard().master)
    }

    /// The host, unless it has lost that member's disk.
    pub fn holder(&self, member: MemberId) -> Option<&Host> {
        Some(&self.hosts[&host_of(member)]).filter(|host| host.id == member)
    }

    pub fn parts(&mut self, host: HostId) -> (&mut Host, &mut Environment, &mut Ledger) {
        let ledger = match host {
            CROWD.. => &mut self.crowd_ledgers[(host - CROWD) / 2],
            _ if BYSTANDERS.contains(&host) => &mut self.bystander_ledger,
            _ => &mut self.ledger,
        };
        (self.hosts.get_mut(&host).unwrap(), &mut self.env, ledger)
    }

    pub fn run_for(&mut self, span: Micros) -> Verdict {
        let end = self.env.now + span;
        while let Some(entry) = self.env.agenda.first_entry().filter(|entry| entry.key().0 <= end) {
            self.env.now = entry.key().0;
            let happening = entry.remove();
            self.dispatch(happening);
            if let Some(violation) = self.ledger.violation.take().or(self.bystander_ledger.violation.take()) {
                return Err(violation);
            }
        }
        self.env.now = end;
        Ok(())
    }

    /// Returns whether the condition came to hold in time.
    pub fn run_until(&mut self, limit: Micros, holds: impl Fn(&Self) -> bool) -> Result<bool, Violation> {
        let end = self.env.now + limit;
        while !holds(self) && self.env.now < end {
            self.run_for(5 * MS)?;
        }
        Ok(holds(self))
    }

    /// Waits out the faults, and then until every shard serves with all its replicas in sync.
    pub fn settle(&mut self) -> Verdict {
        self.ledger.is_idle = false;
        self.run_for(self.quiet_at.saturating_sub(self.env.now))?;
        let has_settled = self.run_until(RECOVERY_LIMIT, |world| {
            world.is_sound(SUBJECT, &world.ledger) && world.is_sound(BYSTANDER, &world.bystander_ledger)
        })?;
        ensure(has_settled, "the shard serves again, with every replica in sync")?;
        // Asynchronous replicas may lack the latest writes.
        let is_async = self.raft.topology().policy.durability == Durability::Async;
        let mut keepers = self.shard().copies().filter(|&copy| !is_async || copy == self.shard().master);
        let keeps_all = |copy: MemberId| self.ledger.is_kept_by(&self.hosts[&host_of(copy)].disk.records);
        if keepers.all(keeps_all) { Ok(()) } else { Err(Violation::LostWrite) }
    }

    fn is_sound(&self, id: ShardId, ledger: &Ledger) -> bool {
        let topology = self.raft.topology();
        let Some(shard) = topology.shards.get(&id) else { return true };
        let keeps_up = |host: &Host| {
            host.disk.is_whole()
                && host.disk.position().epoch == shard.epoch
                && host.process.as_ref().is_some_and(|process| {
                    process.control.topology_version == topology.version
                        && process.control.steward.proposal().is_none()
                        && process.control.stops_at.is_none()
                        && process.data_inbox.blocked_until <= self.env.now
                })
        };
        ledger.last_write_at + 5 * MS > self.env.now.max(self.quiet_at + 5 * MS)
            && shard.in_sync == shard.replicas
            && shard.in_sync.len() >= shard.wanted_replicas
            && shard.copies().all(|copy| self.holder(copy).is_some_and(keeps_up))
    }

    fn dispatch(&mut self, happening: Happening) {
        match happening {
            Happening::Control(address, input) => self.tell_control(address, input),
            Happening::Data(address, input) => self.tell_data(address, input),
            Happening::Call(call, beacon) => match &self.hosts[&host_of(call.callee)] {
                host if self.env.now < host.dark_until => {}
                Host { process: None, .. } => call.end(Answer::Refused, &mut self.env),
                host if host.id != call.callee => call.end(Answer::Wiped, &mut self.env),
                host => self.tell_control(host.address, ControlInput::Called(call, beacon)),
            },
            Happening::Dial(link, hello) => match &self.hosts[&link.far.host] {
                host if self.env.now < host.dark_until => link.time_out(&mut self.env),
                Host { process: None, .. } => link.refuse(&mut self.env),
                host => self.tell_data(host.address, hello),
            },
            Happening::Wake(address, thread) => self.run(address.host, thread),
            Happening::Start(host) => {
                let (host, env, _) = self.parts(host);
                host.start(env);
            }
            Happening::Confirm(address) => self.confirm(address),
            Happening::Learn(address, topology) => self.learn(address, topology),
            Happening::Commit(command) => self.commit(command),
            Happening::Chores => self.do_chores(),
        }
    }

    fn process(&mut self, address: Address) -> Option<&mut Process> {
        self.hosts.get_mut(&address.host).filter(|host| host.address == address)?.process.as_mut()
    }

    fn run(&mut self, host: HostId, thread: Thread) {
        let (host, env, ledger) = self.parts(host);
        host.run(thread, env, ledger);
    }

    pub fn tell_control(&mut self, address: Address, input: ControlInput) {
        if let Some(process) = self.process(address) {
            process.control_inbox.waiting.push_back(input);
            self.run(address.host, Thread::Control);
        }
    }

    fn tell_data(&mut self, address: Address, input: DataInput) {
        if let Some(process) = self.process(address) {
            process.data_inbox.waiting.push_back(input);
            self.run(address.host, Thread::Data);
        }
    }
}
