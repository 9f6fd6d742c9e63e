//! Finding where replies end, without decoding them.

use super::request::short_header;
use crate::number::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the server sent something that is not a RESP reply")]
pub struct MalformedReply;

/// One element of a reply. An aggregate's elements follow it as tokens of their own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub marker: u8,
    /// A scalar's content; `None` for aggregates and for RESP2's nulls.
    pub text: Option<&'a [u8]>,
    /// How many tokens belong to an aggregate; `None` for everything else.
    pub children: Option<usize>,
    pub size: usize,
}

impl<'a> Token<'a> {
    #[inline(always)]
    pub fn read(input: &'a [u8]) -> Result<Option<Self>, MalformedReply> {
        if let Some((len, header)) = short_header(input, b'$') {
            return Ok(Self::blob(b'$', input, header, len));
        }
        // Lines are short, so a plain loop beats a vectorised search.
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        let [marker, ref line @ .., b'\r'] = input[..end] else { return Err(MalformedReply) };
        let token = Self { marker, text: None, children: None, size: end + 1 };
        let length = || parse_integer(line).and_then(|len| u32::try_from(len).ok()).ok_or(MalformedReply);
        Ok(match marker {
            b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => Some(Self { text: Some(line), ..token }),
            b'$' | b'*' if line == b"-1" => Some(token),
            b'$' | b'=' | b'!' => Self::blob(marker, input, token.size, length()? as usize),
            b'*' | b'~' | b'>' => Some(Self { children: Some(length()? as usize), ..token }),
            b'%' => Some(Self { children: Some(length()? as usize * 2), ..token }),
            _ => return Err(MalformedReply),
        })
    }

    #[inline(always)]
    fn blob(marker: u8, input: &'a [u8], header: usize, len: usize) -> Option<Self> {
        let size = header + len + 2;
        Some(Self { marker, text: Some(&input.get(header..size)?[..len]), children: None, size })
    }
}

/// Measures replies in either protocol version, in linear time however they are split across reads.
///
/// After `None`, the next call must get the same bytes, with any new ones after them.
#[derive(Debug, Default)]
pub struct ReplyScanner {
    offset: usize,
    /// Tokens still expected after the next one.
    owed: usize,
}

impl ReplyScanner {
    /// The size of the first reply in `input`, once all of it is there.
    #[inline]
    pub fn scan(&mut self, input: &[u8]) -> Result<Option<usize>, MalformedReply> {
        while let Some(token) = Token::read(&input[self.offset..])? {
            self.offset += token.size;
            match self.owed.saturating_add(token.children.unwrap_or(0)).checked_sub(1) {
                Some(owed) => self.owed = owed,
                None => return Ok(Some(std::mem::take(&mut self.offset))),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::resp::Value;

    #[test]
    fn a_reply_ends_with_its_last_element() {
        for reply in
            ["+OK\r\n", "$-1\r\n", "*0\r\n", "$2\r\n\r\n\r\n", "%1\r\n_\r\n*2\r\n,1.5\r\n~1\r\n#t\r\n"]
        {
            let input = format!("{reply}:1\r\n");
            let mut scanner = ReplyScanner::default();
            for end in 0..reply.len() {
                assert_eq!(scanner.scan(&input.as_bytes()[..end]), Ok(None), "{reply:?}");
            }
            assert_eq!(scanner.scan(input.as_bytes()), Ok(Some(reply.len())), "{reply:?}");
        }
    }

    proptest! {
        #[test]
        fn scanning_and_decoding_agree_on_noise(input in r"([*$%+:_]|-1|[0-2]|\r\n|\r\n|\n){0,16}") {
            let decoded = Value::decode(input.as_bytes()).map(|found| found.map(|(_, size)| size));
            prop_assert_eq!(ReplyScanner::default().scan(input.as_bytes()), decoded);
        }
    }
}
