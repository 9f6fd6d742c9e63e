//! The bytes that a block would take as one of Redis's listpacks.
//!
//! `stream-node-max-bytes` is measured in these, so blocks end where Redis's do, and `MAXLEN ~` keeps the same entries.

use levee_common::number::parse_integer;

use super::{Field, StreamId};

/// The listpack's frame, the counts of live and deleted entries, and the shared names.
pub fn of_header(fields: &[Field<'_>]) -> usize {
    let names: usize = fields.iter().map(|[name, _]| of_string(name)).sum();
    7 + 3 * of_integer(0) + of_integer(fields.len() as i64) + names
}

#[inline]
pub fn of_entry(base: StreamId, id: StreamId, fields: &[Field<'_>], shares_names: bool) -> usize {
    let (count, flags) = (fields.len() as i64, of_integer(0));
    let id = of_integer(id.millis.wrapping_sub(base.millis) as i64)
        + of_integer(id.sequence.wrapping_sub(base.sequence) as i64);
    let values: usize = fields.iter().map(|[_, value]| of_string(value)).sum();
    if shares_names {
        return flags + id + values + of_integer(count + 3);
    }
    let names: usize = fields.iter().map(|[name, _]| of_string(name)).sum();
    flags + id + of_integer(count) + names + values + of_integer(2 * count + 4)
}

#[inline]
fn of_integer(number: i64) -> usize {
    match number {
        0..0x80 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

#[inline]
fn of_string(string: &[u8]) -> usize {
    if let Some(number) = parse_integer(string) {
        return of_integer(number);
    }
    let size = string.len()
        + match string.len() {
            0..64 => 1,
            64..4096 => 2,
            _ => 5,
        };
    // The size again, for walking backwards.
    size + size.ilog2() as usize / 7 + 1
}
