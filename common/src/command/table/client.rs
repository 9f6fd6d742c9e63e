use crate::command::Excerpt;

commands! {
    Client(ClientCommand) in Connection;

    /// Inspects and controls connections.
    Client = "client", -2, [];
    /// Says whether the keys that the next command reads are to be tracked.
    Caching = "client|caching", 3, [NOSCRIPT LOADING STALE];
    /// Tells this connection's name.
    GetName = "client|getname", 2, [NOSCRIPT LOADING STALE];
    /// Tells which connection gets this one's invalidations.
    GetRedir = "client|getredir", 2, [NOSCRIPT LOADING STALE];
    /// Lists the subcommands.
    Help = "client|help", 2, [LOADING STALE];
    /// Tells this connection's number.
    Id = "client|id", 2, [NOSCRIPT LOADING STALE];
    /// Describes this connection.
    Info = "client|info", 2, [NOSCRIPT LOADING STALE NONDETERMINISTIC];
    /// Closes the connections that match some filters.
    Kill = "client|kill", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Describes connections, a line for each.
    List = "client|list", -2, [ADMIN NOSCRIPT LOADING STALE NONDETERMINISTIC];
    /// Keeps this connection from being closed to free memory.
    NoEvict = "client|no-evict", 3, [ADMIN NOSCRIPT LOADING STALE];
    /// Keeps this connection's commands from counting as use of their keys.
    NoTouch = "client|no-touch", 3, [NOSCRIPT LOADING STALE];
    /// Holds back all commands, or only writes, for a time.
    Pause = "client|pause", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Turns this connection's replies on or off, or skips the next one.
    Reply = "client|reply", 3, [NOSCRIPT LOADING STALE];
    /// Records the name or version of this connection's client library.
    SetInfo = "client|setinfo", 4, [NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Names this connection.
    SetName = "client|setname", 3, [NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Has the server say when keys that this connection may have cached change.
    Tracking = "client|tracking", -3, [NOSCRIPT LOADING STALE];
    /// Describes this connection's tracking.
    TrackingInfo = "client|trackinginfo", 2, [NOSCRIPT LOADING STALE];
    /// Ends another connection's blocking command.
    Unblock = "client|unblock", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Ends a pause.
    Unpause = "client|unpause", 2, [ADMIN NOSCRIPT LOADING STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try CLIENT HELP.")]
    ExtraArguments(Excerpt),
    #[error("ERR Client names cannot contain spaces, newlines or special characters.")]
    Name,
    #[error("ERR a client's name, and its library's name and version, may each have at most 1024 bytes")]
    LongLabel,
    #[error("ERR Unrecognized option '{0}'")]
    UnknownAttribute(Excerpt),
    #[error("ERR {0} cannot contain spaces, newlines or special characters.")]
    AttributeValue(Excerpt),
    #[error("ERR Invalid client ID")]
    InvalidId,
    #[error("ERR {0} should be greater than 0")]
    NotPositive(&'static str),
    #[error("ERR maxage is not an integer or out of range")]
    MaxAge,
    #[error("ERR Unknown client type '{0}'")]
    UnknownType(Excerpt),
    #[error("ERR No such user '{0}'")]
    NoSuchUser(Excerpt),
    #[error("ERR No such client")]
    NoSuchClient,
    #[error("ERR CLIENT PAUSE mode must be WRITE or ALL")]
    PauseMode,
    #[error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")]
    UnblockReason,
    #[error("UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    Unblocked,
}
