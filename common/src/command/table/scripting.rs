use crate::command::Excerpt;

commands! {
    Scripting(ScriptingCommand) in Scripting;

    /// Runs a Lua script.
    Eval = "eval", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE], [counted(2) => RW ACCESS UPDATE];
    /// Runs a Lua script that only reads.
    EvalRo = "eval_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS], [counted(2) => RO ACCESS];
    /// Runs the cached script that has this SHA-1 digest.
    EvalSha = "evalsha", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE], [counted(2) => RW ACCESS UPDATE];
    /// Runs a cached script that only reads.
    EvalShaRo = "evalsha_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS], [counted(2) => RO ACCESS];
    /// Calls a function of a loaded library.
    FCall = "fcall", -3, [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_REPLICATE], [counted(2) => RW ACCESS UPDATE];
    /// Calls a function that only reads.
    FCallRo = "fcall_ro", -3, [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS], [counted(2) => RO ACCESS];

    /// Manages libraries of Lua functions.
    Function = "function", -2, [];
    /// Removes a library and its functions.
    FunctionDelete = "function|delete", 3, [WRITE NOSCRIPT ALL_SHARDS ALL_SUCCEEDED];
    /// Serialises every library, for `FUNCTION RESTORE`.
    FunctionDump = "function|dump", 2, [NOSCRIPT];
    /// Removes every library.
    FunctionFlush = "function|flush", -2, [WRITE NOSCRIPT ALL_SHARDS ALL_SUCCEEDED];
    /// Lists the subcommands.
    FunctionHelp = "function|help", 2, [LOADING STALE];
    /// Stops the running function, unless it has written.
    FunctionKill = "function|kill", 2, [NOSCRIPT ALLOW_BUSY ALL_SHARDS ONE_SUCCEEDED];
    /// Describes the libraries and their functions.
    FunctionList = "function|list", -2, [NOSCRIPT UNORDERED];
    /// Adds a library, or replaces one.
    FunctionLoad = "function|load", -3, [WRITE DENYOOM NOSCRIPT ALL_SHARDS ALL_SUCCEEDED];
    /// Loads the libraries that `FUNCTION DUMP` returned.
    FunctionRestore = "function|restore", -3, [WRITE DENYOOM NOSCRIPT ALL_SHARDS ALL_SUCCEEDED];
    /// Describes the running function, and counts the loaded ones.
    FunctionStats = "function|stats", 2, [NOSCRIPT ALLOW_BUSY NONDETERMINISTIC ALL_SHARDS SPECIAL_RESPONSE];

    /// Manages the cache of Lua scripts.
    Script = "script", -2, [];
    /// Caches a script as EVAL does, without running it, and perhaps in place of the one with a digest.
    ScriptCache = "script|cache", -3, [INTERNAL NOSCRIPT STALE ALL_SHARDS ALL_SUCCEEDED];
    /// Says which of these digests are cached.
    ScriptExists = "script|exists", -3, [NOSCRIPT ALL_SHARDS AGG_LOGICAL_AND];
    /// Empties the cache.
    ScriptFlush = "script|flush", -2, [NOSCRIPT ALL_NODES ALL_SUCCEEDED];
    /// Lists the subcommands.
    ScriptHelp = "script|help", 2, [LOADING STALE];
    /// Stops the running script, unless it has written.
    ScriptKill = "script|kill", 2, [NOSCRIPT ALLOW_BUSY ALL_SHARDS ONE_SUCCEEDED];
    /// Caches a script for good without running it, and returns its digest.
    ScriptLoad = "script|load", 3, [NOSCRIPT STALE ALL_NODES ALL_SUCCEEDED];
    /// Returns the source of a cached script.
    ScriptShow = "script|show", 3, [NOSCRIPT STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptingError {
    /// What a script raised or returned, with its own code.
    #[error("{0}")]
    Raised(Excerpt),
    #[error("ERR Number of keys can't be negative")]
    NegativeKeys,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooManyKeys,
    #[error("ERR Bad number of keys provided")]
    KeyCount,
    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoScript,
    #[error("ERR Error compiling script (new function): {0}")]
    ScriptSyntax(Excerpt),
    #[error("ERR Invalid script shebang")]
    Shebang,
    #[error("ERR Invalid engine in script shebang")]
    ShebangWords,
    #[error("ERR Unexpected engine in script shebang: {0}")]
    ShebangEngine(Excerpt),
    #[error("ERR Unknown lua shebang option: {0}")]
    ShebangOption(Excerpt),
    #[error("ERR Unexpected flag in script shebang: {0}")]
    ShebangFlag(Excerpt),
    #[error("ERR Can not execute a script with write flag using *_ro command.")]
    MayWrite,
    #[error("ERR Can not run script on cluster, 'no-cluster' flag is set.")]
    NoCluster,
    #[error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")]
    ScriptFlushMode,

    #[error("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.")]
    BusyWithScript,
    #[error("BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE.")]
    BusyWithFunction,
    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,
    #[error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait \
         the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command."
    )]
    Unkillable,

    #[error("ERR Please specify at least one argument for this redis lib call")]
    CallEmpty,
    #[error("ERR Lua redis lib command arguments must be strings or integers")]
    CallArgument,
    #[error("ERR The command called from script is larger than 1 GB")]
    CallTooLarge,
    #[error("ERR Unknown Redis command called from script")]
    CallUnknown,
    #[error("ERR Wrong number of args calling Redis command from script")]
    CallArity,
    #[error("ERR This Redis command is not allowed from script")]
    CallForbidden,
    #[error("ERR Write commands are not allowed from read-only scripts.")]
    CallWrites,
    #[error("ERR Command '{0}' in script attempted to access keys that don't hash to the same slot")]
    CallAcrossSlots(&'static str),
    #[error("ERR Script attempted to access keys that do not hash to the same slot")]
    CallOtherSlot,
    #[error("ERR Script attempted to access a non local key in a cluster node")]
    CallElsewhere,
    #[error("ERR Script attempted to access an undeclared key that a transaction or a migration is holding")]
    CallHeld,
    #[error("ERR Script attempted to execute a command while the cluster is down")]
    CallClusterDown,

    #[error("ERR Function not found")]
    NoFunction,
    #[error("ERR Library not found")]
    NoLibrary,
    #[error("ERR Missing library metadata")]
    NoMetadata,
    #[error("ERR Invalid library metadata")]
    Metadata,
    #[error("ERR Invalid metadata value given: {0}")]
    MetadataValue(Excerpt),
    #[error("ERR Invalid metadata value, name argument was given multiple times")]
    SecondName,
    #[error("ERR Library name was not given")]
    NoName,
    #[error(
        "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one \
         character long"
    )]
    Name,
    #[error("ERR Engine '{0}' not found")]
    NoEngine(Excerpt),
    #[error("ERR Library '{0}' already exists")]
    LibraryExists(Excerpt),
    #[error("ERR Library {0} already exists")]
    LibraryRestored(Excerpt),
    #[error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")]
    RestorePolicy,
    #[error("ERR given type is not a function")]
    NotLibraries,
    #[error("ERR Function {0} already exists")]
    FunctionExists(Excerpt),
    #[error("ERR No functions registered")]
    EmptyLibrary,
    #[error("ERR Error compiling function: {0}")]
    LibrarySyntax(Excerpt),
    #[error("ERR Error registering functions: {0}")]
    Registration(Excerpt),
    #[error("ERR Unknown option given: {0}")]
    LoadOption(Excerpt),
    #[error("ERR Unknown argument {0}")]
    ListArgument(Excerpt),
    #[error("ERR library name argument was not given")]
    ListPattern,
    #[error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")]
    FunctionFlushMode,
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try FUNCTION HELP.")]
    FunctionArity(Excerpt),
}
