//! Where in a database keys fall due.
//!
//! An index of deadlines would cost more for each key than the deadline itself. Instead the database's order
//! is cut into zones, each of which remembers only its earliest deadline, and the expiry pass reads just the
//! zones in which that has passed.

use std::cell::Cell;
use std::rc::Rc;

use crate::UnixMillis;

pub const ZONES: usize = 4096;

#[derive(Debug, Default)]
pub struct Deadlines {
    count: usize,
    sum: i128,
    pub departed: Rc<Departed>,
    /// No later than any deadline in the zone. Empty while nothing is scheduled.
    earliest: Vec<UnixMillis>,
    /// Zones take turns, so that a busy one starves no other.
    next_zone: usize,
    /// Whether a hash's field has ever had a deadline here. Until then, nothing need look inside values.
    pub covers_fields: bool,
}

/// The count and sum of the deadlines in tables that were taken out whole, as far as they have been freed.
#[derive(Debug, Default)]
pub struct Departed(Cell<(usize, i128)>);

impl Departed {
    pub fn add(&self, deadline: UnixMillis) {
        self.0.update(|(count, sum)| (count + 1, sum + i128::from(deadline.0)));
    }
}

impl Deadlines {
    pub fn count(&self) -> usize {
        self.count - self.departed.0.get().0
    }

    pub fn mean(&self) -> Option<UnixMillis> {
        (self.sum - self.departed.0.get().1)
            .checked_div(self.count() as i128)
            .map(|mean| UnixMillis(mean as i64))
    }

    /// Accounts for one key's change of deadline.
    #[inline(always)]
    pub fn replace(&mut self, old: Option<UnixMillis>, new: Option<UnixMillis>) {
        if let Some(old) = old {
            (self.count, self.sum) = (self.count - 1, self.sum - i128::from(old.0));
        }
        if let Some(new) = new {
            (self.count, self.sum) = (self.count + 1, self.sum + i128::from(new.0));
        }
    }

    #[inline]
    pub fn schedule(&mut self, zone: usize, deadline: UnixMillis) {
        if self.earliest.is_empty() {
            self.earliest = vec![UnixMillis::NEVER; ZONES];
        }
        self.earliest[zone] = self.earliest[zone].min(deadline);
    }

    pub fn is_in_use(&self) -> bool {
        !self.earliest.is_empty()
    }

    /// The next zone in which something may be due.
    pub fn due_zone(&mut self, now: UnixMillis) -> Option<usize> {
        let mut in_turn = (self.next_zone..self.earliest.len()).chain(0..self.next_zone);
        let zone = in_turn.find(|&zone| self.earliest[zone].has_passed(now))?;
        self.next_zone = zone + 1;
        Some(zone)
    }

    /// Forgets a zone's earliest deadline. The caller must visit it, and schedule whatever stays.
    pub fn reset(&mut self, zone: usize) {
        self.earliest[zone] = UnixMillis::NEVER;
    }
}
