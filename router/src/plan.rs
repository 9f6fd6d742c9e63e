//! Where a request goes, according to the command table.

use levee_common::command::{
    Begin, Command, CommandError, Find, Flags, Group, KeySpec, Placement, ServerCommand, Spec,
};
use levee_common::slot::Slot;

use crate::error::Failure;
use crate::merge::Merge;

#[derive(Debug, PartialEq, Eq)]
pub enum Plan {
    /// Answered by the router, if only with a refusal.
    Local,
    Forward(Slot),
    /// One request for each slot among the keys, which are `step` words apart.
    Split {
        merge: Merge,
        step: usize,
    },
    Broadcast(Merge),
}

/// Only commands that work on data and return at once are forwarded: any other might change or hold up
/// a link that all clients share. So a new row in the table is refused until it is known to be safe.
#[inline]
pub fn plan(spec: &'static Spec, request: &[&[u8]], database: u8) -> Result<Plan, Failure<'static>> {
    let works_on_data = spec.is(Flags::READONLY | Flags::WRITE) || spec.group == Group::Scripting;
    if !works_on_data || spec.is(Flags::PUBSUB | Flags::ADMIN) {
        return Ok(Plan::Local);
    }
    if spec.is(Flags::BLOCKING) {
        check_returns_at_once(spec, request)?;
    }
    match (spec.keys, database) {
        ([], _) => Ok(plan_keyless(spec, database)),
        (_, 1..) => Ok(Plan::Forward(Slot::of_database(database.into()))),
        (_, 0) => match spec.placement(request) {
            Placement::In(slot) => Ok(Plan::Forward(slot)),
            Placement::AcrossSlots => Ok(plan_split(spec, request)?),
            // A script that declares no key would take one shard for the whole database.
            Placement::Keyless if spec.group == Group::Scripting && matches!(request, [_, _, b"0", ..]) => {
                Err(Failure::Keyless(spec.name))
            }
            // Its list of keys is malformed, which any node will say in the command's own words.
            Placement::Keyless => Ok(Plan::Forward(Slot::default())),
        },
    }
}

/// Of the blocking commands, only the reads of streams leave the choice to an option.
#[cold]
fn check_returns_at_once(spec: &'static Spec, request: &[&[u8]]) -> Result<(), Failure<'static>> {
    if spec.group != Group::Stream {
        return Err(Failure::Unsupported(spec.name));
    }
    let first_key = spec.key_positions(request).next().map_or(request.len(), |(index, _)| index);
    let blocks = request[..first_key].iter().any(|word| word.eq_ignore_ascii_case(b"BLOCK"));
    if blocks { Err(Failure::Blocks(spec.name)) } else { Ok(()) }
}

fn plan_split(spec: &'static Spec, request: &[&[u8]]) -> Result<Plan, CommandError> {
    match (spec.keys, Merge::of(spec)) {
        (&[KeySpec { begin: Begin::Index(1), find: Find::Range { last: -1, step }, .. }], Some(merge))
            if spec.is(Flags::MULTI_SHARD) =>
        {
            let whole = (request.len() - 1).is_multiple_of(step.into());
            whole.then_some(Plan::Split { merge, step: step.into() }).ok_or(CommandError::Arity(spec.name))
        }
        _ => Err(CommandError::CrossSlot),
    }
}

fn plan_keyless(spec: &Spec, database: u8) -> Plan {
    let is_about_keys = spec.group == Group::Generic || spec.is(Flags::KEYSPACE);
    let is_about_one_database = is_about_keys && spec.command != Command::Server(ServerCommand::FlushAll);
    if is_about_one_database && database != 0 && spec.is(Flags::ALL_SHARDS | Flags::SPECIAL_REQUEST) {
        Plan::Forward(Slot::of_database(database.into()))
    } else if (is_about_keys || spec.group == Group::Scripting)
        && spec.is(Flags::ALL_SHARDS | Flags::ALL_NODES)
    {
        Merge::of(spec).map_or(Plan::Local, Plan::Broadcast)
    } else {
        Plan::Local
    }
}

#[cfg(test)]
mod tests {
    use levee_common::command::resolve;

    use super::*;

    fn plan_of(line: &str, database: u8) -> Result<Plan, String> {
        let request: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        plan(resolve(&request).unwrap(), &request, database).map_err(|failure| failure.to_string())
    }

    #[test]
    fn the_table_decides() {
        let forward = |key: &str| Ok(Plan::Forward(Slot::of_key(key.as_bytes())));
        assert_eq!(plan_of("object encoding a", 0), forward("a"));
        assert_eq!(plan_of("mget {a}1 {a}2", 0), forward("a"));
        assert_eq!(plan_of("mset a 1 b 2", 0), Ok(Plan::Split { merge: Merge::Unanimous, step: 2 }));
        assert_eq!(plan_of("mset a 1 b", 0), Err(CommandError::Arity("mset").to_string()));
        assert_eq!(plan_of("rename a b", 0), Err(CommandError::CrossSlot.to_string()));
        assert_eq!(plan_of("rename a b", 7), Ok(Plan::Forward(Slot::of_database(7))));
        assert_eq!(plan_of("keys *", 0), Ok(Plan::Broadcast(Merge::Join)));
        assert_eq!(plan_of("randomkey", 0), Ok(Plan::Local));
        assert_eq!(plan_of("scan 0", 0), Ok(Plan::Local));
        assert_eq!(plan_of("flushall", 7), Ok(Plan::Broadcast(Merge::Unanimous)));
    }

    #[test]
    fn nothing_that_waits_or_is_about_a_connection_or_one_node_reaches_a_link() {
        let is_unshareable = |spec: &&Spec| {
            matches!(spec.group, Group::Connection | Group::Cluster | Group::Transactions | Group::PubSub)
                || spec.is(Flags::BLOCKING | Flags::CONNECTION)
        };
        for spec in Command::specs().filter(is_unshareable) {
            for database in [0, 1] {
                let plan = plan(spec, &[&b"block"[..]; 8], database);
                assert!(matches!(plan, Ok(Plan::Local) | Err(_)), "{}", spec.name);
            }
        }
    }
}
