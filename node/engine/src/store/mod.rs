//! The keyspace, as commands see it.
//!
//! Reads go through [`Store::get`] and writes through [`Store::open`], so expiry, statistics, the effect log
//! and those who watch keys are each handled in one place. A command that reports a change is logged as it
//! was sent, unless it logs something else instead.

mod access;
mod changes;
mod compaction;
mod database;
mod deadlines;
mod entry;
mod eviction;
mod field_expiry;
mod foreign;
mod held;
mod jitter;
mod lookahead;
mod maintenance;
mod open_key;
mod reuse;
mod snapshot;
#[cfg(test)]
mod tests;

use levee_common::slot::Slot;

pub use self::access::{Access, AccessHint};
use self::access::{Meter, Scale};
pub use self::changes::{Changes, Event, EventClass, Journal, KeyspaceStats};
use self::database::Address;
pub use self::database::{Database, KeyOrder, Position};
pub use self::entry::{Entry, Loan, PackedMut, Value, ValueMut};
use self::eviction::Eviction;
pub(crate) use self::eviction::Warden;
pub use self::held::HeldSlots;
pub use self::jitter::JitterRule;
pub(crate) use self::lookahead::{HANDFUL, Lookahead, MemberWords};
pub use self::maintenance::Backlog;
use self::maintenance::Maintenance;
pub use self::open_key::OpenKey;
use self::reuse::Reuse;
pub use self::snapshot::WalkStep;
use crate::UnixMillis;
use crate::structures::table::Place;
use crate::value::Limits;
use crate::value::lock::FencingToken;

/// An entry from a snapshot, on its way into a database.
pub(crate) struct Arrival {
    database: usize,
    address: Address,
    entry: Entry,
    pub hint: Option<AccessHint>,
}

/// What the running command has left for the effect log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    None,
    AsSent,
    Logged,
}

/// What a lookup does with an absent marker.
#[derive(Clone, Copy)]
enum Marker {
    Show,
    Hide,
    /// Any write makes it untrue.
    Remove,
}

pub struct Store {
    databases: Vec<Database>,
    selected: usize,
    /// The slot of all the running command's keys, where keys are filed by slot.
    slot: Slot,
    /// Where the running command's first key was a moment ago, which nearly always saves a search.
    likely_place: Option<Place>,
    now: UnixMillis,
    /// The same as `now`, except in a replay.
    present: UnixMillis,
    meter: Meter,
    reuse: Reuse,
    eviction: Eviction,
    effect: Effect,
    maintenance: Maintenance,
    /// Whether reads and writes count as use of a key.
    pub touches: bool,
    /// Whether expired keys are removed, or only hidden because nothing may be written at present.
    pub removes_expired: bool,
    /// Whether only a write removes them, as an import is under way.
    pub(crate) keeps_expired: bool,
    pub held: HeldSlots,
    pub limits: Limits,
    pub jitter: Vec<JitterRule>,
    /// The highest that any lock here has had. It outlives them all, and a flush too.
    pub last_fence: FencingToken,
    pub changes: Changes,
    pub random: fastrand::Rng,
}

impl Store {
    pub fn new(databases: usize, by_slot: bool) -> Self {
        Self {
            databases: (0..databases).map(|index| Database::new(by_slot && index == 0)).collect(),
            selected: 0,
            slot: Slot::default(),
            likely_place: None,
            now: UnixMillis::default(),
            present: UnixMillis::default(),
            meter: Meter::default(),
            reuse: Reuse::default(),
            eviction: Eviction::default(),
            effect: Effect::None,
            maintenance: Maintenance::default(),
            touches: true,
            removes_expired: true,
            keeps_expired: false,
            held: HeldSlots::default(),
            limits: Limits::default(),
            jitter: Vec::new(),
            last_fence: FencingToken::default(),
            changes: Changes::default(),
            random: fastrand::Rng::new(),
        }
    }

    /// Time stands still between calls, so no key expires in the middle of a command.
    #[inline]
    pub fn set_time(&mut self, now: UnixMillis) {
        (self.now, self.present) = (now, now);
        self.meter.set_time(now);
    }

