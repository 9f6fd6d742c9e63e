use crate::command::Excerpt;

commands! {
    Stream(StreamCommand) in Stream;

    /// Takes entries off a group's pending list.
    Ack = "xack", -4, [WRITE FAST], [at(1) => RW UPDATE];
    /// Takes entries off a group's pending list, and deletes them.
    AckDel = "xackdel", -6, [WRITE FAST], [at(1) => RW UPDATE DELETE];
    /// Appends an entry, and may trim the stream.
    Add = "xadd", -5, [WRITE DENYOOM FAST NONDETERMINISTIC], [at(1) => RW UPDATE];
    /// Looks for entries that have been pending for long, and gives them to a consumer.
    AutoClaim = "xautoclaim", -6, [WRITE FAST NONDETERMINISTIC], [at(1) => RW DELETE];
    /// Gives pending entries to a consumer.
    Claim = "xclaim", -6, [WRITE FAST NONDETERMINISTIC], [at(1) => RW UPDATE];
    /// Deletes entries.
    Del = "xdel", -3, [WRITE FAST], [at(1) => RW DELETE];
    /// Deletes entries, with a choice of what happens to those that groups still need.
    DelEx = "xdelex", -5, [WRITE FAST], [at(1) => RW DELETE];
    /// Manages consumer groups.
    Group = "xgroup", -2, [];
    /// Makes a group that reads on from an id.
    GroupCreate = "xgroup|create", -5, [WRITE DENYOOM], [at(2) => RW INSERT];
    /// Adds a consumer to a group.
    GroupCreateConsumer = "xgroup|createconsumer", 5, [WRITE DENYOOM], [at(2) => RW INSERT];
    /// Removes a consumer, and what is pending for it.
    GroupDelConsumer = "xgroup|delconsumer", 5, [WRITE], [at(2) => RW DELETE];
    /// Removes a group.
    GroupDestroy = "xgroup|destroy", 4, [WRITE], [at(2) => RW DELETE];
    /// Lists the subcommands.
    GroupHelp = "xgroup|help", 2, [LOADING STALE];
    /// Moves the id that a group reads on from.
    GroupSetId = "xgroup|setid", -5, [WRITE], [at(2) => RW UPDATE];
    /// Describes streams and their groups.
    Info = "xinfo", -2, [];
    /// Describes a group's consumers.
    InfoConsumers = "xinfo|consumers", 4, [READONLY NONDETERMINISTIC], [at(2) => RO ACCESS];
    /// Describes a stream's groups.
    InfoGroups = "xinfo|groups", 3, [READONLY], [at(2) => RO ACCESS];
    /// Lists the subcommands.
    InfoHelp = "xinfo|help", 2, [LOADING STALE];
    /// Describes a stream, in brief or in full.
    InfoStream = "xinfo|stream", -3, [READONLY], [at(2) => RO ACCESS];
    /// Counts a stream's entries.
    Len = "xlen", 2, [READONLY FAST], [at(1) => RO];
    /// Reports what a group has delivered that nobody has acknowledged.
    Pending = "xpending", -3, [READONLY NONDETERMINISTIC], [at(1) => RO ACCESS];
    /// Reads the entries between two ids, oldest first.
    Range = "xrange", -4, [READONLY], [at(1) => RO ACCESS];
    /// Reads what follows an id in each of several streams, and may wait for it.
    Read = "xread", -4, [READONLY BLOCKING], [half_after("STREAMS", 1) => RO ACCESS];
    /// Reads new or pending entries as one of a group's consumers, and may wait for them.
    ReadGroup = "xreadgroup", -7, [WRITE BLOCKING], [half_after("STREAMS", 4) => RO ACCESS];
    /// Reads the entries between two ids, newest first.
    RevRange = "xrevrange", -4, [READONLY], [at(1) => RO ACCESS];
    /// Sets a stream's last id and its counters.
    SetId = "xsetid", -3, [WRITE DENYOOM FAST], [at(1) => RW UPDATE];
    /// Removes a stream's oldest entries.
    Trim = "xtrim", -4, [WRITE NONDETERMINISTIC], [at(1) => RW DELETE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("ERR Invalid stream ID specified as stream command argument")]
    Id,
    #[error("ERR invalid {0} ID for the interval")]
    Interval(&'static str),
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try XGROUP HELP.")]
    GroupSyntax(Excerpt),
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try XINFO HELP.")]
    InfoSyntax(Excerpt),

    #[error("ERR The ID specified in XADD must be greater than 0-0")]
    ZeroId,
    #[error("ERR The ID specified in XADD is equal or smaller than the target stream top item")]
    StaleId,
    #[error("ERR The stream has exhausted the last possible ID, unable to add more items")]
    Exhausted,
    #[error("ERR Elements are too large to be stored")]
    TooLarge,

    #[error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")]
    TwoGoals,
    #[error("ERR The {0} argument must be >= 0.")]
    NegativeOption(&'static str),
    #[error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")]
    LimitWithoutGoal,
    #[error("ERR syntax error, LIMIT cannot be used without the special ~ option")]
    LimitOnExactTrim,
    #[error("ERR syntax error, XTRIM must be called with a trimming strategy")]
    NoGoal,

    #[error("ERR Number of IDs must be a positive integer")]
    IdCount,
    #[error("ERR The `numids` parameter must match the number of arguments")]
    IdCountMismatch,
    #[error("ERR IDS option is required")]
    NoIds,

    #[error("ERR entries_added must be positive")]
    NegativeEntriesAdded,
    #[error("ERR The ID specified in XSETID is smaller than {0}")]
    LastIdBelow(&'static str),
    #[error("ERR The entries_added specified in XSETID is smaller than the target stream length")]
    EntriesAddedBelowLength,

    #[error(
        "ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be specified."
    )]
    UnbalancedRead,
    #[error(
        "ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be specified."
    )]
    UnbalancedGroupRead,
    #[error("ERR The {0} option is only supported by XREADGROUP. You called XREAD instead.")]
    GroupOption(&'static str),
    #[error("ERR Missing GROUP option for XREADGROUP")]
    MissingGroup,
    #[error(
        "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this \
         consumer by specifying a proper ID, or use the > ID to get new messages. The {0} ID would just return \
         an empty result set."
    )]
    MeaninglessInGroup(char),
    #[error(
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option."
    )]
    UndeliveredWithoutGroup,

    #[error("NOGROUP No such key '{}' or consumer group '{}'", .0.key, .0.group)]
    NoKeyOrGroup(Box<GroupOfKey>),
    #[error("NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option", .0.key, .0.group)]
    NoGroupToRead(Box<GroupOfKey>),
    #[error("NOGROUP No such consumer group '{}' for key name '{}'", .0.group, .0.key)]
    NoGroup(Box<GroupOfKey>),
    #[error("BUSYGROUP Consumer Group name already exists")]
    GroupExists,
    #[error(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the \
         MKSTREAM option to create an empty stream automatically."
    )]
    NoStream,
    #[error("ERR value for ENTRIESREAD must be positive or -1")]
    NegativeEntriesRead,

    #[error("ERR Invalid {0} argument for XCLAIM")]
    ClaimArgument(&'static str),
    #[error("ERR Unrecognized XCLAIM option '{0}'")]
    ClaimOption(Excerpt),
    #[error("ERR Invalid min-idle-time argument for XAUTOCLAIM")]
    AutoClaimIdle,
    #[error("ERR COUNT must be > 0")]
    AutoClaimCount,
}

/// A key and a group, as an error quotes them. Boxed, so that every command's result stays small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupOfKey {
    key: Excerpt,
    group: Excerpt,
}

impl GroupOfKey {
    pub fn new(key: &[u8], group: &[u8]) -> Box<Self> {
        Box::new(Self { key: Excerpt::whole(key), group: Excerpt::whole(group) })
    }
}
