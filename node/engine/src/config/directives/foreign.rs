//! The directives of Redis and Valkey that Levee does not act on.
//!
//! One has no meaning here if ignoring it loses nothing that an operator relies on: it tunes what Levee lacks, or allows
//! what Levee would refuse anyway. If it could be relied on, it is fixed at the value that is true.

use self::Kind::*;
use super::{Directive, Meaning, SIZE, When, fixed};
use crate::config::formats::{Format, Integer, ValueError, YesOrNo};

/// What a directive without meaning takes, so that a slip in its line is still found.
#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    Number,
    Text,
    /// Not even remembered.
    Secret,
    /// A number, of which only zero promises anything.
    Priority,
}

impl Kind {
    /// The value to remember.
    pub fn check(self, text: &str) -> Result<String, ValueError> {
        Ok(match self {
            Flag => YesOrNo.show(&YesOrNo.parse(text)?),
            Number if text.starts_with('-') => Format::<i64>::parse(&Integer(i64::MIN, 0), text)?.to_string(),
            Priority if SIZE.parse(text)? == 0 => return Err(ValueError::Refused(ANY_IS_PROMOTED)),
            Number | Priority => SIZE.show(&SIZE.parse(text)?),
            Text => text.into(),
            Secret => String::new(),
        })
    }
}

const fn no_meaning(names: &'static [&'static str], kind: Kind, default: &'static str) -> Directive {
    Directive { names, summary: "", when: When::Live, meaning: Meaning::None { default, kind } }
}