    /// Nothing expires, and yet keys count as used at `now`.
    pub(crate) fn set_replay_time(&mut self, now: UnixMillis) {
        self.set_time(now);
        self.now = UnixMillis::default();
    }

    #[inline]
    pub fn now(&self) -> UnixMillis {
        self.now
    }

    /// What a time to live counts from. Only the logs of old versions of Redis have any to replay.
    #[inline]
    pub fn present(&self) -> UnixMillis {
        self.present
    }

    #[inline]
    pub fn begin_command(&mut self, database: usize, slot: Slot) {
        (self.selected, self.slot) = (database, slot);
    }

    #[inline]
    pub fn end_command(&mut self, request: &[&[u8]]) {
        if std::mem::replace(&mut self.effect, Effect::None) == Effect::AsSent {
            self.changes.effects.append(self.selected, request);
        }
    }

    /// Ends a command without logging it.
    pub fn forget_effect(&mut self) {
        self.effect = Effect::None;
    }

    /// Has the running command logged, for a change that no key's watchers hear of.
    #[inline]
    pub fn changed(&mut self) {
        self.changes.stats.changes += 1;
        self.effect = self.effect.max(Effect::AsSent);
    }

    /// Logs `command` in place of the running one, whose result depends on the time or on chance.
    #[inline]
    pub fn log_instead(&mut self, command: &[&[u8]]) {
        self.effect = Effect::Logged;
        self.changes.effects.append(self.selected, command);
    }

    pub fn note_fence(&mut self, token: FencingToken) {
        self.last_fence = self.last_fence.max(token);
    }

    pub fn databases(&self) -> &[Database] {
        &self.databases
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    pub fn slot(&self) -> Slot {
        self.slot
    }

    #[inline(always)]
    pub fn database(&self) -> &Database {
        &self.databases[self.selected]
    }

    /// Runs `action` with another database selected.
    pub fn in_database<R>(&mut self, database: usize, action: impl FnOnce(&mut Self) -> R) -> R {
        let own = std::mem::replace(&mut self.selected, database);
        let result = action(self);
        self.selected = own;
        result
    }

    /// Reads a key, which counts as a hit or a miss, and as use of it.
    #[inline(always)]
    pub fn get(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_counted(key)?;
        Some(self.touch(address, place))
    }

    /// Like [`get`](Self::get), but also finds an absent marker.
    #[inline(always)]
    pub fn get_or_marker(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_live(key, Marker::Show);
        self.count_read(key, place.is_some());
        Some(self.touch(address, place?))
    }

    /// Reads about a key, which counts as a hit or a miss, but not as use of it.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        let (address, place) = self.find_counted(key)?;
        Some(self.database().at(address, place))
    }

