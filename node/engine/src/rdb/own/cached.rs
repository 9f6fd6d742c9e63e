//! A cached string is `stale | lead | length | pieces`. An absent marker has no fields.

use std::io::BufRead;

use super::{FieldReader, FieldWriter};
use crate::UnixMillis;
use crate::rdb::{DecodeError, Flaw};
use crate::store::Entry;
use crate::value::cached::Freshness;

pub fn write_some(fields: &mut FieldWriter<'_>, entry: &Entry, cursor: u64) -> Option<u64> {
    let (string, freshness) = entry.string().ok().zip(entry.freshness()).expect("it is a cached string");
    if cursor == 0 {
        fields.number(freshness.stale_millis.into());
        fields.number(freshness.lead_millis.into());
        fields.number(string.len() as u64);
    }
    fields.piece(string, cursor as usize).map(|next| next as u64)
}

pub fn read(
    fields: &mut FieldReader<'_, impl BufRead>,
    key: &[u8],
    deadline: Option<UnixMillis>,
) -> Result<Entry, DecodeError> {
    let freshness = Freshness { stale_millis: fields.number()?, lead_millis: fields.number()? };
    let len = usize::try_from(fields.number::<i32>()?).map_err(|_| Flaw::Length)?;
    Ok(Entry::of_string(key, &fields.pieces(len)?, deadline).with_freshness(Some(freshness)))
}

pub fn read_marker(key: &[u8], deadline: Option<UnixMillis>) -> Result<Entry, Flaw> {
    Ok(Entry::absent_marker(key, deadline.ok_or(Flaw::Range)?))
}
