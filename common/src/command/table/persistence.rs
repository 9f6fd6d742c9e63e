commands! {
    Persistence(PersistenceCommand) in Server;

    /// Rewrites the log as a snapshot, in the background.
    BgRewriteAof = "bgrewriteaof", 1, [ADMIN NOSCRIPT NO_ASYNC_LOADING];
    /// Saves a snapshot in the background.
    BgSave = "bgsave", -1, [ADMIN NOSCRIPT NO_ASYNC_LOADING];
    /// Tells when a snapshot was last saved.
    LastSave = "lastsave", 1, [LOADING STALE FAST NONDETERMINISTIC];
    /// Sets options for SYNC.
    ReplConf = "replconf", -1, [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY];
    /// Saves a snapshot, and answers when it is on the disk.
    Save = "save", 1, [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI];
    /// Puts the data on the disk, and stops the server.
    Shutdown = "shutdown", -1, [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY];
    /// Sends a snapshot, and closes the connection.
    Sync = "sync", 1, [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PersistenceError {
    #[error("ERR Background save already in progress")]
    SaveInProgress,
    #[error("ERR Background append only file rewriting already in progress")]
    RewriteInProgress,
    #[error("ERR there is no append only file to rewrite; set appendonly yes to start one")]
    NoLog,
    #[error("ERR the snapshot was not saved: {0}")]
    SaveFailed(Box<str>),
    #[error("ERR too many snapshots are being sent; try again later")]
    TooManyDownloads,
    #[error("ERR Unrecognized REPLCONF option: {0}")]
    ReplConfOption(crate::command::Excerpt),
    #[error("ERR Errors trying to SHUTDOWN. Check logs.")]
    ShutdownFailed,
    #[error("ERR No shutdown in progress.")]
    NoShutdown,
    #[error("MISCONF Errors writing to the AOF file: {0}")]
    LogFailing(Box<str>),
    #[error(
        "MISCONF Snapshots cannot be saved, so writes are refused; mend the disk, or set stop-writes-on-bgsave-error no"
    )]
    SavesFailing,
    #[error("IOERR the write ran but could not be logged, so a restart may undo it: {0}")]
    Unlogged(Box<str>),
}
