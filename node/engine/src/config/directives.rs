//! The one table behind `redis.conf`, the command line, `CONFIG GET` and `CONFIG SET`.
//!
//! A row reads: `when "name" "alias"... => field as Format;`, under the summary that `--help` shows.

mod foreign;

use levee_common::resp::MAX_BULK_LEN;

use self::foreign::Kind;
use super::access::{CHANNEL_DEFAULTS, Password};
use super::formats::*;
use super::jitter::JitterRules;
use super::memory::POLICIES;
use super::monitoring::{LogFormat, Percentiles};
use super::output_limits::{BytesOrPercent, change_output_limits};
use super::persistence::{FileName, SaveRules};
use super::process::{FileMode, OOM_ADJUSTMENTS, OomScores, SUPERVISORS, ShutdownOptions};
use super::tls::{CLIENT_CERTS, Protocols};
use super::{Config, LogLevel, SyncPolicy};
use crate::fills::MAX_FILLS;
use crate::structures::lua;

pub struct Directive {
    /// In lower case: the usual name, then older ones.
    pub names: &'static [&'static str],
    /// Empty for a directive that changes nothing.
    pub summary: &'static str,
    when: When,
    meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum When {
    AtStart,
    Live,
}

enum Meaning {
    Field {
        get: fn(&Config) -> String,
        set: fn(&mut Config, &str) -> Result<(), ValueError>,
    },
    /// It tunes a mechanism that Levee does not have. Its value is only remembered.
    None {
        default: &'static str,
        kind: Kind,
    },
    /// It turns on something that Levee cannot do, so the one value accepted is the one that is true.
    Fixed {
        only: &'static str,
        reason: &'static str,
    },
}

