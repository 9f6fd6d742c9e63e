//! The JSON, MessagePack, struct and pattern parsers of scripts keep their laws, whatever they are given.

#![no_main]

#[path = "../../node/engine/tests/scripts/harness.rs"]
mod harness;

use std::cell::RefCell;

use harness::{Harness, PARSERS};
use libfuzzer_sys::fuzz_target;

thread_local!(static HARNESS: RefCell<Harness> = RefCell::new(Harness::new()));

fuzz_target!(|case: (u8, &[u8], &[u8])| {
    let (parser, format, input) = case;
    HARNESS.with_borrow_mut(|harness| {
        harness.check(PARSERS[usize::from(parser) % PARSERS.len()], input, format)
    });
});
