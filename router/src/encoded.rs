//! Looking into a node's reply as it was encoded, so that its parts can be passed on as bytes.

use levee_common::number::parse_integer;
use levee_common::resp::ReplyScanner;

pub fn is_null(reply: &[u8]) -> bool {
    matches!(reply, b"$-1\r\n" | b"_\r\n")
}

pub fn integer_in(reply: &[u8]) -> Option<i64> {
    parse_integer(reply.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
}

/// Strips the first of some replies.
#[inline]
pub fn take_reply<'a>(replies: &mut &'a [u8]) -> Option<&'a [u8]> {
    replies.split_off(..ReplyScanner::default().scan(replies).ok()??)
}

/// Strips an array's first line.
#[inline]
pub fn take_length(array: &mut &[u8]) -> Option<usize> {
    let line = array.split_off(..=array.iter().position(|&byte| byte == b'\n')?)?;
    parse_integer(line.strip_prefix(b"*")?.strip_suffix(b"\r\n")?)?.try_into().ok()
}
