//! No series of commands that Raft may be asked to apply leaves a topology that members would refuse.

#![no_main]

mod sample;

use levee_membership::metadata::{Command, Metadata};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    // Chance would never spell a member's id, so a byte from 0xf1 on stands for one.
    let expand = |&byte: &u8| if byte > 0xf0 { sample::id(byte & 0xf).0.into() } else { vec![byte] };
    let input: Vec<u8> = input.iter().flat_map(expand).collect();
    let (mut metadata, mut rest) = (Metadata::default(), &input[..]);
    metadata.apply(Command::Found(sample::topology())).unwrap();
    while let Ok((command, after)) = postcard::take_from_bytes::<Command>(rest) {
        let (before, shown) = (metadata.clone(), command.to_string());
        assert!(metadata.apply(command).is_ok() || metadata == before, "{shown}");
        assert!(metadata.topology().unwrap().is_consistent(), "{shown}");
        rest = after;
    }
});
