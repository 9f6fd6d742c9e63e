use crate::command::Excerpt;

commands! {
    Monitoring(MonitoringCommand) in Server;

    /// Shows what has been slow.
    Latency = "latency", -2, [];
    /// Describes the spikes, and what to do about them.
    LatencyDoctor = "latency|doctor", 2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Draws an event's spikes.
    LatencyGraph = "latency|graph", 3, [ADMIN NOSCRIPT LOADING STALE ALL_NODES SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Lists these subcommands.
    LatencyHelp = "latency|help", 2, [LOADING STALE];
    /// Counts the calls of some commands by how long they took.
    LatencyHistogram = "latency|histogram", -2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Lists an event's spikes.
    LatencyHistory = "latency|history", 3, [ADMIN NOSCRIPT LOADING STALE ALL_NODES SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Lists each event's latest and worst spike.
    LatencyLatest = "latency|latest", 2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES SPECIAL_RESPONSE NONDETERMINISTIC];
    /// Forgets the spikes of some events, or of all.
    LatencyReset = "latency|reset", -2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES AGG_SUM];
    /// Shows each command as it runs.
    Monitor = "monitor", 1, [ADMIN NOSCRIPT LOADING STALE];
    /// Shows the commands that were slow.
    SlowLog = "slowlog", -2, [];
    /// Lists the latest slow commands: 10, so many, or with -1 all.
    SlowLogGet = "slowlog|get", -2, [ADMIN LOADING STALE ALL_NODES NONDETERMINISTIC];
    /// Lists these subcommands.
    SlowLogHelp = "slowlog|help", 2, [LOADING STALE];
    /// Counts the slow commands that are kept.
    SlowLogLen = "slowlog|len", 2, [ADMIN LOADING STALE ALL_NODES AGG_SUM NONDETERMINISTIC];
    /// Forgets the slow commands.
    SlowLogReset = "slowlog|reset", 2, [ADMIN LOADING STALE ALL_NODES ALL_SUCCEEDED];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MonitoringError {
    #[error("ERR count should be greater than or equal to -1")]
    SlowLogCount,
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try SLOWLOG HELP.")]
    SlowLogGet(Excerpt),
    #[error("ERR No samples available for event '{0}'")]
    NoSamples(Excerpt),
    #[error("ERR MONITOR isn't allowed for DENY BLOCKING client")]
    MonitorInside,
}
