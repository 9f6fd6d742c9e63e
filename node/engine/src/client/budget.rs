//! The memory that clients take, and closing those that take too much.
//!
//! A client is counted afresh whenever the node writes to it, so a request pays nothing for this.

use std::mem;

use levee_common::clients::limits::{ClientLimits, Overrun, Overruns, largest_clients};
use levee_common::resp::RequestLimits;

use super::{Client, Clients, Mode, Serial};
use crate::config::Config;
use crate::{ClientId, Engine};

#[derive(Debug)]
pub struct Budget {
    pub limits: ClientLimits,
    /// `maxmemory-clients`, in bytes.
    total_limit: usize,
    /// Of the clients that may be evicted. The others do not count, or one of them could have all the rest closed.
    total: usize,
    pub overruns: Overruns,
}

impl Default for Budget {
    fn default() -> Self {
        let (limits, total, overruns) = Default::default();
        Self { limits, total_limit: usize::MAX, total, overruns }
    }
}

impl Budget {
    pub fn configure(&mut self, config: &Config) {
        self.limits = config.client_limits;
        self.total_limit = self.limits.memory.in_bytes(config.memory.limit);
    }
}

#[derive(Debug, Default)]
pub struct Footprint {
    /// For the names that it subscribes to, watches, tracks and waits for.
    pub names: usize,
    unsent: usize,
    /// Its part of the total.
    charged: usize,
    seconds_behind: u32,
}

impl Client {
    /// A router limits its own clients. Many may share a connection, unless it listens or waits for one of them.
    fn is_evictable(&self) -> bool {
        let is_shared =
            self.mode.contains(Mode::ROUTED) && !self.mode.intersects(Mode::LISTENING | Mode::BLOCKED);
        !is_shared && !self.mode.contains(Mode::KILLED) && !self.profile.no_evict
    }

    fn is_normal(&self) -> bool {
        !self.mode.intersects(Mode::ROUTED | Mode::LISTENING) && self.serial != Serial::default()
    }
}

impl Clients {
    #[inline]
    pub(super) fn charge(&mut self, id: ClientId, bytes: usize) {
        self.budget.total += bytes;
        self.budget.total -= mem::replace(&mut self[id].footprint.charged, bytes);
    }

    /// Whether a client may be given so much output outside its turn. If not, it is closed.
    ///
    /// One command may write to all clients, long before the node can choose among them. So far past the limit,
    /// there is no time to choose.
    #[inline]
    pub fn afford(&mut self, id: ClientId, bytes: usize) -> bool {
        if (self.budget.total + bytes) / 2 > self.budget.total_limit && self[id].is_evictable() {
            self.cut_off(id, Overrun::Memory);
            return false;
        }
        self.budget.total += bytes;
        self[id].footprint.charged += bytes;
        true
    }

    /// A longer reply would only get the client closed.
    #[inline]
    pub fn longest_reply(&self, id: ClientId) -> usize {
        match self.budget.limits.output.normal.hard {
            hard @ 1.. if self[id].is_normal() => hard.min(self.budget.total_limit),
            _ => self.budget.total_limit,
        }
    }

    /// Closes a normal client that has more output than its hard limit.
    #[inline]
    pub fn check_output(&mut self, id: ClientId, unsent: usize) {
        if self.budget.limits.output.normal.forbids(unsent) && self[id].is_normal() {
            self.cut_off(id, Overrun::Output);
        }
    }

    /// To be called once a second.
    pub fn cut_off_slow_readers(&mut self) {
        let (limits, mut slow) = (self.budget.limits.output, Vec::new());
        for (index, client) in &mut self.connected {
            let (limit, unsent) = match client.mode {
                mode if mode.intersects(Mode::LISTENING) => (limits.pubsub, client.unsent_pushes),
                mode if mode.contains(Mode::ROUTED) => continue,
                _ => (limits.normal, client.footprint.unsent),
            };
            slow.extend(limit.loses_patience(unsent, &mut client.footprint.seconds_behind).then_some(index));
        }
        slow.into_iter().for_each(|index| self.cut_off(ClientId(index), Overrun::Output));
    }

    /// The client stays on its lists, which may be in use, until the node has closed its connection.
    #[cold]
    pub fn cut_off(&mut self, id: ClientId, overrun: Overrun) {
        if !self[id].mode.contains(Mode::KILLED) {
            self.attend(id).mode.insert(Mode::CLOSING | Mode::KILLED);
            self.note_overrun(id, overrun);
        }
    }

    pub fn note_overrun(&mut self, id: ClientId, overrun: Overrun) {
        let (serial, peer) = (self[id].serial, self[id].profile.endpoints.peer);
        self.budget.overruns.note(overrun, serial.0, peer);
    }
}

impl Engine {
    /// A log may hold what a client could not send now.
    #[inline]
    pub(crate) fn request_limits(&self) -> RequestLimits {
        match self.gate.is_replaying() {
            true => RequestLimits::WIDEST,
            false => RequestLimits {
                bulk_len: self.store.limits.string_bytes,
                ..self.clients.budget.limits.of_requests()
            },
        }
    }

    /// Has a client closed if its [`output`](Self::output) is too much, on top of what the node has `unsent`.
    #[inline]
    pub fn check_output(&mut self, client: ClientId, unsent: usize) {
        let Client { reply, loans, .. } = &self.clients[client];
        self.clients.check_output(client, unsent + reply.bytes.len() + loans.bytes);
    }

    /// Notes what the node holds for a client: output that the socket has yet to take, and all its buffers.
    #[inline]
    pub fn note_buffers(&mut self, id: ClientId, unsent: usize, buffered: usize) {
        let client = &mut self.clients[id];
        let unsent = unsent + client.reply.bytes.len();
        (client.unsent_pushes, client.footprint.unsent) = (unsent.min(client.unsent_pushes), unsent);
        let queued = if client.mode.contains(Mode::QUEUING) { client.transaction.queue.size() } else { 0 };
        let bytes = buffered + client.reply.bytes.len() + client.footprint.names + queued;
        let bytes = if bytes > 0 && client.is_evictable() { bytes } else { 0 };
        self.clients.charge(id, bytes);
    }

    #[inline]
    pub fn clients_take_too_much(&self) -> bool {
        self.clients.budget.total > self.clients.budget.total_limit
    }

    /// Has the node close the largest clients, until the rest are within `maxmemory-clients`. It must have
    /// attended to all of them first.
    #[cold]
    pub fn evict_clients(&mut self) {
        let clients = &mut self.clients;
        let sizes =
            clients.connected.iter().map(|(index, client)| (client.footprint.charged, ClientId(index)));
        for id in largest_clients(sizes, clients.budget.total.saturating_sub(clients.budget.total_limit)) {
            clients.charge(id, 0);
            if clients[id].is_evictable() {
                clients.cut_off(id, Overrun::Memory);
            }
        }
    }

    /// Has the node close a client that is stuck in its write, unless it is a router.
    pub fn break_deadlock(&mut self, client: ClientId) {
        if !self.clients[client].mode.contains(Mode::ROUTED) {
            self.clients.cut_off(client, Overrun::Deadlock);
        }
    }
}
