//! The clock, and the network between actors and shards.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use levee_common::resp::ReplyScanner;
use levee_common::ring::ShardId;
use levee_common::slot::Slot;
use levee_common::topology::Topology;
use levee_engine::HoldId;
use levee_engine::log::LogOffset;

use super::Plant;
use super::bank::{self, ACCOUNTS, Bank, Verdict, Violation};
use super::clients::{Actor, amount_of, text_of};
use super::shard::Shard;
use crate::node::{START, encode, topology};

pub const SHARDS: usize = 3;
const FAULTS_END_MS: u64 = 15_000;
/// Time for the longest pause, and then for decisions to be forgotten.
const END_MS: u64 = FAULTS_END_MS + 26_000;
const TICK_MS: u64 = 50;
/// The client that moves keys and reads the final state.
const INSPECTOR: u64 = 0;

/// Handoffs go from one to the other, and move some of the accounts.
pub static TOPOLOGIES: LazyLock<[Arc<Topology>; 2]> = LazyLock::new(|| {
    let even = topology(SHARDS as u16);
    [even.clone(), Topology { ring: even.ring.reweight(ShardId(1), 4).unwrap(), ..(*even).clone() }.into()]
});

pub type ActorId = u64;
pub type LinkId = u64;

#[derive(Debug)]
pub enum Event {
    Arrive(LinkId, Vec<u8>),
    Close(LinkId),
    Answer(ActorId, usize, Option<Vec<u8>>),
    Replicate(usize),
    GiveUp(ActorId),
    Client,
    Fault,
    Tick,
}

pub struct Link {
    pub shard: usize,
    /// `None` once that end has gone. What it sent may still arrive.
    actor: Option<ActorId>,
    /// The part that each outstanding request is for, and how many replies it has.
    pub owed: VecDeque<(usize, usize)>,
    last_arrival: u64,
    output: Vec<u8>,
    rests_on: LogOffset,
}

pub struct World {
    pub random: fastrand::Rng,
    pub plant: Option<Plant>,
    pub bank: Bank,
    pub actors: BTreeMap<ActorId, Actor>,
    is_tracing: bool,
    pub now: u64,
    last_id: u64,
    events: BTreeMap<(u64, u64), Event>,
    pub shards: Vec<Shard>,
    pub frozen_until: [u64; SHARDS],
    pub links: BTreeMap<LinkId, Link>,
    pub layout: usize,
    /// Each shard's hold on the slots that are about to move, and since when.
    pub handoff: Option<(Vec<HoldId>, u64)>,
}

impl World {
    pub fn new(seed: u64, plant: Option<Plant>, is_tracing: bool) -> Self {
        let (bank, actors, events, frozen_until, links) = Default::default();
        let shards = (0..SHARDS).map(|id| Shard::new(ShardId(id as u16), &TOPOLOGIES[0])).collect();
        let (random, now, last_id, layout, handoff) = (fastrand::Rng::with_seed(seed), 0, INSPECTOR, 0, None);
        Self {
            random,
            plant,
            bank,
            actors,
            is_tracing,
            now,
            last_id,
            events,
            shards,
            frozen_until,
            links,
            layout,
            handoff,
        }
    }

    pub fn run(mut self) -> Verdict {
        [Event::Client, Event::Fault, Event::Tick].into_iter().for_each(|event| self.schedule(0, event));
        while let Some(((at, _), event)) = self.events.pop_first().filter(|((at, _), _)| *at < END_MS) {
            self.now = at;
            self.handle(event)?;
        }
        self.check_remains()
    }

    pub fn clock(&self) -> Duration {
        START + Duration::from_millis(self.now)
    }

    pub fn owner(&self, slot: Slot) -> usize {
        TOPOLOGIES[self.layout].ring.owner(slot).0.into()
    }

    pub fn new_actor(&mut self) -> ActorId {
        self.last_id += 1;
        self.last_id
    }

    pub fn schedule(&mut self, delay: u64, event: Event) {
        self.last_id += 1;
        self.events.insert((self.now + delay, self.last_id), event);
    }

    /// A long one stands for a router that is paused.
    fn delay(&mut self) -> u64 {
        match self.random.u32(..1000) {
            _ if self.now >= FAULTS_END_MS => 1,
            0..2 => self.random.u64(..13_000),
            2..12 => self.random.u64(..2000),
            _ => self.random.u64(..12),
        }
    }

    /// Sends on the actor's own connection to a shard.
    pub fn send(&mut self, actor: ActorId, part: usize, shard: usize, bytes: Vec<u8>, replies: usize) {
        let open = self.links.iter().find(|(_, link)| link.actor == Some(actor) && link.shard == shard);
        let (id, arrival) = (open.map_or(self.last_id + 1, |(&id, _)| id), self.now + self.delay());
        let (owed, last_arrival, output, rests_on) = Default::default();
        let link = self.links.entry(id).or_insert(Link {
            shard,
            actor: Some(actor),
            owed,
            last_arrival,
            output,
            rests_on,
        });
        link.owed.push_back((part, replies));
        link.last_arrival = link.last_arrival.max(arrival);
        let delay = link.last_arrival - self.now;
        self.schedule(delay, Event::Arrive(id, bytes));
    }

    pub fn end_actor(&mut self, actor: ActorId) {
        self.actors.remove(&actor);
        self.links_where(|link| link.actor == Some(actor)).into_iter().for_each(|id| self.break_link(id));
    }

    pub fn links_where(&self, is_wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        self.links.iter().filter(|(_, link)| is_wanted(link)).map(|(&id, _)| id).collect()
    }

