//! The list of files in Redis's `appendonlydir`.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.2.incr.aof seq 2 type i startoffset 20
//! ```

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use levee_common::number::parse_integer;
use levee_common::resp::split_words;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("line {0} is not of the form `file NAME seq NUMBER type b|h|i`")]
    Malformed(usize),
    #[error("line {0} names a file outside the folder")]
    NotFileName(usize),
    #[error("line {0} names a second base, or a file out of order")]
    OutOfOrder(usize),
    #[error("it names no file")]
    Empty,
}

/// The names of the files that make up the data, in the order in which they are loaded.
pub fn parse(text: &[u8]) -> Result<Vec<OsString>, ManifestError> {
    let (mut base, mut increments, mut last_sequence) = (None, Vec::new(), 0);
    for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
        if matches!(line.trim_ascii(), [] | [b'#', ..]) {
            continue;
        }
        let words = split_words(line).map_err(|_| ManifestError::Malformed(number))?;
        let (pairs, []) = words.as_chunks() else { return Err(ManifestError::Malformed(number)) };
        let field = |wanted: &[u8]| {
            let pair = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case(wanted));
            pair.map(|[_, value]| &value[..]).ok_or(ManifestError::Malformed(number))
        };
        let sequence = parse_integer(field(b"seq")?).ok_or(ManifestError::Malformed(number))?;
        let name = match field(b"file")? {
            name if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') => {
                return Err(ManifestError::NotFileName(number));
            }
            name => OsString::from_vec(name.into()),
        };
        match field(b"type")? {
            b"b" if base.is_none() => base = Some(name),
            b"i" if sequence > last_sequence => {
                increments.push(name);
                last_sequence = sequence;
            }
            b"b" | b"i" => return Err(ManifestError::OutOfOrder(number)),
            // History, which Redis had yet to delete.
            b"h" => {}
            _ => return Err(ManifestError::Malformed(number)),
        }
    }
    let names: Vec<_> = base.into_iter().chain(increments).collect();
    if names.is_empty() { Err(ManifestError::Empty) } else { Ok(names) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_base_comes_first_and_history_is_left_out() {
        let text = b"# a comment\nfile b seq 3 type i startoffset 7\r\nfile old seq 1 type h\n\
                     type b seq 2 file \"my base\"\nfile c seq 4 type i";
        assert_eq!(parse(text).unwrap(), ["my base", "b", "c"]);
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, error) in [
            ("", ManifestError::Empty),
            ("file a seq 1 type h", ManifestError::Empty),
            ("file a seq 1 type", ManifestError::Malformed(1)),
            ("file a seq x type b", ManifestError::Malformed(1)),
            ("file a seq 1 type q", ManifestError::Malformed(1)),
            ("#\nfile \"a seq 1 type b", ManifestError::Malformed(2)),
            ("file ../a seq 1 type b", ManifestError::NotFileName(1)),
            ("file a seq 1 type b\nfile b seq 2 type b", ManifestError::OutOfOrder(2)),
            ("file a seq 2 type i\nfile b seq 2 type i", ManifestError::OutOfOrder(2)),
        ] {
            assert_eq!(parse(text.as_bytes()), Err(error), "{text}");
        }
    }
}
