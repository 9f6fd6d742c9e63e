//! Requests: arrays of bulk strings, or inline lines.

use super::{put_bulk, put_header};
use crate::number::parse_integer;

/// The longest argument, and so the longest string value.
pub const MAX_BULK_LEN: usize = 512 << 20;
/// The longest inline request or length line.
pub const MAX_LINE_LEN: usize = 64 << 10;
/// The longest request, with all its arguments.
pub const MAX_REQUEST_LEN: usize = 1 << 30;

/// The most arguments from a client. Each takes more memory as a slice than it does on the wire.
const MAX_ARGS: usize = 4_000_000;

/// How large a request may be. Short headers are not checked, so `bulk_len` and `args` have no effect below 100.
#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub bulk_len: usize,
    pub args: usize,
    /// With all its arguments.
    pub len: usize,
}

impl RequestLimits {
    /// For what a server has written itself, such as a log.
    pub const WIDEST: Self = Self { bulk_len: MAX_BULK_LEN, args: usize::MAX, len: MAX_REQUEST_LEN };
    pub const CLIENT: Self = Self { args: MAX_ARGS, ..Self::WIDEST };
}

/// The stream cannot be followed any further: send this, then close the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("ERR Protocol error: invalid multibulk length")]
    ArrayLength,
    #[error("ERR Protocol error: invalid bulk length")]
    BulkLength,
    #[error("ERR Protocol error: expected '$', got '{}'", String::from_utf8_lossy(&[*.0]))]
    ExpectedBulk(u8),
    #[error("ERR Protocol error: invalid CRLF in request")]
    BulkEnd,
    #[error("ERR Protocol error: too big mbulk count string")]
    ArrayLineTooLong,
    #[error("ERR Protocol error: too big bulk count string")]
    BulkLineTooLong,
    #[error("ERR Protocol error: too big inline request")]
    InlineTooLong,
    #[error("ERR Protocol error: unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("ERR Protocol error: request is larger than client-query-buffer-limit or 1 GB")]
    RequestTooLong,
    #[error("ERR Protocol error: request has more than {MAX_ARGS} arguments")]
    TooManyArgs,
    #[error("ERR Protocol error: unauthenticated multibulk length")]
    AnonymousArrayLength,
    #[error("ERR Protocol error: unauthenticated bulk length")]
    AnonymousBulkLength,
}

/// What the input starts with. Each `len` is the number of bytes to skip to reach the next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// Only part of a request has arrived.
    Incomplete,
    /// An array, whose arguments were appended. It may have none, and then gets no reply.
    Array { len: usize },
    /// A line as typed into telnet, for [`transcode_inline`](super::transcode_inline).
    Inline { len: usize },
}

/// Finds requests in a connection's input. Arguments borrow from the input; nothing is allocated.
///
/// After [`Frame::Incomplete`], the next call must get the same bytes, with any new ones after them.
#[derive(Debug, Default)]
pub struct RequestParser {
    /// How far an unfinished array was checked, so that one arriving in many pieces costs linear time.
    progress: Option<Position>,
}

#[derive(Clone, Copy, Debug)]
struct Position {
    offset: usize,
    missing_args: usize,
}

impl RequestParser {
    /// Looks at the first request in `input`. Appends to `args` only when it returns [`Frame::Array`].
    #[inline]
    pub fn parse<'a>(&mut self, input: &'a [u8], args: &mut Vec<&'a [u8]>) -> Result<Frame, ProtocolError> {
        self.parse_within(&RequestLimits::WIDEST, input, args)
    }

    /// Like [`parse`](Self::parse), with lower limits.
    #[inline]
    pub fn parse_within<'a>(
        &mut self,
        limits: &RequestLimits,
        input: &'a [u8],
        args: &mut Vec<&'a [u8]>,
    ) -> Result<Frame, ProtocolError> {
        if input.first() != Some(&b'*') {
            return inline_frame(input);
        }
        if self.progress.is_some() && !self.resume(input, limits)? {
            return Ok(Frame::Incomplete);
        }
        let Some((count, offset)) = array_header(input, limits.args)? else { return Ok(Frame::Incomplete) };
        let mut position = Position { offset, missing_args: count };
        let kept = args.len();
        match position.advance(input, limits, |arg| args.push(arg)) {
            Ok(true) => Ok(Frame::Array { len: position.offset }),
            unfinished => {
                args.truncate(kept);
                self.progress = unfinished.is_ok().then_some(position);
                unfinished.map(|_| Frame::Incomplete)
            }
        }
    }

    #[cold]
    fn resume(&mut self, input: &[u8], limits: &RequestLimits) -> Result<bool, ProtocolError> {
        let Some(mut position) = self.progress.take() else { return Ok(true) };
        let complete = position.advance(input, limits, |_| {})?;
        self.progress = (!complete).then_some(position);
        Ok(complete)
    }
}

