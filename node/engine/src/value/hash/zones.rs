//! Where in a big hash fields fall due.
//!
//! As in a database, the table's order is cut into zones that remember only their earliest deadline. Here
//! their number follows the table's size, and a tournament over them finds the earliest of all.

use std::iter::successors;
use std::ops::Range;

use crate::UnixMillis;
use crate::structures::table::Cursor;

/// Zones split before they average more than this, which bounds a step of expiry.
pub const ZONE_FIELDS: usize = 256;
/// A table can sweep no finer ranges.
const MAX_ZONES: usize = 1 << 15;

/// A binary tree with its root at 1 and a leaf for each zone. No deadline under a node is earlier than the node.
pub struct Zones(Box<[UnixMillis]>);

impl Default for Zones {
    fn default() -> Self {
        Self(Box::new([UnixMillis::NEVER; 2]))
    }
}

impl Zones {
    #[inline]
    pub fn count(&self) -> usize {
        self.0.len() / 2
    }

    #[inline]
    fn cursor_bits(&self) -> u32 {
        Cursor::BITS - self.count().ilog2()
    }

    pub fn range(&self, zone: usize) -> Range<Cursor> {
        Cursor((zone as u64) << self.cursor_bits())..Cursor((zone as u64 + 1) << self.cursor_bits())
    }

    #[inline]
    pub fn earliest(&self) -> UnixMillis {
        self.0[1]
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.0)
    }

    /// Splits zones to suit a table of this size. They never join: expiry empties a table from one end, and
    /// leaves the other as dense as it was.
    #[inline]
    pub fn fit(&mut self, fields: usize) {
        if fields > self.count() * ZONE_FIELDS && self.count() < MAX_ZONES {
            let count = fields.div_ceil(ZONE_FIELDS).next_power_of_two().min(MAX_ZONES);
            let mut tree = Vec::with_capacity(2 * count);
            tree.extend_from_slice(&self.0);
            (tree.len()..2 * count).for_each(|node| tree.push(tree[node / 2]));
            self.0 = tree.into();
        }
    }

    #[inline]
    pub fn schedule(&mut self, cursor: Cursor, deadline: UnixMillis) {
        let mut node = self.count() + (cursor.0 >> self.cursor_bits()) as usize;
        while node > 0 && deadline < self.0[node] {
            self.0[node] = deadline;
            node /= 2;
        }
    }

    /// Records what a visit to the whole zone found.
    pub fn reset(&mut self, zone: usize, earliest: UnixMillis) {
        let mut node = self.count() + zone;
        self.0[node] = earliest;
        while node > 1 {
            self.0[node / 2] = self.0[node].min(self.0[node ^ 1]);
            node /= 2;
        }
    }

    /// The zone that has waited longest, if any is due.
    pub fn most_due(&self, now: UnixMillis) -> Option<usize> {
        self.earliest().has_passed(now).then(|| self.first_under(1, |bound| bound == self.earliest()))
    }

    /// The zones in which something may be due, in order.
    pub fn all_due(&self, now: UnixMillis) -> impl Iterator<Item = usize> {
        let is_due = move |bound: UnixMillis| bound.has_passed(now);
        let first = is_due(self.earliest()).then(|| self.first_under(1, is_due));
        successors(first, move |zone| {
            let ancestors = successors(Some(self.count() + zone), |node| Some(node / 2));
            let later =
                ancestors.take_while(|&node| node > 1).find(|node| node % 2 == 0 && is_due(self.0[node + 1]));
            later.map(|node| self.first_under(node + 1, is_due))
        })
    }

    fn first_under(&self, mut node: usize, is_wanted: impl Fn(UnixMillis) -> bool) -> usize {
        while node < self.count() {
            node = 2 * node + usize::from(!is_wanted(self.0[2 * node]));
        }
        node - self.count()
    }
}
