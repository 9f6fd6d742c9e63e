commands! {
    Relay(RelayCommand) in Connection;

    /// Serves a router.
    Relay = "relay", -2, [];
    /// Has the requests that follow checked as a user's, whose rights in some version of the topology may be given.
    As = "relay|as", -2, [INTERNAL ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY NO_MULTI];
    /// Has the next command on the whole keyspace refused, unless this node's slots have a certain digest.
    Covers = "relay|covers", 3, [INTERNAL ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY];
    /// Adds a router's refusal to the ACL log.
    Denied = "relay|denied", 7, [INTERNAL ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY];
    /// Lists the subcommands.
    Help = "relay|help", 2, [LOADING STALE];
    /// Ends a wait whose connection was lost, and tells whether it is certain to have taken nothing in the last seconds.
    Reclaim = "relay|reclaim", 5, [INTERNAL READONLY ADMIN NOSCRIPT], [at(2) => RO];
    /// Gives the node's CALLS, SPIKES or latest SLOW commands, in a form that a router can add up.
    Report = "relay|report", -3, [INTERNAL ADMIN NOSCRIPT LOADING STALE];
    /// Makes this connection a router's, which may name itself, and returns its id. It acts for the default user.
    Start = "relay|start", -3, [INTERNAL ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY NO_MULTI];
    /// Tells the version of the topology that this node has its users from.
    Users = "relay|users", 2, [INTERNAL ADMIN NOSCRIPT LOADING STALE];
    /// Records in the log that a wait has taken something.
    Woken = "relay|woken", 3, [INTERNAL ADMIN NOSCRIPT LOADING STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RelayError {
    #[error("ERR this node speaks version {0} of the router's protocol; run the same release on both")]
    Version(i64),
}
