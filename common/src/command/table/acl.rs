use crate::command::Excerpt;

commands! {
    Acl(AclCommand) in Server;

    /// Inspects and changes users.
    Acl = "acl", -2, [];
    /// Lists the categories, or the commands in one.
    Cat = "acl|cat", -2, [NOSCRIPT LOADING STALE];
    /// Deletes users, and closes their connections.
    DelUser = "acl|deluser", -3, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Tells whether a user may run a command, without running it.
    DryRun = "acl|dryrun", -4, [ADMIN NOSCRIPT LOADING STALE];
    /// Makes a random password.
    GenPass = "acl|genpass", -2, [NOSCRIPT LOADING STALE];
    /// Describes a user.
    GetUser = "acl|getuser", 3, [ADMIN NOSCRIPT LOADING STALE];
    /// Lists these subcommands.
    Help = "acl|help", 2, [LOADING STALE];
    /// Gives each user's rules, as an ACL file has them.
    List = "acl|list", 2, [ADMIN NOSCRIPT LOADING STALE];
    /// Replaces the users with those in the ACL file.
    Load = "acl|load", 2, [ADMIN NOSCRIPT LOADING STALE];
    /// Lists the latest refusals, or with RESET forgets them.
    Log = "acl|log", -2, [ADMIN NOSCRIPT LOADING STALE];
    /// Writes the users to the ACL file.
    Save = "acl|save", 2, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Makes a user, or changes one, by rules.
    SetUser = "acl|setuser", -3, [ADMIN NOSCRIPT LOADING STALE ALL_NODES ALL_SUCCEEDED];
    /// Lists the names of the users.
    Users = "acl|users", 2, [ADMIN NOSCRIPT LOADING STALE];
    /// Tells this connection's user.
    WhoAmI = "acl|whoami", 2, [NOSCRIPT LOADING STALE];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AclError {
    #[error("NOAUTH Authentication required.")]
    Anonymous,
    #[error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> \
         <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
    )]
    AnonymousHello,
    #[error("NOPERM {0}")]
    Denied(Box<str>),
    #[error("ERR ACL failure in script: {0}")]
    DeniedInScript(Box<str>),
    #[error(
        "NOPERM ACLs rules changed between the moment the transaction was accumulated and the execution time. This \
         command is no longer allowed for the following reason: no permission to {0}"
    )]
    DeniedAtExec(&'static str),
    #[error("ERR {0} option of SORT denied due to insufficient ACL permissions.")]
    SortPattern(&'static str),
    #[error("NOPERM '{0}' is only for the cluster's own processes, which log in with its secret")]
    Internal(&'static str),
    #[error("ERR {0}")]
    Refused(Box<str>),
    #[error("ERR unknown subcommand or wrong number of arguments for '{0}'. Try ACL HELP.")]
    ExtraArguments(Excerpt),
    #[error("ERR Unknown category '{0}'")]
    UnknownCategory(Excerpt),
    #[error("ERR User '{0}' not found")]
    UnknownUser(Excerpt),
    #[error("ERR Command '{0}' not found")]
    UnknownCommand(Excerpt),
    #[error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to {0}"
    )]
    PasswordBits(i64),
    #[error("ERR the system gave no random numbers")]
    NoRandomness,
    #[error(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
         SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in order \
         to store users in the Redis configuration."
    )]
    NoFile,
    #[error("ERR a cluster has no ACL file: Raft keeps its users, and each change is saved as it is made")]
    NoFileInCluster,
    #[error(
        "ERR {0}. WARNING: ACL errors detected, no change to the previously active ACL rules was performed"
    )]
    NotLoaded(Box<str>),
    #[error("ERR There was an error trying to save the ACLs: {0}")]
    NotSaved(Box<str>),
    #[error(
        "ERR in a cluster, users are changed by a command of its own: not in a transaction, nor with other settings"
    )]
    NotAlone,
    #[error("TRYAGAIN too many changes to the users are under way")]
    TooManyChanges,
    #[error("NOQUORUM the users were not changed, as most of the cluster's voters do not answer")]
    NoQuorum,
    #[error(
        "UNCERTAIN the users may or may not have been changed, as Raft lost its quorum; ACL LIST will tell"
    )]
    Uncertain,
}
