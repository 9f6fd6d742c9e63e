//! The ways in which clients spell ids.

use levee_common::command::StreamError;

use crate::value::stream::StreamId;

const MAX_TEXT_LEN: usize = 127;

/// The id that `XADD` is asked to give an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewId {
    Automatic,
    /// The next free sequence number in this millisecond.
    InMillis(u64),
    Exactly(StreamId),
}

/// Unlike other integers, the parts of an id may have leading spaces, a plus sign and leading zeros.
#[inline]
fn number(text: &[u8]) -> Result<u64, StreamError> {
    let text = text.trim_ascii_start();
    let digits = text.strip_prefix(b"+").unwrap_or(text);
    let number = digits.iter().try_fold(0u64, |sum, byte| {
        let digit = byte.wrapping_sub(b'0');
        sum.checked_mul(10).filter(|_| digit < 10)?.checked_add(digit.into())
    });
    number.filter(|_| !digits.is_empty()).ok_or(StreamError::Id)
}

#[inline]
fn with_default(text: &[u8], sequence: u64) -> Result<StreamId, StreamError> {
    match text.iter().position(|&byte| byte == b'-') {
        _ if text.len() > MAX_TEXT_LEN => Err(StreamError::Id),
        Some(dash) => Ok(StreamId { millis: number(&text[..dash])?, sequence: number(&text[dash + 1..])? }),
        None => Ok(StreamId { millis: number(text)?, sequence }),
    }
}

/// `millis-sequence`, or `millis` alone for its first id.
#[inline]
pub fn plain(text: &[u8]) -> Result<StreamId, StreamError> {
    with_default(text, 0)
}

/// Checks every id before any is acted on.
#[inline]
pub fn all_plain(texts: &[&[u8]]) -> Result<impl Iterator<Item = StreamId>, StreamError> {
    // Most requests name one id, which need not be parsed twice.
    let first = texts.first().map(|text| plain(text)).transpose()?;
    let rest = texts.iter().skip(1).map(|text| plain(text));
    rest.clone().try_for_each(|id| id.map(drop))?;
    Ok(first.into_iter().chain(rest.flatten()))
}

/// Also `-` and `+`, for the lowest and the highest.
#[inline]
pub fn or_extreme(text: &[u8], default_sequence: u64) -> Result<StreamId, StreamError> {
    match text {
        b"-" => Ok(StreamId::ZERO),
        b"+" => Ok(StreamId::MAX),
        _ => with_default(text, default_sequence),
    }
}

/// The lowest id of an interval, which `(` makes exclusive.
#[inline]
pub fn start(text: &[u8]) -> Result<StreamId, StreamError> {
    match text {
        [b'(', id @ ..] => plain(id)?.next().ok_or(StreamError::Interval("start")),
        _ => or_extreme(text, 0),
    }
}

/// The highest id of an interval.
#[inline]
pub fn end(text: &[u8]) -> Result<StreamId, StreamError> {
    match text {
        [b'(', id @ ..] => with_default(id, u64::MAX)?.previous().ok_or(StreamError::Interval("end")),
        _ => or_extreme(text, u64::MAX),
    }
}

#[inline]
pub fn new(text: &[u8]) -> Result<NewId, StreamError> {
    match text {
        b"*" => Ok(NewId::Automatic),
        [millis @ .., b'-', b'*'] if text.len() <= MAX_TEXT_LEN => number(millis).map(NewId::InMillis),
        _ => plain(text).map(NewId::Exactly),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_id_reads_back_from_its_text(millis: u64, sequence: u64, shift in 0..64) {
            let id = StreamId { millis: millis >> shift, sequence: sequence >> (63 - shift) };
            prop_assert_eq!(new(&id.text()), Ok(NewId::Exactly(id)));
            prop_assert_eq!((start(&id.text()), end(&id.text())), (Ok(id), Ok(id)));
        }

        #[test]
        fn any_text_parses_as_two_numbers_would(text in "[-+( ]?[0-9]{0,21}[-*x]{0,2}[+ ]?[0-9]{0,21}") {
            let (millis, sequence) = text.split_once('-').unwrap_or((&text, "0"));
            let parts = millis.trim_start().parse().ok().zip(sequence.trim_start().parse().ok());
            let expected = parts.map(|(millis, sequence)| StreamId { millis, sequence });
            prop_assert_eq!(plain(text.as_bytes()).ok(), expected);
            if let (Ok(start), Ok(end), false) = (start(text.as_bytes()), end(text.as_bytes()), text.starts_with('(')) {
                prop_assert!(start <= end);
            }
        }
    }
}
