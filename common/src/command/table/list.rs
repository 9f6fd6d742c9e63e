commands! {
    List(ListCommand) in List;

    /// Moves an element from one list to another, waiting for one if need be.
    BLMove = "blmove", 6, [WRITE DENYOOM BLOCKING], [at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    /// Takes elements from the first list that has any, waiting for one if need be.
    BLMPop = "blmpop", -5, [WRITE BLOCKING], [counted(2) => RW ACCESS DELETE];
    /// Takes the first element of the first list that has any, waiting for one if need be.
    BLPop = "blpop", -3, [WRITE BLOCKING], [range(1, -2, 1) => RW ACCESS DELETE];
    /// Takes the last element of the first list that has any, waiting for one if need be.
    BRPop = "brpop", -3, [WRITE BLOCKING], [range(1, -2, 1) => RW ACCESS DELETE];
    /// Moves a list's last element to the front of another, waiting for one if need be.
    BRPopLPush = "brpoplpush", 4, [WRITE DENYOOM BLOCKING], [at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    /// Reads the element at an index.
    LIndex = "lindex", 3, [READONLY], [at(1) => RO ACCESS];
    /// Adds an element beside another.
    LInsert = "linsert", 5, [WRITE DENYOOM], [at(1) => RW INSERT];
    /// Counts a list's elements.
    LLen = "llen", 2, [READONLY FAST], [at(1) => RO];
    /// Moves an element from an end of one list to an end of another.
    LMove = "lmove", 5, [WRITE DENYOOM], [at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    /// Takes elements from the first list that has any.
    LMPop = "lmpop", -4, [WRITE], [counted(1) => RW ACCESS DELETE];
    /// Takes elements from the front of a list.
    LPop = "lpop", -2, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Finds the indexes at which an element occurs.
    LPos = "lpos", -3, [READONLY], [at(1) => RO ACCESS];
    /// Adds elements to the front of a list.
    LPush = "lpush", -3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Adds elements to the front of a list, if it exists.
    LPushX = "lpushx", -3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Reads the elements between two indexes.
    LRange = "lrange", 4, [READONLY], [at(1) => RO ACCESS];
    /// Removes occurrences of an element.
    LRem = "lrem", 4, [WRITE], [at(1) => RW DELETE];
    /// Replaces the element at an index.
    LSet = "lset", 4, [WRITE DENYOOM], [at(1) => RW UPDATE];
    /// Keeps only the elements between two indexes.
    LTrim = "ltrim", 4, [WRITE], [at(1) => RW DELETE];
    /// Takes elements from the back of a list.
    RPop = "rpop", -2, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Moves a list's last element to the front of another.
    RPopLPush = "rpoplpush", 3, [WRITE DENYOOM], [at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    /// Adds elements to the back of a list.
    RPush = "rpush", -3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Adds elements to the back of a list, if it exists.
    RPushX = "rpushx", -3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("ERR index out of range")]
    Index,
    #[error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative \
         to start from the end of the list"
    )]
    ZeroRank,
    #[error("ERR {0} can't be negative")]
    Negative(&'static str),
    #[error("ERR {0} should be greater than 0")]
    NotPositive(&'static str),
}
