//! What a node says to a router, beyond ordinary replies, on a connection that began with `RELAY START`.
//!
//! Everything that is not the reply to a request is framed as a push, in RESP2 too. No script can forge one.

use std::fmt::Display;

use crate::number::parse_integer;
use crate::resp::Reply;

pub const VERSION: i64 = 2;

const REFUSED: &[u8] = b">2\r\n+refused\r\n";
const BLOCKED: &[u8] = b">2\r\n+blocked\r\n";
pub const MONITORED: &[u8] = b">2\r\n+monitored\r\n";
const INVALIDATE: &[u8] = b">2\r\n$10\r\ninvalidate\r\n";

#[derive(Debug, PartialEq, Eq)]
pub enum Notice<'a> {
    /// The oldest unanswered request was not applied, for the reason in this error reply. Nor will any later one
    /// be, so all of them can be sent again, in order, on a new connection.
    Refused(&'a [u8]),
    /// The oldest unanswered request has found nothing to take, and waits. This names the wait to `RELAY RECLAIM`.
    Blocked(i64),
    /// An encoded array of keys, or `None` for all of them.
    Invalidate(Option<&'a [u8]>),
    /// A line for a monitor, as a whole status reply.
    Monitored(&'a [u8]),
    /// Something from pub/sub.
    Other,
}

impl<'a> Notice<'a> {
    /// Reads a whole push.
    pub fn read(push: &'a [u8]) -> Self {
        if let Some(error) = push.strip_prefix(REFUSED) {
            Self::Refused(error)
        } else if let Some([b':', digits @ ..]) = push.strip_prefix(BLOCKED)
            && let Some(receipt) = parse_integer(digits.trim_ascii_end())
        {
            Self::Blocked(receipt)
        } else if let Some(keys) = push.strip_prefix(INVALIDATE) {
            Self::Invalidate(Some(keys).filter(|keys| keys.starts_with(b"*")))
        } else if let Some(line) = push.strip_prefix(MONITORED) {
            Self::Monitored(line)
        } else {
            Self::Other
        }
    }
}

pub fn write_refusal(error: impl Display, reply: &mut Reply) {
    reply.bytes.extend_from_slice(REFUSED);
    reply.error(error);
}

pub fn write_blocked(receipt: i64, reply: &mut Reply) {
    reply.bytes.extend_from_slice(BLOCKED);
    reply.integer(receipt);
}
