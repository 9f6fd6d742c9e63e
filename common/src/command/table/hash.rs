use crate::command::Excerpt;

commands! {
    Hash(HashCommand) in Hash;

    /// Removes fields from a hash.
    HDel = "hdel", -3, [WRITE FAST], [at(1) => RW DELETE];
    /// Tells whether a hash has a field.
    HExists = "hexists", 3, [READONLY FAST], [at(1) => RO];
    /// Makes fields expire after some seconds.
    HExpire = "hexpire", -6, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes fields expire at a Unix time in seconds.
    HExpireAt = "hexpireat", -6, [WRITE FAST], [at(1) => RW UPDATE];
    /// Tells the Unix times in seconds at which fields expire.
    HExpireTime = "hexpiretime", -5, [READONLY FAST], [at(1) => RO ACCESS];
    /// Reads a field.
    HGet = "hget", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Lists a hash's fields with their values.
    HGetAll = "hgetall", 2, [READONLY UNORDERED], [at(1) => RO ACCESS];
    /// Reads fields and removes them.
    HGetDel = "hgetdel", -5, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Reads fields and changes when they expire.
    HGetEx = "hgetex", -5, [WRITE FAST], [at(1) => RW ACCESS UPDATE];
    /// Adds a number to an integer in a field.
    HIncrBy = "hincrby", 4, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Adds a number to a decimal in a field.
    HIncrByFloat = "hincrbyfloat", 4, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Lists the names of a hash's fields.
    HKeys = "hkeys", 2, [READONLY UNORDERED], [at(1) => RO ACCESS];
    /// Counts a hash's fields.
    HLen = "hlen", 2, [READONLY FAST], [at(1) => RO];
    /// Reads several fields.
    HMGet = "hmget", -3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Stores fields.
    HMSet = "hmset", -4, [WRITE DENYOOM FAST], [at(1) => RW UPDATE];
    /// Stops fields from expiring.
    HPersist = "hpersist", -5, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes fields expire after some milliseconds.
    HPExpire = "hpexpire", -6, [WRITE FAST], [at(1) => RW UPDATE];
    /// Makes fields expire at a Unix time in milliseconds.
    HPExpireAt = "hpexpireat", -6, [WRITE FAST], [at(1) => RW UPDATE];
    /// Tells the Unix times in milliseconds at which fields expire.
    HPExpireTime = "hpexpiretime", -5, [READONLY FAST], [at(1) => RO ACCESS];
    /// Tells the milliseconds that fields have left.
    HPTtl = "hpttl", -5, [READONLY FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Picks fields at random.
    HRandField = "hrandfield", -2, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Lists a hash's fields, a few at a time.
    HScan = "hscan", -3, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Stores fields, and counts the new ones.
    HSet = "hset", -4, [WRITE DENYOOM FAST], [at(1) => RW UPDATE];
    /// Stores fields, optionally on a condition or with a deadline.
    HSetEx = "hsetex", -6, [WRITE DENYOOM FAST], [at(1) => RW UPDATE];
    /// Stores a field if it does not exist.
    HSetNx = "hsetnx", 4, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Measures a field's value.
    HStrLen = "hstrlen", 3, [READONLY FAST], [at(1) => RO];
    /// Tells the seconds that fields have left.
    HTtl = "httl", -5, [READONLY FAST NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Lists the values of a hash's fields.
    HVals = "hvals", 2, [READONLY UNORDERED], [at(1) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HashError {
    #[error("ERR hash value is not an integer")]
    NotInteger,
    #[error("ERR hash value is not a float")]
    NotFloat,
    #[error("ERR value is NaN or Infinity")]
    InfiniteStep,
    #[error("ERR value is out of range")]
    PairCount,
    #[error("ERR invalid expire time, must be >= 0")]
    NegativeTime,
    #[error("ERR missing expire time")]
    MissingTime,
    #[error("ERR unknown argument: {0}")]
    UnknownArgument(Excerpt),
    #[error("ERR Multiple condition flags specified")]
    SeveralConditions,
    #[error("ERR Only one of FXX or FNX arguments can be specified")]
    SeveralFieldConditions,
    #[error("ERR Only one of EX, PX, EXAT, PXAT or {0} arguments can be specified")]
    SeveralExpiries(&'static str),

    // Faults in `FIELDS count field ...`, which different commands word differently.
    #[error("ERR Mandatory argument FIELDS is missing or not at the right position")]
    FieldsMisplaced,
    #[error("ERR missing FIELDS argument")]
    FieldsMissing,
    #[error("ERR FIELDS keyword specified multiple times")]
    FieldsRepeated,
    #[error("ERR FIELDS requires at least numfields and one field argument")]
    FieldsEmpty,
    #[error("ERR Number of fields must be a positive integer")]
    CountNotPositive,
    #[error("ERR Parameter `numFields` should be greater than 0")]
    CountNotAboveZero,
    #[error("ERR invalid number of fields")]
    CountInvalid,
    #[error("ERR The `numfields` parameter must match the number of arguments")]
    CountMismatch,
    #[error("ERR wrong number of arguments")]
    TooFewFields,
}
