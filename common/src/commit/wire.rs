//! The words of the `TXN` commands, and their answers.

use std::fmt;

use crate::command::{Args, CommandError, FromArg, TransactionError};
use crate::number::parse_integer;
use crate::resp::{Reply, encode_request};
use crate::slot::Slot;

/// About the microseconds since 1970. No promise rests on that: a wrong clock costs a second attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(pub u64);

/// Names one attempt at a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxnId {
    pub stamp: Stamp,
    /// Drawn at random for each transaction.
    pub nonce: u64,
}

/// Slots as one word, with commas between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlotList(pub Vec<Slot>);

/// What a node says to a step, short of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer<'a> {
    Prepared,
    /// The part has run. Its replies are an array, unless they were not wanted or are no longer known.
    Committed(Option<&'a [u8]>),
    /// It never will commit, nor will any attempt with a stamp up to this fence.
    Aborted(Stamp),
    /// As `Aborted` for whoever still has an intent. But it may have committed everywhere long ago.
    Forgotten,
    /// A watched key has changed, or the connection watches none.
    Conflict,
    /// A key that must be absent is not.
    Exists,
    /// Its slots are taken, and the step was not to wait.
    Busy,
    /// The node serves the part's own slot but not all the others, or has another part already.
    Scattered,
}

impl<'a> Answer<'a> {
    const PLAIN: [(Self, &'static str); 7] = [
        (Self::Prepared, "PREPARED"),
        (Self::Committed(None), "COMMITTED"),
        (Self::Forgotten, "FORGOTTEN"),
        (Self::Conflict, "CONFLICT"),
        (Self::Exists, "EXISTS"),
        (Self::Busy, "BUSY"),
        (Self::Scattered, "SCATTERED"),
    ];

    /// Reads one whole reply. `None` for an error, or anything else.
    pub fn parse(reply: &'a [u8]) -> Option<Self> {
        if reply.starts_with(b"*") {
            return Some(Self::Committed(Some(reply)));
        }
        let status = reply.strip_prefix(b"+")?.strip_suffix(b"\r\n")?;
        match status.strip_prefix(b"ABORTED ") {
            Some(fence) => Some(Self::Aborted(Stamp(parse_integer(fence)?.try_into().ok()?))),
            None => Self::PLAIN.into_iter().find(|(_, word)| word.as_bytes() == status).map(|(it, _)| it),
        }
    }

    pub fn write(self, reply: &mut Reply) {
        match self {
            Self::Committed(Some(replies)) => reply.bytes.extend_from_slice(replies),
            Self::Aborted(fence) => reply.status(&format!("ABORTED {}", fence.0)),
            _ => Self::PLAIN.iter().filter(|(it, _)| *it == self).for_each(|(_, word)| reply.status(word)),
        }
    }
}

/// `TXN verb id slot ...`, which is how every step starts.
pub(super) fn step(verb: &str, id: TxnId, slot: Slot, rest: &[&[u8]]) -> Vec<u8> {
    let (id, slot, mut bytes) = (id.to_string(), slot.to_string(), Vec::new());
    encode_request(&mut bytes, &[&["TXN", verb, &id, &slot].map(str::as_bytes), rest].concat());
    bytes
}

impl fmt::Display for TxnId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:x}", self.stamp.0, self.nonce)
    }
}

impl fmt::Display for SlotList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separators = [""].into_iter().chain(std::iter::repeat(","));
        separators.zip(&self.0).try_for_each(|(separator, slot)| write!(f, "{separator}{slot}"))
    }
}

fn word<T>(
    args: &mut Args<'_>,
    what: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, CommandError> {
    str::from_utf8(args.bytes()?).ok().and_then(parse).ok_or(TransactionError::Malformed(what).into())
}

fn parse_slot(text: &str) -> Option<Slot> {
    Slot::new(text.parse().ok()?)
}

impl FromArg<'_> for TxnId {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        word(args, "id", |text| {
            let (stamp, nonce) = text.split_once('-')?;
            Some(Self { stamp: Stamp(stamp.parse().ok()?), nonce: u64::from_str_radix(nonce, 16).ok()? })
        })
    }
}

impl FromArg<'_> for Stamp {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        word(args, "stamp", |text| text.parse().ok().map(Self))
    }
}

impl FromArg<'_> for Slot {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        word(args, "slot", parse_slot)
    }
}

impl FromArg<'_> for SlotList {
    fn take(args: &mut Args<'_>) -> Result<Self, CommandError> {
        word(args, "slots", |text| {
            text.split_terminator(',').map(parse_slot).collect::<Option<_>>().map(Self)
        })
    }
}
