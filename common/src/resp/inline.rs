//! Inline requests: words separated by spaces, with shell-like quoting. `redis.conf` lines follow the same rules.

use super::{ProtocolError, put_header};

/// Replaces `out` with the array form of an inline request, so that the rest of a server sees only arrays.
pub fn transcode_inline(line: &[u8], out: &mut Vec<u8>) -> Result<(), ProtocolError> {
    out.clear();
    let mut count = 0;
    let mut rest = line;
    loop {
        let start = out.len();
        let Some(after) = next_word(rest, out)? else { break };
        prepend_header(out, start, b'$', out.len() - start);
        out.extend_from_slice(b"\r\n");
        (rest, count) = (after, count + 1);
    }
    prepend_header(out, 0, b'*', count);
    Ok(())
}

/// The unquoted words of a line.
pub fn split_words(mut line: &[u8]) -> Result<Vec<Vec<u8>>, ProtocolError> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    while let Some(rest) = next_word(line, &mut word)? {
        words.push(std::mem::take(&mut word));
        line = rest;
    }
    Ok(words)
}

pub(super) fn prepend_header(out: &mut Vec<u8>, start: usize, marker: u8, length: usize) {
    let end = out.len();
    put_header(out, marker, length);
    let header_size = out.len() - end;
    out[start..].rotate_right(header_size);
}

/// Appends the line's first word to `word` and returns what follows it, or `None` if no word is left.
fn next_word<'a>(line: &'a [u8], word: &mut Vec<u8>) -> Result<Option<&'a [u8]>, ProtocolError> {
    let line = line.trim_ascii_start();
    if line.is_empty() {
        return Ok(None);
    }
    let plain = line.iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
    word.extend_from_slice(&line[..plain]);
    match &line[plain..] {
        [quote @ (b'"' | b'\''), rest @ ..] => quoted(*quote, rest, word).map(Some),
        rest => Ok(Some(rest)),
    }
}

fn quoted<'a>(quote: u8, mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, after) = match (quote, rest) {
            (b'"', [b'\\', b'x', high, low, after @ ..])
                if let (Some(high), Some(low)) = (hex(high), hex(low)) =>
            {
                (high << 4 | low, after)
            }
            (b'"', [b'\\', escaped, after @ ..]) => (unescape(*escaped), after),
            (b'\'', [b'\\', b'\'', after @ ..]) => (b'\'', after),
            (_, [byte, after @ ..]) if *byte != quote => (*byte, after),
            (_, [_, after @ ..]) if after.first().is_none_or(u8::is_ascii_whitespace) => return Ok(after),
            _ => return Err(ProtocolError::UnbalancedQuotes),
        };
        word.push(byte);
        rest = after;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

/// A web page can have a browser post to this port, with commands for a body.
pub fn is_http(first_word: &[u8]) -> bool {
    first_word.eq_ignore_ascii_case(b"POST") || first_word.eq_ignore_ascii_case(b"Host:")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::resp::encode_request;

    #[test]
    fn quotes_and_escapes_are_undone() {
        let words = split_words(br#" set a"b c" "\x41\n\xzz" 'it\'s \n' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ab c", b"A\nxzz", br"it's \n", b""]);
    }

    #[test]
    fn a_quote_must_close_at_the_end_of_its_word() {
        for line in [r#"get "a"#, r#"get "a"b"#, "get 'a", r#"get "a\"#] {
            assert_eq!(split_words(line.as_bytes()), Err(ProtocolError::UnbalancedQuotes), "{line}");
        }
    }

    proptest! {
        #[test]
        fn transcoding_encodes_the_words(line in r#"[ab4x "'\\\r\f]{0,30}"#) {
            let mut out = Vec::new();
            let transcoded = transcode_inline(line.as_bytes(), &mut out).map(|()| out);
            let expected = split_words(line.as_bytes()).map(|words| {
                let mut out = Vec::new();
                encode_request(&mut out, &words);
                out
            });
            prop_assert_eq!(transcoded, expected);
        }
    }
}
