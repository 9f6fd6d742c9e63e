//! A data thread: its duties, its clients' commands, and the replies that it holds.

use std::collections::BTreeMap;

use levee_common::topology::{Durability, MemberId};
use levee_membership::shard::{Condition, Duty, Feed, Fitness, Integrity, Orders, Role, Service};

use crate::control::ControlInput;
use crate::disk::{Disk, offset};
use crate::environment::{Address, Environment, Happening, MS, Micros, Plant};
use crate::host::Turn;
use crate::ledger::{Ledger, Reply};
use crate::replication::{Downstream, Frame, Link};

#[derive(Debug)]
pub enum DataInput {
    Load,
    Loaded,
    Duty(Duty),
    /// Clients send commands, and the replicas are judged. It carries the serial of its [`Office`].
    Tick(u64),
    Redial,
    Frame {
        link: u64,
        from: Address,
        frame: Frame,
    },
}

pub struct Data {
    pub duty: Duty,
    pub office: Option<Office>,
    pub upstream: Option<Link>,
    /// The log before this is not in the backlog, and neither is more than `backlog` of it.
    pub earliest: usize,
    pub backlog: usize,
    /// Asks the host to block this thread, and then to give it [`DataInput::Loaded`].
    pub loads_until: Option<Micros>,
    fitness: Fitness,
    reported: Option<Condition>,
    report_arrives_at: Micros,
}

/// What a master has for one epoch.
pub struct Office {
    serial: u64,
    pub orders: Orders,
    pub feed: Feed,
    pub downstreams: BTreeMap<MemberId, Downstream>,
    /// Where the epoch's mark ends.
    mark: usize,
    held: Vec<Reply>,
}

impl Data {
    pub fn new(disk: &Disk, env: &mut Environment) -> Self {
        Self {
            duty: Duty::default(),
            office: None,
            upstream: None,
            earliest: disk.records.len().saturating_sub(env.rng.usize(..20)),
            backlog: env.rng.usize(8..100),
            loads_until: None,
            fitness: Fitness::Loading,
            reported: None,
            report_arrives_at: 0,
        }
    }

    pub fn handle(&mut self, input: DataInput, turn: &mut Turn<'_>) {
        if !matches!(input, DataInput::Tick(_) | DataInput::Frame { frame: Frame::Image(_), .. }) {
            trace!(turn.env, "{} data: {input:?}", turn.id);
        }
        turn.disk.write(&mut turn.env.rng);
        match input {
            DataInput::Load => self.load(turn),
            DataInput::Loaded => {
                self.fitness = Fitness::Ready;
                self.acknowledge(turn);
            }
            DataInput::Duty(duty) => self.take_up(duty, turn),
            DataInput::Tick(serial) => {
                if let Some(office) = self.office.as_mut().filter(|office| office.serial == serial) {
                    office.execute(turn);
                    turn.env.after(5 * MS..=50 * MS, Happening::Data(turn.address, DataInput::Tick(serial)));
                }
            }
            DataInput::Redial => self.dial(turn),
            DataInput::Frame { link, from, frame } => self.receive(link, from, frame, turn),
        }
        if let Some(office) = &mut self.office {
            turn.shared.position = turn.disk.position();
            office.stream(turn);
            // Otherwise the replicas get ahead of the master's own disk.
            if !turn.env.one_in(4) {
                turn.disk.write(&mut turn.env.rng);
            }
            office.feed.review(turn.disk.head(), turn.now);
            office.release(turn);
        }
        self.report(turn);
    }

    pub fn load(&mut self, turn: &mut Turn<'_>) {
        self.fitness = Fitness::Loading;
        self.loads_until = Some(turn.env.now + turn.env.span(700 * MS));
    }

    /// Closes its links, and the connections whose replies are held.
    pub fn close(&mut self, env: &mut Environment, ledger: &mut Ledger) {
        self.upstream.take().into_iter().for_each(|link| link.close(env));
        if let Some(office) = self.office.take() {
            ledger.closed_connections += office.held.len();
            office.downstreams.into_values().for_each(|downstream| downstream.link.close(env));
        }
    }

