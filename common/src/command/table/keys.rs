use crate::command::Excerpt;

commands! {
    Keys(KeysCommand) in Generic;

    /// Copies a key.
    Copy = "copy", -3, [WRITE DENYOOM], [at(1) => RO ACCESS, at(2) => OW UPDATE];
    /// Deletes keys.
    Del = "del", -2, [WRITE MULTI_SHARD AGG_SUM], [all_from(1) => RM DELETE];
    /// Serialises a key's value, for `RESTORE`.
    Dump = "dump", 2, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Counts how many of the keys exist.
    Exists = "exists", -2, [READONLY FAST MULTI_SHARD AGG_SUM], [all_from(1) => RO];
    /// Makes a key expire after some seconds.
    Expire = "expire", -3, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes a key expire at a Unix time in seconds.
    ExpireAt = "expireat", -3, [WRITE FAST], [at(1) => RW UPDATE];
    /// Tells the Unix time in seconds at which a key expires.
    ExpireTime = "expiretime", 2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Lists all keys that match a pattern.
    Keys = "keys", 2, [READONLY DANGEROUS ALL_SHARDS UNORDERED];
    /// Moves a key to another database.
    Move = "move", 3, [WRITE FAST], [at(1) => RW ACCESS UPDATE];
    /// Inspects how a key is stored and used.
    Object = "object", -2, [];
    /// Names the Redis encoding that matches how a value is stored.
    ObjectEncoding = "object|encoding", 3, [READONLY NONDETERMINISTIC], [at(2) => RO];
    /// Tells how often a key is used, under an LFU or auto eviction policy.
    ObjectFreq = "object|freq", 3, [READONLY NONDETERMINISTIC], [at(2) => RO];
    /// Lists these subcommands.
    ObjectHelp = "object|help", 2, [LOADING STALE];
    /// Tells the seconds since a key was last used.
    ObjectIdleTime = "object|idletime", 3, [READONLY NONDETERMINISTIC], [at(2) => RO];
    /// Counts the references to a value.
    ObjectRefCount = "object|refcount", 3, [READONLY NONDETERMINISTIC], [at(2) => RO];
    /// Stops a key from expiring.
    Persist = "persist", 2, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes a key expire after some milliseconds.
    PExpire = "pexpire", -3, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes a key expire at a Unix time in milliseconds.
    PExpireAt = "pexpireat", -3, [WRITE FAST], [at(1) => RW UPDATE];
    /// Tells the Unix time in milliseconds at which a key expires.
    PExpireTime = "pexpiretime", 2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Tells the milliseconds that a key has left.
    PTtl = "pttl", 2, [READONLY FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Picks a key at random.
    RandomKey = "randomkey", 1, [READONLY ALL_SHARDS SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Renames a key, replacing any key of the new name.
    Rename = "rename", 3, [WRITE], [at(1) => RW ACCESS DELETE, at(2) => OW UPDATE];
    /// Renames a key if the new name is free.
    RenameNx = "renamenx", 3, [WRITE FAST], [at(1) => RW ACCESS DELETE, at(2) => OW INSERT];
    /// Makes a key from what `DUMP` returned.
    Restore = "restore", -4, [WRITE DENYOOM DANGEROUS], [at(1) => OW UPDATE];
    /// Lists keys, a few at a time.
    Scan = "scan", -2, [READONLY SPECIAL_REQUEST SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Sorts a list, set or sorted set, and returns or stores the result.
    Sort = "sort", -2, [WRITE DENYOOM DANGEROUS],
        [at(1) => RO ACCESS, patterns() => RO ACCESS, sort_target() => OW UPDATE];
    /// Sorts a list, set or sorted set, and returns the result.
    SortRo = "sort_ro", -2, [READONLY DANGEROUS], [at(1) => RO ACCESS, patterns() => RO ACCESS];
    /// Marks keys as used, and counts those that exist.
    Touch = "touch", -2, [READONLY FAST MULTI_SHARD AGG_SUM], [all_from(1) => RO];
    /// Tells the seconds that a key has left.
    Ttl = "ttl", 2, [READONLY FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Names the type of a key's value.
    Type = "type", 2, [READONLY FAST], [at(1) => RO];
    /// Deletes keys.
    Unlink = "unlink", -2, [WRITE FAST MULTI_SHARD AGG_SUM], [all_from(1) => RM DELETE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeysError {
    #[error("ERR Unsupported option {0}")]
    ExpireOption(Excerpt),
    #[error("ERR NX and XX, GT or LT options at the same time are not compatible")]
    NxWithOtherCondition,
    #[error("ERR GT and LT options at the same time are not compatible")]
    GtWithLt,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValuesOutsideHashScan,
    #[error("ERR source and destination objects are the same")]
    SameKey,
    #[error("ERR MOVE is not allowed in cluster mode")]
    MoveInCluster,
    #[error("ERR Copying to another database is not allowed in cluster mode")]
    CopyAcrossDatabasesInCluster,
    #[error(
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that when \
         switching between policies at runtime LRU and LFU data will take some time to adjust."
    )]
    FrequencyNotTracked,
    #[error(
        "ERR An LFU maxmemory policy is selected, idle time not tracked. Please note that when switching \
         between policies at runtime LRU and LFU data will take some time to adjust."
    )]
    IdleTimeNotTracked,
    #[error("BUSYKEY Target key name already exists.")]
    Busy,
    #[error("ERR Invalid TTL value, must be >= 0")]
    NegativeTtl,
    #[error("ERR Invalid IDLETIME value, must be >= 0")]
    IdleTime,
    #[error("ERR Invalid FREQ value, must be >= 0 and <= 255")]
    Frequency,
    #[error("ERR DUMP payload version or checksum are wrong")]
    PayloadSeal,
    #[error("ERR Bad data format")]
    PayloadData,
    #[error("ERR Bad data format: Levee does not support {0}")]
    PayloadType(Excerpt),
    #[error("ERR One or more scores can't be converted into double")]
    SortWeight,
    #[error(
        "ERR {0} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
    )]
    SortPatternAcrossSlots(&'static str),
    #[error("ERR the values that SORT would GET exceed 512 MB or maxmemory-clients")]
    SortTooLarge,
}
