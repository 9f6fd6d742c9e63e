//! `MEMORY`, and the memory section of `INFO`.

use levee_common::command::{Args, CommandError};
use levee_common::monitoring::{Process, Report};
use levee_common::number::in_units;
use levee_common::resp::Reply;

use crate::commands::Outcome;
use crate::context::Context;
use crate::store::Store;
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

/// One size against another that it holds, under its names in `INFO` and in `MEMORY STATS`.
struct Overhead {
    names: [&'static str; 2],
    whole: usize,
    part: usize,
}

impl Overhead {
    fn all(resident: Option<usize>) -> impl Iterator<Item = Self> {
        let heap::Usage { used, holes, reserved, .. } = heap::usage();
        let layers = [
            (["allocator_frag", "allocator-fragmentation"], Some(used + holes), used),
            (["allocator_rss", "allocator-rss"], Some(reserved), used + holes),
            (["rss_overhead", "rss-overhead"], resident, reserved),
            (["mem_fragmentation", "fragmentation"], resident, used),
        ];
        layers.into_iter().filter_map(|(names, whole, part)| Some(Self { names, whole: whole?, part }))
    }

    /// An empty heap has none.
    fn ratio(&self) -> Option<f64> {
        (self.part > 0).then(|| self.whole as f64 / self.part as f64)
    }

    fn bytes(&self) -> i64 {
        self.whole as i64 - self.part as i64
    }
}

fn percent_of_peak(cx: &Context<'_>) -> f64 {
    100.0 * heap::used() as f64 / cx.engine.stats.peak_memory.max(1) as f64
}

pub fn info(cx: &Context<'_>, report: &mut Report) {
    let (heap, process, effects) = (heap::usage(), cx.host.process(), &cx.engine.store.changes.effects);
    let resident = process.and_then(Process::resident_bytes);
    report.add_bytes("used_memory", heap.used);
    resident.inspect(|&bytes| report.add_bytes("used_memory_rss", bytes));
    report.add_bytes("used_memory_peak", cx.engine.stats.peak_memory);
    report.add("used_memory_peak_perc", format_args!("{:.2}%", percent_of_peak(cx)));
    report.add("used_memory_dataset", heap.used);
    report.add("allocator_allocated", heap.used);
    report.add("allocator_active", heap.used + heap.holes);
    report.add("allocator_resident", heap.reserved);
    process.and_then(|it| it.system_memory).inspect(|&bytes| report.add_bytes("total_system_memory", bytes));
    script_memory(cx, report);
    report.add_bytes("maxmemory", cx.engine.config.memory.limit);
    report.add("maxmemory_policy", cx.engine.config.memory.policy.name());
    for overhead @ Overhead { names: [name, _], .. } in Overhead::all(resident) {
        overhead
            .ratio()
            .inspect(|ratio| report.add(format_args!("{name}_ratio"), format_args!("{ratio:.2}")));
        report.add(format_args!("{name}_bytes"), overhead.bytes());
    }
    report.add("mem_eviction_history", cx.engine.store.ghost_bytes());
    report.add("mem_replication_backlog", effects.backlog.bytes_held());
    report.add("mem_clients_normal", client_buffers(cx));
    report.add("mem_aof_buffer", effects.open_len());
    report.add("mem_allocator", "levee");
    report.add("lazyfree_pending_objects", reclaim::waiting());
}

fn script_memory(cx: &Context<'_>, report: &mut Report) {
    let (scripts, libraries) = (&cx.engine.lua.scripts, &cx.engine.lua.libraries);
    report.add_bytes("used_memory_lua", scripts.machine_memory());
    report.add("used_memory_vm_eval", scripts.machine_memory());
    report.add("used_memory_scripts_eval", scripts.cache_memory());
    report.add("number_of_cached_scripts", scripts.count());
    report.add("number_of_functions", libraries.function_count());
    report.add("number_of_libraries", libraries.iter().len());
    report.add("used_memory_vm_functions", libraries.machine_memory());
    report.add_bytes("used_memory_vm_total", scripts.machine_memory() + libraries.machine_memory());
    report.add("used_memory_functions", libraries.cache_memory());
    report.add_bytes("used_memory_scripts", scripts.cache_memory() + libraries.cache_memory());
}

pub fn stats(cx: &mut Context<'_>, reply: &mut Reply) {
    cx.engine.stats.note_memory();
    let (heap, keys, effects) =
        (heap::usage(), cx.engine.store.key_count(), &cx.engine.store.changes.effects);
    let (scripts, libraries) = (&cx.engine.lua.scripts, &cx.engine.lua.libraries);
    let sizes = [
        ("peak.allocated", cx.engine.stats.peak_memory),
        ("total.allocated", heap.used),
        ("replication.backlog", effects.backlog.bytes_held()),
        ("clients.normal", client_buffers(cx)),
        ("aof.buffer", effects.open_len()),
        ("lua.caches", scripts.cache_memory()),
        ("functions.caches", libraries.cache_memory()),
        ("script.VMs", scripts.machine_memory() + libraries.machine_memory()),
        ("keys.count", keys),
        ("keys.bytes-per-key", heap.used.checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", heap.used),
        ("allocator.allocated", heap.used),
        ("allocator.active", heap.used + heap.holes),
        ("allocator.resident", heap.reserved),
    ];
    let (start, mut count) = (reply.defer(), sizes.len() + 1);
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    reply.bulk("peak.percentage");
    reply.double(percent_of_peak(cx));
    for overhead @ Overhead { names: [_, name], .. } in
        Overhead::all(cx.host.process().and_then(Process::resident_bytes))
    {
        if let Some(ratio) = overhead.ratio() {
            reply.bulk(if name == "fragmentation" { name.into() } else { format!("{name}.ratio") });
            reply.double(ratio);
            count += 1;
        }
        reply.bulk(format!("{name}.bytes"));
        reply.integer(overhead.bytes());
        count += 1;
    }
    reply.finish_with(start, |reply| reply.map(count));
}

pub fn malloc_stats(reply: &mut Reply) {
    let heap::Usage { used, holes, spare, reserved } = heap::usage();
    reply.text(format!(
        "The heap of keys and values, in bytes\nin use: {used}\nin gaps between blocks: {holes}\n\
         spare, to be reused or given back: {spare}\ntaken from the system: {reserved}\n"
    ));
}

/// The bytes of requests and replies that wait, in all connections.
fn client_buffers(cx: &Context<'_>) -> usize {
    let waiting = cx.engine.clients.iter().map(|(id, client)| {
        client.transaction.queue.size()
            + client.footprint.names
            + cx.host.socket(id).map_or(0, |socket| socket.unread + socket.unsent)
    });
    waiting.sum()
}

pub fn doctor(cx: &Context<'_>, reply: &mut Reply) {
    let (heap, limit, buffered) = (heap::usage(), cx.engine.config.memory.limit, client_buffers(cx));
    let mut report = format!("Keys and values take {}.\n", in_units(heap.used));
    if limit > 0 && heap.used > limit / 10 * 9 {
        let then = if cx.engine.store.may_evict() { "keys are evicted" } else { "writes are refused" };
        report += &format!("That is near maxmemory, {}, at which {then}.\n", in_units(limit));
    }
    if buffered > NOTABLE_BYTES {
        report += &format!("Clients' buffers hold {}. CLIENT LIST shows whose.\n", in_units(buffered));
    }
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
    while reclaim::step() || heap::shed() {}
    reply.ok();
}
