//! A hash packed into its entry, as rows of a name and a value.
//!
//! Its first deadline adds a column of stamps, and in front of the rows one more that is no later than any.

use super::field::{Field, Stamp};
use crate::UnixMillis;
use crate::value::rows::{self, Rows, RowsMut};

const NAME: usize = 0;
const VALUE: usize = 1;
const DEADLINE: usize = 2;
/// The bound in front of the rows, once no deadline is left.
const NO_BOUND: UnixMillis = UnixMillis(Field::LAST_DEADLINE.0 + 1);

pub const EMPTY: [u8; 2] = rows::trailer(0, 2);

/// Packs fields that fit the format.
#[inline]
pub fn encode(fields: &[Field<'_>]) -> Vec<u8> {
    let Some(earliest) = fields.iter().filter_map(|field| field.deadline).min() else {
        return rows::encode(fields, |field| [field.name, field.value]);
    };
    let stamped: Vec<_> = fields.iter().map(|field| (field, Stamp::new(field.deadline))).collect();
    let rows = rows::encode(&stamped, |(field, stamp)| [field.name, field.value, stamp.bytes()]);
    [Stamp::new(Some(earliest)).bytes(), &rows].concat()
}

#[derive(Clone, Copy)]
pub struct Small<'a>(pub Rows<'a>);

impl<'a> Small<'a> {
    #[inline(always)]
    pub fn has_stamps(self) -> bool {
        self.0.columns() > DEADLINE
    }

    #[inline(always)]
    pub fn earliest_deadline(self) -> UnixMillis {
        let bound = if self.has_stamps() { Stamp::read(self.0.prefix::<{ Stamp::SIZE }>()) } else { None };
        bound.filter(|&bound| bound != NO_BOUND).unwrap_or(UnixMillis::NEVER)
    }

    #[inline]
    pub fn name(self, row: usize) -> &'a [u8] {
        self.0.cell(row, NAME)
    }

    /// The field in a row whose name is known.
    #[inline(always)]
    pub fn field(self, row: usize, name: &'a [u8]) -> Field<'a> {
        let deadline = if self.has_stamps() { Stamp::read(self.0.cell(row, DEADLINE)) } else { None };
        Field { name, value: self.0.cell(row, VALUE), deadline }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let mut stamps = self.has_stamps().then(|| self.0.column(DEADLINE));
        self.0.column(NAME).zip(self.0.column(VALUE)).map(move |(name, value)| Field {
            name,
            value,
            deadline: stamps.as_mut().and_then(Iterator::next).and_then(Stamp::read),
        })
    }
}

pub struct SmallMut<'a>(pub RowsMut<'a>);

impl SmallMut<'_> {
    #[inline(always)]
    pub fn view(&self) -> Small<'_> {
        Small(self.0.view())
    }

    #[inline]
    pub fn push(&mut self, Field { name, value, deadline }: Field<'_>) {
        self.schedule(deadline);
        let columns = self.0.view().columns();
        self.0.push(&[name, value, Stamp::new(deadline).bytes()][..columns]);
    }

    #[inline]
    pub fn set_value(&mut self, row: usize, value: &[u8]) {
        self.0.set(row, VALUE, value);
    }

    #[inline]
    pub fn set_deadline(&mut self, row: usize, deadline: Option<UnixMillis>) {
        self.schedule(deadline);
        if self.view().has_stamps() {
            self.0.set(row, DEADLINE, Stamp::new(deadline).bytes());
        }
    }

    #[inline]
    fn schedule(&mut self, deadline: Option<UnixMillis>) {
        let Some(deadline) = deadline else { return };
        let earliest = self.view().earliest_deadline().min(deadline);
        if !self.view().has_stamps() {
            self.0.widen();
            self.0.0.splice_zeroed(0..0, Stamp::SIZE);
        }
        self.set_bound(earliest);
    }

    fn set_bound(&mut self, bound: UnixMillis) {
        self.0.0[..Stamp::SIZE].copy_from_slice(Stamp::new(Some(bound)).bytes());
    }

    /// Removes all expired fields, and returns how many fields it looked at.
    pub fn expire(&mut self, now: UnixMillis, mut take: impl FnMut(&[u8])) -> usize {
        if !self.view().earliest_deadline().has_passed(now) {
            return 0;
        }
        let (mut kept, mut earliest) = (Vec::with_capacity(self.0.view().len()), NO_BOUND);
        for field in self.view().iter() {
            kept.push(!field.is_expired(now));
            if field.is_expired(now) {
                take(field.name);
            } else {
                earliest = earliest.min(field.deadline.unwrap_or(NO_BOUND));
            }
        }
        self.0.retain(&kept);
        self.set_bound(earliest);
        kept.len()
    }
}
