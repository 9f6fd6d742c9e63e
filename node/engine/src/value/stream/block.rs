//! A run of consecutive entries in one blob.
//!
//! ```text
//! field count | names of the first entry | entries, oldest first | their offsets: u16, newest first
//! entry: millis | sequence | 0 and the values, or a field count and the names and values in turn
//! ```
//!
//! Numbers are varints, and strings a length and then bytes. Ids count from the block's first, so any entry can
//! be read alone, and the offsets allow a binary search. An append opens one gap, between entries and offsets.

mod builder;

use std::ops::Range;

pub use self::builder::BlockBuilder;
use super::{StreamId, redis_size};
use crate::structures::{Blob, prefetch_bytes};
use crate::value::Limits;

/// A name and its value.
pub type Field<'a> = [&'a [u8]; 2];

const OFFSET_SIZE: usize = size_of::<u16>();
const USUAL_BLOCK_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Block {
    bytes: Blob,
    base: StreamId,
    /// How many entries the bytes hold.
    stored: u16,
    /// How many of those, at the front, are gone. Trimming one entry at a time should not move the rest each time.
    trimmed: u16,
    /// What Redis would count to decide that the block is full: both include the entries that are gone.
    appended: u16,
    redis_size: u32,
}

/// An entry of a stream.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub id: StreamId,
    block: &'a [u8],
    body: &'a [u8],
}

pub struct Fields<'a> {
    left: usize,
    shared_names: Option<&'a [u8]>,
    body: &'a [u8],
}

impl Block {
    pub fn new(id: StreamId, fields: &[Field<'_>]) -> Self {
        let mut bytes = Blob::zeroed(names_size(fields));
        put_names(&mut bytes, fields);
        let redis_size = redis_size::of_header(fields) as u32;
        let mut block = Self { bytes, base: id, stored: 0, trimmed: 0, appended: 0, redis_size };
        block.push(id, fields);
        block
    }

    #[inline]
    pub fn len(&self) -> usize {
        (self.stored - self.trimmed).into()
    }

    /// Whether an entry with `payload` bytes of names and values may join. A limit of zero is none.
    #[inline]
    pub fn has_room(&self, payload: usize, limits: &Limits) -> bool {
        let is_below = |amount: usize, limit: usize| amount < limit || limit == 0;
        let size = self.redis_size as usize + payload;
        is_below(size, limits.stream_block_bytes)
            && is_below(self.appended.into(), limits.stream_block_entries)
            && size.max(self.bytes.len()) <= u16::MAX.into()
    }

    #[inline]
    pub fn push(&mut self, id: StreamId, fields: &[Field<'_>]) {
        let (encoding, end) = (Encoding::new(&self.bytes, self.base, id, fields), self.entries_end());
        let (entry, offset) =
            self.bytes.splice_zeroed(end..end, encoding.size + OFFSET_SIZE).split_at_mut(encoding.size);
        encoding.put(entry);
        offset.copy_from_slice(&offset_bytes(end));

        self.stored += 1;
        self.appended += 1;
        self.redis_size += redis_size::of_entry(self.base, id, fields, encoding.shares_names) as u32;
    }

    #[inline]
    fn entries_end(&self) -> usize {
        self.bytes.len() - OFFSET_SIZE * usize::from(self.stored)
    }

    /// Where the entry starts, counting those that were trimmed.
    #[inline]
    fn offset(&self, stored_index: usize) -> usize {
        let at = self.bytes.len() - OFFSET_SIZE * (stored_index + 1);
        match u16::from_le_bytes([self.bytes[at], self.bytes[at + 1]]) {
            0 => self.names_end(),
            offset => offset.into(),
        }
    }

    #[cold]
    fn names_end(&self) -> usize {
        let mut rest = &self.bytes[..];
        for _ in 0..take_varint(&mut rest) {
            take_string(&mut rest);
        }
        self.bytes.len() - rest.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Record<'_> {
        let mut body = &self.bytes[self.offset(usize::from(self.trimmed) + index)..];
        let (millis, sequence) = (take_varint(&mut body), take_varint(&mut body));
        let sequence = sequence + if millis == 0 { self.base.sequence } else { 0 };
        Record { id: StreamId { millis: self.base.millis + millis, sequence }, block: &self.bytes, body }
    }

    /// How many entries have a lower id.
    #[inline]
    pub fn rank(&self, id: StreamId) -> usize {
        if id <= self.base {
            return 0;
        }
        // Each step of the search would otherwise wait for memory in turn.
        prefetch_bytes(&self.bytes[..self.bytes.len().min(USUAL_BLOCK_BYTES)]);
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle).id < id { low = middle + 1 } else { high = middle }
        }
        low
    }

    #[inline]
    pub fn index_of(&self, id: StreamId) -> Option<usize> {
        Some(self.rank(id)).filter(|&index| index < self.len() && self.get(index).id == id)
    }

