//! A hash that has outgrown its entry: a table slot and two bytes beyond each field, and six for a deadline.

use super::field::{Field, Stored};
use super::zones::{ZONE_FIELDS, Zones};
use crate::UnixMillis;
use crate::structures::Members;
use crate::structures::table::{Cursor, Hash, Item, Place, Target};
use crate::value::Collection;

/// A count looks for expired fields in at most this many zones, so that it takes bounded time.
const COUNTED_ZONES: usize = 16;

#[derive(Default)]
pub struct BigHash {
    pub(super) fields: Members<Stored>,
    /// Only while fields may have deadlines.
    zones: Option<Box<Zones>>,
}

impl BigHash {
    /// The names must differ.
    pub(super) fn of<'a>(room: usize, fields: impl Iterator<Item = Field<'a>>) -> Self {
        let mut big = Self { fields: Members::with_room(room), zones: None };
        fields.for_each(|field| big.insert(big.fields.hash(field.name), field));
        big
    }

    /// `None` if a name comes twice.
    pub(super) fn of_distinct<'a>(fields: impl ExactSizeIterator<Item = Field<'a>> + Clone) -> Option<Self> {
        let mut big = Self { fields: Members::of_distinct(fields.clone().map(Stored::new))?, zones: None };
        for (name, deadline) in fields.filter_map(|field| Some((field.name, field.deadline?))) {
            big.schedule(big.fields.hash(name), deadline);
        }
        Some(big)
    }

    pub fn compact(&mut self, from: Cursor, target: Target) -> (Cursor, usize) {
        self.fields.compact(from, target, |stored| stored.0.compact())
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: Hash, field: Field<'_>) {
        self.fields.insert(hash, Stored::new(field));
        if let Some(deadline) = field.deadline {
            self.schedule(hash, deadline);
        }
    }

    #[inline]
    pub(super) fn set_deadline(&mut self, place: Place, deadline: Option<UnixMillis>) {
        self.fields.at_mut(place).set_deadline(deadline);
        if let Some(deadline) = deadline {
            self.schedule(self.fields.hash(self.fields.at(place).key()), deadline);
        }
    }

    fn schedule(&mut self, hash: Hash, deadline: UnixMillis) {
        let zones = self.zones.get_or_insert_default();
        zones.fit(self.fields.len());
        zones.schedule(hash.cursor(), deadline);
    }

    #[inline]
    pub(super) fn earliest_deadline(&self) -> UnixMillis {
        self.zones.as_ref().map_or(UnixMillis::NEVER, |zones| zones.earliest())
    }

    pub(super) fn expires_in_one_step(&self) -> bool {
        self.fields.len() <= ZONE_FIELDS && self.zones.as_ref().is_none_or(|zones| zones.count() == 1)
    }

    pub(super) fn count_expired(&self, now: UnixMillis) -> usize {
        let Some(zones) = &self.zones else { return 0 };
        let ranges = zones.all_due(now).map(|zone| zones.range(zone)).take(COUNTED_ZONES);
        let suspects = ranges.flat_map(|range| self.fields.items_in(range)).take(COUNTED_ZONES * ZONE_FIELDS);
        suspects.filter(|stored| stored.field().is_expired(now)).count()
    }

    /// Removes the expired fields of one zone, and returns how many fields it looked at.
    pub(super) fn expire_some(&mut self, now: UnixMillis, mut take: impl FnMut(&[u8])) -> usize {
        let Some(zones) = &mut self.zones else { return 0 };
        zones.fit(self.fields.len());
        let Some(zone) = zones.most_due(now) else { return 0 };
        let (mut range, mut earliest, mut visited) = (zones.range(zone), UnixMillis::NEVER, 0);
        while !range.is_empty() {
            let is_doomed = |stored: &mut Stored| {
                let field = stored.field();
                visited += 1;
                if let Some(deadline) = field.deadline.filter(|_| !field.is_expired(now)) {
                    earliest = earliest.min(deadline);
                }
                field.is_expired(now)
            };
            range.start = self.fields.sweep(range.clone(), is_doomed, |stored| take(stored.key()));
        }
        zones.reset(zone, earliest);
        self.zones.take_if(|zones| zones.earliest() == UnixMillis::NEVER);
        visited
    }
}

impl Clone for BigHash {
    /// A copy has its own order, and so its own zones.
    fn clone(&self) -> Self {
        Self::of(self.fields.len(), self.fields.iter().map(Stored::field))
    }
}

impl Collection for BigHash {
    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn footprint(&self, samples: usize) -> usize {
        self.fields.estimate_footprint(samples, |stored| stored.0.footprint())
            + self.zones.as_ref().map_or(0, |zones| zones.footprint())
    }

    fn prefetch_slots(&self, member: &[u8]) {
        self.fields.prefetch_slots_of(member);
    }

    fn prefetch_member(&self, member: &[u8]) {
        self.fields.prefetch_item_of(member);
    }
}
