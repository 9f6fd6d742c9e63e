//! `MEMORY`.

use levee_common::command::{Args, CommandError};
use levee_common::number::in_units;
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::context::Context;
use crate::store::{Database, Store};
use crate::structures::{heap, reclaim};

/// Less waste than this is not worth a word.
const NOTABLE_BYTES: usize = 16 << 20;

pub fn usage(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, mut samples) = (args.bytes()?, 5);
    while args.accept("SAMPLES") {
        samples = match usize::try_from(args.parse::<i64>()?).map_err(|_| CommandError::Syntax)? {
            0 => usize::MAX,
            samples => samples,
        };
    }
    args.finish()?;
    match store.peek(key) {
        Some(entry) => reply.count(entry.memory_usage(samples)),
        None => reply.null(),
    }
    Ok(())
}

pub fn stats(cx: &mut Context<'_>, reply: &mut Reply) {
    cx.engine.stats.note_memory();
    let (heap, keys) = (heap::usage(), cx.engine.store.databases().iter().map(Database::len).sum());
    let figures = [
        ("peak.allocated", cx.engine.stats.peak_memory),
        ("total.allocated", heap.used),
        ("clients.normal", client_buffers(cx)),
        ("lua.caches", cx.engine.lua.scripts.cache_memory()),
        ("functions.caches", cx.engine.lua.libraries.cache_memory()),
        ("keys.count", keys),
        ("keys.bytes-per-key", heap.used.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", heap.used),
        ("allocator.allocated", heap.used),
        ("allocator.active", heap.used + heap.holes),
        ("allocator.resident", heap.reserved),
        ("allocator-fragmentation.bytes", heap.holes),
    ];
    reply.map(figures.len());
    for (name, figure) in figures {
        reply.bulk(name);
        reply.count(figure);
    }
}

/// The bytes of requests and replies that wait, in all connections.
pub fn client_buffers(cx: &Context<'_>) -> usize {
    let waiting = cx.engine.clients.iter().map(|(id, client)| {
        client.transaction.queue.size()
            + client.footprint.names
            + cx.host.socket(id).map_or(0, |socket| socket.unread + socket.unsent)
    });
    waiting.sum()
}

pub fn doctor(reply: &mut Reply) {
    let heap = heap::usage();
    let mut report = format!("Keys and values take {}.\n", in_units(heap.used));
    if heap.holes > NOTABLE_BYTES.max(heap.used / 4) {
        let holes = in_units(heap.holes);
        report +=
            &format!("Deletions have left {holes} of gaps, which are being closed in the background.\n");
    } else {
        report += "Little memory is lost to gaps between them.\n";
    }
    if reclaim::waiting() > 0 {
        report += "Deleted values are still being freed. MEMORY PURGE finishes that at once.\n";
    }
    reply.text(report);
}

pub fn purge(reply: &mut Reply) {
    while reclaim::step() {}
    reply.ok();
}
