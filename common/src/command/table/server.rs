commands! {
    Server(ServerCommand) in Server;

    /// Counts the keys in the database.
    DbSize = "dbsize", 1, [READONLY FAST KEYSPACE ALL_SHARDS AGG_SUM];
    /// Deletes every key in every database.
    FlushAll = "flushall", -1, [WRITE KEYSPACE DANGEROUS ALL_SHARDS ALL_SUCCEEDED];
    /// Deletes every key in the database.
    FlushDb = "flushdb", -1, [WRITE KEYSPACE DANGEROUS ALL_SHARDS ALL_SUCCEEDED];
    /// Exchanges the contents of two databases.
    SwapDb = "swapdb", 3, [WRITE FAST KEYSPACE DANGEROUS];
    /// Tells the server's time.
    Time = "time", 1, [LOADING STALE FAST NONDETERMINISTIC];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ServerError {
    #[error("ERR invalid {0} DB index")]
    SwapIndex(&'static str),
    #[error("ERR SWAPDB is not allowed in cluster mode")]
    SwapInCluster,
}
