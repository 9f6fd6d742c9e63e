//! What passes between a master and a replica, or the two ends of a move, is refused or reads back as it was sent.

#![no_main]

use levee_engine::log::{LogOffset, record};
use levee_node::copy_wire::{Acknowledgement, Frame};
use levee_node::move_wire::{Receipt, encode_mark, first_record, mark_in};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let [kind, payload @ ..] = input else { return };
    // Chance would never get past the checksums.
    let (mut frame, mut sealed) =
        (Frame::Log(payload).encode(), [&[0; record::HEADER_LEN], payload].concat());
    frame[0] = *kind;
    record::seal(&mut sealed, LogOffset(7));

    for bytes in [input, &frame] {
        if let Ok(Some((frame, len))) = Frame::decode(bytes) {
            assert_eq!(Frame::decode(&frame.encode()).unwrap(), Some((frame, len)));
            assert!(Frame::decode(&bytes[..len - 1]).is_ok_and(|part| part.is_none()));
        }
    }
    if let Some(&bytes) = input.first_chunk() {
        assert_eq!(Acknowledgement::from_bytes(bytes).to_bytes(), bytes);
    }

    if let Ok(Some(found)) = first_record(input, LogOffset(7)) {
        assert!(input[record::HEADER_LEN..].starts_with(found));
    }
    assert!(payload.is_empty() || first_record(&sealed, LogOffset(7)).unwrap() == Some(payload));
    assert!(mark_in(input).is_none_or(|mark| mark_in(&encode_mark(mark)) == Some(mark)));
    let mut rest = input;
    while let Some(receipt) = Receipt::take(&mut rest) {
        let again = Receipt::take(&mut &receipt.encode()[..]).unwrap();
        assert_eq!((again.taken, again.confirmed_mark), (receipt.taken, receipt.confirmed_mark));
    }
});