    pub fn break_link(&mut self, id: LinkId) {
        let link = self.links.get_mut(&id).unwrap();
        let Some(actor) = link.actor.take() else { return };
        let (owed, in_flight) = (std::mem::take(&mut link.owed), link.last_arrival.saturating_sub(self.now));
        for (part, _) in owed {
            let delay = self.delay();
            self.schedule(delay, Event::Answer(actor, part, None));
        }
        let delay = in_flight + self.delay();
        self.schedule(delay, Event::Close(id));
    }

    fn handle(&mut self, event: Event) -> Verdict {
        let shard = match &event {
            Event::Arrive(link, _) | Event::Close(link) => self.links.get(link).map(|link| link.shard),
            Event::Replicate(shard) => Some(*shard),
            _ => None,
        };
        if let Some(thaw) = shard.map(|shard| self.frozen_until[shard]).filter(|&thaw| thaw > self.now) {
            self.schedule(thaw - self.now, event);
            return Ok(());
        }
        self.trace(&event);
        match (event, shard) {
            (Event::Arrive(link, bytes), Some(shard)) => {
                self.turn(shard, |it| it.master.receive(link, &bytes))
            }
            (Event::Close(link), Some(shard)) => {
                self.links.remove(&link);
                self.turn(shard, |it| it.master.disconnect(link));
            }
            (Event::Arrive(..) | Event::Close(_), None) => {}
            (Event::Replicate(shard), _) => self.turn(shard, Shard::replicate),
            (Event::Answer(actor, part, reply), _) => self.answer(actor, part, reply)?,
            (Event::GiveUp(actor), _) => self.answer(actor, 0, None)?,
            (Event::Client | Event::Fault, _) if self.now >= FAULTS_END_MS => {}
            (Event::Client, _) => {
                self.start_client();
                let pause = self.random.u64(..60);
                self.schedule(pause, Event::Client);
            }
            (Event::Fault, _) => {
                self.inflict();
                let pause = self.random.u64(..300);
                self.schedule(pause, Event::Fault);
            }
            (Event::Tick, _) => {
                for shard in 0..SHARDS {
                    if self.frozen_until[shard] <= self.now {
                        self.turn(shard, |it| it.master.advance(0));
                    }
                }
                self.hand_off_if_ready();
                self.schedule(TICK_MS, Event::Tick);
            }
        }
        Ok(())
    }

    fn trace(&self, event: &Event) {
        let show = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace("\r\n", " ");
        match event {
            _ if !self.is_tracing => {}
            Event::Tick | Event::Client => {}
            Event::Arrive(link, bytes) => println!("{} link {link}: {}", self.now, show(bytes)),
            Event::Answer(actor, part, Some(reply)) => {
                println!("{} actor {actor}/{part}: {}", self.now, show(reply))
            }
            _ => println!("{} {event:?}", self.now),
        }
    }

    /// Lets a shard do something, and then sends the replies that have settled.
    fn turn(&mut self, index: usize, action: impl FnOnce(&mut Shard)) {
        let (clock, mut answers) = (self.clock(), Vec::new());
        let shard = &mut self.shards[index];
        (shard.master.clock.0, shard.replica.clock.0) = (clock, clock);
        action(shard);
        for (&id, link) in self.links.iter_mut().filter(|(_, link)| link.shard == index) {
            let output = shard.master.output(id);
            if !output.is_empty() {
                link.rests_on = link.rests_on.max(shard.master.dependency(id));
                link.output.extend(output);
            }
            while (link.rests_on <= shard.master.engine.settled() || self.plant == Some(Plant::RepliesEarly))
                && let (Some(actor), Some(&(part, count))) = (link.actor, link.owed.front())
                && let Some(len) = len_of_replies(&link.output, count)
            {
                link.owed.pop_front();
                answers.push(Event::Answer(actor, part, Some(link.output.drain(..len).collect())));
            }
        }
        let recoveries = Vec::from_iter(std::iter::from_fn(|| shard.master.engine.next_recovery()));
        if shard.cut() {
            let delay = self.random.u64(..40);
            self.schedule(delay, Event::Replicate(index));
        }
        for answer in answers {
            let delay = self.delay();
            self.schedule(delay, answer);
        }
        recoveries.into_iter().for_each(|recovery| self.start_recovery(index, recovery));
    }

    fn check_remains(mut self) -> Verdict {
        for node in self.shards.iter_mut().flat_map(|shard| [&mut shard.master, &mut shard.replica]) {
            let records = node.ask(INSPECTOR, "TXN LIST");
            if records != "*0" || !node.engine.store.held.is_empty() {
                return Err(Violation::Leftover(records));
            }
        }
        let read = |world: &mut Self, account, key: String| {
            let owner = world.owner(bank::slot(account));
            let master = &mut world.shards[owner].master;
            master.receive(INSPECTOR, &encode(&format!("GET {key}")));
            text_of(&master.output(INSPECTOR)).unwrap()
        };
        // The first round learns of transfers whose outcome nobody was told.
        for account in (0..ACCOUNTS).chain(0..ACCOUNTS) {
            let (expected, journal) =
                (self.bank.known_in(account), read(&mut self, account, bank::journal(account)));
            self.bank.read(&journal, &expected)?;
        }
        Bank::audit((0..ACCOUNTS).map(|it| amount_of(&read(&mut self, it, bank::balance(it)))).sum())?;
        if self.bank.has_progressed() { Ok(()) } else { Err(Violation::Stalled) }
    }
}

fn len_of_replies(output: &[u8], count: usize) -> Option<usize> {
    (0..count).try_fold(0, |len, _| Some(len + ReplyScanner::default().scan(&output[len..]).unwrap()?))
}
