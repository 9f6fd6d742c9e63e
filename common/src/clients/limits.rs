//! What clients may take of a node or a router.

use std::fmt;

use crate::command::CommandError;
use crate::pubsub::Topic;
use crate::resp::{MAX_REQUEST_LEN, RequestLimits};

/// A lower limit on all clients' memory would evict those that do nothing unusual.
const LEAST_MEMORY: usize = 128 << 10;
/// About what the entries in the tables on both sides of a name take.
const NAME_OVERHEAD: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientLimits {
    /// `client-query-buffer-limit`.
    pub query_bytes: usize,
    /// `client-output-buffer-limit`.
    pub output: OutputLimits,
    /// `maxmemory-clients`.
    pub memory: MemoryShare,
}

impl Default for ClientLimits {
    fn default() -> Self {
        Self { query_bytes: MAX_REQUEST_LEN, output: OutputLimits::default(), memory: MemoryShare::Bytes(0) }
    }
}

impl ClientLimits {
    /// The longest request, and the longest transaction.
    #[inline]
    pub fn request_bytes(&self) -> usize {
        self.query_bytes.min(MAX_REQUEST_LEN)
    }

    #[inline]
    pub fn of_requests(&self) -> RequestLimits {
        RequestLimits { len: self.request_bytes(), ..RequestLimits::CLIENT }
    }
}

/// Zero is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryShare {
    Bytes(usize),
    /// Of `maxmemory`.
    Percent(u8),
}

impl MemoryShare {
    /// `usize::MAX` for no limit.
    pub fn in_bytes(self, maxmemory: usize) -> usize {
        match self {
            Self::Bytes(0) | Self::Percent(0) => usize::MAX,
            Self::Percent(_) if maxmemory == 0 => usize::MAX,
            Self::Bytes(bytes) => bytes.max(LEAST_MEMORY),
            Self::Percent(percent) => (maxmemory / 100 * usize::from(percent)).max(LEAST_MEMORY),
        }
    }
}

impl fmt::Display for MemoryShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "{bytes}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A client is disconnected past `hard` unsent bytes, or past `soft` for longer than `seconds`. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub seconds: u64,
}

impl OutputLimit {
    #[inline]
    pub fn forbids(&self, unsent: usize) -> bool {
        self.hard != 0 && unsent > self.hard
    }

    /// To be called once a second. Counts the times in a row that a client is past the soft limit, and says
    /// whether those are too many.
    pub fn loses_patience(&self, unsent: usize, times: &mut u32) -> bool {
        *times = if self.soft != 0 && unsent > self.soft { times.saturating_add(1) } else { 0 };
        u64::from(*times) > self.seconds + 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    /// Only remembered: replication never uses a client's connection.
    pub replica: OutputLimit,
    /// On what a client has not asked for, which back-pressure cannot slow.
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self {
            normal: OutputLimit::default(),
            replica: OutputLimit { hard: 256 << 20, soft: 64 << 20, seconds: 60 },
            pubsub: OutputLimit { hard: 32 << 20, soft: 8 << 20, seconds: 60 },
        }
    }
}

impl fmt::Display for OutputLimits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let classes = [("normal", self.normal), (" slave", self.replica), (" pubsub", self.pubsub)];
        classes.iter().try_for_each(|(class, it)| write!(f, "{class} {} {} {}", it.hard, it.soft, it.seconds))
    }
}

/// Something that one client may have only so many of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Subscriptions(Topic),
    WatchedKeys,
    Prefixes,
    QueuedCommands,
}

impl Quota {
    /// Patterns and prefixes are fewer, as each may cost every message or write some time.
    pub const fn most(self) -> usize {
        match self {
            Self::Subscriptions(Topic::Pattern) | Self::Prefixes => 100_000,
            Self::Subscriptions(_) | Self::WatchedKeys => 1_000_000,
            Self::QueuedCommands => 4_000_000,
        }
    }

    /// Checks that there is room beside the `held` for those of the `names` that are new.
    #[inline]
    pub fn admit<T>(
        self,
        held: usize,
        names: &[T],
        is_new: impl FnMut(&&T) -> bool,
    ) -> Result<(), CommandError> {
        let room = self.most().saturating_sub(held);
        let fits = names.len() <= room || names.iter().filter(is_new).nth(room).is_none();
        if fits { Ok(()) } else { Err(CommandError::TooMany(self)) }
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let most = self.most();
        match self {
            Self::Subscriptions(Topic::Channel) => write!(f, "subscribe to at most {most} channels"),
            Self::Subscriptions(Topic::ShardChannel) => {
                write!(f, "subscribe to at most {most} shard channels")
            }
            Self::Subscriptions(Topic::Pattern) => write!(f, "subscribe to at most {most} patterns"),
            Self::WatchedKeys => write!(f, "watch at most {most} keys"),
            Self::Prefixes => write!(f, "track at most {most} prefixes"),
            Self::QueuedCommands => write!(f, "queue at most {most} commands in a transaction"),
        }
    }
}

/// What a client is charged for a name that it subscribes to, watches, tracks or waits for.
pub fn cost_of_name(name: &[u8]) -> usize {
    NAME_OVERHEAD + 2 * name.len()
}

/// The limit for which a client is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overrun {
    #[error("it takes the most of all clients' memory, which is past maxmemory-clients")]
    Memory,
    #[error("it has sent a request that is larger than client-query-buffer-limit")]
    Input,
    #[error("it has left more unread than client-output-buffer-limit allows")]
    Output,
    #[error("it has read nothing for {DEADLOCK_SECONDS} s with its buffers full; send shorter pipelines")]
    Deadlock,
}

/// A client that can write no more, and has read nothing for this long, is better off closed.
pub const DEADLOCK_SECONDS: u8 = 30;

/// How many clients have been closed for each limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overruns {
    memory: u64,
    input: u64,
    output: u64,
}

impl Overruns {
    #[cold]
    pub fn note(&mut self, overrun: Overrun, id: i64, peer: impl fmt::Display) {
        match overrun {
            Overrun::Memory => self.memory += 1,
            Overrun::Input => self.input += 1,
            Overrun::Output | Overrun::Deadlock => self.output += 1,
        }
        match overrun {
            // It has been told why, and a few bytes would let anyone fill the log.
            Overrun::Input => tracing::debug!("closing client {id} at {peer}: {overrun}"),
            _ => tracing::warn!("closing client {id} at {peer}: {overrun}"),
        }
    }

    /// As `INFO` names them.
    pub fn fields(&self) -> [(&'static str, u64); 3] {
        [
            ("evicted_clients", self.memory),
            ("client_query_buffer_limit_disconnections", self.input),
            ("client_output_buffer_limit_disconnections", self.output),
        ]
    }
}

/// The fewest and largest of the clients whose going frees `excess` bytes.
pub fn largest_clients<T>(sizes: impl Iterator<Item = (usize, T)>, mut excess: usize) -> Vec<T> {
    let mut sizes = Vec::from_iter(sizes.filter(|(size, _)| *size > 0));
    sizes.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    let mut chosen = Vec::new();
    for (size, client) in sizes {
        chosen.extend((excess > 0).then_some(client));
        excess = excess.saturating_sub(size);
    }
    chosen
}
