//! Reading the files that people write by hand.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: usize = 4 << 20;

/// What word processors and web pages put in place of spaces and quotes, and what to say about it.
pub const LOOKALIKES: [char; 7] = ['\u{a0}', '\u{200b}', '\u{feff}', '“', '”', '‘', '’'];
pub const LOOKALIKE_REMEDY: &str =
    "the line has a no-break space or a curly quote, as pasted text often does; type plain ones";

/// The bytes of a file, unless it is plainly not text that ASCII is a part of.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let fault = match bytes[..] {
        _ if bytes.len() > MAX_BYTES => "it is longer than 4 MB",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, ..] | [0, 1..=255, ..] => {
            "it is UTF-16; save it as UTF-8"
        }
        _ => return Ok(bytes),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, fault))
}
