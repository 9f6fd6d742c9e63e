//! Why a command was refused. Clients match on these texts, so they follow Redis's.

use std::fmt;

use super::table::*;
use crate::clients::limits::Quota;
use crate::slot::Slot;

/// A refusal that changes nothing and leaves the connection open.
///
/// Errors that only one family of commands gives are listed beside that family's rows.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error("ERR unknown command {0}")]
    UnknownCommand(Excerpt),
    #[error("ERR unknown subcommand {0}")]
    UnknownSubcommand(Excerpt),
    #[error("ERR wrong number of arguments for '{0}' command")]
    Arity(&'static str),
    #[error("ERR syntax error")]
    Syntax,
    #[error("ERR value is not an integer or out of range")]
    NotInteger,
    #[error("ERR value is out of range, value must between {0} and {1}")]
    OutOfRange(i64, i64),
    #[error("ERR {0} must be an integer from {1} to {2}")]
    NotWithin(&'static str, i64, i64),
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR increment would produce NaN or Infinity")]
    NotFinite,
    #[error("ERR invalid expire time in '{0}' command")]
    ExpireTime(&'static str),
    #[error("ERR value is out of range, must be positive")]
    Negative,
    #[error("ERR timeout is not {0} or out of range")]
    TimeoutFormat(&'static str),
    #[error("ERR timeout is negative")]
    TimeoutNegative,
    #[error("ERR timeout is out of range")]
    TimeoutRange,
    #[error("ERR invalid cursor")]
    Cursor,
    #[error("ERR a pattern may have at most {0} bytes from its first '*' or '[' on")]
    CostlyPattern(usize),
    #[error("ERR the reply would exceed 1 GB or maxmemory-clients; read less at a time")]
    ReplyTooLarge,
    #[error("ERR the command has run, but its reply is left out, as the transaction's replies are too large")]
    ReplyDropped,
    #[error("ERR a client may {0}")]
    TooMany(Quota),
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("ERR DB index is out of range")]
    DatabaseIndex,
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("MOVED {0} {1}")]
    Moved(Slot, Box<str>),
    #[error("CLUSTERDOWN The cluster is down")]
    ClusterDown,
    #[error("TRYAGAIN A transaction or a migration is holding the keys, so nothing was applied")]
    TryAgain,
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("READONLY You can't write against a read only replica.")]
    ReadOnly,
    #[error("LOADING Redis is loading the dataset in memory")]
    Loading,

    #[error(transparent)]
    Acl(#[from] AclError),
    #[error(transparent)]
    Bitmap(#[from] BitmapError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Connection(#[from] ConnectionError),
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error(transparent)]
    Geo(#[from] GeoError),
    #[error(transparent)]
    Hash(#[from] HashError),
    #[error(transparent)]
    HyperLogLog(#[from] HyperLogLogError),
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(transparent)]
    Keys(#[from] KeysError),
    #[error(transparent)]
    List(#[from] ListError),
    #[error(transparent)]
    Lock(#[from] LockError),
    #[error(transparent)]
    Monitoring(#[from] MonitoringError),
    #[error(transparent)]
    Persistence(#[from] PersistenceError),
    #[error(transparent)]
    PubSub(#[from] PubSubError),
    #[error(transparent)]
    Relay(#[from] RelayError),
    #[error(transparent)]
    Scripting(#[from] ScriptingError),
    #[error(transparent)]
    Server(#[from] ServerError),
    #[error(transparent)]
    Set(#[from] SetError),
    #[error(transparent)]
    SortedSet(#[from] SortedSetError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    String(#[from] StringError),
    #[error(transparent)]
    Throttle(#[from] ThrottleError),
    #[error(transparent)]
    Transaction(#[from] TransactionError),
}

/// A client's bytes, shortened for quoting in an error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt(Box<str>);

impl Excerpt {
    const LIMIT: usize = 128;

    pub fn new(bytes: &[u8]) -> Self {
        Self::up_to(Self::LIMIT, bytes)
    }

    /// For the errors in which Redis quotes all of an argument.
    pub fn whole(bytes: &[u8]) -> Self {
        Self::up_to(bytes.len(), bytes)
    }

    fn up_to(limit: usize, bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(Self::kept(limit, bytes)).into())
    }

    fn kept(limit: usize, bytes: &[u8]) -> &[u8] {
        &bytes[..bytes.iter().take(limit).take_while(|&&byte| byte != 0).count()]
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl CommandError {
    #[cold]
    pub(super) fn unknown_command(name: &[u8], args: &[&[u8]]) -> Self {
        let (mut quoted, mut room) = (String::new(), Excerpt::LIMIT);
        for arg in args {
            if room == 0 {
                break;
            }
            let kept = Excerpt::kept(room, arg);
            quoted += &format!("'{}' ", String::from_utf8_lossy(kept));
            room = room.saturating_sub(kept.len() + "'' ".len());
        }
        let lead = if args.is_empty() { "" } else { ", with args beginning with: " };
        Self::UnknownCommand(Excerpt(format!("'{}'{lead}{quoted}", Excerpt::new(name)).into()))
    }

    #[cold]
    pub(super) fn unknown_subcommand(container: &str, name: &[u8]) -> Self {
        let text = format!("'{}'. Try {} HELP.", Excerpt::new(name), container.to_ascii_uppercase());
        Self::UnknownSubcommand(Excerpt(text.into()))
    }
}
