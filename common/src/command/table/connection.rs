use crate::command::Excerpt;

commands! {
    Connection(ConnectionCommand) in Connection;

    /// Signs in as a user.
    Auth = "auth", -2, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY];
    /// Returns its argument.
    Echo = "echo", 2, [LOADING STALE FAST];
    /// Chooses the protocol, and describes the server.
    Hello = "hello", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY];
    /// Returns PONG, or its argument.
    Ping = "ping", -1, [FAST ALL_SHARDS ALL_SUCCEEDED];
    /// Closes the connection.
    Quit = "quit", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY];
    /// Puts the connection back as it was when it opened.
    Reset = "reset", 1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY];
    /// Switches to a numbered database.
    Select = "select", 2, [LOADING STALE FAST];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConnectionError {
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error(
        "DENIED protected-mode is on and this user has no password, so only connections from this machine may use it; from there, set one with CONFIG SET requirepass or ACL SETUSER"
    )]
    Protected,
    #[error("ERR Protocol version is not an integer or out of range")]
    ProtocolNotInteger,
    #[error("NOPROTO unsupported protocol version")]
    UnsupportedProtocol,
    #[error("ERR Syntax error in HELLO option '{0}'")]
    HelloOption(Excerpt),
    #[error("WRONGPASS invalid username-password pair or user is disabled.")]
    WrongPassword,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. \
         Are you sure your configuration is correct?"
    )]
    NoPasswordSet,
}
