//! What the table says about a command.

use super::{Args, Command, ConnectionCommand, KeySpec, TransactionCommand};
use crate::pubsub::Topic;

#[derive(Debug)]
pub struct Spec {
    pub command: Command,
    /// In lower case. A subcommand is `container|name`.
    pub name: &'static str,
    /// The number of words, the name included; negative for "at least".
    pub arity: i8,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    pub group: Group,
    pub summary: &'static str,
    /// How many words name the command: 2 for a subcommand.
    pub(super) name_words: u8,
    /// Most commands have exactly one key, right after the name, and skip the general key search.
    pub(super) has_sole_key: bool,
}

impl Spec {
    pub(super) const fn new(
        command: Command,
        name: &'static str,
        arity: i8,
        flags: Flags,
        keys: &'static [KeySpec],
        group: Group,
        summary: &'static str,
    ) -> Self {
        let (mut name_words, mut at) = (1, 0);
        while at < name.len() {
            name_words += (name.as_bytes()[at] == b'|') as u8;
            at += 1;
        }
        let has_sole_key = matches!(keys, [key] if key.is_first_argument_alone());
        let summary = summary.trim_ascii();
        Self { command, name, arity, flags, keys, group, summary, name_words, has_sole_key }
    }

    #[inline]
    pub fn accepts(&self, words: usize) -> bool {
        let stated = usize::from(self.arity.unsigned_abs());
        words == stated || (self.arity < 0 && words > stated)
    }

    #[inline]
    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn is_subcommand(&self) -> bool {
        self.name_words > 1
    }

    /// Whether a RESP2 client may send it while it has subscriptions.
    pub fn suits_subscribers(&self) -> bool {
        use ConnectionCommand::{Ping, Quit, Reset};
        match self.command {
            Command::PubSub(command) => Topic::of(command).is_some(),
            command => matches!(command, Command::Connection(Ping | Quit | Reset)),
        }
    }

    /// Whether it waits for `EXEC` when it is sent after `MULTI`.
    pub fn is_queued(&self) -> bool {
        match self.command {
            Command::Transaction(command) => command == TransactionCommand::Unwatch,
            Command::Connection(ConnectionCommand::Quit | ConnectionCommand::Reset) => false,
            _ => true,
        }
    }

    /// The arguments of a request that resolved to this command.
    #[inline]
    pub fn args<'a>(&self, request: &'a [&'a [u8]]) -> Args<'a> {
        Args::new(&request[usize::from(self.name_words)..])
    }
}

/// The section of Redis's documentation that a command belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Bitmap,
    Cache,
    Cluster,
    Connection,
    Filter,
    Generic,
    Geo,
    Hash,
    HyperLogLog,
    List,
    Lock,
    PubSub,
    Scripting,
    Server,
    Set,
    SortedSet,
    Stream,
    String,
    Transactions,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u64 {
        // Behaviour, under the names that `COMMAND` reports.
        const WRITE = 1 << 0;
        const READONLY = 1 << 1;
        /// May use more memory.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Allowed while data loads.
        const LOADING = 1 << 7;
        /// Allowed on a replica that has lost its master.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MANDATORY_KEYS = 1 << 13;
        const NO_ASYNC_LOADING = 1 << 14;
        const NO_MULTI = 1 << 15;
        /// Allowed while a script runs past its time limit.
        const ALLOW_BUSY = 1 << 16;
        /// Not a write, but waits like one while writes are paused. `COMMAND` does not report it.
        const MAY_REPLICATE = 1 << 17;
        /// Not a write, but rests on what only a master knows. `COMMAND` does not report it.
        const MASTER_ONLY = 1 << 20;
        /// Only for the cluster's own processes, and for replay. `COMMAND` does not report it.
        const INTERNAL = 1 << 22;

        // ACL categories that follow neither from the flags above nor from the group.
        const DANGEROUS = 1 << 24;
        const KEYSPACE = 1 << 25;
        const CONNECTION = 1 << 26;

        // Where a request goes, if not to the one shard that its keys name.
        /// The keys may be split over shards.
        const MULTI_SHARD = 1 << 32;
        const ALL_SHARDS = 1 << 33;
        const ALL_NODES = 1 << 34;
        const SPECIAL_REQUEST = 1 << 35;

        // How several shards' replies become one. Without any of these, arrays are joined.
        const AGG_SUM = 1 << 40;
        const AGG_MIN = 1 << 41;
        const AGG_LOGICAL_AND = 1 << 42;
        const ALL_SUCCEEDED = 1 << 43;
        const ONE_SUCCEEDED = 1 << 44;
        const SPECIAL_RESPONSE = 1 << 45;

        /// The same data may give different replies.
        const NONDETERMINISTIC = 1 << 48;
        /// The same data may give the same elements in another order.
        const UNORDERED = 1 << 49;
    }
}
