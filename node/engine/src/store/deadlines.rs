//! Where in a database keys fall due.
//!
//! An index of deadlines would cost more for each key than the deadline itself. Instead the database's order
//! is cut into zones, each of which remembers only its earliest deadline, and the expiry pass reads just the
//! zones in which that has passed.

use crate::UnixMillis;

pub const ZONES: usize = 4096;

#[derive(Debug, Default)]
pub struct Deadlines {
    count: usize,
    sum: i128,
    /// No later than any deadline in the zone. Empty while nothing is scheduled.
    earliest: Vec<UnixMillis>,
    /// Zones take turns, so that a busy one starves no other.
    next_zone: usize,
    /// Whether a hash's field has ever had a deadline here. Until then, nothing need look inside values.
    pub covers_fields: bool,
}

impl Deadlines {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn mean(&self) -> Option<UnixMillis> {
        self.sum.checked_div(self.count as i128).map(|mean| UnixMillis(mean as i64))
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
