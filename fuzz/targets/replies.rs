//! The scanner finds the same end however a reply is split across reads, and the decoder agrees with it.

#![no_main]

use levee_common::relay::Notice;
use levee_common::resp::{ReplyScanner, Value};
use libfuzzer_sys::fuzz_target;

/// The decoder refuses to nest deeper than this. The scanner keeps no stack, and has no such limit.
const DECODER_DEPTH: usize = 128;

fuzz_target!(|data: &[u8]| {
    let [step, input @ ..] = data else { return };
    let whole = ReplyScanner::default().scan(input);

    let mut scanner = ReplyScanner::default();
    let ends = (0..input.len()).step_by(usize::from(*step % 16) + 1).chain([input.len()]);
    let in_pieces = ends.map(|end| scanner.scan(&input[..end])).find(|outcome| *outcome != Ok(None));
    assert_eq!(in_pieces.unwrap_or(Ok(None)), whole);

    if let Notice::Refused(rest) | Notice::Invalidate(Some(rest)) = Notice::read(input) {
        assert!(input.starts_with(b">") && input.ends_with(rest));
    }
    let decoded = Value::decode(input).map(|found| found.map(|(_, size)| size));
    let may_be_too_deep = input.iter().filter(|byte| b"*~>%".contains(byte)).count() > DECODER_DEPTH;
    assert!(decoded == whole || (decoded.is_err() && may_be_too_deep), "{decoded:?}, but scanned {whole:?}");
});
