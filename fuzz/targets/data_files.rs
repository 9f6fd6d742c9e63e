//! Logs, Redis's append-only files and manifests never crash their readers, and a log that is cut is sound.

#![no_main]

use std::fs;
use std::path::Path;

use levee_engine::log::{LogOffset, LogPosition, record};
use levee_node::persistence::StorageError;
use levee_node::persistence::inspect::{Finding, cut, inspect};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let Some((kind, input)) = input.split_first() else { return };
    let (name, bytes) = match kind % 3 {
        0 => ("appendonly.aof.manifest", input.into()),
        1 => ("appendonly.aof", input.into()),
        _ => ("1.log", log_of(input)),
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, &bytes).unwrap();
    if let Some(offset) = flaw(&path) {
        cut(&path, offset).unwrap();
        assert!(offset < bytes.len() as u64);
        assert_eq!(fs::read(&path).unwrap(), bytes[..offset as usize]);
        assert_eq!(flaw(&path), None);
    }
});

/// Where a file is torn or damaged.
fn flaw(path: &Path) -> Option<u64> {
    let mut torn_at = None;
    let outcome = inspect(path, &mut |finding| {
        if let Finding::Torn { offset, .. } = finding {
            torn_at = Some(offset);
        }
    });
    match outcome {
        Err(StorageError::DamagedLog { offset, .. }) => Some(offset),
        _ => torn_at,
    }
}

/// Chance would never get past the checksums, so the pieces that start with `R` are made into records.
fn log_of(input: &[u8]) -> Vec<u8> {
    let mut records = Vec::new();
    for piece in input.split(|&byte| byte == b'|') {
        let start = records.len();
        match piece.strip_prefix(b"R") {
            Some(payload) => {
                records.extend([&[0; record::HEADER_LEN][..], payload].concat());
                record::seal(&mut records[start..], LogOffset(start as u64));
            }
            None => records.extend(piece),
        }
    }
    let fields = [&b"LEVEELOG"[..], &2u32.to_le_bytes(), &LogPosition::default().to_bytes()].concat();
    [&fields[..], &record::checksum(&fields).to_le_bytes(), &records].concat()
}
