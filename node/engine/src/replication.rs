//! The engine's side of being one copy of a shard: what the node lets it serve, and what it tells clients.

use std::sync::Arc;

use levee_common::command::{Command, CommandError, Flags, Group, Placement, TransactionCommand};
use levee_common::slot_set::SlotSet;
use levee_common::topology::{MemberId, Topology};

use crate::client::gate;
use crate::cluster::{Cluster, slot_of};
use crate::commit::{Record, steps};
use crate::context::Call;
use crate::log::{Epoch, LogOffset, LogPosition, Settlement};
use crate::{ClientId, Engine, Host, UnixMillis};

/// What becomes of commands that read or write data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Serving {
    #[default]
    Open,
    /// They wait.
    Paused,
    /// They are redirected or refused, apart from reads that may go to a replica.
    Standby,
}

/// The node keeps this up to date, apart from the bid, which a command sets and the node clears.
#[derive(Debug, Default)]
pub struct Replication {
    /// The replicas that are connected to this master.
    pub followers: Vec<Follower>,
    /// This replica's link to its master.
    pub uplink: Uplink,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    /// `CLUSTER FAILOVER` was called, and whether with `FORCE`.
    pub bid: Option<bool>,
    /// The slots in which a master has yet to look for keys that it should not have.
    pub(crate) strays: Option<SlotSet>,
}

#[derive(Clone, Copy, Debug)]
pub struct Follower {
    pub member: MemberId,
    /// `None` while it takes an image.
    pub written: Option<LogOffset>,
    pub synced: Option<LogOffset>,
    /// When it last had all of the log.
    pub level_at: UnixMillis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uplink {
    #[default]
    Down,
    TakingImage,
    Up,
}

impl Engine {
    pub fn set_topology(&mut self, me: MemberId, topology: Arc<Topology>) {
        self.learn_users(topology.version, &topology.users);
        self.meet_members(me, &topology);
        let own = topology.shard_of(me).map(|(id, _)| id);
        let foreign = own.map(|id| topology.ring.slot_set(id)).unwrap_or_default().complement();
        self.store.set_foreign(&foreign);
        self.replication.strays = own.map(|id| topology.kept_slots(id).complement());
        let new = Cluster::new(me, topology);
        let old = self.cluster.take().expect("only a member has a topology");
        self.fills.warm_ups.forget(|_| old.serves_more_than(&new) || new.serves_more_than(&old));
        if old.serves_more_than(&new) {
            self.part_with(|slot| !new.serves(slot));
        }
        self.cluster = Some(new);
        self.review_write_bar();
        self.store.reconsider_eviction();
        self.redirect_waiters();
    }

    pub fn has_slots(&self) -> bool {
        self.cluster.as_ref().is_none_or(Cluster::serves_any)
    }

    #[inline]
    pub fn serving(&self) -> Serving {
        self.gate.serving
    }

    #[inline]
    pub fn set_serving(&mut self, serving: Serving) {
        if self.gate.serving != serving {
            self.adjust_gate(|gate| gate.serving = serving);
            self.release_held();
            self.redirect_waiters();
        }
    }

    /// Makes writes wait until the replicas have taken more of the log, or lets them go on.
    #[inline]
    pub fn set_outrunning(&mut self, is_outrunning: bool) {
        if self.gate.is_outrunning != is_outrunning {
            self.adjust_gate(|gate| gate.is_outrunning = is_outrunning);
            self.release_held();
        }
    }

    /// Marks the log as this master's from here on. No read is answered until the replicas have the mark,
    /// and with it whatever an earlier master left unconfirmed.
    pub fn begin_epoch(&mut self, epoch: Epoch) {
        if epoch != self.store.changes.effects.position().epoch {
            self.forget_loads(|_| true);
            self.fills.warm_ups.forget(|_| true);
        }
        let effects = &mut self.store.changes.effects;
        effects.begin_epoch(epoch);
        self.settlement.note_keyless(effects.head());
    }

    /// Has a client's output wait until all that is logged so far has settled.
    pub fn hold_output(&mut self, client: ClientId) {
        self.clients[client].dependency.offset = self.store.changes.effects.head();
    }

    /// Removes every key, in a stretch of the log that belongs to no master.
    pub fn void_data(&mut self) {
        self.begin_epoch(Epoch::NONE);
        self.flush(0..self.store.databases().len());
        self.store.log_instead(&[b"FLUSHALL"]);
        self.store.end_command(&[]);
        self.enter(Record::Cleared);
    }

    /// Forgets all data, unlogged, to make way for an image of another copy at `position`.
    pub fn start_over(&mut self, position: LogPosition) {
        self.flush(0..self.store.databases().len());
        self.store.forget_effect();
        self.store.changes.effects.enable();
        self.store.changes.effects.resume_at(position);
        self.lua.libraries.flush();
        self.lua.scripts.flush();
        self.clear_ledger();
        self.restore_imports(&[]);
        self.settlement = Settlement::default();
        self.settle(position.offset);
        self.clients.forget_dependencies();
    }

    /// Answers those who wait for replicas, if they now can be.
    #[inline]
    pub fn note_acknowledgements(&mut self, host: &mut dyn Host) {
        self.retry_keyless_waits(host);
    }

    /// Why a node on standby will not run a request, unless that is only because it writes.
    pub(crate) fn standby_refusal(&self, id: ClientId, call: Call<'_>) -> Option<CommandError> {
        let (cluster, client) = (self.cluster.as_ref()?, &self.clients[id]);
        let is_exec = call.spec.command == Command::Transaction(TransactionCommand::Exec);
        let placement = if is_exec { client.transaction.placement() } else { call.placement };
        let placement = steps::slot_of(call).map_or(placement, Placement::In);
        let needs_master = gate::does(client, call.spec, Flags::WRITE | Flags::MASTER_ONLY)
            || call.spec.group == Group::PubSub;
        let is_listed_as_master = |(me, topology): &(_, Arc<Topology>)| {
            topology.shard_of(*me).is_some_and(|(_, own)| own.master == *me)
        };
        match slot_of(placement, client.database) {
            Err(error) => Some(error),
            Ok(Some(slot)) if needs_master || !cluster.mirrors(slot) => Some(cluster.redirect(slot)),
            // A script may use keys that it has not declared.
            Ok(None) if gate::uses_data(call.spec) && call.spec.group != Group::PubSub => {
                cluster.view.as_ref().is_none_or(is_listed_as_master).then_some(CommandError::ClusterDown)
            }
            Ok(_) => None,
        }
    }
}
