commands! {
    SortedSet(SortedSetCommand) in SortedSet;

    /// Takes the lowest or highest members of the first of several sorted sets, waiting for one to exist.
    BZMPop = "bzmpop", -5, [WRITE BLOCKING], [counted(2) => RW ACCESS DELETE];
    /// Takes the highest member of the first of several sorted sets, waiting for one to exist.
    BZPopMax = "bzpopmax", -3, [WRITE BLOCKING FAST], [range(1, -2, 1) => RW ACCESS DELETE];
    /// Takes the lowest member of the first of several sorted sets, waiting for one to exist.
    BZPopMin = "bzpopmin", -3, [WRITE BLOCKING FAST], [range(1, -2, 1) => RW ACCESS DELETE];
    /// Adds members, or changes their scores.
    ZAdd = "zadd", -4, [WRITE DENYOOM FAST], [at(1) => RW UPDATE];
    /// Counts a sorted set's members.
    ZCard = "zcard", 2, [READONLY FAST], [at(1) => RO];
    /// Counts the members between two scores.
    ZCount = "zcount", 4, [READONLY FAST], [at(1) => RO ACCESS];
    /// Lists the members of the first sorted set that no other has.
    ZDiff = "zdiff", -3, [READONLY], [counted(1) => RO ACCESS];
    /// Stores the members of the first sorted set that no other has.
    ZDiffStore = "zdiffstore", -4, [WRITE DENYOOM], [at(1) => OW UPDATE, counted(2) => RO ACCESS];
    /// Adds to a member's score.
    ZIncrBy = "zincrby", 4, [WRITE DENYOOM FAST], [at(1) => RW ACCESS UPDATE];
    /// Lists the members that all the sorted sets have.
    ZInter = "zinter", -3, [READONLY], [counted(1) => RO ACCESS];
    /// Counts the members that all the sorted sets have.
    ZInterCard = "zintercard", -3, [READONLY], [counted(1) => RO ACCESS];
    /// Stores the members that all the sorted sets have.
    ZInterStore = "zinterstore", -4, [WRITE DENYOOM], [at(1) => OW UPDATE, counted(2) => RO ACCESS];
    /// Counts the members between two names, where all scores are equal.
    ZLexCount = "zlexcount", 4, [READONLY FAST], [at(1) => RO ACCESS];
    /// Takes the lowest or highest members of the first of several sorted sets that exists.
    ZMPop = "zmpop", -4, [WRITE], [counted(1) => RW ACCESS DELETE];
    /// Tells the scores of several members.
    ZMScore = "zmscore", -3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Takes the members with the highest scores.
    ZPopMax = "zpopmax", -2, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Takes the members with the lowest scores.
    ZPopMin = "zpopmin", -2, [WRITE FAST], [at(1) => RW ACCESS DELETE];
    /// Picks members at random.
    ZRandMember = "zrandmember", -2, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Lists the members between two ranks, scores or names.
    ZRange = "zrange", -4, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members between two names, where all scores are equal.
    ZRangeByLex = "zrangebylex", -4, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members between two scores.
    ZRangeByScore = "zrangebyscore", -4, [READONLY], [at(1) => RO ACCESS];
    /// Stores the members between two ranks, scores or names.
    ZRangeStore = "zrangestore", -5, [WRITE DENYOOM], [at(1) => OW UPDATE, at(2) => RO ACCESS];
    /// Tells a member's rank, counted from the lowest score.
    ZRank = "zrank", -3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Removes members.
    ZRem = "zrem", -3, [WRITE FAST], [at(1) => RW DELETE];
    /// Removes the members between two names, where all scores are equal.
    ZRemRangeByLex = "zremrangebylex", 4, [WRITE], [at(1) => RW DELETE];
    /// Removes the members between two ranks.
    ZRemRangeByRank = "zremrangebyrank", 4, [WRITE], [at(1) => RW DELETE];
    /// Removes the members between two scores.
    ZRemRangeByScore = "zremrangebyscore", 4, [WRITE], [at(1) => RW DELETE];
    /// Lists the members between two ranks, highest first.
    ZRevRange = "zrevrange", -4, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members between two names, last first, where all scores are equal.
    ZRevRangeByLex = "zrevrangebylex", -4, [READONLY], [at(1) => RO ACCESS];
    /// Lists the members between two scores, highest first.
    ZRevRangeByScore = "zrevrangebyscore", -4, [READONLY], [at(1) => RO ACCESS];
    /// Tells a member's rank, counted from the highest score.
    ZRevRank = "zrevrank", -3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Lists members and scores a page at a time.
    ZScan = "zscan", -3, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Tells a member's score.
    ZScore = "zscore", 3, [READONLY FAST], [at(1) => RO ACCESS];
    /// Lists the members that any of the sorted sets has.
    ZUnion = "zunion", -3, [READONLY], [counted(1) => RO ACCESS];
    /// Stores the members that any of the sorted sets has.
    ZUnionStore = "zunionstore", -4, [WRITE DENYOOM], [at(1) => OW UPDATE, counted(2) => RO ACCESS];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SortedSetError {
    #[error("ERR XX and NX options at the same time are not compatible")]
    NewAndExisting,
    #[error("ERR GT, LT, and/or NX options at the same time are not compatible")]
    Comparisons,
    #[error("ERR INCR option supports a single increment-element pair")]
    SeveralIncrements,
    #[error("ERR resulting score is not a number (NaN)")]
    NotANumber,
    #[error("ERR min or max is not a float")]
    ScoreBound,
    #[error("ERR min or max not valid string range item")]
    MemberBound,
    #[error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")]
    LimitByRank,
    #[error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")]
    ScoresByMember,
    #[error("ERR at least 1 input key is needed for '{0}' command")]
    NoInput(&'static str),
    #[error("ERR weight value is not a float")]
    Weight,
    #[error("ERR LIMIT can't be negative")]
    NegativeLimit,
    #[error("ERR {0} should be greater than 0")]
    NotPositive(&'static str),
    #[error("ERR value is out of range")]
    TooMany,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValues,
}
