//! The rows, a file for each family of commands.
//!
//! A row reads: `Variant = "name", arity, [flags], [keys => what happens to them];`, under the summary
//! that `COMMAND DOCS` and `HELP` show. A subcommand's row follows its container's. The node matches
//! exhaustively on the generated enums, so a row without a handler does not compile.

use super::Spec;

macro_rules! commands {
    (
        $family:ident($enum:ident) in $group:ident;
        $(
            #[doc = $summary:literal]
            $variant:ident = $name:literal, $arity:literal, [$($flag:ident)*]
                $(, [$($finder:ident $position:tt => $($key_flag:ident)*),+])?;
        )*
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $enum {
            $(#[doc = $summary] $variant,)*
        }

        impl $enum {
            pub(super) const ROWS: &[$crate::command::Spec] = &[$($crate::command::Spec::new(
                $crate::command::Command::$family(Self::$variant),
                $name,
                $arity,
                $crate::command::Flags::empty()$(.union($crate::command::Flags::$flag))*,
                &[$($($crate::command::KeySpec::$finder $position.with(
                    $crate::command::KeyFlags::empty()$(.union($crate::command::KeyFlags::$key_flag))*
                )),+)?],
                $crate::command::Group::$group,
                $summary,
            )),*];
        }
    };
}

macro_rules! families {
    ($($module:ident: $family:ident($enum:ident),)+) => {
        $(pub use $module::*;)+

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Command {
            $($family($enum),)+
        }

        #[derive(Clone, Copy)]
        enum Family {
            $($family,)+
        }

        impl Command {
            pub(super) const FAMILIES: &[&[Spec]] = &[$($enum::ROWS),+];

            #[inline]
            fn family_and_row(self) -> (usize, usize) {
                match self {
                    $(Self::$family(command) => (Family::$family as usize, command as usize),)+
                }
            }
        }
    };
}

mod acl;
mod bitmap;
mod cache;
mod client;
mod cluster;
mod connection;
mod filter;
mod geo;
mod hash;
mod hyperloglog;
mod import;
mod introspection;
mod keys;
mod list;
mod lock;
mod monitoring;
mod persistence;
mod pubsub;
mod relay;
mod scripting;
mod server;
mod set;
mod sorted_set;
mod stream;
mod string;
mod throttle;
mod transaction;
mod txn;

families! {
    acl: Acl(AclCommand),
    bitmap: Bitmap(BitmapCommand),
    cache: Cache(CacheCommand),
    client: Client(ClientCommand),
    cluster: Cluster(ClusterCommand),
    connection: Connection(ConnectionCommand),
    filter: Filter(FilterCommand),
    geo: Geo(GeoCommand),
    hash: Hash(HashCommand),
    hyperloglog: HyperLogLog(HyperLogLogCommand),
    import: Import(ImportCommand),
    introspection: Table(TableCommand),
    keys: Keys(KeysCommand),
    list: List(ListCommand),
    lock: Lock(LockCommand),
    monitoring: Monitoring(MonitoringCommand),
    persistence: Persistence(PersistenceCommand),
    pubsub: PubSub(PubSubCommand),
    relay: Relay(RelayCommand),
    scripting: Scripting(ScriptingCommand),
    server: Server(ServerCommand),
    set: Set(SetCommand),
    sorted_set: SortedSet(SortedSetCommand),
    stream: Stream(StreamCommand),
    string: String(StringCommand),
    throttle: Throttle(ThrottleCommand),
    transaction: Transaction(TransactionCommand),
    txn: Txn(TxnCommand),
}

impl Command {
    /// The index of each family's first row, and last the number of rows.
    const STARTS: [usize; Self::FAMILIES.len() + 1] = {
        let (mut starts, mut family) = ([0; Self::FAMILIES.len() + 1], 0);
        while family < Self::FAMILIES.len() {
            starts[family + 1] = starts[family] + Self::FAMILIES[family].len();
            family += 1;
        }
        starts
    };

    pub const COUNT: usize = Self::STARTS[Self::FAMILIES.len()];

    /// A dense number below [`COUNT`](Self::COUNT), for per-command arrays.
    #[inline]
    pub fn index(self) -> usize {
        let (family, row) = self.family_and_row();
        Self::STARTS[family] + row
    }

    pub fn spec(self) -> &'static Spec {
        let (family, row) = self.family_and_row();
        &Self::FAMILIES[family][row]
    }

    /// Every row, subcommands included, in the order of their indexes.
    pub fn specs() -> impl Iterator<Item = &'static Spec> {
        Self::FAMILIES.iter().copied().flatten()
    }
}
