//! `INFO`. A field that Levee has no measure of is left out.

use std::fmt::{Display, Write};

use levee_common::command::{Args, Command};
use levee_common::handshake::{LEVEE_VERSION, REDIS_VERSION};
use levee_common::number::in_units;
use levee_common::resp::Reply;

use super::memory::client_buffers;
use crate::client::Mode;
use crate::context::Context;
use crate::persistence::{Loading, Series};
use crate::structures::{heap, reclaim};

type Section = fn(&Context<'_>, &mut Report);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", super::replication::info),
    ("CPU", cpu),
    ("Modules", |_, _| {}),
    ("Commandstats", command_stats),
    ("Errorstats", error_stats),
    ("Cluster", cluster),
    ("Keyspace", keyspace),
];

pub struct Report(String);

impl Report {
    pub fn add(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("writing to memory cannot fail");
    }

    fn add_bytes(&mut self, name: &str, bytes: usize) {
        self.add(name, bytes);
        self.add(format_args!("{name}_human"), in_units(bytes));
    }
}

pub fn info(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) {
    cx.engine.stats.note_memory();
    let asks_for = |name: &str| args.rest().iter().any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (wants_all, wants_usual) =
        (asks_for("all") || asks_for("everything"), args.is_empty() || asks_for("default"));
    let mut report = Report(String::new());
    for &(title, section) in SECTIONS {
        if wants_all || asks_for(title) || (wants_usual && title != "Commandstats") {
            report.0 += &format!("{}# {title}\r\n", if report.0.is_empty() { "" } else { "\r\n" });
            section(cx, &mut report);
        }
    }
    reply.text(report.0);
}

fn server(cx: &Context<'_>, report: &mut Report) {
    let config = &cx.engine.config;
    report.add("redis_version", REDIS_VERSION);
    // What Redis says when its build recorded no commit. Tools expect the field.
    report.add("redis_git_sha1", "00000000");
    report.add("levee_version", LEVEE_VERSION);
    report.add("redis_mode", if config.cluster_enabled { "cluster" } else { "standalone" });
    report.add("arch_bits", usize::BITS);
    report.add("tcp_port", config.client_port());
    report.add("http_port", config.open_http_port);
    report.add("server_time_usec", cx.host.clock().as_micros());
    if let Some(process) = cx.host.process() {
        let uptime = cx.engine.store.now().seconds_since(process.started_at);
        report.add("os", process.system);
        report.add("process_id", process.id);
        report.add("run_id", process.run_id);
        report.add("uptime_in_seconds", uptime);
        report.add("uptime_in_days", uptime / 86_400);
        report.add("executable", process.executable.display());
    }
    report.add("config_file", config.file.clone().unwrap_or_default().display());
}

fn clients(cx: &Context<'_>, report: &mut Report) {
    let engine = &cx.engine;
    let clients = || engine.clients.iter().map(|(_, client)| client);
    report.add("connected_clients", clients().count());
    report.add("maxclients", engine.config.maxclients);
    report.add(
        "blocked_clients",
        engine.waiters.len() + clients().filter(|client| client.mode.contains(Mode::PAUSED)).count(),
    );
    report.add("tracking_clients", engine.tracking.tracker_count());
    report.add("pubsub_clients", engine.pubsub.subscriber_count());
    report.add("watching_clients", clients().filter(|client| !client.transaction.watches.is_empty()).count());
    report.add("clients_in_timeout_table", engine.waiters.timed_len());
    report.add("total_watched_keys", engine.watchers.key_count());
    report.add("total_blocking_keys", engine.waiters.key_count());
    report.add("total_blocking_keys_on_nokey", engine.waiters.key_count_minding_removal());
}