impl Position {
    /// Passes over whole arguments, and tells whether the last one was reached.
    #[inline(always)]
    fn advance<'a>(
        &mut self,
        input: &'a [u8],
        limits: &RequestLimits,
        mut on_arg: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        while self.missing_args > 0 {
            let Some((len, header)) = bulk_header(&input[self.offset..], limits.bulk_len)? else {
                return Ok(false);
            };
            let start = self.offset + header;
            let end = start + len + 2;
            if end > limits.len {
                return Err(ProtocolError::RequestTooLong);
            }
            let Some(bulk) = input.get(start..end) else { return Ok(false) };
            let [arg @ .., b'\r', b'\n'] = bulk else { return Err(ProtocolError::BulkEnd) };
            on_arg(arg);
            self.offset = end;
            self.missing_args -= 1;
        }
        Ok(true)
    }
}

/// A header's number and its size in bytes, or `None` while it is incomplete.
type Header = Result<Option<(usize, usize)>, ProtocolError>;

/// Reads the one- and two-digit headers that nearly all requests consist of.
#[inline(always)]
pub(super) fn short_header(input: &[u8], marker: u8) -> Option<(usize, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *input {
        [m, ones @ b'0'..=b'9', b'\r', b'\n', ..] if m == marker => Some((digit(ones), 4)),
        [m, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] if m == marker => {
            Some((digit(tens) * 10 + digit(ones), 5))
        }
        _ => None,
    }
}

#[inline(always)]
fn array_header(input: &[u8], max_args: usize) -> Header {
    short_header(input, b'*').map_or_else(|| long_array_header(input, max_args), |header| Ok(Some(header)))
}

#[inline(always)]
fn bulk_header(input: &[u8], max_len: usize) -> Header {
    short_header(input, b'$').map_or_else(|| long_bulk_header(input, max_len), |header| Ok(Some(header)))
}

fn long_array_header(input: &[u8], max_args: usize) -> Header {
    let Some((count, size)) = number_line(input, b'*', ProtocolError::ArrayLineTooLong)? else {
        return Ok(None);
    };
    let count = count.filter(|&count| count <= i32::MAX.into()).ok_or(ProtocolError::ArrayLength)?;
    let count = Some(count.max(0) as usize).filter(|&count| count <= max_args);
    Ok(Some((count.ok_or(ProtocolError::TooManyArgs)?, size)))
}

fn long_bulk_header(input: &[u8], max_len: usize) -> Header {
    let Some((len, size)) = number_line(input, b'$', ProtocolError::BulkLineTooLong)? else {
        return Ok(None);
    };
    if input[0] != b'$' {
        return Err(ProtocolError::ExpectedBulk(input[0]));
    }
    let len = len.and_then(|len| usize::try_from(len).ok()).filter(|&len| len <= max_len);
    Ok(Some((len.ok_or(ProtocolError::BulkLength)?, size)))
}

/// The number after a line's marker, if it is well formed, and the line's size.
fn number_line(
    input: &[u8],
    marker: u8,
    too_long: ProtocolError,
) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
    let Some(end) = find_within_line_limit(b'\r', input, too_long)? else { return Ok(None) };
    let Some(&after) = input.get(end + 1) else { return Ok(None) };
    let number = input.get(1..end).and_then(parse_integer);
    if number.is_some() && after != b'\n' && input[0] == marker {
        return Err(ProtocolError::BulkEnd);
    }
    Ok(Some((number, end + 2)))
}

fn inline_frame(input: &[u8]) -> Result<Frame, ProtocolError> {
    let end = find_within_line_limit(b'\n', input, ProtocolError::InlineTooLong)?;
    Ok(end.map_or(Frame::Incomplete, |end| Frame::Inline { len: end + 1 }))
}

fn find_within_line_limit(
    byte: u8,
    input: &[u8],
    too_long: ProtocolError,
) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(byte, &input[..input.len().min(MAX_LINE_LEN + 1)]) {
        None if input.len() > MAX_LINE_LEN => Err(too_long),
        found => Ok(found),
    }
}

