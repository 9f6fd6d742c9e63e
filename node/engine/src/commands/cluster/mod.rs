//! `CLUSTER`, and the commands with which a connection follows redirections.

mod layout;

use levee_common::command::{Args, ClusterCommand, ClusterError, Command, CommandError};
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use self::layout::Layout;
use super::{Outcome, help};
use crate::context::Context;
use crate::store::{Entry, Store};
use crate::structures::table::Table;

pub fn run(command: ClusterCommand, cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    use ClusterCommand::*;
    let view = &cx.engine.cluster.as_ref().ok_or(ClusterError::Disabled)?.view;
    let (head, followers) = (cx.engine.store.changes.effects.head(), &cx.engine.replication.followers);
    let layout = view.as_ref().map(|(me, topology)| Layout { me: *me, topology, head, followers });
    match (command, layout) {
        (Asking, _) => reply.ok(),
        (Cluster | Help, _) => help(Command::Cluster(Cluster), reply)?,
        (CountKeysInSlot, _) => {
            let slot = slot(args.parse()?).ok_or(ClusterError::Slot)?;
            reply.count(keys_in(slot, &cx.engine.store).map_or(0, Table::len));
        }
        (Failover, Some(Layout { me, topology, .. })) => {
            let is_forced = args.accept("FORCE") || args.accept("TAKEOVER");
            args.finish()?;
            match topology.shard_of(me).filter(|(_, shard)| shard.master != me) {
                None => return Err(ClusterError::NotReplica.into()),
                Some((_, shard)) if !shard.in_sync.contains(&me) => {
                    return Err(ClusterError::NotInSync.into());
                }
                Some(_) => cx.engine.replication.bid = Some(is_forced),
            }
            reply.ok();
        }
        (GetKeysInSlot, _) => {
            let (index, most): (i64, i64) = args.parse()?;
            let (slot, most) =
                slot(index).zip(usize::try_from(most).ok()).ok_or(ClusterError::SlotOrCount)?;
            let entries = keys_in(slot, &cx.engine.store).into_iter().flat_map(Table::iter);
            reply.bulks(entries.take(most).map(Entry::key).collect::<Vec<_>>());
        }
        (Info, layout) => reply.text(layout::summary(layout)),
        (KeySlot, _) => reply.count(Slot::of_key(args.bytes()?).index()),
        (ReadOnly | ReadWrite, _) => {
            cx.client().profile.accepts_replica_reads = command == ReadOnly;
            reply.ok();
        }
        (MyId, Some(layout)) => reply.bulk(layout.me.to_string()),
        (MyShardId, Some(layout)) => reply.bulk(layout.my_shard_id()),
        (Nodes, Some(layout)) => reply.text(layout.nodes()),
        (Replicas | Slaves, Some(layout)) => reply.bulks(layout.replicas_of(args.bytes()?)?),
        (Shards, Some(layout)) => layout.shards(reply),
        (Slots, Some(layout)) => layout.slots(reply),
        (Failover | MyId | MyShardId | Nodes | Replicas | Shards | Slaves | Slots, None) => {
            return Err(CommandError::ClusterDown);
        }
    }
    Ok(())
}

fn slot(index: i64) -> Option<Slot> {
    Slot::new(index.try_into().ok()?)
}

/// A numbered database lies whole in one slot.
fn keys_in(slot: Slot, store: &Store) -> Option<&Table<Entry>> {
    let database = store.selected();
    let is_there = database == 0 || Slot::of_database(database as u32) == slot;
    (is_there && !store.database().hides(slot)).then(|| store.database().slot(slot))
}
