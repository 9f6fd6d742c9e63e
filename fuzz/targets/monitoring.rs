//! The records that a router gets from nodes, and requests as the slow log and monitors show them.

#![no_main]

use std::time::Duration;

use levee_common::command::{Args, MonitoringCommand};
use levee_common::monitoring::{Calls, Record, Report, SlowLog, Source, Spikes, write_monitor_line};
use levee_common::resp::Reply;
use libfuzzer_sys::fuzz_target;

/// The sum of two shards that both sent these bytes.
fn doubled<R: Record>(bytes: &[u8]) -> R {
    let mut total = R::default();
    (0..2).filter_map(|_| R::decode(bytes)).for_each(|record| total.absorb(record));
    total
}

fuzz_target!(|bytes: &[u8]| {
    let (mut reply, mut report, calls) = (Reply::default(), Report::default(), doubled::<Calls>(bytes));
    calls.write_counts(&mut report);
    calls.write_percentiles(&mut report);
    calls.answer_histogram(&[], &mut reply);
    doubled::<SlowLog>(bytes).answer(usize::MAX, &mut reply);
    let (mut spikes, event) = (doubled::<Spikes>(bytes), [&b"command"[..]]);
    for command in
        [MonitoringCommand::LatencyDoctor, MonitoringCommand::LatencyGraph, MonitoringCommand::LatencyLatest]
    {
        spikes.answer(command, Args::new(&event), Duration::ZERO, &mut reply).ok();
    }

    let (request, mut line) = (Vec::from_iter(bytes.split(|&byte| byte == b' ')), Vec::new());
    write_monitor_line(Duration::ZERO, 0, Source::Script, &request, &mut line);
    assert!(line.strip_suffix(b"\r\n").unwrap().iter().all(|byte| (b' '..=b'~').contains(byte)));
});
