//! `INFO`. A field that Levee has no measure of is left out.

use levee_common::acl::Reason;
use levee_common::command::Args;
use levee_common::monitoring::{CommandStats, Process, Report, Wanted};
use levee_common::resp::Reply;

use crate::client::Mode;
use crate::context::Context;
use crate::persistence::{Loading, Series};

type Section = fn(&Context<'_>, &mut Report);

const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", super::memory::info),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", super::replication::info),
    ("CPU", cpu),
    ("Modules", |_, _| {}),
    ("Commandstats", |cx, report| cx.engine.calls().write_counts(report)),
    ("Errorstats", |cx, report| cx.engine.stats.errors.write(report)),
    ("Latencystats", |cx, report| cx.engine.calls().write_percentiles(report)),
    ("Cluster", cluster),
    ("Keyspace", keyspace),
];

pub fn info(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) {
    cx.engine.stats.note_memory();
    let mut report = Report::default();
    for (title, section) in SECTIONS.iter().filter(|(title, _)| Wanted(args.rest()).includes(title)) {
        report.begin_section(title);
        section(cx, &mut report);
    }
    reply.text(report.into_text());
}

fn server(cx: &Context<'_>, report: &mut Report) {
    let config = &cx.engine.config;
    Process::write_versions(report);
    report.add("redis_mode", if config.cluster_enabled { "cluster" } else { "standalone" });
    report.add("tcp_port", config.client_port());
    report.add("http_port", config.open_http_port);
    if let Some(process) = cx.host.process() {
        process.write(cx.host.clock(), report);
    }
    report.add("config_file", config.file.clone().unwrap_or_default().display());
    report.add("io_threads_active", 0);
}

fn clients(cx: &Context<'_>, report: &mut Report) {
    let engine = &cx.engine;
    let clients = || engine.clients.iter().map(|(_, client)| client);
    report.add("connected_clients", clients().count());
    report.add("maxclients", engine.config.maxclients);
    let sockets = || engine.clients.iter().filter_map(|(id, _)| cx.host.socket(id));
    report.add("client_recent_max_input_buffer", sockets().map(|socket| socket.unread).max().unwrap_or(0));
    report.add("client_recent_max_output_buffer", sockets().map(|socket| socket.unsent).max().unwrap_or(0));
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
    report.add("rdb_last_load_keys_loaded", state.keys_loaded);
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
        report.add("aof_pending_rewrite", u8::from(rewrites.is_wanted && !is_rewriting));
        report.add("aof_buffer_length", cx.engine.store.changes.effects.open_len());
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
    report.add("expired_subkeys", keyspace.expired_fields);
    report.add("expired_keys", keyspace.expired);
    report.add("expire_cycle_cpu_milliseconds", stats.expiry_time.as_millis());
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
    // Nothing forks.
    report.add("latest_fork_usec", 0);
    report.add("total_forks", 0);
    report.add("total_error_replies", stats.errors.total);
    report.add("slowlog_commands_count", stats.slow_commands);
    report.add("total_reads_processed", stats.reads);
    report.add("total_writes_processed", stats.writes);
    Reason::ALL.into_iter().for_each(|reason| report.add(reason.counter(), stats.denials[reason as usize]));
    report.add("eventloop_cycles", stats.turns);
    report.add("eventloop_duration_sum", stats.turn_time.as_micros());
    report.add("eventloop_duration_max", stats.longest_turn.as_micros());
    report.add(
        "eventloop_duration_cmd_sum",
        stats.commands.0.iter().map(CommandStats::micros).sum::<f64>().ceil(),
    );
    report.add("instantaneous_eventloop_cycles_per_sec", stats.per_second.turns);
    report.add(
        "instantaneous_eventloop_duration_usec",
        stats.per_second.turn_micros / stats.per_second.turns.max(1),
    );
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
        process.cpu_time().write("", "", report);
        process.thread_time().write("", "_main_thread", report);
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
