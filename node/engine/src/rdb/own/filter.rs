//! A filter is its header, and then its layers in pieces.

use std::io::BufRead;

use super::{FieldReader, FieldWriter};
use crate::rdb::encode::PIECE_BYTES;
use crate::rdb::{DecodeError, Flaw};
use crate::store::Entry;
use crate::value::filter::Filter;

pub fn write_some(fields: &mut FieldWriter<'_>, entry: &Entry, cursor: u64) -> Option<u64> {
    let filter = entry.filter().expect("it is a filter");
    if cursor == 0 {
        fields.string(&filter.header());
    }
    let piece = filter.chunk(cursor as usize, PIECE_BYTES);
    fields.string(piece);
    Some(cursor + piece.len() as u64).filter(|&next| next < filter.size() as u64)
}

/// A big layer is untouched memory until its pieces arrive.
pub fn read(fields: &mut FieldReader<'_, impl BufRead>, key: &[u8]) -> Result<Entry, DecodeError> {
    let Some(Ok(mut filter)) = Filter::of_header(fields.string()?, usize::MAX) else {
        return Err(Flaw::Range.into());
    };
    let mut offset = 0;
    while offset < filter.size() {
        let piece = fields.string()?;
        if !filter.load_chunk(offset, piece) {
            return Err(Flaw::Length.into());
        }
        offset += piece.len();
    }
    Ok(Entry::of_filter(key, filter))
}
