commands! {
    Transaction(TransactionCommand) in Transactions;

    /// Drops the queued commands.
    Discard = "discard", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY];
    /// Runs the queued commands as one.
    Exec = "exec", 1, [NOSCRIPT LOADING STALE SKIP_SLOWLOG];
    /// Starts queuing commands.
    Multi = "multi", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY];
    /// Forgets the watched keys.
    Unwatch = "unwatch", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY];
    /// Makes the next transaction run only if these keys have not changed.
    Watch = "watch", -2, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY], [all_from(1) => RO];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TransactionError {
    #[error("ERR MULTI calls can not be nested")]
    Nested,
    #[error("ERR {0} without MULTI")]
    NotStarted(&'static str),
    #[error("ERR WATCH inside MULTI is not allowed")]
    WatchInside,
    #[error("ERR Command not allowed inside a transaction")]
    NotAllowedInside,
    #[error("ERR the transaction is larger than client-query-buffer-limit or 1 GB")]
    TooLarge,
    #[error("ERR malformed {0} in a step of a transaction")]
    Malformed(&'static str),
    #[error("ERR the transaction's stamp is more than a day ahead of this node's clock")]
    StampAhead,
    #[error("ERR TXN RECORD is only for the log")]
    RecordOutsideLog,
    #[error("EXECABORT Transaction discarded because of previous errors.")]
    EarlierError,
    #[error("EXECABORT Transaction discarded because of: {}", .0.to_string().trim_start_matches("ERR "))]
    Refused(Box<crate::command::CommandError>),
}
