//! `maxclients`, which must not lock the cluster out of its own member.
//!
//! Only its first request shows whose a connection is. So a member that is full takes it in as a guest, and
//! turns it away unless that request logs in as the cluster.

use std::collections::VecDeque;

use levee_common::command::ConnectionError;
use levee_common::net::CLUSTER_USER;
use levee_common::resp::Reply;

use super::{Clients, Mode, Serial};
use crate::context::Context;
use crate::{ClientId, Engine, UnixMillis};

const MAX_GUESTS: usize = 1024;
const GUEST_MILLIS: i64 = 1000;

#[derive(Debug, Default)]
pub struct Seats {
    /// How many clients count towards `maxclients`.
    taken: usize,
    /// Oldest first. Some may have gone, or ceased to be guests.
    guests: VecDeque<(Serial, UnixMillis)>,
}

impl Clients {
    /// Says whether a client counts towards `maxclients`.
    pub fn set_seated(&mut self, id: ClientId, is_seated: bool) {
        self[id].mode.remove(Mode::GUEST);
        self.seats.taken += usize::from(is_seated);
        self.seats.taken -= usize::from(std::mem::replace(&mut self[id].profile.is_seated, is_seated));
    }
}

impl Engine {
    fn is_full(&self) -> bool {
        self.clients.seats.taken >= self.config.maxclients
    }

    /// Over TLS, even a refusal has to wait for the handshake.
    pub(crate) fn check_room(&mut self) -> Result<(), ConnectionError> {
        let takes_guests = self.cluster.is_some() || self.config.tls.port != 0;
        if self.is_full() && !takes_guests { Err(self.count_refusal()) } else { Ok(()) }
    }

    pub(crate) fn receive(&mut self, id: ClientId, now: UnixMillis) {
        if !self.is_full() {
            return self.clients.set_seated(id, true);
        }
        if self.clients.seats.guests.len() >= MAX_GUESTS {
            self.dismiss_oldest_guest();
        }
        self.clients[id].mode.insert(Mode::GUEST);
        self.clients.seats.guests.push_back((self.clients[id].serial, now));
    }

    /// Sees to it that with one more connection there are at most `most`, once the node has attended to them.
    pub fn make_room_for_connection(&mut self, most: usize) -> Result<(), ConnectionError> {
        let mut has_room = self.clients.len() < most;
        while !has_room && !self.clients.seats.guests.is_empty() {
            has_room = self.dismiss_oldest_guest();
        }
        if has_room { Ok(()) } else { Err(self.count_refusal()) }
    }

    pub(crate) fn dismiss_silent_guests(&mut self, now: UnixMillis) {
        while self
            .clients
            .seats
            .guests
            .front()
            .is_some_and(|(_, since)| now.0.abs_diff(since.0) as i64 >= GUEST_MILLIS)
        {
            self.dismiss_oldest_guest();
        }
    }

    /// Returns whether it was still a guest.
    fn dismiss_oldest_guest(&mut self) -> bool {
        let oldest = self.clients.seats.guests.pop_front().and_then(|(serial, _)| self.clients.find(serial));
        let is_guest = |&id: &ClientId| self.clients[id].mode & (Mode::GUEST | Mode::CLOSING) == Mode::GUEST;
        let Some(id) = oldest.filter(is_guest) else { return false };
        let refusal = self.count_refusal();
        let client = self.clients.attend(id);
        client.reply.error(refusal);
        client.mode.insert(Mode::CLOSING);
        true
    }

    fn count_refusal(&mut self) -> ConnectionError {
        self.stats.connections_rejected += 1;
        ConnectionError::TooManyClients
    }
}

impl Context<'_> {
    /// Settles what a guest is, by its first request. Returns whether that was served, or `None` if it is yet to be.
    #[cold]
    pub fn screen_guest(&mut self, request: &[&[u8]], reply: &mut Reply) -> Option<bool> {
        let start = reply.bytes.len();
        match request {
            [name, user, _] if name.eq_ignore_ascii_case(b"AUTH") && *user == CLUSTER_USER.as_bytes() => {
                if !self.serve_words(request, reply) {
                    return Some(false);
                }
                if reply.bytes[start..].starts_with(b"+") {
                    self.engine.clients.set_seated(self.client, false);
                    return Some(true);
                }
                // Its reply says why.
                self.engine.count_refusal();
            }
            _ if !self.engine.is_full() => {
                self.engine.clients.set_seated(self.client, true);
                return None;
            }
            _ => reply.error(self.engine.count_refusal()),
        }
        self.client().mode.insert(Mode::CLOSING);
        Some(true)
    }
}
