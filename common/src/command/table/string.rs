commands! {
    String(StringCommand) in String;

    /// Adds bytes to the end of a string.
    Append = "append", 3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Subtracts one from an integer.
    Decr = "decr", 2, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Subtracts a number from an integer.
    DecrBy = "decrby", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Deletes a key, optionally only if its string compares as asked.
    DelEx = "delex", -2, [WRITE FAST], [at(1) => RW DELETE VARIABLE_FLAGS];
    /// Deletes a string if it equals a value.
    DelIfEq = "delifeq", 3, [WRITE FAST], [at(1) => RM ACCESS DELETE];
    /// Reads a string.
    Get = "get", 2, [READONLY FAST], [at(1) => RO ACCESS];
    /// Reads a string and deletes it.
    GetDel = "getdel", 2, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Reads a string and changes when it expires.
    GetEx = "getex", -2, [WRITE FAST], [at(1) => RW ACCESS UPDATE];
    /// Reads part of a string.
    GetRange = "getrange", 4, [READONLY], [at(1) => RO ACCESS];
    /// Replaces a string and returns the old one.
    GetSet = "getset", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Adds one to an integer.
    Incr = "incr", 2, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Adds a number to an integer.
    IncrBy = "incrby", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Adds a number to a decimal.
    IncrByFloat = "incrbyfloat", 3, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Finds the longest subsequence that two strings share.
    Lcs = "lcs", -3, [READONLY], [range(1, 1, 1) => RO ACCESS];
    /// Reads several strings.
    MGet = "mget", -2, [READONLY FAST MULTI_SHARD], [all_from(1) => RO ACCESS];
    /// Stores several strings.
    MSet = "mset", -3, [WRITE DENYOOM MULTI_SHARD ALL_SUCCEEDED], [range(1, -1, 2) => OW UPDATE];
    /// Stores several strings, optionally on one condition or with one deadline.
    MSetEx = "msetex", -4, [WRITE DENYOOM], [counted_pairs(1) => OW UPDATE];
    /// Stores several strings if none of their keys exists.
    MSetNx = "msetnx", -3, [WRITE DENYOOM], [range(1, -1, 2) => OW INSERT];
    /// Stores a string that expires after some milliseconds.
    PSetEx = "psetex", 4, [WRITE DENYOOM], [at(1) => OW UPDATE];
    /// Stores a string, optionally on a condition or with a deadline.
    Set = "set", -3, [WRITE DENYOOM], [at(1) => RW ACCESS UPDATE VARIABLE_FLAGS];
    /// Stores a string that expires after some seconds.
    SetEx = "setex", 4, [WRITE DENYOOM], [at(1) => OW UPDATE];
    /// Stores a string if its key does not exist.
    SetNx = "setnx", 3, [WRITE DENYOOM FAST], [at(1) => OW INSERT];
    /// Overwrites part of a string.
    SetRange = "setrange", 4, [WRITE DENYOOM], [at(1) => RW UPDATE];
    /// Measures a string.
    StrLen = "strlen", 2, [READONLY FAST], [at(1) => RO];
    /// Reads part of a string.
    Substr = "substr", 4, [READONLY], [at(1) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StringError {
    #[error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")]
    TooLong,
    #[error("ERR invalid numkeys value")]
    PairCount,
    #[error("ERR wrong number of key-value pairs")]
    MissingPairs,
    #[error("ERR offset is out of range")]
    Offset,
    #[error("ERR decrement would overflow")]
    DecrementOverflow,
    #[error("ERR Key should be of string type if conditions are specified")]
    ConditionOnOtherType,
    #[error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")]
    UnknownCondition,
    #[error("ERR The specified keys must contain string values")]
    LcsOfOtherType,
    #[error("ERR If you want both the length and indexes, please just use IDX.")]
    LcsLenWithIdx,
    #[error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")]
    LcsTooLarge,
}
