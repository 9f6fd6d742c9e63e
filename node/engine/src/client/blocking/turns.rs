//! Clients that are served strictly in order, so that a change to their key costs one try however many wait.

use std::collections::{BTreeMap, BTreeSet};

use levee_common::resp::Reply;

use super::{Interest, Line, Ticket, Waiters};
use crate::context::{Call, Context};
use crate::{ClientId, Engine, Host, UnixMillis};

/// What a client waits its turn for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Turn {
    Fill,
    Lock,
}

/// The lines that something other than a change to their key may move, each by its database and key.
#[derive(Debug, Default)]
pub(super) struct Reminders {
    alarms: BTreeSet<(UnixMillis, usize, Box<[u8]>)>,
    /// Those that `cache-max-fills` holds back, longest waiting first.
    starved: BTreeMap<Ticket, (usize, Box<[u8]>)>,
}

impl Reminders {
    pub fn forget(&mut self, database: usize, key: &[u8], line: &Line) {
        if let Some(alarm) = line.alarm {
            self.alarms.remove(&(alarm, database, key.into()));
        }
        if let Some(ticket) = line.starved_since {
            self.starved.remove(&ticket);
        }
    }

    pub fn next_alarm(&self) -> UnixMillis {
        self.alarms.first().map_or(UnixMillis::NEVER, |&(alarm, ..)| alarm)
    }
}

impl Waiters {
    fn first_in_turn(&self, database: usize, key: &[u8], turn: Turn) -> Option<(Ticket, ClientId)> {
        self.lines.get(database, key)?.next(Interest::Turn(turn), Ticket::default())
    }

    pub fn has_line(&self, database: usize, key: &[u8], turn: Turn) -> bool {
        self.first_in_turn(database, key, turn).is_some()
    }

    pub fn line_len(&self, database: usize, key: &[u8], turn: Turn) -> usize {
        let places = (Interest::Turn(turn), Ticket(0))..(Interest::Turn(turn), Ticket(u64::MAX));
        self.lines.get(database, key).map_or(0, |line| line.clients.range(places).count())
    }

    /// Has a key's line, if it has one, try again once `time` has passed, or sooner.
    pub fn set_alarm(&mut self, database: usize, key: &[u8], time: UnixMillis) {
        let Some(line) = self.lines.get_mut(database, key) else { return };
        if line.alarm.is_none_or(|alarm| time < alarm) {
            if let Some(later) = line.alarm.replace(time) {
                self.reminders.alarms.remove(&(later, database, key.into()));
            }
            self.reminders.alarms.insert((time, database, key.into()));
        }
    }

    pub fn ring_alarms(&mut self, now: UnixMillis) {
        while self.reminders.next_alarm().has_passed(now)
            && let Some((_, database, key)) = self.reminders.alarms.pop_first()
        {
            self.lines.get_mut(database, &key).into_iter().for_each(|line| line.alarm = None);
            self.key_changed(database, &key);
        }
    }

    /// Has those who wait to fill a key try again when there is room for another load.
    pub fn await_room(&mut self, database: usize, key: &[u8]) {
        if let Some((ticket, _)) = self.first_in_turn(database, key, Turn::Fill)
            && let Some(line @ Line { starved_since: None, .. }) = self.lines.get_mut(database, key)
        {
            line.starved_since = Some(ticket);
            self.reminders.starved.insert(ticket, (database, key.into()));
        }
    }

    /// Wakes those who waited for a key's load, and those who waited for its room.
    pub fn load_ended(&mut self, database: usize, key: &[u8]) {
        self.key_changed(database, key);
        if self.ready.is_empty() && !self.reminders.starved.is_empty() {
            // Only a ready key has waiters served right after the running command.
            self.ready.push_back((database, key.into()));
        }
    }
}

impl Context<'_> {
    /// Like [`block`](Self::block), for a request whose one key is its first argument. It runs again only when it is
    /// the first in its line.
    pub fn wait_turn(&mut self, turn: Turn, deadline: UnixMillis, call: Call<'_>, reply: &mut Reply) {
        self.suspend(&call.request[1..2], Interest::Turn(turn), deadline, call, reply);
    }
}

impl Engine {
    pub(super) fn serve_turns(&mut self, database: usize, key: &[u8], host: &mut dyn Host) {
        for turn in [Turn::Fill, Turn::Lock] {
            let mut tried = None;
            while let Some((ticket, client)) = self.waiters.first_in_turn(database, key, turn)
                && tried.replace(ticket) != Some(ticket)
            {
                self.retry(client, host);
            }
        }
    }

    /// The key that has waited longest for room to be loaded, if there is some now.
    pub(super) fn next_starved(&mut self) -> Option<(usize, Box<[u8]>)> {
        let first = self.waiters.reminders.starved.first_entry()?;
        let (database, key) = self.fills.has_room().then(|| first.remove())?;
        self.waiters.lines.get_mut(database, &key)?.starved_since = None;
        Some((database, key))
    }
}
