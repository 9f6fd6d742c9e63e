commands! {
    Cache(CacheCommand) in Cache;

    /// Remembers that the database has no row for a key, if the token is still good.
    Absent = "cache.absent", -5, [WRITE DENYOOM FAST], [at(1) => OW UPDATE];
    /// Reads a cached value, and gives one caller at a time a token to load it with.
    Get = "cache.get", -2, [READONLY MASTER_ONLY BLOCKING FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Gives a token up without filling its key.
    Release = "cache.release", 3, [READONLY MASTER_ONLY FAST NONDETERMINISTIC], [at(1) => RO];
    /// Fills a key, if the token is still good.
    Set = "cache.set", -6, [WRITE DENYOOM], [at(1) => OW UPDATE];
    /// Voids the tokens of the keys with these prefixes, and ends their warm-ups.
    Void = "cache.void", -2, [READONLY MASTER_ONLY KEYSPACE ALL_SHARDS ALL_SUCCEEDED];
    /// Starts a warm-up, which remembers the keys with these prefixes that are written or deleted.
    WarmBegin = "warm.begin", -3, [READONLY MASTER_ONLY KEYSPACE ALL_SHARDS AGG_SUM NONDETERMINISTIC];
    /// Ends a warm-up.
    WarmEnd = "warm.end", 2, [READONLY MASTER_ONLY KEYSPACE ALL_SHARDS AGG_SUM NONDETERMINISTIC];
    /// Stores a hash, unless the key exists or has been written since the warm-up began.
    WarmHSet = "warm.hset", -6, [WRITE DENYOOM], [at(1) => RW INSERT];
    /// Stores a string, unless the key exists or has been written since the warm-up began.
    WarmSet = "warm.set", 5, [WRITE DENYOOM], [at(1) => RW INSERT];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CacheError {
    #[error("ERR invalid token: pass the one that CACHE.GET gave")]
    Token,
    #[error("ERR a cached value needs a lifetime: give EX or PX")]
    NoLifetime,
    #[error("ERR the value is too long to be cached")]
    TooLong,
    #[error("NOWARM this master has no such warm-up, and may have missed writes: begin another")]
    NoWarmUp,
    #[error("ERR the key has none of the warm-up's prefixes")]
    Unwatched,
    #[error("ERR give at most {0} prefixes, of at most {1} bytes each")]
    Prefixes(usize, usize),
}