macro_rules! directives {
    ($(#[doc = $summary:literal] $when:ident $($name:literal)+ => $($field:ident).+ as $format:expr;)*) => {
        &[$(Directive {
            names: &[$($name),+],
            summary: $summary,
            when: When::$when,
            meaning: Meaning::Field {
                get: |config| $format.show(&config.$($field).+),
                set: |config, text| $format.parse(text).map(|value| config.$($field).+ = value),
            },
        }),*]
    };
}

const COUNT: Integer = Integer(0, i64::MAX);
const SIZE: Bytes = Bytes(0, i64::MAX);
const LOG_LEVELS: OneOf<LogLevel> = OneOf(&[
    ("debug", LogLevel::Debug),
    ("verbose", LogLevel::Verbose),
    ("notice", LogLevel::Notice),
    ("warning", LogLevel::Warning),
    ("nothing", LogLevel::Nothing),
]);
const SYNC_POLICIES: OneOf<SyncPolicy> = OneOf(&[
    ("everysec", SyncPolicy::EverySecond),
    ("always", SyncPolicy::Always),
    ("no", SyncPolicy::Never),
]);

static EFFECTIVE: &[Directive] = directives! {
    /// The addresses to listen on; `*` is all of them, and a leading `-` marks one that may be missing.
    AtStart "bind" => bind as Words;
    /// The port to listen on; 0 for none, beside a port for TLS.
    AtStart "port" => port as Integer(0, u16::MAX as i64);
    /// The port to listen on with TLS; 0 for none.
    AtStart "tls-port" => tls.port as Integer(0, u16::MAX as i64);
    /// The node's certificate, and then any intermediate ones, as PEM. A renewed one is picked up.
    AtStart "tls-cert-file" => tls.settings.cert_file as Path;
    /// Its private key.
    AtStart "tls-key-file" => tls.settings.key_file as Path;
    /// The authorities that clients' and other members' certificates are checked against.
    AtStart "tls-ca-cert-file" => tls.settings.ca_file as Path;
    /// Whether a client must show a certificate: yes, no or optional.
    AtStart "tls-auth-clients" => tls.settings.client_certs as CLIENT_CERTS;
    /// "TLSv1.3" to refuse version 1.2.
    AtStart "tls-protocols" => tls.settings.refuses_tls12 as Protocols;
    /// Whether a member speaks TLS on all its ports, and to other members. A member's tls-port implies it.
    AtStart "tls-cluster" => tls.is_cluster_wide as YesOrNo;
    /// A Unix socket to listen on as well.
    AtStart "unixsocket" => process.socket as Path;
    /// Its permissions, in octal; 0 leaves them to the umask.
    AtStart "unixsocketperm" => process.socket_mode as FileMode;
    /// The port for metrics, health checks and the dashboard: a number, auto, or 0 for none. Only a member has one by default.
    AtStart "http-port" => http_port as PortOrAuto;
    /// The data folder.
    AtStart "dir" => dir as Path;
    /// Whether every write is logged, before it is acknowledged.
    Live "appendonly" => persistence.keeps_log as YesOrNo;
    /// When the log is forced to the disk: always before a reply, everysec, or no sooner than the system likes.
    Live "appendfsync" => persistence.sync as SYNC_POLICIES;
    /// By how many percent of its snapshot the log grows before it is rewritten; 0 for never.
    Live "auto-aof-rewrite-percentage" => persistence.rewrite_growth as Integer(0, i32::MAX.into());
    /// The size below which the log is not rewritten unless that is asked for.
    Live "auto-aof-rewrite-min-size" => persistence.rewrite_min_bytes as SIZE;
    /// Whether writes are refused while there are save rules and the last save has failed.
    Live "stop-writes-on-bgsave-error" => persistence.failed_save_stops_writes as YesOrNo;
    /// The file in the data folder that snapshots are saved to, and loaded from when there is no log.
    AtStart "dbfilename" => persistence.snapshot_name as FileName;
    /// The name of an append-only file from Redis, to load when Levee has no log of its own.
    AtStart "appendfilename" => persistence.redis_log_name as FileName;
    /// The folder, within the data folder, that such a file is in.
    AtStart "appenddirname" => persistence.redis_log_folder as FileName;
    /// How much of the log each copy of a shard keeps in memory, so that another can catch up without a full sync.
    Live "repl-backlog-size" => backlog_bytes as Bytes(1, i64::MAX);
    /// The fewest in-sync replicas with which a master takes writes.
    Live "min-replicas-to-write" "min-slaves-to-write" => min_replicas as Integer(0, i32::MAX.into());
    /// How many numbered databases there are.
    AtStart "databases" => databases as Integer(1, 1 << 16);
    /// Whether to go into the background once the data is loaded, unless systemd supervises the node.
    AtStart "daemonize" => process.is_daemon as YesOrNo;
    /// Whom to tell when the node is ready and when it stops: no, systemd, or auto for systemd if that started it.
    AtStart "supervised" => process.supervisor as SUPERVISORS;
    /// Whether to change the process's score for the kernel's OOM killer: no, relative or absolute.
    AtStart "oom-score-adj" => process.oom_adjustment as OOM_ADJUSTMENTS;
    /// Three numbers, of which the first is that change.
    AtStart "oom-score-adj-values" => process.oom_scores as OomScores;
    /// How Ctrl-C stops the node: default, or options of SHUTDOWN.
    AtStart "shutdown-on-sigint" => process.on_interrupt as ShutdownOptions;
    /// The same for SIGTERM.
    AtStart "shutdown-on-sigterm" => process.on_terminate as ShutdownOptions;
    /// A file that holds the process id while the node runs.
    AtStart "pidfile" => pid_file as Path;
    /// A file to append the log to, in place of standard error.
    AtStart "logfile" => log_file as Path;
    /// How much is logged: debug, verbose, notice, warning or nothing.
    Live "loglevel" => log_level as LOG_LEVELS;
    /// How the log is written: text, or json for an object on each line.
    AtStart "log-format" => monitoring.log_format as OneOf(&[("text", LogFormat::Text), ("json", LogFormat::Json), ("legacy", LogFormat::Text)]);
    /// The microseconds from which a command goes into the slow log; -1 for never.
    Live "slowlog-log-slower-than" "commandlog-execution-slower-than" => monitoring.slow_micros as Integer(-1, i64::MAX);
    /// How many commands the slow log keeps.
    Live "slowlog-max-len" "commandlog-slow-execution-max-len" => monitoring.slowlog_len as COUNT;
    /// The milliseconds from which LATENCY records an event; 0 for never.
    Live "latency-monitor-threshold" => monitoring.spike_threshold as Millis;
    /// Whether each command has a histogram of its times.
    Live "latency-tracking" => monitoring.keeps_histograms as YesOrNo;
    /// The percentiles of those that INFO latencystats shows.
    Live "latency-tracking-info-percentiles" => monitoring.percentiles as Percentiles;
    /// Whether a user without a password is for this machine alone.
    Live "protected-mode" => protected_mode as YesOrNo;
    /// The default user's password, or `sha256:` and its hash in hex.
    Live "requirepass" => access.password as Password;
    /// A file of users, which ACL LOAD reads and ACL SAVE writes.
    AtStart "aclfile" => access.file as Path;
    /// The most refusals that ACL LOG keeps.
    Live "acllog-max-len" => access.log_len as Integer(0, 10_000);
    /// The channels that a new user may use: allchannels or resetchannels.
    Live "acl-pubsub-default" => access.channels as CHANNEL_DEFAULTS;
    /// The most clients at one time.
    Live "maxclients" => maxclients as Integer(1, u32::MAX.into());
    /// The bytes of all clients' buffers, or a percentage of maxmemory, past which the largest are closed; 0 for no limit. By default an eighth of the machine's or cgroup's memory.
    Live "maxmemory-clients" => client_limits.memory as BytesOrPercent;
    /// The longest request or transaction, and the most that waits in a client's input.
    Live "client-query-buffer-limit" => client_limits.query_bytes as Bytes(1 << 20, i64::MAX);
    /// The bytes of keys and values past which keys are evicted or writes refused; 0 for no limit. By default 75% of the machine's or cgroup's memory.
    Live "maxmemory" => memory.limit as SIZE;
    /// What is evicted at that limit: noeviction, volatile-ttl, or allkeys- or volatile- with auto, lru, lfu or random.
    Live "maxmemory-policy" => memory.policy as POLICIES;
    /// How many keys are looked at for each that is evicted.
    Live "maxmemory-samples" => memory.samples as Integer(1, 64);
    /// How slowly the counter of the lfu policies rises.
    Live "lfu-log-factor" => memory.lfu_log_factor as Integer(0, i32::MAX.into());
    /// The idle minutes in which that counter falls by one; 0 for never.
    Live "lfu-decay-time" => memory.lfu_decay_minutes as Integer(0, 1440);
    /// The most loads that CACHE.GET has outstanding; 0 for the highest limit.
    Live "cache-max-fills" => max_fills as Integer(0, MAX_FILLS as i64);
    /// `PREFIX PERCENT`, any number of times: up to how much of its time to live a key with that prefix loses, at random.
    Live "ttl-jitter" => ttl_jitter as JitterRules;
    /// The seconds after which an idle client is closed; 0 for never.
    Live "timeout" => idle_timeout as Seconds(i32::MAX.into());
    /// The seconds of silence after which TCP checks that a client is still there; 0 for never.
    Live "tcp-keepalive" => tcp_keepalive as Seconds(i16::MAX.into());
    /// How many new connections may wait to be accepted.
    AtStart "tcp-backlog" => tcp_backlog as Integer(0, i32::MAX.into());
    /// The longest string, and the longest argument of a request.
    Live "proto-max-bulk-len" => limits.string_bytes as Bytes(1 << 20, MAX_BULK_LEN as i64);
    /// The milliseconds that a script runs before other clients are answered with BUSY.
    Live "busy-reply-threshold" "lua-time-limit" => busy_reply_threshold as Millis;
    /// The most memory for Lua's values: once for all scripts, and once for all functions.
    Live "script-memory-limit" => script_memory_limit as Bytes(1 << 20, lua::MAX_MEMORY as i64);
    /// The keyspace events to publish: K for a channel per key, E per event, and classes such as A for all.
    Live "notify-keyspace-events" => notify_keyspace_events as EventLetters;
    /// The most keys tracked for clients' caches, past which some are invalidated early; 0 for no limit.
    Live "tracking-table-max-keys" => tracking_table_max_keys as COUNT;
    /// The most fields in a packed hash.
    Live "hash-max-listpack-entries" "hash-max-ziplist-entries" => limits.hash.entries as COUNT;
    /// The longest field or value in a packed hash.
    Live "hash-max-listpack-value" "hash-max-ziplist-value" => limits.hash.value as SIZE;
    /// The most members in a packed set of integers.
    Live "set-max-intset-entries" => limits.set_integers as COUNT;
    /// The most members in any other packed set.
    Live "set-max-listpack-entries" => limits.set.entries as COUNT;
    /// The longest member in a packed set.
    Live "set-max-listpack-value" => limits.set.value as COUNT;
    /// The most members in a packed sorted set.
    Live "zset-max-listpack-entries" "zset-max-ziplist-entries" => limits.sorted_set.entries as COUNT;
    /// The longest member in a packed sorted set.
    Live "zset-max-listpack-value" "zset-max-ziplist-value" => limits.sorted_set.value as SIZE;
    /// The most elements in a chunk of a list or, from -1 to -5, a size of 4 to 64 KB.
    Live "list-max-listpack-size" "list-max-ziplist-size" => limits.list_chunk as Integer(i32::MIN.into(), i32::MAX.into());
    /// The most entries in a block of a stream; 0 for no limit.
    Live "stream-node-max-entries" => limits.stream_block_entries as COUNT;
    /// The most bytes in a block of a stream; 0 for no limit.
    Live "stream-node-max-bytes" => limits.stream_block_bytes as SIZE;
    /// The most bytes in a sparse HyperLogLog.
    Live "hll-sparse-max-bytes" => limits.sparse_hyperloglog_bytes as SIZE;
};

/// Those whose value is not simply a field.
static COMPUTED: &[Directive] = &[
    Directive {
        names: &["cluster-enabled"],
        summary: " Whether the node is a member of a cluster, which only --cluster or --join can make it.",
        when: When::AtStart,
        meaning: Meaning::Field {
            get: |config| YesOrNo.show(&config.cluster_enabled),
            set: |config, text| match YesOrNo.parse(text)? && !config.cluster_enabled {
                true => Err(ValueError::Refused(
                    "Levee's clusters form in another way; start the node with --cluster FILE or --join HOST:PORT",
                )),
                false => Ok(()),
            },
        },
    },
    Directive {
        names: &["save"],
        summary: " `SECONDS CHANGES`, once or more: when to save a snapshot. By default never, unless appendonly is no.",
        when: When::Live,
        meaning: Meaning::Field {
            get: |config| SaveRules.show(&config.persistence.save_rules().into()),
            set: |config, text| SaveRules.parse(text).map(|rules| config.persistence.save = Some(rules)),
        },
    },
    Directive {
        names: &["client-output-buffer-limit"],
        summary: " `normal|pubsub HARD SOFT SECONDS`: the unsent bytes at which a client is closed, at once or in time.",
        when: When::Live,
        meaning: Meaning::Field {
            get: |config| config.client_limits.output.to_string(),
            set: |config, text| {
                let limits = &mut config.client_limits.output;
                change_output_limits(*limits, text).map(|new| *limits = new)
            },
        },
    },
];

const fn fixed(names: &'static [&'static str], only: &'static str, reason: &'static str) -> Directive {
    Directive { names, summary: "", when: When::Live, meaning: Meaning::Fixed { only, reason } }
}

