//! Where a request goes, according to the command table.

use levee_common::command::{
    AclCommand, Args, Begin, CacheCommand, ClientCommand, Command, CommandError, ConnectionCommand, Find,
    Flags, Group, KeySpec, KeysCommand, MonitoringCommand, PersistenceCommand, Placement, PubSubCommand,
    ScriptingCommand, ServerCommand, Spec, StringCommand, TransactionCommand,
};
use levee_common::glob::Pattern;
use levee_common::pubsub::Topic;
use levee_common::scan::{ClusterCursor, ScanCursor};
use levee_common::slot::Slot;

use crate::errand::transfer::{Transfer, refuse_move};
use crate::error::Failure;
use crate::link::Terms;
use crate::merge::{Merge, Tally};

pub const MSETNX: Command = Command::String(StringCommand::MSetNx);
pub const PUBLISH: Command = Command::PubSub(PubSubCommand::Publish);
pub const SCAN: Command = Command::Keys(KeysCommand::Scan);
const MOVE: Command = Command::Keys(KeysCommand::Move);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    /// Answered by the router at once, if only with a refusal.
    Local,
    Forward {
        slot: Slot,
        database: u8,
    },
    /// For the home node, after the requests before it have run.
    Home,
    /// One request for each slot among the keys, which are `step` words apart.
    Split {
        merge: Merge,
        step: usize,
    },
    /// For every master, in database 0.
    Everywhere(Merge),
    /// It subscribes or unsubscribes.
    Listen {
        topic: Topic,
        adds: bool,
    },
    /// It has steps of its own, which work on no keys.
    Errand,
    /// It reads on one shard what decides a write on another.
    Atomic,
}

#[inline(always)]
pub fn slot_of(key: &[u8], database: u8) -> Slot {
    if database == 0 { Slot::of_key(key) } else { Slot::of_database(database.into()) }
}

/// The slot of a request that works on its one key, and returns at once.
#[inline(always)]
pub fn sole_slot(spec: &Spec, request: &[&[u8]], database: u8) -> Option<Slot> {
    let is_simple =
        spec.is(Flags::READONLY | Flags::WRITE) && !spec.is(Flags::BLOCKING) && spec.command != MOVE;
    spec.sole_key(request).filter(|_| is_simple).map(|key| slot_of(key, database))
}

#[inline]
pub fn terms(spec: &Spec, request: &[&[u8]], slot: Slot, database: u8) -> Terms {
    let (is_keyless, uses_data) = (spec.keys.is_empty(), spec.is(Flags::READONLY | Flags::WRITE));
    let is_script_without_keys = !is_keyless && spec.group == Group::Scripting && request[2] == b"0";
    Terms {
        is_wide: database == 0 && (is_script_without_keys || is_keyless && uses_data),
        writes: !spec.is(Flags::READONLY) && (!is_keyless || spec.is(Flags::WRITE | Flags::MAY_REPLICATE)),
        ..slot.into()
    }
}

/// The digest that a request names its script by.
pub fn script_digest(spec: &Spec, request: &[&[u8]]) -> Option<[u8; 40]> {
    use ScriptingCommand::{EvalSha, EvalShaRo};
    matches!(spec.command, Command::Scripting(EvalSha | EvalShaRo)).then(|| request[1].try_into().ok())?
}

#[inline]
pub fn plan(spec: &'static Spec, request: &[&[u8]], database: u8, home: Slot) -> Result<Plan, Failure> {
    match spec.command {
        Command::Relay(_) => return Ok(Plan::Local),
        Command::Transaction(TransactionCommand::Watch) => return Ok(Plan::Errand),
        Command::Transaction(_) => return Ok(Plan::Local),
        Command::PubSub(command) => return plan_pubsub(command, request),
        Command::Keys(command) if Transfer::parse(command, request, database).is_some() => {
            return Ok(Plan::Atomic);
        }
        MOVE => return Err(refuse_move(request).into()),
        _ if spec.keys.is_empty() => return Ok(plan_keyless(spec, request, database)),
        _ => {}
    }
    let slot = match database {
        1.. => Slot::of_database(database.into()),
        0 => match spec.placement(request) {
            Placement::In(slot) => slot,
            Placement::AcrossSlots => return plan_split(spec, request),
            // A script may have no keys. Any other list of none is malformed, which a node will say.
            Placement::Keyless => home,
        },
    };
    Ok(Plan::Forward { slot, database })
}

fn plan_split(spec: &'static Spec, request: &[&[u8]]) -> Result<Plan, Failure> {
    let &[KeySpec { begin: Begin::Index(1), find: Find::Range { last: -1, step }, .. }] = spec.keys else {
        return Err(Failure::CrossSlot);
    };
    let merge = match () {
        () if spec.is(Flags::AGG_SUM) => Merge::Each(Tally::Sum),
        () if spec.is(Flags::ALL_SUCCEEDED) => Merge::Unanimous,
        () => Merge::ByKey,
    };
    match spec.command {
        _ if !(request.len() - 1).is_multiple_of(step.into()) => Err(CommandError::Arity(spec.name).into()),
        MSETNX => Ok(Plan::Atomic),
        _ if spec.is(Flags::MULTI_SHARD) => Ok(Plan::Split { merge, step: step.into() }),
        _ => Err(Failure::CrossSlot),
    }
}

