commands! {
    Table(TableCommand) in Server;

    /// Describes every command.
    Command = "command", -1, [LOADING STALE CONNECTION UNORDERED];
    /// Counts the commands.
    Count = "command|count", 2, [LOADING STALE CONNECTION];
    /// Summarises commands.
    Docs = "command|docs", -2, [LOADING STALE CONNECTION UNORDERED];
    /// Picks the keys out of a request.
    GetKeys = "command|getkeys", -3, [LOADING STALE CONNECTION];
    /// Picks the keys out of a request, with what it does to each.
    GetKeysAndFlags = "command|getkeysandflags", -3, [LOADING STALE CONNECTION];
    /// Lists these subcommands.
    Help = "command|help", 2, [LOADING STALE CONNECTION];
    /// Gives commands' arity, flags and key positions.
    Info = "command|info", -2, [LOADING STALE CONNECTION UNORDERED];
    /// Lists the names of commands.
    List = "command|list", -2, [LOADING STALE CONNECTION UNORDERED];
}