impl Directive {
    const fn at_start(self) -> Self {
        Self { when: When::AtStart, ..self }
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        [EFFECTIVE, COMPUTED, foreign::NO_MEANING_HERE, foreign::FIXED].into_iter().flatten()
    }

    pub fn find(name: &[u8]) -> Option<&'static Self> {
        Self::all()
            .find(|directive| directive.names.iter().any(|own| name.eq_ignore_ascii_case(own.as_bytes())))
    }

    /// Why a line of Redis's that is no setting cannot be followed, and what to do instead.
    pub fn refusal(name: &str) -> Option<&'static str> {
        foreign::REFUSED.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|&(_, reason)| reason)
    }

    pub fn name(&self) -> &'static str {
        self.names[0]
    }

    /// Whether it can change while the node runs.
    pub fn is_live(&self) -> bool {
        self.when == When::Live
    }

    /// Whether its value may be several words, which are then joined by spaces.
    pub fn takes_list(&self) -> bool {
        matches!(self.name(), "bind" | "replicaof" | "save" | "ttl-jitter" | "client-output-buffer-limit")
            || matches!(self.name(), "oom-score-adj-values" | "shutdown-on-sigint" | "shutdown-on-sigterm")
            || self.name() == "latency-tracking-info-percentiles"
            || matches!(self.meaning, Meaning::None { kind: Kind::Text, .. })
    }

    pub fn get(&self, config: &Config) -> String {
        match self.meaning {
            Meaning::Field { get, .. } => get(config),
            Meaning::None { default, .. } => {
                config.meaningless.get(self.name()).map_or(default, |set| set).into()
            }
            Meaning::Fixed { only, .. } => only.into(),
        }
    }

    pub fn set(&self, config: &mut Config, text: &str) -> Result<(), ValueError> {
        match self.meaning {
            Meaning::Field { set, .. } => set(config, text)?,
            Meaning::None { kind, .. } => _ = config.meaningless.insert(self.name(), kind.check(text)?),
            Meaning::Fixed { only, .. }
                if text.eq_ignore_ascii_case(only) || foreign::is_as_good(self, text) => {}
            Meaning::Fixed { only, reason } => return Err(ValueError::Unsupported { only, reason }),
        }
        Ok(())
    }
}