/// With Redis's defaults, or else Valkey's.
pub static NO_MEANING_HERE: &[Directive] = &[
    // Defragmenting
    no_meaning(&["activedefrag"], Flag, "no"),
    no_meaning(&["active-defrag-cycle-max"], Number, "25"),
    no_meaning(&["active-defrag-cycle-min"], Number, "1"),
    no_meaning(&["active-defrag-cycle-us"], Number, "500"),
    no_meaning(&["active-defrag-ignore-bytes"], Number, "104857600"),
    no_meaning(&["active-defrag-max-scan-fields"], Number, "1000"),
    no_meaning(&["active-defrag-threshold-lower"], Number, "10"),
    no_meaning(&["active-defrag-threshold-upper"], Number, "100"),
    // Memory
    no_meaning(&["activerehashing"], Flag, "yes"),
    no_meaning(&["disable-thp"], Flag, "yes"),
    no_meaning(&["jemalloc-bg-thread"], Flag, "yes"),
    no_meaning(&["key-memory-histograms"], Flag, "no"),
    no_meaning(&["list-compress-depth"], Number, "0"),
    no_meaning(&["list-max-ziplist-entries"], Number, "512"),
    no_meaning(&["list-max-ziplist-value"], Number, "64"),
    no_meaning(&["maxmemory-eviction-tenacity"], Number, "10"),
    // Freeing
    no_meaning(&["lazyfree-lazy-eviction"], Flag, "no"),
    no_meaning(&["lazyfree-lazy-expire"], Flag, "no"),
    no_meaning(&["lazyfree-lazy-server-del"], Flag, "no"),
    no_meaning(&["lazyfree-lazy-user-del"], Flag, "no"),
    no_meaning(&["lazyfree-lazy-user-flush"], Flag, "no"),
    no_meaning(&["replica-lazy-flush", "slave-lazy-flush"], Flag, "no"),
    // Scheduling
    no_meaning(&["hz"], Number, "10"),
    no_meaning(&["dynamic-hz"], Flag, "yes"),
    no_meaning(&["active-expire-effort"], Number, "1"),
    no_meaning(&["io-threads"], Number, "1"),
    no_meaning(&["io-threads-always-active"], Flag, "no"),
    no_meaning(&["io-threads-do-reads"], Flag, "no"),
    no_meaning(&["lookahead"], Number, "16"),
    no_meaning(&["prefetch-batch-max-size"], Number, "16"),
    no_meaning(&["max-new-connections-per-cycle"], Number, "10"),
    no_meaning(&["max-new-tls-connections-per-cycle"], Number, "1"),
    no_meaning(&["loading-process-events-interval-bytes"], Number, "2097152"),
    no_meaning(&["server-cpulist", "server_cpulist"], Text, ""),
    no_meaning(&["bio-cpulist", "bio_cpulist"], Text, ""),
    no_meaning(&["aof-rewrite-cpulist", "aof_rewrite_cpulist"], Text, ""),
    no_meaning(&["bgsave-cpulist", "bgsave_cpulist"], Text, ""),
    // Files
    no_meaning(&["aof-disable-auto-gc"], Flag, "no"),
    no_meaning(&["aof-load-corrupt-tail-max-size"], Number, "0"),
    no_meaning(&["aof-rewrite-incremental-fsync"], Flag, "yes"),
    no_meaning(&["aof-use-rdb-preamble"], Flag, "yes"),
    no_meaning(&["no-appendfsync-on-rewrite"], Flag, "no"),
    no_meaning(&["rdb-save-incremental-fsync"], Flag, "yes"),
    no_meaning(&["rdb-version-check"], Text, "strict"),
    no_meaning(&["rdbchecksum"], Flag, "yes"),
    no_meaning(&["rdbcompression"], Flag, "yes"),
    no_meaning(&["sanitize-dump-payload"], Text, "no"),
    // Redis's replication
    no_meaning(&["dual-channel-replication-enabled"], Flag, "no"),
    no_meaning(&["masterauth", "primaryauth"], Secret, ""),
    no_meaning(&["masteruser", "primaryuser"], Text, ""),
    no_meaning(&["min-replicas-max-lag", "min-slaves-max-lag"], Number, "10"),
    no_meaning(&["propagation-error-behavior"], Text, "ignore"),
    no_meaning(&["repl-backlog-ttl"], Number, "3600"),
    no_meaning(&["repl-disable-tcp-nodelay"], Flag, "no"),
    no_meaning(&["repl-diskless-load"], Text, "disabled"),
    no_meaning(&["repl-diskless-sync"], Flag, "yes"),
    no_meaning(&["repl-diskless-sync-delay"], Number, "5"),
    no_meaning(&["repl-diskless-sync-max-replicas"], Number, "0"),
    no_meaning(&["repl-mptcp"], Flag, "no"),
    no_meaning(&["repl-ping-replica-period", "repl-ping-slave-period"], Number, "10"),
    no_meaning(&["repl-timeout"], Number, "60"),
    no_meaning(&["replica-announce-ip", "slave-announce-ip"], Text, ""),
    no_meaning(&["replica-announce-port", "slave-announce-port"], Number, "0"),
    no_meaning(&["replica-announced"], Flag, "yes"),
    no_meaning(&["replica-full-sync-buffer-limit"], Number, "0"),
    no_meaning(&["replica-ignore-disk-write-errors"], Flag, "no"),
    no_meaning(&["replica-priority", "slave-priority"], Priority, "100"),
    no_meaning(&["shutdown-timeout"], Number, "10"),
    // Redis's cluster
    no_meaning(&["availability-zone"], Text, ""),
    no_meaning(&["cluster-allow-pubsubshard-when-down"], Flag, "yes"),
    no_meaning(&["cluster-allow-reads-when-down"], Flag, "no"),
    no_meaning(&["cluster-allow-replica-migration"], Flag, "yes"),
    no_meaning(&["cluster-announce-human-nodename"], Text, ""),
    no_meaning(&["cluster-blacklist-ttl"], Number, "60"),
    no_meaning(&["cluster-compatibility-sample-ratio"], Number, "0"),
    no_meaning(&["cluster-config-file"], Text, "nodes.conf").at_start(),
    no_meaning(&["cluster-config-save-behavior"], Text, "sync"),
    no_meaning(&["cluster-link-sendbuf-limit"], Number, "0"),
    no_meaning(&["cluster-manual-failover-timeout"], Number, "5000"),
    no_meaning(&["cluster-message-gossip-perc"], Number, "10"),
    no_meaning(&["cluster-migration-barrier"], Number, "1"),
    no_meaning(&["cluster-node-timeout"], Number, "15000"),
    no_meaning(&["cluster-ping-interval"], Number, "0"),
    no_meaning(&["cluster-preferred-endpoint-type"], Text, "ip"),
    no_meaning(&["cluster-replica-validity-factor", "cluster-slave-validity-factor"], Number, "10"),
    no_meaning(&["cluster-require-full-coverage"], Flag, "yes"),
    no_meaning(&["cluster-slot-migration-handoff-max-lag-bytes"], Number, "1048576"),
    no_meaning(&["cluster-slot-migration-log-max-len"], Number, "1000"),
    no_meaning(&["cluster-slot-migration-write-pause-timeout"], Number, "10000"),
    no_meaning(&["cluster-slot-stats-enabled"], Text, "no"),
    no_meaning(&["slot-migration-max-failover-repl-bytes"], Number, "0"),
    // Features that Levee lacks
    no_meaning(&["array-slice-size"], Number, "4096"),
    no_meaning(&["array-sparse-kmax"], Number, "10"),
    no_meaning(&["array-sparse-kmin"], Number, "5"),
    no_meaning(&["commandlog-large-reply-max-len"], Number, "128"),
    no_meaning(&["commandlog-large-request-max-len"], Number, "128"),
    no_meaning(&["commandlog-reply-larger-than"], Number, "1048576"),
    no_meaning(&["commandlog-request-larger-than"], Number, "1048576"),
    no_meaning(&["enable-debug-command"], Text, "no"),
    no_meaning(&["enable-module-command"], Text, "no"),
    no_meaning(&["lua-enable-insecure-api", "lua-enable-deprecated-api"], Flag, "no"),
    no_meaning(&["lua-replicate-commands"], Flag, "yes"),
    no_meaning(&["mptcp"], Flag, "no"),
    no_meaning(&["rdma-bind"], Text, ""),
    no_meaning(&["rdma-completion-vector"], Number, "-1"),
    no_meaning(&["rdma-rx-size"], Number, "1048576"),
    no_meaning(&["stream-idmp-duration"], Number, "100"),
    no_meaning(&["stream-idmp-maxsize"], Number, "100"),
    no_meaning(&["vset-force-single-threaded-execution"], Flag, "no"),
    // The process and its log
    no_meaning(&["always-show-logo"], Flag, "no"),
    no_meaning(&["crash-log-enabled"], Flag, "yes"),
    no_meaning(&["crash-memcheck-enabled"], Flag, "yes"),
    no_meaning(&["extended-redis-compatibility"], Flag, "no"),
    no_meaning(&["hide-user-data-from-log"], Flag, "no"),
    no_meaning(&["ignore-warnings"], Text, ""),
    no_meaning(&["log-timestamp-format"], Text, "legacy"),
    no_meaning(&["proc-title-template"], Text, "{title} {listen-addr} {server-mode}"),
    no_meaning(&["set-proc-title"], Flag, "yes"),
    no_meaning(&["slowlog-entry-max-argc"], Number, "32"),
    no_meaning(&["slowlog-entry-max-string-len"], Number, "128"),
    no_meaning(&["syslog-facility"], Text, "local0"),
    no_meaning(&["syslog-ident"], Text, "redis"),
    // TLS
    no_meaning(&["tls-auto-reload-interval"], Number, "0"),
    no_meaning(&["tls-dh-params-file"], Text, "").at_start(),
    no_meaning(&["tls-prefer-server-ciphers"], Flag, "no"),
    no_meaning(&["tls-replication"], Flag, "no"),
    no_meaning(&["tls-session-cache-size"], Number, "20480"),
    no_meaning(&["tls-session-cache-timeout"], Number, "300"),
    no_meaning(&["tls-session-caching"], Flag, "yes"),
    // Debugging
    no_meaning(&["debug-context"], Text, ""),
    no_meaning(&["enable-debug-assert"], Flag, "no"),
    no_meaning(&["key-load-delay"], Number, "0"),
    no_meaning(&["rdb-key-save-delay"], Number, "0"),
    no_meaning(&["use-exit-on-panic"], Flag, "no"),
    no_meaning(&["watchdog-period"], Number, "0"),
];

