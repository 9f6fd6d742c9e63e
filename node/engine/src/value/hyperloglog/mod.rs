//! HyperLogLogs, as strings in Redis's format, so that they can move between the two with `GET` and `SET`.
//!
//! ```text
//! "HYLL" | 0 if dense, 1 if sparse | 3 unused bytes | cached count: u64, top bit set if stale | registers
//! ```
//!
//! Any client can write such a string, so nothing here trusts it.

mod dense;
mod estimate;
mod hash;
mod sparse;
#[cfg(test)]
mod tests;

use std::ops::Range;

use levee_common::command::HyperLogLogError::{Corrupt, OtherString};
use levee_common::command::{CommandError, HyperLogLogError};

use self::estimate::Histogram;
use self::hash::Observation;
use self::sparse::Raise;
use crate::store::Entry;
use crate::structures::six_bits;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const HEADER: usize = 16;
const FORM_BYTE: usize = 4;
pub const CACHED_COUNT: Range<usize> = 8..HEADER;
const STALE: u8 = 0x80;
/// The header, and one run of zeros.
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff";

#[derive(Clone, Copy)]
pub struct HyperLogLog<'a> {
    header: &'a [u8; HEADER],
    form: Form<'a>,
}

#[derive(Clone, Copy)]
enum Form<'a> {
    Dense(&'a dense::Packed),
    Sparse(&'a [u8]),
}

/// An entry that has the header of a HyperLogLog.
pub struct HyperLogLogMut<'a> {
    entry: &'a mut Entry,
    /// The length past which it turns dense.
    sparse_limit: usize,
    is_known_whole: bool,
}

impl Entry {
    pub fn empty_hyperloglog(key: &[u8]) -> Self {
        Self::of_string(key, EMPTY, None)
    }

    #[inline]
    pub fn hyperloglog(&self) -> Result<HyperLogLog<'_>, CommandError> {
        let (header, body) = self.string()?.split_first_chunk::<HEADER>().ok_or(OtherString)?;
        let form = match header {
            [b'H', b'Y', b'L', b'L', 0, ..] => Form::Dense(body.try_into().map_err(|_| OtherString)?),
            [b'H', b'Y', b'L', b'L', 1, ..] => Form::Sparse(body),
            _ => return Err(OtherString.into()),
        };
        Ok(HyperLogLog { header, form })
    }

    #[inline]
    pub fn hyperloglog_mut(&mut self, sparse_limit: usize) -> Result<HyperLogLogMut<'_>, CommandError> {
        self.hyperloglog()?;
        Ok(HyperLogLogMut { entry: self, sparse_limit, is_known_whole: false })
    }
}

impl HyperLogLog<'_> {
    #[inline]
    pub fn cached_count(self) -> Option<u64> {
        let count = *self.header.last_chunk()?;
        (self.header[HEADER - 1] & STALE == 0).then_some(u64::from_le_bytes(count))
    }

    pub fn count(self) -> Result<u64, HyperLogLogError> {
        match self.form {
            Form::Dense(_) => {
                let mut union = Union::default();
                union.include(self).map(|()| union.count())
            }
            Form::Sparse(runs) => {
                let mut histogram = Histogram::default();
                sparse::for_each_run(runs, |registers, rank| histogram.add(rank, registers.len()))?;
                Ok(histogram.estimate())
            }
        }
    }
}

impl HyperLogLogMut<'_> {
    #[inline]
    fn bytes(&mut self) -> &mut [u8] {
        self.entry.string_mut(0).expect("the type was checked")
    }

    /// Returns whether the estimate may have changed. A corrupt value is refused before its first change.
    #[inline]
    pub fn add(&mut self, element: &[u8]) -> Result<bool, HyperLogLogError> {
        self.raise(Observation::of(element))
    }

    #[inline]
    fn raise(&mut self, seen: Observation) -> Result<bool, HyperLogLogError> {
        let (header, body) = self.bytes().split_at_mut(HEADER);
        let is_raised =
            if header[FORM_BYTE] == 0 { dense::raise(body, seen) } else { self.raise_sparse(seen)? };
        if is_raised {
            self.mark_stale();
        }
        Ok(is_raised)
    }

    fn raise_sparse(&mut self, seen: Observation) -> Result<bool, HyperLogLogError> {
        let string = self.entry.string().expect("the type was checked");
        let (runs, room) = (&string[HEADER..], self.sparse_limit.saturating_sub(string.len()));
        let Some(raise) = sparse::raise(runs, seen, room)? else { return Ok(false) };
        if !self.is_known_whole && !sparse::is_whole(runs) {
            return Err(Corrupt);
        }
        self.is_known_whole = true;
        match raise {
            Raise::Edit(old, new) => self.entry.splice_string(HEADER + old.start..HEADER + old.end, &new),
            Raise::NeedsDense => {
                let mut union = Union::default();
                union.include_sparse(runs)?;
                union.ranks[seen.register] = seen.rank;
                self.set_dense(&union);
            }
        }
        Ok(true)
    }

    /// Takes on the registers of a union that includes this one.
    pub fn become_union(&mut self, union: &Union) -> Result<(), HyperLogLogError> {
        if union.has_dense {
            self.set_dense(union);
        } else {
            for (register, &rank) in union.ranks.iter().enumerate().filter(|&(_, &rank)| rank > 0) {
                self.raise(Observation { register, rank })?;
            }
        }
        self.mark_stale();
        Ok(())
    }

    fn set_dense(&mut self, union: &Union) {
        let mut string = [0; HEADER + dense::SIZE];
        string[..HEADER].copy_from_slice(&self.bytes()[..HEADER]);
        string[FORM_BYTE] = 0;
        six_bits::pack(&union.ranks, &mut string[HEADER..]);
        self.entry.set_string(&string);
    }

    #[inline]
    pub fn mark_stale(&mut self) {
        self.bytes()[HEADER - 1] |= STALE;
    }

    pub fn cache_count(&mut self, count: u64) {
        self.bytes()[CACHED_COUNT].copy_from_slice(&count.to_le_bytes());
    }
}

/// The highest rank that each register has in any of several HyperLogLogs.
pub struct Union {
    ranks: [u8; REGISTERS],
    has_dense: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self { ranks: [0; REGISTERS], has_dense: false }
    }
}

impl Union {
    pub fn include(&mut self, other: HyperLogLog<'_>) -> Result<(), HyperLogLogError> {
        match other.form {
            Form::Sparse(runs) => self.include_sparse(runs)?,
            Form::Dense(packed) => {
                self.has_dense = true;
                six_bits::merge_into(&mut self.ranks, packed);
            }
        }
        Ok(())
    }

    fn include_sparse(&mut self, runs: &[u8]) -> Result<(), HyperLogLogError> {
        sparse::for_each_run(runs, |registers, rank| {
            if rank > 0 {
                self.ranks[registers].iter_mut().for_each(|own| *own = rank.max(*own));
            }
        })
    }

    pub fn count(&self) -> u64 {
        estimate::of_ranks(&self.ranks)
    }
}
