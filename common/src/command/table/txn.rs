commands! {
    Txn(TxnCommand) in Transactions;

    /// The steps of a transaction across shards, which routers and nodes send.
    Txn = "txn", -2, [];
    /// Drops a prepared part.
    Abort = "txn|abort", 4, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Runs a prepared part.
    Commit = "txn|commit", -4, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Runs the last part, and so commits the transaction.
    Decide = "txn|decide", -6, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Drops a decision that every part has followed.
    Forget = "txn|forget", -4, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Lists the subcommands.
    Help = "txn|help", 2, [LOADING STALE];
    /// Lists the prepared parts and the decisions that this node has.
    List = "txn|list", 2, [ADMIN NOSCRIPT STALE NONDETERMINISTIC];
    /// Checks a part, logs it, and holds its slots.
    Prepare = "txn|prepare", -6, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Says whether a transaction has committed, and aborts it for good if it has not.
    Query = "txn|query", -4, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
    /// Stands for a step in the log.
    Record = "txn|record", -3, [INTERNAL WRITE NOSCRIPT NO_MULTI DANGEROUS];
}