/// Checks as much of the first request as has arrived, for a client that has yet to log in and so may send only a few
/// short words. Other faults are the parser's to find.
pub fn check_anonymous(input: &[u8]) -> Result<(), ProtocolError> {
    const MAX_WORDS: usize = 10;
    const MAX_WORD_LEN: usize = 16 << 10;
    let (Some(b'*'), Ok(Some((count, mut offset)))) = (input.first(), array_header(input, MAX_ARGS)) else {
        return Ok(());
    };
    if count > MAX_WORDS {
        return Err(ProtocolError::AnonymousArrayLength);
    }
    for _ in 0..count {
        match bulk_header(input.get(offset..).unwrap_or_default(), MAX_BULK_LEN) {
            Ok(Some((len, _))) if len > MAX_WORD_LEN => return Err(ProtocolError::AnonymousBulkLength),
            Ok(Some((len, header))) => offset += header + len + 2,
            _ => break,
        }
    }
    Ok(())
}

/// Appends a request as clients send it.
#[inline]
pub fn encode_request<A: AsRef<[u8]>>(out: &mut Vec<u8>, args: &[A]) {
    put_header(out, b'*', args.len());
    for arg in args {
        put_bulk(out, arg.as_ref());
    }
}

/// Empties a list of arguments so that its allocation can serve for another buffer.
#[inline]
pub fn recycle<'new>(mut args: Vec<&[u8]>) -> Vec<&'new [u8]> {
    args.clear();
    // Collecting from a vector into one of the same layout reuses its allocation.
    args.into_iter().map(|_| &[][..]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Feeds `input` in pieces of `step` bytes, as a socket might deliver it.
    fn parse_all(input: &[u8], step: usize) -> (Vec<Vec<&[u8]>>, Option<ProtocolError>) {
        let (mut parser, mut requests, mut start) = (RequestParser::default(), Vec::new(), 0);
        for end in (0..input.len()).step_by(step).chain([input.len()]) {
            loop {
                let mut args = Vec::new();
                match parser.parse(&input[start..end], &mut args) {
                    Ok(Frame::Incomplete) => break,
                    Ok(Frame::Array { len } | Frame::Inline { len }) => start += len,
                    Err(error) => return (requests, Some(error)),
                }
                requests.push(args);
            }
        }
        (requests, None)
    }

    #[test]
    fn malformed_requests_name_their_fault() {
        let endless = |start: &str| format!("{start}{}", "1".repeat(MAX_LINE_LEN + 1));
        for (input, error) in [
            ("*x\r\n".into(), ProtocolError::ArrayLength),
            ("*01\r\n".into(), ProtocolError::ArrayLength),
            ("*3000000000\r\n".into(), ProtocolError::ArrayLength),
            ("*1\r\nfoo\r\n".into(), ProtocolError::ExpectedBulk(b'f')),
            ("*1\r\n\r\n".into(), ProtocolError::ExpectedBulk(b'\r')),
            ("*1\r\n$-1\r\n".into(), ProtocolError::BulkLength),
            ("*1\r\n$536870913\r\n".into(), ProtocolError::BulkLength),
            ("*1\r\n$1\r\nabc".into(), ProtocolError::BulkEnd),
            ("*1\r\n$1\rxa\r\n".into(), ProtocolError::BulkEnd),
            ("*1\rx".into(), ProtocolError::BulkEnd),
            (endless("*"), ProtocolError::ArrayLineTooLong),
            (endless("*1\r\n$"), ProtocolError::BulkLineTooLong),
            (endless(""), ProtocolError::InlineTooLong),
        ] {
            assert_eq!(parse_all(input.as_bytes(), 4096).1, Some(error), "{input:.20}");
        }
    }

    #[test]
    fn an_announced_count_reserves_nothing() {
        let mut args = Vec::new();
        let frame = RequestParser::default().parse(b"*2000000000\r\n$500000000\r\nab", &mut args);
        assert_eq!((frame, args.capacity()), (Ok(Frame::Incomplete), 0));
    }

    #[test]
    fn recycling_keeps_the_allocation() {
        assert_eq!(recycle(Vec::with_capacity(100)).capacity(), 100);
    }

    proptest! {
        #[test]
        fn requests_survive_any_split(
            requests in prop::collection::vec(prop::collection::vec(any::<Vec<u8>>(), 0..12), 0..4),
            step in 1..40usize,
        ) {
            let mut input = Vec::new();
            requests.iter().for_each(|args| encode_request(&mut input, args));
            let (parsed, error) = parse_all(&input, step);
            prop_assert_eq!(error, None);
            prop_assert_eq!(parsed, requests);
        }

        #[test]
        fn noise_parses_alike_whole_or_in_pieces(input in r"(\*|\$|-|[0-3]|\r\n|\r|\n|a){0,24}", step in 1..5usize) {
            prop_assert_eq!(parse_all(input.as_bytes(), step), parse_all(input.as_bytes(), 1000));
        }
    }
}