fn plan_pubsub(command: PubSubCommand, request: &[&[u8]]) -> Result<Plan, Failure> {
    use PubSubCommand::*;
    if command == PSubscribe {
        Pattern::check_all(&request[1..])?;
    }
    Ok(match command {
        _ if let Some((topic, adds)) = Topic::of(command) => Plan::Listen { topic, adds },
        Publish | Channels | NumSub | NumPat => Plan::Home,
        // Channels belong to no database.
        SPublish => Plan::Forward { slot: Slot::of_key(request[1]), database: 0 },
        ShardChannels => Plan::Everywhere(Merge::Join),
        ShardNumSub => Plan::Everywhere(Merge::Each(Tally::Sum)),
        _ => Plan::Local,
    })
}

/// Whether a command without keys reads or writes all those of a database.
pub fn spans_keyspace(spec: &Spec) -> bool {
    spec.is(Flags::READONLY | Flags::WRITE) && (spec.group == Group::Generic || spec.is(Flags::KEYSPACE))
}

/// A new row in the table is refused, as [`Plan::Local`], until it is known to be safe on a shared link.
fn plan_keyless(spec: &Spec, request: &[&[u8]], database: u8) -> Plan {
    use ClientCommand::{Kill, List, Pause, Tracking, Unblock, Unpause};
    use MonitoringCommand::{LatencyHelp, SlowLogHelp};
    use PersistenceCommand::{BgRewriteAof, BgSave, LastSave, Save, Shutdown};
    use ScriptingCommand::*;
    use ServerCommand::*;
    let merge = match spec.command {
        Command::Server(FlushAll) => Merge::Unanimous,
        Command::Server(SwapDb) => return Plan::Local,
        _ if spans_keyspace(spec) && database != 0 => {
            return Plan::Forward { slot: Slot::of_database(database.into()), database };
        }
        SCAN => {
            let cursor = Args::new(&request[1..]).parse().unwrap_or(ScanCursor(0));
            return Plan::Forward { slot: ClusterCursor::from(cursor).slot, database };
        }
        Command::Keys(KeysCommand::RandomKey) => Merge::AnyString,
        Command::Keys(KeysCommand::Keys) | Command::Server(MemoryBigKeys | MemoryHotKeys) => Merge::Join,
        Command::Server(DbSize) | Command::Cache(CacheCommand::WarmBegin | CacheCommand::WarmEnd) => {
            Merge::Each(Tally::Sum)
        }
        Command::Cache(CacheCommand::Void) => Merge::Unanimous,
        Command::Server(Wait | WaitAof) | Command::Persistence(LastSave) => Merge::Each(Tally::Min),
        // The router brings a script from any shard that has it to one that needs it.
        Command::Scripting(ScriptExists) => Merge::Each(Tally::Max),
        Command::Scripting(FunctionStats) => Merge::Longest,
        Command::Scripting(FunctionKill | ScriptKill | ScriptShow) => Merge::OneSucceeded,
        Command::Scripting(
            FunctionDelete | FunctionFlush | FunctionLoad | FunctionRestore | ScriptFlush | ScriptLoad,
        )
        | Command::Server(FlushDb | MemoryPurge)
        | Command::Persistence(BgRewriteAof | BgSave | Save) => Merge::Unanimous,
        Command::Scripting(FunctionDump | FunctionList) | Command::Server(ConfigRewrite) => {
            return Plan::Home;
        }
        Command::Monitoring(LatencyHelp | SlowLogHelp) => return Plan::Local,
        Command::Monitoring(_) | Command::Server(MemoryDoctor | MemoryMallocStats) => return Plan::Errand,
        Command::Acl(AclCommand::DelUser | AclCommand::Log | AclCommand::SetUser)
        | Command::Client(Kill | List | Pause | Tracking | Unblock | Unpause)
        | Command::Connection(ConnectionCommand::Reset)
        | Command::Persistence(Shutdown)
        | Command::Server(ConfigGet | ConfigResetStat | ConfigSet | Info | MemoryStats) => {
            return Plan::Errand;
        }
        _ => return Plan::Local,
    };
    Plan::Everywhere(merge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_about_a_connection_or_one_node_reaches_a_shared_link() {
        let is_unshareable = |spec: &&Spec| {
            matches!(spec.group, Group::Connection | Group::Cluster | Group::Transactions)
                && !spec.is(Flags::BLOCKING)
        };
        for spec in Command::specs().filter(is_unshareable) {
            for database in [0, 1] {
                let request = [&b"word"[..]; 8];
                let plan = plan(spec, &request, database, Slot::default());
                assert!(matches!(plan, Ok(Plan::Local | Plan::Errand)), "{}", spec.name);
                assert_eq!(sole_slot(spec, &request, database), None, "{}", spec.name);
            }
        }
    }
}
