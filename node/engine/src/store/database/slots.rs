//! A database's tables, slot by slot: hiding those of other shards, and taking them out.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::{Database, GROUP, Position};
use crate::UnixMillis;
use crate::store::Entry;
use crate::structures::reclaim;
use crate::structures::table::{Cursor, Hasher, Table};

/// Where one table's keys come in their database's order.
#[derive(Clone, Copy, Debug)]
pub struct KeyOrder {
    table: usize,
    hasher: Hasher,
}

impl KeyOrder {
    pub fn start(self) -> Position {
        Position::new(self.table, Cursor::START)
    }

    pub fn end(self) -> Position {
        Position::new(self.table, Cursor::END)
    }

    #[inline]
    pub fn position_of(self, key: &[u8]) -> Position {
        Position::new(self.table, self.hasher.hash(key).cursor())
    }
}

impl Database {
    /// Leaves out the keys of other shards.
    pub fn own_len(&self) -> usize {
        self.len
            - self.hidden.iter().flat_map(|hidden| hidden.iter()).map(|it| self.slot(it).len()).sum::<usize>()
    }

    pub(in crate::store) fn hidden(&self) -> Option<&SlotSet> {
        self.hidden.as_deref()
    }

    /// Whether a slot's keys are another shard's.
    #[inline]
    pub fn hides(&self, slot: Slot) -> bool {
        self.hides_table(slot.index() & (self.tables.len() - 1))
    }

    #[inline]
    pub(super) fn hides_table(&self, table: usize) -> bool {
        self.hidden.as_ref().zip(Slot::new(table)).is_some_and(|(hidden, slot)| hidden.contains(slot))
    }

    pub(in crate::store) fn hides_position(&self, position: Position) -> bool {
        self.hides_table(position.table_and_cursor().0)
    }

    /// Expiry has passed over the tables that come to light, so it is sent back to them.
    pub(in crate::store) fn hide(&mut self, tables: SlotSet) {
        let shown = self.hidden.take().filter(|_| self.deadlines.is_in_use()).map(|old| old.without(&tables));
        for slot in shown.iter().flat_map(SlotSet::iter) {
            let (order, bits) = (self.order(slot), self.zone_bits());
            for zone in order.start().0 >> bits..=(order.end().0 - 1) >> bits {
                self.deadlines.schedule(zone as usize, UnixMillis(i64::MIN));
            }
        }
        self.hidden = (!tables.is_empty()).then(|| Box::new(tables));
    }

    pub fn order(&self, slot: Slot) -> KeyOrder {
        KeyOrder { table: slot.index() & (self.tables.len() - 1), hasher: self.hasher }
    }

    pub(super) fn own_tables(&self) -> impl Iterator<Item = (usize, &Table<Entry>)> {
        self.tables.iter().enumerate().filter(|&(index, _)| !self.hides_table(index))
    }

    /// Takes out the tables of these slots. What is returned can only be walked and discarded.
    pub(in crate::store) fn split_off(&mut self, slots: &SlotSet) -> Self {
        let origin = (self.deadlines.count() > 0).then(|| self.deadlines.departed.clone());
        let mut part = Self { origin, ..Self::new(self.is_by_slot()) };
        for index in slots.iter().map(Slot::index) {
            let len = self.tables[index].len();
            (self.len, part.len) = (self.len - len, part.len + len);
            self.group_lens[index / GROUP] -= len;
            part.tables[index] = std::mem::take(&mut self.tables[index]);
        }
        part
    }

    /// Frees its keys in the background.
    pub(in crate::store) fn discard(self) {
        let tables = self.tables.into_iter().filter(|table| !table.is_empty());
        let Some(origin) = self.origin else { return reclaim::defer(tables) };
        reclaim::defer(tables.flat_map(move |mut table| {
            let (origin, mut from) = (origin.clone(), Cursor::START);
            std::iter::from_fn(move || {
                let count = |entry: Entry| entry.deadline().into_iter().for_each(|it| origin.add(it));
                (from < Cursor::END).then(|| from = table.sweep(from..Cursor::END, |_| true, count))
            })
        }));
    }
}
