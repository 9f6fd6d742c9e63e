commands! {
    Client(ClientCommand) in Connection;

    /// Inspects and controls connections.
    Client = "client", -2, [];
    /// Lists the subcommands.
    Help = "client|help", 2, [LOADING STALE];
    /// Holds back all commands, or only writes, for a time.
    Pause = "client|pause", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Turns this connection's replies on or off, or skips the next one.
    Reply = "client|reply", 3, [NOSCRIPT LOADING STALE];
    /// Ends another connection's blocking command.
    Unblock = "client|unblock", -3, [ADMIN NOSCRIPT LOADING STALE];
    /// Ends a pause.
    Unpause = "client|unpause", 2, [ADMIN NOSCRIPT LOADING STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error("ERR CLIENT PAUSE mode must be WRITE or ALL")]
    PauseMode,
    #[error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")]
    UnblockReason,
    #[error("UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    Unblocked,
}