    fn take_up(&mut self, duty: Duty, turn: &mut Turn<'_>) {
        self.duty = duty;
        match (self.duty.role.clone(), &mut self.office) {
            (Role::Lead(orders), Some(office)) if office.orders.epoch == orders.epoch => {
                office.orders = orders
            }
            (Role::Lead(orders), _) => {
                self.close(turn.env, turn.ledger);
                turn.disk.integrity = Integrity::Whole;
                turn.disk.append(orders.epoch, turn.env.rng.u64(..));
                let (serial, mark) = (self.duty.serial, turn.disk.records.len());
                let (feed, downstreams, held) = Default::default();
                self.office = Some(Office { serial, orders, feed, downstreams, mark, held });
                turn.env.after(0..=MS, Happening::Data(turn.address, DataInput::Tick(serial)));
            }
            _ => {
                self.close(turn.env, turn.ledger);
                self.dial(turn);
            }
        }
        if let Some(office) = &mut self.office {
            office.feed.require(&office.orders.required, turn.disk.head(), turn.now);
            if office.orders.service == Service::Refused {
                turn.ledger.closed_connections += office.held.drain(..).count();
            }
        }
    }

    fn report(&mut self, turn: &mut Turn<'_>) {
        let is_drained = |office: &Office| {
            let head = turn.disk.head();
            office.orders.service == Service::Paused
                && office.feed.confirmed(head) == head
                && office.held.is_empty()
        };
        let pretends = turn.env.plant == Some(Plant::AlwaysWhole) && turn.address.run > 1;
        let condition = Condition {
            fitness: self.fitness,
            is_whole: turn.disk.is_whole() || pretends,
            serial: self.duty.serial,
            followers: self.office.as_ref().map(|office| office.feed.verdicts()).unwrap_or_default(),
            is_drained: self.office.as_ref().is_some_and(is_drained),
        };
        if self.reported.as_ref() != Some(&condition) {
            self.reported = Some(condition.clone());
            let time = turn.env.hand_off(&mut self.report_arrives_at);
            turn.env.at(time, Happening::Control(turn.address, ControlInput::Reported(condition)));
        }
    }
}

impl Office {
    fn has_lease(&self, turn: &Turn<'_>) -> bool {
        let (epoch, until) = turn.shared.lease;
        epoch == self.orders.epoch && turn.now < until || turn.env.plant == Some(Plant::NoLeaseCheck)
    }

    /// Runs a read of a key that was written at any time in this epoch or before, and then a write.
    fn execute(&mut self, turn: &mut Turn<'_>) {
        if self.orders.service != Service::Open || !self.has_lease(turn) {
            return;
        }
        let is_stale = !turn.ledger.is_kept_by(&turn.disk.records);
        let saw = turn.env.rng.usize(self.mark..=turn.disk.records.len());
        self.held.push(Reply { saw, is_write: false, is_stale });
        if !turn.ledger.is_idle {
            turn.disk.append(self.orders.epoch, turn.env.rng.u64(..));
            self.held.push(Reply { saw: turn.disk.records.len(), is_write: true, is_stale });
        }
    }

    fn release(&mut self, turn: &mut Turn<'_>) {
        if !self.has_lease(turn) {
            return;
        }
        let written = offset(turn.disk.written);
        let waits = self.orders.durability == Durability::Sync && turn.env.plant != Some(Plant::NoWaiting);
        let settled = if waits { self.feed.confirmed(written) } else { written };
        for reply in self.held.extract_if(.., |reply| offset(reply.saw) <= settled) {
            trace!(turn.env, "{} replies in epoch {}, up to {}", turn.id, self.orders.epoch, reply.saw);
            turn.ledger.release(&reply, self.orders.epoch, &turn.disk.records, turn.env.now);
        }
    }
}
