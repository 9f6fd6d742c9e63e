//! The encodings that Levee reads and never writes.

use levee_common::resp::split_words;

use crate::contents::{ConsumerTimes, describe};
use crate::harness::{Harness, decode_value};

pub struct Sample {
    pub version: u8,
    pub contents: Vec<u8>,
    /// Commands that make the same value, or the error.
    meaning: &'static str,
}

pub fn samples() -> impl Iterator<Item = Sample> {
    let lines =
        include_str!("encodings.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| {
        let (bytes, meaning) = line.split_once(" => ").unwrap();
        let (version, bytes) = bytes.split_once(": ").unwrap();
        let parse = |word: &str| match word.strip_prefix('\'') {
            Some(text) => text.as_bytes().to_vec(),
            None => (0..word.len())
                .step_by(2)
                .map(|at| u8::from_str_radix(&word[at..at + 2], 16).unwrap())
                .collect(),
        };
        Sample {
            version: version.parse().unwrap(),
            contents: bytes.split(' ').flat_map(parse).collect(),
            meaning,
        }
    })
}

#[test]
fn each_sample_means_what_it_says() {
    for Sample { version, contents, meaning } in samples() {
        let decoded = decode_value(&contents, version).map(|entry| describe(&entry, ConsumerTimes::Ignored));
        let expected = meaning.strip_prefix("! ").map_or_else(|| Ok(made_by(meaning)), Err);
        match (decoded.map_err(|error| error.to_string()), expected) {
            (Ok(lines), Ok(expected)) => assert_eq!(lines, expected, "{meaning}"),
            (Err(error), Err(expected)) => {
                assert!(error.contains(expected), "{contents:02x?}: {error}, not {expected}")
            }
            (decoded, _) => panic!("{contents:02x?} gave {decoded:?}, not {meaning}"),
        }
    }
}

fn made_by(commands: &str) -> Vec<(Vec<u8>, String)> {
    let mut harness = Harness::new();
    for command in commands.split("; ") {
        assert!(!harness.call(&split_words(command.as_bytes()).unwrap()).starts_with('-'), "{command}");
    }
    describe(harness.entries().next().unwrap(), ConsumerTimes::Ignored)
}