const ANY_IS_PROMOTED: &str =
    "any in-sync replica may be promoted; remove the line, and keep only such members as replicas";
const ONE_CERTIFICATE: &str =
    "a node shows one certificate; give it a tls-cert-file that is good for servers and clients";
const ONLY_STRONG_CIPHERS: &str =
    "the ciphers are always AES-GCM and ChaCha20 with forward secrecy; remove the line";
const OWN_ADDRESS: &str = "a member announces the host and ports that it listens on; give those in cluster.toml, or with --bind and --port";

pub static FIXED: &[Directive] = &[
    fixed(
        &["aof-load-truncated"],
        "yes",
        "a torn end of the log is cut off; `levee inspect` checks a log beforehand",
    ),
    fixed(&["aof-timestamp-enabled"], "no", "the log has no times to restore to; use `levee backup`"),
    fixed(&["bind-source-addr"], "", "the system chooses the source address; set it with a route"),
    fixed(&["cluster-announce-bus-port"], "0", OWN_ADDRESS),
    fixed(&["cluster-announce-client-ipv4"], "", OWN_ADDRESS),
    fixed(&["cluster-announce-client-ipv6"], "", OWN_ADDRESS),
    fixed(&["cluster-announce-client-port"], "0", OWN_ADDRESS),
    fixed(&["cluster-announce-client-tls-port"], "0", OWN_ADDRESS),
    fixed(&["cluster-announce-hostname"], "", OWN_ADDRESS),
    fixed(&["cluster-announce-ip"], "", OWN_ADDRESS),
    fixed(&["cluster-announce-port"], "0", OWN_ADDRESS),
    fixed(&["cluster-announce-tls-port"], "0", OWN_ADDRESS),
    fixed(&["cluster-databases"], "1", "a cluster serves its other databases through the router; use that"),
    fixed(&["cluster-port"], "0", "members speak on their peer ports; set peer_port in cluster.toml")
        .at_start(),
    fixed(&["cluster-replica-no-failover", "cluster-slave-no-failover"], "no", ANY_IS_PROMOTED),
    fixed(
        &["enable-protected-configs"],
        "no",
        "clients can never change a path; set it in the file and restart",
    )
    .at_start(),
    fixed(
        &["hash-seed"],
        "",
        "each process draws its own; the router's SCAN outlives a failover without one",
    )
    .at_start(),
    fixed(&["import-mode"], "no", "an import says so itself; use `levee import`"),
    fixed(&["locale-collate"], "", "text is always sorted by its bytes; sort by a language in the client"),
    fixed(
        &["rdb-del-sync-files"],
        "no",
        "a replica may write what it is sent to its folder; put that on a tmpfs",
    ),
    fixed(&["rdma-port"], "0", "there is no RDMA; have clients use TCP").at_start(),
    fixed(
        &["replica-ignore-maxmemory", "slave-ignore-maxmemory"],
        "yes",
        "only a master evicts; set its limit",
    ),
    fixed(
        &["replica-read-only", "slave-read-only"],
        "yes",
        "a replica takes no writes; send them to its master",
    ),
    fixed(
        &["replica-serve-stale-data", "slave-serve-stale-data"],
        "yes",
        "a replica may lag for those who send READONLY; read from the master",
    ),
    fixed(
        &["replicaof", "slaveof"],
        "",
        "a node follows no other server; give a shard replicas in cluster.toml, or use `levee import --from`",
    ),
    fixed(&["socket-mark-id"], "0", "sockets are not marked; match them by user or cgroup").at_start(),
    fixed(
        &["syslog-enabled"],
        "no",
        "the log goes to standard error or the logfile; have syslog read one of those",
    )
    .at_start(),
    fixed(&["tls-auth-clients-user"], "off", "a certificate logs nobody in; have clients send AUTH")
        .at_start(),
    fixed(&["tls-ca-cert-dir"], "", "authorities come from one file; join them into the tls-ca-cert-file")
        .at_start(),
    fixed(&["tls-ciphers"], "", ONLY_STRONG_CIPHERS).at_start(),
    fixed(&["tls-ciphersuites"], "", ONLY_STRONG_CIPHERS).at_start(),
    fixed(&["tls-client-cert-file"], "", ONE_CERTIFICATE).at_start(),
    fixed(&["tls-client-key-file"], "", ONE_CERTIFICATE).at_start(),
    fixed(&["tls-client-key-file-pass"], "", ONE_CERTIFICATE).at_start(),
    fixed(&["tls-key-file-pass"], "", "an encrypted key cannot be read; decrypt it with `openssl pkey`")
        .at_start(),
    fixed(&["unixsocketgroup"], "", "the socket has the usual group; put it in a folder that is setgid")
        .at_start(),
];

/// Whether a value is another way to write the one at which a directive is fixed.
pub fn is_as_good(directive: &Directive, text: &str) -> bool {
    matches!(
        (directive.name(), &*text.to_ascii_lowercase()),
        ("replicaof", "no one") | ("locale-collate", "c" | "posix" | "c.utf-8")
    )
}

/// Lines that are not settings, and so have no value at which they do nothing.
pub static REFUSED: &[(&str, &str)] = &[
    ("loadmodule", "Levee loads no modules; remove the line (Bloom and cuckoo filters are built in)"),
    (
        "rename-command",
        "commands keep their names; deny one with an ACL, as in `user default on >PASSWORD ~* &* +@all -flushall`",
    ),
    (
        "sentinel",
        "Levee is no Sentinel; its clusters fail over by themselves, so use `levee up` or --cluster",
    ),
];
