//! Whatever the shards reply to a request's parts, the router's client gets exactly one reply.

#![no_main]

use levee_common::resp::ReplyScanner;
use levee_router::{Merge, Tally};
use libfuzzer_sys::fuzz_target;

const MERGES: [Merge; 10] = [
    Merge::Each(Tally::Sum),
    Merge::Each(Tally::Min),
    Merge::Each(Tally::Max),
    Merge::Unanimous,
    Merge::Join,
    Merge::ByKey,
    Merge::AnyString,
    Merge::Longest,
    Merge::OneSucceeded,
    Merge::Last,
];

fuzz_target!(|data: &[u8]| {
    let [choice, writes, input @ ..] = data else { return };
    let (mut parts, mut rest) = (Vec::new(), input);
    while let Ok(Some(len)) = ReplyScanner::default().scan(rest) {
        parts.push(&rest[..len]);
        rest = &rest[len..];
    }
    let Ok(count @ 1..) = u16::try_from(parts.len()) else { return };
    // What follows the last whole reply says which part has each key.
    let key_parts = rest.iter().map(|&byte| u16::from(byte) % count);

    let mut merged = Vec::new();
    MERGES[usize::from(*choice) % MERGES.len()].apply(&mut parts, key_parts, writes % 2 == 1, &mut merged);
    assert_eq!(ReplyScanner::default().scan(&merged), Ok(Some(merged.len())), "{}", merged.escape_ascii());
});
