commands! {
    Connection(ConnectionCommand) in Connection;

    /// Returns its argument.
    Echo = "echo", 2, [LOADING STALE FAST];
    /// Returns PONG, or its argument.
    Ping = "ping", -1, [FAST ALL_SHARDS ALL_SUCCEEDED];
    /// Closes the connection.
    Quit = "quit", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY];
    /// Switches to a numbered database.
    Select = "select", 2, [LOADING STALE FAST];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectionError {
    #[error("ERR max number of clients reached")]
    TooManyClients,
}
