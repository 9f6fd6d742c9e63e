//! `CLIENT TRACKING`: telling clients when what they have cached is no longer so.
//!
//! As in Redis, keys are tracked by name alone, whatever their database, and each is forgotten once its
//! readers have been told. A client that leaves is not searched for: its seats lapse, or go to its successor.

mod broadcast;
mod invalidation;

use std::collections::BTreeSet;

use levee_common::clients::limits::cost_of_name;
use levee_common::clients::{Scope, Tracker};
use levee_common::command::{Flags, Group};

use self::broadcast::Broadcasts;
use self::invalidation::Stale;
use crate::client::Mode;
use crate::context::Call;
use crate::store::Backlog;
use crate::structures::table::Item;
use crate::structures::{Roster, Rosters, Seat};
use crate::{ClientId, Engine};

const EVICTIONS_PER_STEP: usize = 64;
/// The tracked keys may average this many bytes, when there are as many as the limit allows.
const BYTES_PER_KEY: usize = 256;
const LEAST_KEY_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Tracking {
    pub keys: Rosters,
    key_bytes: usize,
    pub broadcasts: Broadcasts,
    /// Indexed by client.
    trackers: Vec<Option<Tracker>>,
    tracker_count: usize,
    /// The invalidation being sent.
    frame: Vec<u8>,
}

impl Tracking {
    #[inline]
    pub fn tracker_count(&self) -> usize {
        self.tracker_count
    }

    #[inline]
    pub fn tracker(&self, client: ClientId) -> Option<&Tracker> {
        self.trackers.get(client.0)?.as_ref()
    }
}

impl Engine {
    /// Turns tracking on, or changes its options and adds to its prefixes.
    pub(crate) fn start_tracking(&mut self, client: ClientId, mut tracker: Tracker) {
        let tracking = &mut self.tracking;
        tracking.trackers.resize_with(tracking.trackers.len().max(client.0 + 1), || None);
        let mut prefixes = match tracking.trackers[client.0].take() {
            Some(old) => old.prefixes,
            None => {
                tracking.tracker_count += 1;
                BTreeSet::new()
            }
        };
        for prefix in tracker.prefixes {
            if prefixes.insert(prefix.clone()) {
                tracking.broadcasts.join(&prefix, client);
                self.clients[client].footprint.names += cost_of_name(&prefix);
            }
        }
        tracker.prefixes = prefixes;
        tracking.trackers[client.0] = Some(tracker);
        self.clients[client].mode.insert(Mode::TRACKING);
        self.choose_events();
    }

    pub(crate) fn stop_tracking(&mut self, client: ClientId) {
        let tracking = &mut self.tracking;
        let Some(tracker) = tracking.trackers.get_mut(client.0).and_then(Option::take) else { return };
        for prefix in &tracker.prefixes {
            tracking.broadcasts.leave(prefix, client);
            self.clients[client].footprint.names -= cost_of_name(prefix);
        }
        tracking.tracker_count -= 1;
        if tracking.tracker_count == 0 {
            (tracking.keys, tracking.key_bytes) = Default::default();
        }
        self.clients[client].mode.remove(Mode::TRACKING | Mode::CACHING | Mode::CACHING_NEXT);
        self.choose_events();
    }

    /// Notes the keys that a tracking client's command has just read.
    #[inline(never)]
    pub(crate) fn track_reads(&mut self, id: ClientId, call: Call<'_>) {
        // A script's keys may go unread; the commands that it calls come here themselves.
        if !call.spec.is(Flags::READONLY) || call.spec.group == Group::Scripting {
            return;
        }
        let client = &self.clients[id];
        let is_cached = self.tracking.tracker(id).is_some_and(|tracker| match tracker.scope {
            Scope::Reads => true,
            Scope::OptIn => client.mode.contains(Mode::CACHING),
            Scope::OptOut => !client.mode.contains(Mode::CACHING),
            Scope::Broadcast => false,
        });
        if !is_cached {
            return;
        }
        let seat = Seat { client: id.0 as u32, stamp: client.serial.0 as u32 };
        let mut track = |key: &[u8]| {
            if self.tracking.keys.join(key, seat) {
                self.tracking.key_bytes += key.len();
                let mut owed = key.len() / BYTES_PER_KEY + 1;
                while owed > 0 && self.evict_tracked_key() {
                    owed -= 1;
                }
            }
        };
        match call.spec.sole_key(call.request) {
            Some(key) => track(key),
            None => call.spec.keys_of(call.request).for_each(track),
        }
    }

    /// `author` is the client whose write it was, if it was a client's.
    #[inline]
    pub(crate) fn invalidate(&mut self, key: &[u8], author: Option<ClientId>) {
        if self.tracking.broadcasts.note(key, author) {
            self.send_broadcasts();
        }
        if let Some(roster) = self.tracking.keys.take(key) {
            self.tell_readers(&roster, author);
        }
    }

    /// Tells every tracking client to drop its whole cache.
    pub(crate) fn invalidate_all(&mut self) {
        (self.tracking.keys, self.tracking.key_bytes) = Default::default();
        for client in (0..self.tracking.trackers.len()).map(ClientId) {
            self.send_invalidation(client, Stale::Everything);
        }
    }

    /// Works towards a limit that has been lowered. Reads keep the table from growing past it.
    pub(crate) fn trim_tracked_keys(&mut self) -> Backlog {
        if (0..EVICTIONS_PER_STEP).all(|_| self.evict_tracked_key()) { Backlog::Heavy } else { Backlog::None }
    }

    /// Returns false if the table is within its limit.
    fn evict_tracked_key(&mut self) -> bool {
        let limit = self.config.tracking_table_max_keys;
        let most_bytes = limit.saturating_mul(BYTES_PER_KEY).max(LEAST_KEY_BYTES);
        let is_over =
            limit != 0 && (self.tracking.keys.len() > limit || self.tracking.key_bytes > most_bytes);
        if is_over && let Some(roster) = self.tracking.keys.take_random(&mut self.store.random) {
            self.tell_readers(&roster, None);
        }
        is_over
    }

    /// The roster has been taken from the table.
    fn tell_readers(&mut self, roster: &Roster, author: Option<ClientId>) {
        self.tracking.key_bytes -= roster.key().len();
        for seat in roster.seats() {
            let client = ClientId(seat.client as usize);
            let cares = |tracker: &Tracker| {
                tracker.scope != Scope::Broadcast && !(tracker.no_loop && author == Some(client))
            };
            if self.tracking.tracker(client).is_some_and(cares)
                && self.clients[client].serial.0 as u32 == seat.stamp
            {
                self.send_invalidation(client, Stale::Key(roster.key()));
            }
        }
    }
}
