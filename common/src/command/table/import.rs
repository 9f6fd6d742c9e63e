use crate::command::Excerpt;

commands! {
    Import(ImportCommand) in Server;

    /// Takes the data of `levee import` and `levee restore`.
    Import = "import", -2, [];
    /// Runs an import's next batch of writes with nothing expired, unless it has run.
    Apply = "import|apply", 5, [INTERNAL WRITE ADMIN NOSCRIPT NO_MULTI];
    /// Ends an import.
    End = "import|end", 3, [INTERNAL WRITE ADMIN NOSCRIPT];
    /// Keeps the fencing tokens of locks above one that another cluster has given.
    Fence = "import|fence", 3, [INTERNAL WRITE ADMIN NOSCRIPT];
    /// Gives a stream the counters and groups of a `DUMP` payload, which a big stream's arrive in.
    Groups = "import|groups", 4, [WRITE DENYOOM ADMIN NOSCRIPT], [at(2) => RW UPDATE];
    /// Lists these subcommands.
    Help = "import|help", 2, [LOADING STALE];
    /// Notes how far an import has got. Until it ends, expired keys are hidden but kept.
    Mark = "import|mark", 4, [INTERNAL WRITE ADMIN NOSCRIPT];
    /// Runs a batch of reads with nothing expired.
    Peek = "import|peek", 3, [INTERNAL READONLY ADMIN NOSCRIPT NO_MULTI];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    #[error("ERR this import has ended, or was silent for too long")]
    Unknown,
    #[error("ERR the batch before this one has not run, or a failover has lost it")]
    Gap,
    #[error("ERR too many imports are under way")]
    TooMany,
    #[error("ERR a batch is whole commands in RESP")]
    Malformed,
    #[error("ERR a batch may not hold '{0}'")]
    Forbidden(&'static str),
    #[error("ERR the import has failed at {0}")]
    Failed(Excerpt),
    #[error("ERR the stream's entries go beyond the payload's counters")]
    Counters,
    #[error("OOM the import has filled maxmemory, so keys would be lost; raise that, or add shards")]
    Full,
}
