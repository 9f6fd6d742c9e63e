//! One numbered database: a table, or in a cluster's database 0 a table for each slot.

mod slots;

use std::ops::Range;
use std::rc::Rc;

use levee_common::slot::{SLOT_COUNT, Slot};
use levee_common::slot_set::SlotSet;

pub use self::slots::KeyOrder;
use super::Entry;
use super::deadlines::{Deadlines, Departed, ZONES};
use crate::UnixMillis;
use crate::structures::table::{Cursor, Hash, Hasher, Place, Table};

/// Keys are also counted by groups of this many tables, to pick among and skip over sparse slots quickly.
const GROUP: usize = 128;

/// Which table a key belongs in, and where.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    table: usize,
    pub hash: Hash,
}

/// A place in a database's order of keys: by slot, then by hash. `SCAN` returns these as its cursors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    fn new(table: usize, cursor: Cursor) -> Self {
        Self(((table as u64) << Cursor::BITS) + cursor.0)
    }

    pub(super) fn next_table(self) -> Self {
        Self::new(self.table_and_cursor().0 + 1, Cursor::START)
    }

    fn table_and_cursor(self) -> (usize, Cursor) {
        ((self.0 >> Cursor::BITS) as usize, Cursor(self.0 % Cursor::END.0))
    }
}

pub struct Database {
    /// A power of two of them.
    tables: Box<[Table<Entry>]>,
    group_lens: Box<[usize]>,
    hasher: Hasher,
    len: usize,
    pub(super) deadlines: Deadlines,
    /// Rises whenever a key may have become one that eviction can take.
    pub(super) admissions: u64,
    /// The tables whose keys are another shard's, if any are.
    hidden: Option<Box<SlotSet>>,
    pub(super) flushes: u64,
    /// Of the database that this one was split off, which still counts its deadlines.
    origin: Option<Rc<Departed>>,
}

impl Database {
    pub(super) fn new(by_slot: bool) -> Self {
        let tables = if by_slot { SLOT_COUNT } else { 1 };
        Self {
            tables: (0..tables).map(|_| Table::default()).collect(),
            group_lens: vec![0; tables.div_ceil(GROUP)].into(),
            hasher: Hasher::random(),
            len: 0,
            deadlines: Deadlines::default(),
            admissions: 0,
            hidden: None,
            flushes: 0,
            origin: None,
        }
    }

    /// Includes keys that have expired but are not yet removed.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many keys have a deadline.
    pub fn volatile_len(&self) -> usize {
        self.deadlines.count()
    }

    pub fn mean_deadline(&self) -> Option<UnixMillis> {
        self.deadlines.mean()
    }