    /// Reads a key and changes nothing, so several can be borrowed at once. A command that writes must first
    /// have read the key another way, or an expiry that it depends on would be missing from the log.
    #[inline]
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        self.peek_in(self.selected, self.slot, key)
    }

    /// Like [`peek`](Self::peek), for a key that is not the running command's.
    #[inline]
    pub fn peek_in(&self, database: usize, slot: Slot, key: &[u8]) -> Option<&Entry> {
        let database = &self.databases[database];
        let (_, entry) = database.find(database.address(slot, key), key)?;
        (!entry.is_hidden(self.now)).then_some(entry)
    }

    #[inline(always)]
    fn find_counted(&mut self, key: &[u8]) -> Option<(Address, Place)> {
        let (address, place) = self.find_live(key, Marker::Hide);
        self.count_read(key, place.is_some());
        Some((address, place?))
    }

    #[inline(always)]
    fn count_read(&mut self, key: &[u8], is_hit: bool) {
        if is_hit {
            self.changes.stats.hits += 1;
        } else {
            self.changes.stats.misses += 1;
            self.changes.journal.record(self.selected, key, Event::KEY_MISS);
        }
    }

    /// Finds a key, and removes it if it has expired.
    #[inline(always)]
    fn find_live(&mut self, key: &[u8], marker: Marker) -> (Address, Option<Place>) {
        let database = &self.databases[self.selected];
        let address = database.address(self.slot, key);
        match database.find_guessing(self.likely_place.take(), address, key) {
            Some((place, entry)) if entry.is_hidden(self.now) => {
                (address, self.meet_hidden(address, place, marker))
            }
            found => (address, found.map(|(place, _)| place)),
        }
    }

    /// Returns the place if the entry is to be seen after all.
    #[inline(never)]
    fn meet_hidden(&mut self, address: Address, place: Place, marker: Marker) -> Option<Place> {
        let (is_expired, is_replay) =
            (self.database().at(address, place).is_expired(self.now), self.now == UnixMillis::default());
        match marker {
            _ if is_expired && self.removes_expired => self.expire(address, place),
            Marker::Show if !is_expired => return Some(place),
            Marker::Remove if !is_expired && (self.removes_expired || is_replay) => {
                let mut entry = self.databases[self.selected].remove(address, place);
                self.changes.log_removal(self.selected, &mut entry);
                self.changes.stats.changes += 1;
            }
            _ => {}
        }
        None
    }

    #[inline(never)]
    fn expire(&mut self, address: Address, place: Place) {
        let entry = self.databases[self.selected].remove(address, place);
        self.changes.expired(self.selected, entry);
    }

    #[inline(always)]
    fn touch(&mut self, address: Address, place: Place) -> &Entry {
        let entry = self.databases[self.selected].at_mut(address, place);
        if self.touches {
            entry.set_access(match self.meter.scale {
                Scale::Recency => self.meter.just_now(),
                _ => access::count_use(entry.access(), &self.meter, &mut self.reuse, &mut self.random),
            });
        }
        entry
    }

    /// A random key. When nearly all have expired, it may be one of those: removing them all could take seconds.
    pub fn random_key(&mut self) -> Option<&[u8]> {
        let mut tries = 0..1000;
        loop {
            let (address, place) = self.databases[self.selected].random(&mut self.random)?;
            if !self.database().at(address, place).is_hidden(self.now) || tries.next().is_none() {
                let entry = self.database().at(address, place);
                return (!entry.is_absent_marker()).then(|| entry.key());
            }
            self.meet_hidden(address, place, Marker::Hide);
        }
    }

    /// Readies a database for about so many keys from a snapshot.
    pub(crate) fn make_room(&mut self, database: usize, keys: usize) {
        self.databases.get_mut(database).into_iter().for_each(|database| database.make_room(keys));
    }

    /// Finds where an entry from a snapshot goes, and starts loading that place.
    #[inline]
    pub(crate) fn expect(&self, database: usize, entry: Entry) -> Arrival {
        let target = &self.databases[database];
        let slot = if target.is_by_slot() { Slot::of_key(entry.key()) } else { Slot::default() };
        let address = target.address(slot, entry.key());
        target.prefetch_slots(address);
        Arrival { database, address, entry, hint: None }
    }

    /// Adds the entries, and tells nobody. Returns any whose key is taken.
    pub(crate) fn restore(&mut self, arrivals: &mut Vec<Arrival>) -> Result<(), Entry> {
        for Arrival { database, address, mut entry, hint } in arrivals.drain(..) {
            if self.databases[database].find(address, entry.key()).is_some() {
                return Err(entry);
            }
            entry.set_access(self.hinted_access(hint).unwrap_or_else(|| self.unhinted_access()));
            entry.set_mark(self.changes.snapshots.mark);
            self.databases[database].insert(address, entry);
        }
        Ok(())
    }

    pub fn flush(&mut self, database: usize) {
        self.abandon_sweep();
        self.databases[database].flushes += 1;
        if let Some(old) = self.databases[database].take() {
            self.changes.snapshots.inherit(database, old);
        }
        self.changed();
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        self.abandon_sweep();
        self.databases.swap(first, second);
        self.changes.snapshots.swap(first, second);
        self.changed();
    }
}
