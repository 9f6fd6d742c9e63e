//! The form in which a value travels to a shard.

use levee_engine::migration::{Assembly, PieceSink};
use levee_engine::rdb::payload;
use levee_engine::store::Entry;

use crate::lane::MAX_ENTRY_BYTES;

/// Restoring this much takes a shard about as long as a few batches do.
const WHOLE_BYTES: usize = 256 << 10;
/// At least what RESP adds to a word.
const FRAMING_BYTES: usize = 16;

pub(crate) enum Form<'a> {
    /// For `SET`.
    Plain(&'a [u8]),
    /// For `RESTORE`.
    Payload(Vec<u8>),
    Pieces(Assembly<'a>),
}

impl<'a> Form<'a> {
    #[inline]
    pub fn of(entry: &'a Entry) -> Self {
        match entry.string() {
            Ok(string) if string.len() <= WHOLE_BYTES && entry.freshness().is_none() => Self::Plain(string),
            _ => Self::of_other(entry),
        }
    }

    fn of_other(entry: &'a Entry) -> Self {
        // The estimate is from a sample, which may have missed the big members.
        let payload = (entry.memory_usage(4) <= WHOLE_BYTES).then(|| payload::of_value(entry));
        match (payload, Assembly::of(entry)) {
            (Some(payload), _) if payload.len() <= WHOLE_BYTES => Self::Payload(payload),
            (_, Some(assembly)) => Self::Pieces(assembly),
            (payload, None) => Self::Payload(payload.unwrap_or_else(|| payload::of_value(entry))),
        }
    }
}

/// Whether it has a part that cannot be divided, and that no request can carry.
pub(crate) fn is_oversized(entry: &Entry) -> bool {
    let longest = match Form::of(entry) {
        Form::Plain(string) => string.len(),
        Form::Payload(payload) => payload.len(),
        Form::Pieces(mut assembly) => {
            let mut longest = LongestPiece(0);
            while !assembly.send_piece(0, b"", &mut longest) {}
            longest.0
        }
    };
    entry.key().len() + longest > MAX_ENTRY_BYTES
}

struct LongestPiece(usize);

impl PieceSink for LongestPiece {
    fn command(&mut self, _: usize, words: &[&[u8]]) {
        self.0 = self.0.max(words.iter().map(|word| word.len() + FRAMING_BYTES).sum());
    }

    fn groups(&mut self, _: usize, piece: &Entry) {
        self.0 = self.0.max(payload::of_value(piece).len());
    }
}
