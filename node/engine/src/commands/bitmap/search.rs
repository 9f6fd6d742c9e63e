//! Counting and finding bits within a range.

use std::ops::Range;

use levee_common::command::{Args, BitmapError, CommandError};
use levee_common::resp::Reply;

use super::bytes_of;
use crate::commands::Outcome;
use crate::store::{Entry, Store};
use crate::value::bitmap;

const BYTE: usize = 8;

/// How many bits an index stands for.
fn unit(args: &mut Args<'_>) -> Result<usize, CommandError> {
    match args.keyword().as_deref() {
        None | Some(b"BYTE") => Ok(BYTE),
        Some(b"BIT") => Ok(1),
        Some(_) => Err(CommandError::Syntax),
    }
}

/// The bits from one index to another. As in `GETRANGE`, an index before the string means its start.
#[inline]
fn bits(bytes: &[u8], first: i64, last: i64, unit: usize) -> Range<usize> {
    let len = if unit == BYTE { bytes.len() } else { bytes.len() * 8 };
    let [first, last] =
        [first, last].map(|index| if index < 0 { index + len as i64 } else { index }.max(0) as usize);
    let end = len.min(last + 1);
    first.min(end) * unit..end * unit
}

pub fn count(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let key = args.bytes()?;
    let (first, last) = match args.len() {
        0 => (0, -1),
        2 | 3 => args.parse()?,
        _ => return Err(CommandError::Syntax),
    };
    let (unit, bytes) = (unit(&mut args)?, bytes_of(store.get(key))?);
    let is_backwards = first < 0 && last < first;
    reply.count(if is_backwards { 0 } else { bitmap::count(bytes, bits(bytes, first, last, unit)) });
    Ok(())
}

pub fn find(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, value @ (0 | 1)): (_, i64) = args.parse()? else { return Err(BitmapError::BitToFind.into()) };
    if args.len() > 3 {
        return Err(CommandError::Syntax);
    }
    let first = args.optional()?.unwrap_or(0);
    // Redis judges the unit before the index that precedes it.
    let (last, unit) = (args.optional::<i64>(), unit(&mut args)?);
    let (last, value) = (last?, value == 1);
    let position = match store.get(key).map(Entry::string).transpose()? {
        None => (!value).then_some(0),
        Some(bytes) => {
            let bits = bits(bytes, first, last.unwrap_or(-1), unit);
            // Without an end, the clear bits past the string count.
            let beyond = (!value && last.is_none() && !bits.is_empty()).then_some(bits.end);
            bitmap::find(bytes, bits, value).or(beyond)
        }
    };
    reply.integer(position.map_or(-1, |bit| bit as i64));
    Ok(())
}
