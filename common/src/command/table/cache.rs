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
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CacheError {
    #[error("ERR invalid token: pass the one that CACHE.GET gave")]
    Token,
    #[error("ERR a cached value needs a lifetime: give EX or PX")]
    NoLifetime,
    #[error("ERR the value is too long to be cached")]
    TooLong,
}
