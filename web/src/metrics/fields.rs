//! The series that are one field of `INFO` each. A name that ends in `_total` is a counter's.

use crate::reading::Reading;
use crate::{Exposition, Kind};

struct Row {
    name: &'static str,
    /// A router may have its own name for it.
    fields: &'static [&'static str],
    value: Conversion,
    help: &'static str,
}

enum Conversion {
    Plain,
    Micros,
    /// 1 if the field has this text.
    Is(&'static str),
}

macro_rules! rows {
    ($(#[doc = $help:literal] $name:ident = $($field:ident)|+ as $value:expr;)*) => {
        &[$(Row { name: stringify!($name), fields: &[$(stringify!($field)),+], value: $value, help: $help }),*]
    };
}

use Conversion::{Is, Micros, Plain};

static ROWS: &[Row] = rows! {
    /// How long the process has run
    uptime_seconds = uptime_in_seconds as Plain;
    /// Processor time in the program
    cpu_user_seconds_total = used_cpu_user | router_used_cpu_user as Plain;
    /// Processor time in the kernel
    cpu_system_seconds_total = used_cpu_sys | router_used_cpu_sys as Plain;
    /// Turns of the event loop
    event_loop_turns_total = eventloop_cycles as Plain;
    /// Time in turns of the event loop; its rate is how busy the data thread is
    event_loop_busy_seconds_total = eventloop_duration_sum as Micros;
    /// The longest turn of the event loop
    event_loop_longest_turn_seconds = eventloop_duration_max as Micros;

    /// Connected clients
    clients = connected_clients as Plain;
    /// The most clients allowed
    clients_limit = maxclients as Plain;
    /// Clients that wait in a blocking command
    blocked_clients = blocked_clients as Plain;
    /// Clients that are subscribed
    subscribed_clients = pubsub_clients as Plain;
    /// Clients with tracking on
    tracking_clients = tracking_clients as Plain;
    /// Connections accepted
    connections_total = total_connections_received | router_total_connections as Plain;
    /// Connections refused
    rejected_connections_total = rejected_connections as Plain;
    /// Clients closed for not reading their replies
    output_limit_disconnections_total = client_output_buffer_limit_disconnections as Plain;
    /// Bytes from clients
    received_bytes_total = total_net_input_bytes as Plain;
    /// Bytes to clients
    sent_bytes_total = total_net_output_bytes as Plain;

    /// Commands of all kinds
    commands_total = total_commands_processed as Plain;
    /// Commands that were slow enough for SLOWLOG
    slow_commands_total = slowlog_commands_count as Plain;
    /// Logins that were refused
    failed_logins_total = acl_access_denied_auth as Plain;
    /// Lookups that found their key
    keyspace_hits_total = keyspace_hits as Plain;
    /// Lookups that did not find their key
    keyspace_misses_total = keyspace_misses as Plain;
    /// Keys removed at their deadlines
    expired_keys_total = expired_keys as Plain;
    /// Keys removed to make room
    evicted_keys_total = evicted_keys as Plain;
    /// Loads that CACHE.GET has asked for and that have not come
    cache_fills_outstanding = cache_fills_outstanding as Plain;
    /// Loads that CACHE.GET has asked for
    cache_tokens_issued_total = cache_tokens_issued as Plain;
    /// Fills that came with a void token
    cache_fills_refused_total = cache_fills_refused as Plain;
    /// Channels with a subscriber
    pubsub_channels = pubsub_channels as Plain;
    /// Messages for other members that were dropped
    pubsub_dropped_messages_total = pubsub_peer_messages_dropped as Plain;

    /// The memory of keys and values
    memory_used_bytes = used_memory as Plain;
    /// The most memory that keys and values have taken
    memory_peak_bytes = used_memory_peak as Plain;
    /// maxmemory; 0 for no limit
    memory_limit_bytes = maxmemory as Plain;
    /// What the process has in RAM
    memory_resident_bytes = used_memory_rss | router_used_memory_rss as Plain;
    /// Holes between keys and values
    memory_fragmented_bytes = allocator_frag_bytes as Plain;
    /// Buffers of clients
    memory_clients_bytes = mem_clients_normal | router_client_buffers as Plain;
    /// The values of Lua
    memory_lua_bytes = used_memory_vm_total as Plain;

    /// Whether data is being loaded
    loading = loading as Plain;
    /// Whether writes are logged
    log_enabled = aof_enabled as Plain;
    /// Whether the log cannot be written, so that writes are refused
    log_failing = aof_last_write_status as Is("err");
    /// The log with its snapshot
    log_size_bytes = aof_current_size as Plain;
    /// Whether the log is being rewritten
    log_rewriting = aof_rewrite_in_progress as Plain;
    /// Rewrites of the log
    log_rewrites_total = aof_rewrites as Plain;
    /// Whether the last rewrite failed
    log_rewrite_failed = aof_last_bgrewrite_status as Is("err");
    /// Snapshots saved
    saves_total = rdb_saves as Plain;
    /// Whether the last save failed
    save_failed = rdb_last_bgsave_status as Is("err");
    /// When the last snapshot was saved
    last_save_timestamp_seconds = rdb_last_save_time as Plain;
    /// Changes since the last snapshot was saved
    unsaved_changes = rdb_changes_since_last_save as Plain;

    /// How far the log has got
    replication_offset_bytes = master_repl_offset as Plain;
    /// Replicas that are connected to this master
    connected_replicas = connected_slaves as Plain;
    /// Whether this replica follows its master
    master_link_up = master_link_status as Is("up");
    /// Whole copies sent to replicas
    full_syncs_total = sync_full as Plain;
    /// Replicas that caught up from the backlog
    partial_syncs_total = sync_partial_ok as Plain;
    /// Keys of slots that are arriving or have left
    foreign_keys = foreign_keys as Plain;

    /// Requests from this router's clients
    router_requests_total = router_total_requests as Plain;
    /// Errors that the router itself has answered with
    router_errors_total = router_error_replies as Plain;
    /// Requests that await a node's reply
    router_requests_in_flight = router_requests_in_flight as Plain;
    /// Requests that are waiting out a failover or a move
    router_requests_held = router_held_requests as Plain;
    /// Requests that have had to wait out a failover or a move
    router_holds_total = router_total_held_requests as Plain;
    /// Requests that were sent again
    router_retries_total = router_total_retries as Plain;
    /// Connections to nodes
    router_node_links = router_node_links as Plain;
    /// Reads answered from the near cache
    router_near_cache_hits_total = router_near_cache_hits as Plain;
    /// Reads that the near cache could not answer
    router_near_cache_misses_total = router_near_cache_misses as Plain;
    /// Keys in the near cache
    router_near_cache_keys = router_near_cache_keys as Plain;
};

pub fn describe(reading: &Reading, page: &mut Exposition) {
    for Row { name, fields, value, help } in ROWS {
        let Some(field) = fields.iter().find(|field| reading.text(field).is_some()) else { continue };
        let value = match value {
            Plain => reading.number(field),
            Micros => reading.number(field).map(|micros| micros / 1e6),
            Is(wanted) => reading.text(field).map(|text| (text == *wanted).into()),
        };
        let kind = if name.ends_with("_total") { Kind::Counter } else { Kind::Gauge };
        value.into_iter().for_each(|value| page.family(name, kind, help.trim()).add(&[], value));
    }
}
