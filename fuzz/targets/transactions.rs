//! The answers to a transaction's steps read back as they are written, and no record harms a ledger.

#![no_main]

use levee_common::command::Args;
use levee_common::commit::{Answer, SlotList, TxnId};
use levee_common::resp::{Reply, encode_request};
use levee_engine::config::Config;
use levee_engine::log::{ReplayError, Replayer};
use levee_engine::{Engine, UnixMillis};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|data: &[u8]| {
    if let Some(answer) = Answer::parse(data) {
        let mut reply = Reply::default();
        answer.write(&mut reply);
        assert_eq!(Answer::parse(&reply.bytes), Some(answer));
    }
    if let Ok(id) = Args::new(&[data]).parse::<TxnId>() {
        assert_eq!(Args::new(&[id.to_string().as_bytes()]).parse(), Ok(id));
    }
    if let Ok(slots) = Args::new(&[data]).parse::<SlotList>() {
        assert_eq!(Args::new(&[slots.to_string().as_bytes()]).parse(), Ok(slots));
    }

    let mut records = Vec::new();
    for line in data.split(|&byte| byte == b'\n') {
        let words = [&b"TXN"[..], b"RECORD"].into_iter().chain(line.split(|&byte| byte == b' '));
        encode_request(&mut records, &Vec::from_iter(words));
    }
    let [mut source, mut target] =
        [(); 2].map(|()| Engine::new(Config { cluster_enabled: true, databases: 1, ..Config::default() }));
    // What comes before a fault stays, and must be as sound as the rest.
    replay(&mut source, &records).ok();
    let exported = source.export_decisions(|_| true);
    replay(&mut target, &exported).unwrap();
    assert_eq!(target.export_decisions(|_| true), exported);
});

fn replay(engine: &mut Engine, records: &[u8]) -> Result<(), ReplayError> {
    Replayer::new(engine).apply_record(engine, records, UnixMillis(1))
}
