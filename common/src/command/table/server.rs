use crate::command::Excerpt;

commands! {
    Server(ServerCommand) in Server;

    /// Reads and changes settings.
    Config = "config", -2, [];
    /// Reads the settings that match some patterns.
    ConfigGet = "config|get", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Lists these subcommands.
    ConfigHelp = "config|help", 2, [LOADING STALE];
    /// Starts the counters of INFO again.
    ConfigResetStat = "config|resetstat", 2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Writes the settings to the file that the server was started with.
    ConfigRewrite = "config|rewrite", 2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Changes settings, all or none.
    ConfigSet = "config|set", -4, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Counts the keys in the database.
    DbSize = "dbsize", 1, [READONLY FAST KEYSPACE ALL_SHARDS AGG_SUM];
    /// Deletes every key in every database.
    FlushAll = "flushall", -1, [WRITE KEYSPACE DANGEROUS ALL_SHARDS ALL_SUCCEEDED];
    /// Deletes every key in the database.
    FlushDb = "flushdb", -1, [WRITE KEYSPACE DANGEROUS ALL_SHARDS ALL_SUCCEEDED];
    /// Reports on the server.
    Info = "info", -1, [LOADING STALE DANGEROUS ALL_SHARDS SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Inspects the use of memory.
    Memory = "memory", -2, [];
    /// Lists the keys that take the most memory.
    MemoryBigKeys = "memory|bigkeys", -2, [DANGEROUS ALL_SHARDS NONDETERMINISTIC];
    /// Says whether memory is being wasted, and why.
    MemoryDoctor = "memory|doctor", 2, [ALL_SHARDS SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Lists these subcommands.
    MemoryHelp = "memory|help", 2, [LOADING STALE];
    /// Lists the keys that have had the most requests lately.
    MemoryHotKeys = "memory|hotkeys", -2, [DANGEROUS ALL_SHARDS NONDETERMINISTIC];
    /// Describes the heap that holds keys and values.
    MemoryMallocStats = "memory|malloc-stats", 2, [ALL_SHARDS SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Frees deleted values now, rather than in the background.
    MemoryPurge = "memory|purge", 2, [ALL_SHARDS ALL_SUCCEEDED];
    /// Breaks down the memory in use.
    MemoryStats = "memory|stats", 2, [ALL_SHARDS SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Measures a key and its value.
    MemoryUsage = "memory|usage", -3, [READONLY], [at(2) => RO];
    /// Tells the node's part in replication.
    Role = "role", 1, [NOSCRIPT LOADING STALE FAST];
    /// Exchanges the contents of two databases.
    SwapDb = "swapdb", 3, [WRITE FAST KEYSPACE DANGEROUS];
    /// Tells the server's time.
    Time = "time", 1, [LOADING STALE FAST NONDETERMINISTIC];
    /// Waits until some replicas have this connection's writes.
    Wait = "wait", 3, [BLOCKING CONNECTION ALL_SHARDS AGG_MIN];
    /// Waits until some copies have this connection's writes on disk.
    WaitAof = "waitaof", 4, [BLOCKING CONNECTION ALL_SHARDS AGG_MIN];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ServerError {
    #[error("ERR {0} cannot be used with replica instances")]
    WaitOnReplica(&'static str),
    #[error("ERR invalid {0} DB index")]
    SwapIndex(&'static str),
    #[error("ERR SWAPDB is not allowed in cluster mode")]
    SwapInCluster,
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{0}'")]
    UnknownSetting(Excerpt),
    #[error("ERR CONFIG SET failed (possibly related to argument '{}') - {}", .0.name, .0.reason)]
    RefusedSetting(Box<RefusedSetting>),
    #[error("ERR The server is running without a config file")]
    NoConfigFile,
    #[error("ERR Rewriting config file: {0}")]
    NotRewritten(Box<str>),
    #[error("ERR too many changes of settings are under way; try again later")]
    TooManySettingChanges,
    #[error("ERR the cluster may not have stored the settings: {0}")]
    SettingsInDoubt(Box<str>),
    #[error("NOREPLICAS Not enough good replicas to write.")]
    NoReplicas,
    #[error("ERR at most {0} commands can be described at once")]
    TooManyNames(usize),
    #[error("ERR Invalid command specified")]
    GetKeysCommand,
    #[error("ERR The command has no key arguments")]
    GetKeysKeyless,
    #[error("ERR Invalid number of arguments specified for command")]
    GetKeysArity,
    #[error("ERR Invalid arguments specified for command")]
    GetKeysArguments,
    #[error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")]
    NoAppendOnlyFile,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedSetting {
    pub name: Excerpt,
    pub reason: String,
}
