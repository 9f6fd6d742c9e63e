//! What members say on their links, framed as RESP requests. A change here needs a new peer protocol version.

use levee_common::resp::{Frame, RequestParser, encode_request};

use super::Revision;
use crate::pubsub::Topic;

/// Why a link must be closed. The member that opened it then opens another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokenLink {
    #[error("it sent a malformed record")]
    Malformed,
    #[error("it is not a member")]
    Unknown,
    #[error("it has fallen too far behind the changes to subscriptions")]
    Behind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Record<'a> {
    Interest {
        topic: Topic,
        name: &'a [u8],
        is_wanted: bool,
    },
    /// To a source: every interest up to this one has been sent. From it: they are all in force.
    Revision(Revision),
    Message {
        channel: &'a [u8],
        message: &'a [u8],
    },
}

impl<'a> Record<'a> {
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::Interest { topic, name, is_wanted } => {
                let tag =
                    [if is_wanted { b'+' } else { b'-' }, if topic == Topic::Pattern { b'p' } else { b'c' }];
                encode_request(out, &[&tag, name]);
            }
            Self::Revision(Revision(number)) => encode_request(out, &[&b"r"[..], &number.to_be_bytes()]),
            Self::Message { channel, message } => encode_request(out, &[b"m", channel, message]),
        }
    }

    #[inline]
    fn decode(words: &[&'a [u8]]) -> Option<Self> {
        Some(match *words {
            [b"m", channel, message] => Self::Message { channel, message },
            [b"r", number] => Self::Revision(Revision(u64::from_be_bytes(number.try_into().ok()?))),
            [&[sign @ (b'+' | b'-'), topic @ (b'c' | b'p')], name] => {
                let topic = if topic == b'p' { Topic::Pattern } else { Topic::Channel };
                Self::Interest { topic, name, is_wanted: sign == b'+' }
            }
            _ => return None,
        })
    }
}

/// Finds the records in a stream that arrives in arbitrary pieces.
#[derive(Default)]
pub(super) struct Reader {
    parser: RequestParser,
    unread: Vec<u8>,
}

impl Reader {
    pub fn read(
        &mut self,
        bytes: &[u8],
        mut apply: impl FnMut(Record<'_>) -> Result<(), BrokenLink>,
    ) -> Result<(), BrokenLink> {
        self.unread.extend_from_slice(bytes);
        let (mut consumed, mut words) = (0, Vec::new());
        loop {
            words.clear();
            match self.parser.parse(&self.unread[consumed..], &mut words) {
                Ok(Frame::Incomplete) => break,
                Ok(Frame::Array { len }) => consumed += len,
                Ok(Frame::Inline { .. }) | Err(_) => return Err(BrokenLink::Malformed),
            }
            apply(Record::decode(&words).ok_or(BrokenLink::Malformed)?)?;
        }
        if consumed > 0 {
            self.unread = self.unread[consumed..].to_vec();
        }
        Ok(())
    }
}