    /// The keys of one slot. Where keys are not filed by slot, all of them.
    pub fn slot(&self, slot: Slot) -> &Table<Entry> {
        &self.tables[slot.index() & (self.tables.len() - 1)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.own_tables().flat_map(|(_, table)| table.iter())
    }

    #[inline(always)]
    pub(super) fn address(&self, slot: Slot, key: &[u8]) -> Address {
        Address { table: slot.index() & (self.tables.len() - 1), hash: self.hasher.hash(key) }
    }

    #[inline(always)]
    pub(super) fn prefetch_slots(&self, address: Address) {
        self.tables[address.table].prefetch_slots(address.hash);
    }

    #[inline(always)]
    pub(super) fn candidate(&self, address: Address) -> Option<(Place, &Entry)> {
        self.tables[address.table].candidate(address.hash)
    }

    /// Like [`find`](Self::find), but first tries a place that may be out of date, or another key's.
    #[inline(always)]
    pub(super) fn find_guessing(
        &self,
        guess: Option<Place>,
        address: Address,
        key: &[u8],
    ) -> Option<(Place, &Entry)> {
        if let Some(place) = guess
            && let Some(entry) = self.tables[address.table].occupant(place)
            && entry.key() == key
        {
            return Some((place, entry));
        }
        self.find(address, key)
    }

    #[inline(never)]
    pub(super) fn find(&self, address: Address, key: &[u8]) -> Option<(Place, &Entry)> {
        self.tables[address.table].find(address.hash, key)
    }

    #[inline(always)]
    pub(super) fn at(&self, address: Address, place: Place) -> &Entry {
        self.tables[address.table].at(place)
    }

    #[inline(always)]
    pub(super) fn at_mut(&mut self, address: Address, place: Place) -> &mut Entry {
        self.tables[address.table].at_mut(place)
    }

    #[inline]
    pub(super) fn insert(&mut self, address: Address, entry: Entry) -> Place {
        self.count_deadline(address, None, entry.deadline());
        self.schedule_fields(address, entry.earliest_field_deadline());
        self.admissions += u64::from(entry.is_evictable());
        self.len += 1;
        self.group_lens[address.table / GROUP] += 1;
        self.tables[address.table].insert(address.hash, entry, self.hasher)
    }

    #[inline]
    pub(super) fn replace(&mut self, address: Address, place: Place, entry: Entry) {
        self.count_deadline(address, self.at(address, place).deadline(), entry.deadline());
        self.schedule_fields(address, entry.earliest_field_deadline());
        self.admissions += u64::from(entry.is_evictable());
        *self.at_mut(address, place) = entry;
    }

    #[inline]
    pub(super) fn remove(&mut self, address: Address, place: Place) -> Entry {
        let entry = self.tables[address.table].remove(place);
        self.count_deadline(address, entry.deadline(), None);
        self.len -= 1;
        self.group_lens[address.table / GROUP] -= 1;
        entry
    }

    #[inline]
    pub(super) fn set_deadline(&mut self, address: Address, place: Place, deadline: Option<UnixMillis>) {
        let entry = self.at_mut(address, place);
        let old = entry.deadline();
        if old != deadline {
            entry.set_deadline(deadline);
            self.admissions += u64::from(old.is_none());
            match old.zip(deadline) {
                // The expiry pass will come for the old deadline, and note the new one then.
                Some((earlier, later)) if earlier < later => self.deadlines.replace(old, deadline),
                _ => self.count_deadline(address, old, deadline),
            }
        }
    }

    #[inline(always)]
    fn count_deadline(&mut self, address: Address, old: Option<UnixMillis>, new: Option<UnixMillis>) {
        self.deadlines.replace(old, new);
        if let Some(deadline) = new {
            self.schedule(address, deadline);
        }
    }

    /// Makes sure that the expiry pass looks at a key once `deadline` has passed.
    #[inline]
    pub(super) fn schedule(&mut self, address: Address, deadline: UnixMillis) {
        let position = Position::new(address.table, address.hash.cursor());
        self.deadlines.schedule((position.0 >> self.zone_bits()) as usize, deadline);
    }

    /// Like [`schedule`](Self::schedule), for the earliest deadline among a hash's fields.
    #[inline(always)]
    pub(super) fn schedule_fields(&mut self, address: Address, earliest: UnixMillis) {
        if earliest != UnixMillis::NEVER {
            self.deadlines.covers_fields = true;
            self.schedule(address, earliest);
        }
    }

    fn zone_bits(&self) -> u32 {
        self.end().0.ilog2() - ZONES.ilog2()
    }

    pub(super) fn zone(&self, zone: usize) -> Range<Position> {
        Position((zone as u64) << self.zone_bits())..Position((zone as u64 + 1) << self.zone_bits())
    }

    /// Just past the last key.
    pub fn end(&self) -> Position {
        Position::new(self.tables.len(), Cursor::START)
    }

    /// Visits up to about `limit` entries, expired ones too, and returns where to go on.
    pub fn scan<'a>(&'a self, from: Position, limit: usize, visit: impl FnMut(&'a Entry)) -> Position {
        if self.hides_position(from) { from.next_table() } else { self.scan_stored(from, limit, visit) }
    }

    /// Like [`scan`](Self::scan), but also visits the keys of other shards.
    pub(super) fn scan_stored<'a>(
        &'a self,
        from: Position,
        limit: usize,
        visit: impl FnMut(&'a Entry),
    ) -> Position {
        let (table, cursor) = from.table_and_cursor();
        match self.group_lens.get(table / GROUP) {
            _ if from >= self.end() => self.end(),
            Some(0) => Position::new((table / GROUP + 1) * GROUP, Cursor::START).min(self.end()),
            _ => Position::new(table, self.tables[table].scan(cursor, limit, visit)),
        }
    }

    /// Like [`scan`](Self::scan), from a position in a table, for a caller that loads what it needs itself.
    #[inline]
    pub(super) fn list<'a>(&'a self, from: Position, limit: usize, visit: impl FnMut(&'a Entry)) -> Position {
        let (table, cursor) = from.table_and_cursor();
        Position::new(table, self.tables[table].list(cursor, limit, visit))
    }

    /// Removes the doomed among the first segment's worth of entries in `range`, and returns where to go on.
    pub(super) fn sweep(
        &mut self,
        range: Range<Position>,
        is_doomed: impl FnMut(&mut Entry) -> bool,
        mut take: impl FnMut(Entry),
    ) -> Position {
        let (table, start) = range.start.table_and_cursor();
        let end = Cursor(range.end.0 - Position::new(table, Cursor::START).0).min(Cursor::END);
        let next = self.tables[table].sweep(start..end, is_doomed, |entry| {
            self.deadlines.replace(entry.deadline(), None);
            self.len -= 1;
            self.group_lens[table / GROUP] -= 1;
            take(entry);
        });
        Position::new(table, next)
    }

    pub(super) fn compact_slots(&mut self, from: Position) -> Position {
        let (table, cursor) = from.table_and_cursor();
        Position::new(table, self.tables[table].compact_slots(cursor))
    }

    /// The table that holds the key with so many before it, and how many of those are in that table.
    fn table_at_rank(&self, mut rank: usize) -> Option<(usize, usize)> {
        let mut holds_rank = |len: usize| rank.checked_sub(len).map(|rest| rank = rest).is_none();
        let first = self.group_lens.iter().position(|&len| holds_rank(len))? * GROUP;
        let table = first + self.tables[first..].iter().position(|table| holds_rank(table.len()))?;
        Some((table, rank))
    }

    /// A position with about `rank` keys before it.
    pub(super) fn position_near(&self, rank: usize) -> Position {
        self.table_at_rank(rank).map_or(self.end(), |(table, rank)| {
            Position::new(table, Cursor(Cursor::END.0 / self.tables[table].len() as u64 * rank as u64))
        })
    }

    /// The first position from `from` on that is in a table with keys, and that table's slot.
    #[inline]
    pub(super) fn skip_empty_slots(&self, from: Position) -> Option<(Slot, Position)> {
        let (mut table, _) = from.table_and_cursor();
        while self.tables.get(table)?.is_empty() {
            table = if self.group_lens[table / GROUP] == 0 { (table / GROUP + 1) * GROUP } else { table + 1 };
        }
        Some((Slot::new(table)?, from.max(Position::new(table, Cursor::START))))
    }

    /// A random entry, which may have expired.
    pub(super) fn random(&self, random: &mut fastrand::Rng) -> Option<(Address, Place)> {
        let (mut table, _) = self.table_at_rank(random.usize(..self.len.max(1)))?;
        if self.hides_table(table) {
            let mut rank = random.usize(..self.own_len().max(1));
            let mut holds_rank = |len: usize| rank.checked_sub(len).map(|rest| rank = rest).is_none();
            (table, _) = self.own_tables().find(|(_, table)| holds_rank(table.len()))?;
        }
        let place = self.tables[table].random(random)?;
        Some((Address { table, hash: self.hasher.hash(self.tables[table].at(place).key()) }, place))
    }

    /// Makes room in an empty database. Where keys are filed by slot, nothing says which tables will need it.
    pub(super) fn make_room(&mut self, keys: usize) {
        if let ([table], 0) = (&mut *self.tables, self.len) {
            *table = Table::with_room(keys);
        }
    }

    pub(super) fn is_by_slot(&self) -> bool {
        self.tables.len() > 1
    }

    /// Leaves an empty database in its place, unless it is one.
    pub(super) fn take(&mut self) -> Option<Self> {
        (!self.is_empty()).then(|| {
            let empty = Self {
                hidden: self.hidden.take(),
                flushes: self.flushes,
                admissions: self.admissions,
                ..Self::new(self.is_by_slot())
            };
            std::mem::replace(self, empty)
        })
    }
}