fn memory(cx: &Context<'_>, report: &mut Report) {
    let heap = heap::usage();
    report.add_bytes("used_memory", heap.used);
    if let Some(resident) = cx.host.process().and_then(|process| process.resident_bytes) {
        report.add_bytes("used_memory_rss", resident);
        if heap.used > 0 {
            report.add("mem_fragmentation_ratio", format_args!("{:.2}", resident as f64 / heap.used as f64));
        }
        report.add("mem_fragmentation_bytes", resident as i64 - heap.used as i64);
    }
    report.add_bytes("used_memory_peak", cx.engine.stats.peak_memory);
    report.add("used_memory_dataset", heap.used);
    report.add("allocator_allocated", heap.used);
    report.add("allocator_active", heap.used + heap.holes);
    report.add("allocator_resident", heap.reserved);
    report.add("allocator_frag_bytes", heap.holes);
    script_memory(cx, report);
    report.add_bytes("maxmemory", cx.engine.config.memory.limit);
    report.add("maxmemory_policy", cx.engine.config.memory.policy.name());
    report.add("mem_eviction_history", cx.engine.store.ghost_bytes());
    report.add("mem_clients_normal", client_buffers(cx));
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

fn persistence(cx: &Context<'_>, report: &mut Report) {
    let (state, now) = (&cx.engine.persistence, cx.engine.store.now());
    let status = |is_failing| if is_failing { "err" } else { "ok" };
    let seconds = |seconds: Option<u64>| seconds.map_or(-1, |seconds| seconds as i64);
    let running_for = |series: &Series| seconds(series.running_since.map(|since| now.seconds_since(since)));
    // One that is about to start counts as running, for a client that asks right after it.
    let is_running = |series: &Series, other: &Series| {
        series.running_since.is_some() || (series.is_wanted && other.running_since.is_none())
    };
    let (saves, rewrites, keeps_log) =
        (&state.saves, &state.rewrites, cx.engine.config.persistence.keeps_log);
    let is_rewriting =
        is_running(rewrites, saves) || (keeps_log && state.synced.is_none() && !state.log_is_failing);
    report.add("loading", u8::from(state.loading.is_some()));
    report.add("async_loading", 0);
    report.add("rdb_changes_since_last_save", cx.engine.store.changes.stats.changes - state.changes_saved);
    report.add("rdb_bgsave_in_progress", u8::from(saves.is_wanted || saves.running_since.is_some()));
    report.add("rdb_last_save_time", saves.last_completed_at.0 / 1000);
    report.add("rdb_last_bgsave_status", status(saves.last_failed_at.is_some()));
    report.add("rdb_last_bgsave_time_sec", seconds(saves.last_seconds));
    report.add("rdb_current_bgsave_time_sec", running_for(saves));
    report.add("rdb_saves", saves.completed);
    report.add("aof_enabled", u8::from(keeps_log));
    report.add("aof_rewrite_in_progress", u8::from(is_rewriting));
    report.add("aof_rewrite_scheduled", u8::from(rewrites.is_wanted && !is_rewriting));
    report.add("aof_last_rewrite_time_sec", seconds(rewrites.last_seconds));
    report.add("aof_current_rewrite_time_sec", running_for(rewrites));
    report.add("aof_last_bgrewrite_status", status(rewrites.last_failed_at.is_some()));
    report.add("aof_rewrites", rewrites.completed);
    report.add("aof_last_write_status", status(state.log_is_failing));
    if keeps_log {
        report.add("aof_current_size", state.base_bytes + state.log_bytes);
        report.add("aof_base_size", state.base_bytes);
    }
    if let Some(Loading { started_at, total_bytes, loaded_bytes }) = state.loading {
        let done = loaded_bytes as f64 / total_bytes.max(1) as f64;
        report.add("loading_start_time", started_at.0 / 1000);
        report.add("loading_total_bytes", total_bytes);
        report.add("loading_loaded_bytes", loaded_bytes);
        report.add("loading_loaded_perc", format_args!("{:.2}", done * 100.0));
        report.add(
            "loading_eta_seconds",
            (now.seconds_since(started_at) as f64 * (1.0 - done) / done.max(0.01)) as u64,
        );
    }
}

fn stats(cx: &Context<'_>, report: &mut Report) {
    let (stats, keyspace) = (&cx.engine.stats, &cx.engine.store.changes.stats);
    let kilobytes = |bytes: u64| format!("{:.2}", bytes as f64 / 1024.0);
    report.add("total_connections_received", stats.connections_received);
    report.add("total_commands_processed", stats.traffic().commands);
    report.add("instantaneous_ops_per_sec", stats.per_second.commands);
    report.add("total_net_input_bytes", stats.input_bytes);
    report.add("total_net_output_bytes", stats.output_bytes);
    report.add("instantaneous_input_kbps", kilobytes(stats.per_second.input_bytes));
    report.add("instantaneous_output_kbps", kilobytes(stats.per_second.output_bytes));
    report.add("rejected_connections", stats.connections_rejected);
    report.add("expired_keys", keyspace.expired);
    report.add("evicted_keys", keyspace.evicted);
    report.add("evicted_scripts", stats.evicted_scripts);
    report.add("sync_full", cx.engine.replication.full_syncs);
    report.add("sync_partial_ok", cx.engine.replication.partial_syncs);
    report.add("keyspace_hits", keyspace.hits);
    report.add("keyspace_misses", keyspace.misses);
    report.add("cache_fills_outstanding", cx.engine.fills.outstanding());
    report.add("cache_tokens_issued", stats.fill_tokens);
    report.add("cache_fills_refused", stats.void_fills);
    listeners(cx, report);
    report.add("total_error_replies", stats.error_replies);
    report.add("eventloop_cycles", stats.turns);
    report.add("eventloop_duration_sum", stats.turn_time.as_micros());
    report.add("eventloop_duration_max", stats.longest_turn.as_micros());
}

fn listeners(cx: &Context<'_>, report: &mut Report) {
    let (pubsub, tracking) = (&cx.engine.pubsub, &cx.engine.tracking);
    report.add("pubsub_channels", pubsub.channels.len());
    report.add("pubsub_patterns", pubsub.patterns.len());
    report.add("pubsubshard_channels", pubsub.shard_channels.len());
    if cx.engine.cluster.is_some() {
        report.add("pubsub_peer_links", pubsub.peers.linked_sources());
        report.add("pubsub_peer_messages_sent", pubsub.peers.stats.sent);
        report.add("pubsub_peer_messages_received", pubsub.peers.stats.received);
        report.add("pubsub_peer_messages_dropped", pubsub.peers.stats.dropped);
    }
    report.add("tracking_total_keys", tracking.keys.len());
    report.add("tracking_total_items", tracking.keys.total_seats());
    report.add("tracking_total_prefixes", tracking.broadcasts.prefix_count());
    cx.engine.clients.budget.overruns.fields().into_iter().for_each(|(name, count)| report.add(name, count));
}

fn cpu(cx: &Context<'_>, report: &mut Report) {
    if let Some(process) = cx.host.process() {
        report.add("used_cpu_sys", format_args!("{:.6}", process.system_time.as_secs_f64()));
        report.add("used_cpu_user", format_args!("{:.6}", process.user_time.as_secs_f64()));
    }
}

fn command_stats(cx: &Context<'_>, report: &mut Report) {
    for (spec, stats) in Command::specs().zip(cx.engine.stats.commands.iter()) {
        let (calls, rejected, failed) = (stats.calls, stats.rejected, stats.failed);
        let each = if calls == 0 { 0.0 } else { stats.micros_per_call() };
        if calls + rejected + failed > 0 {
            let time = format!("usec={:.0},usec_per_call={each:.2}", each * calls as f64);
            let line = format!("calls={calls},{time},rejected_calls={rejected},failed_calls={failed}");
            report.add(format_args!("cmdstat_{}", spec.name), line);
        }
    }
}

fn error_stats(cx: &Context<'_>, report: &mut Report) {
    for (code, count) in &cx.engine.stats.errors_by_code {
        report.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn cluster(cx: &Context<'_>, report: &mut Report) {
    report.add("cluster_enabled", u8::from(cx.engine.cluster.is_some()));
    if cx.engine.cluster.is_some() {
        let databases = cx.engine.store.databases().iter();
        report.add(
            "foreign_keys",
            databases.map(|database| database.len() - database.own_len()).sum::<usize>(),
        );
    }
}

fn keyspace(cx: &Context<'_>, report: &mut Report) {
    let store = &cx.engine.store;
    for (index, database) in
        store.databases().iter().enumerate().filter(|(_, database)| database.own_len() > 0)
    {
        let mean_life = database.mean_deadline().map_or(0, |deadline| deadline.0 - store.now().0).max(0);
        let (keys, expires) = (database.own_len(), database.volatile_len().min(database.own_len()));
        report.add(
            format_args!("db{index}"),
            format_args!("keys={keys},expires={expires},avg_ttl={mean_life}"),
        );
    }
}
