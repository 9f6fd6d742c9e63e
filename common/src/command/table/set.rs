commands! {
    Set(SetCommand) in Set;

    /// Adds members to a set.
    SAdd = "sadd", -3, [WRITE DENYOOM FAST], [at(1) => RW INSERT];
    /// Counts a set's members.
    SCard = "scard", 2, [READONLY FAST], [at(1) => RO];
    /// Lists the members of a set that are in none of the others.
    SDiff = "sdiff", -2, [READONLY UNORDERED], [all_from(1) => RO ACCESS];
    /// Stores the members of a set that are in none of the others.
    SDiffStore = "sdiffstore", -3, [WRITE DENYOOM], [at(1) => OW UPDATE, all_from(2) => RO ACCESS];
    /// Lists the members that are in all of the sets.
    SInter = "sinter", -2, [READONLY UNORDERED], [all_from(1) => RO ACCESS];
    /// Counts the members that are in all of the sets.
    SInterCard = "sintercard", -3, [READONLY], [counted(1) => RO ACCESS];
    /// Stores the members that are in all of the sets.
    SInterStore = "sinterstore", -3, [WRITE DENYOOM], [at(1) => OW UPDATE, all_from(2) => RO ACCESS];
    /// Tells whether a set has a member.
    SIsMember = "sismember", 3, [READONLY FAST], [at(1) => RO];
    /// Lists a set's members.
    SMembers = "smembers", 2, [READONLY UNORDERED], [at(1) => RO ACCESS];
    /// Tells for each of several members whether a set has it.
    SMIsMember = "smismember", -3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Moves a member from one set to another.
    SMove = "smove", 4, [WRITE FAST], [at(1) => RW ACCESS DELETE, at(2) => RW INSERT];
    /// Takes random members out of a set.
    SPop = "spop", -2, [WRITE FAST NONDETERMINISTIC], [at(1) => RW ACCESS DELETE];
    /// Picks members of a set at random.
    SRandMember = "srandmember", -2, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Removes members from a set.
    SRem = "srem", -3, [WRITE FAST], [at(1) => RW DELETE];
    /// Lists a set's members, a few at a time.
    SScan = "sscan", -3, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Lists the members that are in any of the sets.
    SUnion = "sunion", -2, [READONLY UNORDERED], [all_from(1) => RO ACCESS];
    /// Stores the members that are in any of the sets.
    SUnionStore = "sunionstore", -3, [WRITE DENYOOM], [at(1) => OW UPDATE, all_from(2) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR numkeys should be greater than 0")]
    KeyCount,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR LIMIT can't be negative")]
    Limit,
    #[error("ERR value is out of range, the reply would exceed 512 MB or maxmemory-clients")]
    TooManyPicks,
}
