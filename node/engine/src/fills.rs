//! The loads that `CACHE.GET` has handed out, and the tokens that let them fill their keys.
//!
//! None of this is logged. A token is good only where it was issued, so whatever might have let a write pass
//! unseen here, such as a failover or a migration, just forgets it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};

use levee_common::command::{Command, Flags, KeyFlags, KeysCommand};
use levee_common::slot::Slot;

use crate::client::key_map::KeyMap;
use crate::context::Call;
use crate::warm_ups::{Prefixes, WarmUp, WarmUps};
use crate::{Engine, UnixMillis};

/// The most loads at a time, whatever `cache-max-fills` says.
pub const MAX_FILLS: usize = 1 << 20;
const MAX_KEY_BYTES: usize = 64 << 20;
/// How many lapsed loads are dropped at a time.
const LAPSE_BATCH: usize = 256;

/// The issuer's random number, and then the load's serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FillToken(pub u128);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Serial(u64);

/// Why a key is being loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Its value is still fresh. The caller may well ignore the offer, so nobody waits for it.
    Early,
    Due,
}

#[derive(Debug)]
pub struct Load {
    pub database: usize,
    pub slot: Slot,
    pub key: Box<[u8]>,
    pub urgency: Urgency,
    pub began: UnixMillis,
    pub deadline: UnixMillis,
}

#[derive(Debug)]
pub struct Fills {
    issuer: u64,
    last_serial: Serial,
    pub limit: usize,
    /// A load stays here when a write voids its token, as it still burdens the database.
    loads: BTreeMap<Serial, Load>,
    deadlines: BTreeSet<(UnixMillis, Serial)>,
    key_bytes: usize,
    /// The load whose token is good, for each key that has one.
    leases: KeyMap<Serial>,
    pub warm_ups: WarmUps,
    /// False only if there is no lease and no warm-up, so that one branch spares a write both.
    watches_writes: bool,
}

impl Default for Fills {
    fn default() -> Self {
        Self {
            issuer: RandomState::new().hash_one(()),
            last_serial: Serial::default(),
            limit: MAX_FILLS,
            loads: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            key_bytes: 0,
            leases: KeyMap::default(),
            warm_ups: WarmUps::default(),
            watches_writes: false,
        }
    }
}

impl Fills {
    pub fn outstanding(&self) -> usize {
        self.loads.len()
    }

    pub fn has_room(&self) -> bool {
        self.loads.len() < self.limit && self.key_bytes < MAX_KEY_BYTES
    }

    pub fn next_deadline(&self) -> UnixMillis {
        self.deadlines.first().map_or(UnixMillis::NEVER, |&(deadline, _)| deadline)
    }

    /// Whether someone is loading a key, with at least this urgency.
    pub fn is_leased(&self, database: usize, key: &[u8], urgency: Urgency) -> bool {
        let load = self.leases.get(database, key).map(|serial| &self.loads[serial]);
        load.is_some_and(|load| load.urgency == Urgency::Due || urgency == Urgency::Early)
    }

    /// Early refreshes leave half the room to loads that callers are waiting for.
    pub fn admits(&self, urgency: Urgency) -> bool {
        self.has_room() && (urgency == Urgency::Due || 2 * self.loads.len() < self.limit)
    }

    /// Voids any earlier token for the key.
    pub fn begin(&mut self, load: Load) -> FillToken {
        self.last_serial.0 += 1;
        self.watches_writes = true;
        *self.leases.get_or_default(load.database, &load.key) = self.last_serial;
        self.deadlines.insert((load.deadline, self.last_serial));
        self.key_bytes += load.key.len();
        self.loads.insert(self.last_serial, load);
        FillToken(u128::from(self.issuer) << 64 | u128::from(self.last_serial.0))
    }

    pub fn begin_warm_up(&mut self, warm_up: WarmUp) {
        self.watches_writes = true;
        self.warm_ups.begin(warm_up);
    }
}

impl Engine {
    /// Ends the load that a token was issued for. Returns it if the token was still good.
    pub(crate) fn redeem(&mut self, key: &[u8], FillToken(token): FillToken) -> Option<Load> {
        let serial = Some(Serial(token as u64)).filter(|_| (token >> 64) as u64 == self.fills.issuer)?;
        self.fills
            .loads
            .get(&serial)
            .filter(|load| load.database == self.store.selected() && *load.key == *key)?;
        self.end_load(serial).filter(|load| !load.deadline.has_passed(self.store.now()))
    }

    /// Returns the load if it still had its key's lease.
    fn end_load(&mut self, serial: Serial) -> Option<Load> {
        let (load, mut had_lease) = (self.fills.loads.remove(&serial)?, false);
        self.fills.deadlines.remove(&(load.deadline, serial));
        self.fills.key_bytes -= load.key.len();
        self.fills.leases.update(load.database, &load.key, |holder| {
            had_lease = *holder == serial;
            !had_lease
        });
        self.waiters.load_ended(load.database, &load.key);
        had_lease.then_some(load)
    }

    pub(crate) fn end_lapsed_loads(&mut self) {
        for _ in 0..LAPSE_BATCH {
            match self.fills.deadlines.first() {
                Some(&(deadline, serial)) if deadline.has_passed(self.store.now()) => self.end_load(serial),
                _ => return,
            };
        }
    }

    /// Forgets loads, and so voids their tokens.
    pub(crate) fn forget_loads(&mut self, is_void: impl Fn(&Load) -> bool) {
        let void = self.fills.loads.iter().filter(|(_, load)| is_void(load));
        for serial in Vec::from_iter(void.map(|(&serial, _)| serial)) {
            self.end_load(serial);
        }
    }

    /// Does what a write to every key with one of the prefixes would.
    pub(crate) fn void_prefixes(&mut self, prefixes: &Prefixes) {
        let database = self.store.selected();
        self.fills.warm_ups.forget(|it| it.database == database && it.prefixes.overlap(prefixes));
        for load in self.fills.loads.values().filter(|it| it.database == database && prefixes.cover(&it.key))
        {
            self.fills.leases.update(database, &load.key, |_| false);
            self.waiters.key_changed(database, &load.key);
        }
    }

    /// Voids the tokens of the keys that a command may write, though it found nothing to change.
    #[inline(always)]
    pub(crate) fn void_tokens(&mut self, call: Call<'_>) {
        if self.fills.watches_writes && call.spec.is(Flags::WRITE) {
            self.void_tokens_of_write(call);
        }
    }

    #[inline(never)]
    fn void_tokens_of_write(&mut self, Call { spec, request, .. }: Call<'_>) {
        self.fills.watches_writes = !self.fills.leases.is_empty() || self.fills.warm_ups.watch_any_key();
        let databases = match spec.command {
            // These only copy the database, so they are no sign that it has changed.
            Command::Cache(_) => return,
            Command::Keys(KeysCommand::Copy | KeysCommand::Move) => 0..self.store.databases().len(),
            _ => self.store.selected()..self.store.selected() + 1,
        };
        for (index, _) in spec.key_positions(request).filter(|(_, flags)| !flags.contains(KeyFlags::RO)) {
            for database in databases.clone() {
                self.fills.warm_ups.note_write(database, request[index]);
                self.fills.leases.update(database, request[index], |_| {
                    self.waiters.key_changed(database, request[index]);
                    false
                });
            }
        }
    }
}