    /// Removes some entries, but not all.
    #[inline]
    pub fn remove(&mut self, indexes: Range<usize>) {
        let trimmed = usize::from(self.trimmed);
        if indexes.start > 0 {
            return self.cut(trimmed + indexes.start..trimmed + indexes.end);
        }
        self.trimmed += indexes.end as u16;
        if self.trimmed > self.stored / 2 {
            let trimmed = std::mem::take(&mut self.trimmed);
            self.cut(0..trimmed.into());
        }
    }

    fn cut(&mut self, stored_indexes: Range<usize>) {
        let (Range { start, end }, entries_end) = (stored_indexes, self.entries_end());
        let gap = self.offset(start)..if end < self.stored.into() { self.offset(end) } else { entries_end };
        let slots = self.bytes.len() - OFFSET_SIZE * end..self.bytes.len() - OFFSET_SIZE * start;
        for later in self.bytes[entries_end..slots.start].as_chunks_mut().0 {
            *later = (u16::from_le_bytes(*later) - gap.len() as u16).to_le_bytes();
        }
        self.bytes.copy_within(gap.end..slots.start, gap.start);
        self.bytes.splice(slots.start - gap.len()..slots.end, &[]);
        self.stored -= (end - start) as u16;
    }

    /// Starts loading the names and the oldest entries.
    #[inline]
    pub fn prefetch(&self) {
        self.bytes.prefetch();
    }

    pub fn footprint(&self) -> usize {
        self.bytes.footprint()
    }
}

/// How an entry is written in a certain block.
struct Encoding<'a> {
    numbers: [u64; 3],
    fields: &'a [Field<'a>],
    shares_names: bool,
    size: usize,
}

impl<'a> Encoding<'a> {
    #[inline(always)]
    fn new(mut block: &[u8], base: StreamId, id: StreamId, fields: &'a [Field<'a>]) -> Self {
        let shares_names = take_varint(&mut block) == fields.len() as u64
            && fields.iter().all(|&[name, _]| take_string(&mut block) == name);
        let millis = id.millis - base.millis;
        let sequence = id.sequence - if millis == 0 { base.sequence } else { 0 };
        let numbers = [millis, sequence, if shares_names { 0 } else { fields.len() as u64 }];
        let field_size =
            |[name, value]: &Field<'_>| string_size(value) + if shares_names { 0 } else { string_size(name) };
        let size =
            numbers.map(varint_size).iter().sum::<usize>() + fields.iter().map(field_size).sum::<usize>();
        Self { numbers, fields, shares_names, size }
    }

    #[inline(always)]
    fn put(&self, mut out: &mut [u8]) {
        self.numbers.into_iter().for_each(|number| put_varint(&mut out, number));
        for [name, value] in self.fields {
            if !self.shares_names {
                put_string(&mut out, name);
            }
            put_string(&mut out, value);
        }
    }
}

impl<'a> Record<'a> {
    /// Not by value: at opt-level 1, Rust 1.95 lets a change to a `mut self` reach the caller's copy.
    #[inline]
    pub fn fields(&self) -> Fields<'a> {
        let Self { mut block, mut body, .. } = *self;
        match take_varint(&mut body) as usize {
            0 => Fields { left: take_varint(&mut block) as usize, shared_names: Some(block), body },
            left => Fields { left, shared_names: None, body },
        }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        self.left = self.left.checked_sub(1)?;
        let name = take_string(self.shared_names.as_mut().unwrap_or(&mut self.body));
        Some([name, take_string(&mut self.body)])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

fn names_size(fields: &[Field<'_>]) -> usize {
    varint_size(fields.len() as u64) + fields.iter().map(|[name, _]| string_size(name)).sum::<usize>()
}

fn put_names(mut out: &mut [u8], fields: &[Field<'_>]) {
    put_varint(&mut out, fields.len() as u64);
    fields.iter().for_each(|[name, _]| put_string(&mut out, name));
}

/// Only a first entry can start past the reach of an offset, and [`Block::offset`] finds that one unaided.
#[inline]
fn offset_bytes(start: usize) -> [u8; OFFSET_SIZE] {
    u16::try_from(start).unwrap_or(0).to_le_bytes()
}

#[inline]
fn varint_size(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn string_size(string: &[u8]) -> usize {
    varint_size(string.len() as u64) + string.len()
}

#[inline]
fn put_varint(out: &mut &mut [u8], mut number: u64) {
    loop {
        let byte = out.split_off_first_mut().expect("the gap was measured");
        if number < 0x80 {
            return *byte = number as u8;
        }
        (*byte, number) = (number as u8 | 0x80, number >> 7);
    }
}

#[inline]
fn put_string(out: &mut &mut [u8], string: &[u8]) {
    put_varint(out, string.len() as u64);
    out.split_off_mut(..string.len()).expect("the gap was measured").copy_from_slice(string);
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a varint has an end");
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

#[inline]
fn take_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_varint(bytes) as usize;
    bytes.split_off(..len).expect("a string is as long as it says")
}
