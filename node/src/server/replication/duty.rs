//! Taking up the duty that the steward has decided on: to lead, to follow, or to be a spare.

use std::sync::Arc;

use levee_common::ring::ShardId;
use levee_common::topology::{Shard, Topology};
use levee_engine::Engine;
use levee_engine::log::Epoch;
use levee_engine::replication::Serving;
use levee_membership::shard::{Integrity, Orders, Role};

use super::Replication;
use super::master::Master;
use crate::NodeError;
use crate::coupling::{self, Instructions};
use crate::persistence::Storage;
use crate::server::sockets::Sockets;

impl Replication {
    /// Whether instructions have to wait, as the image that is being finished belongs to the last ones.
    pub fn is_occupied(&mut self, next: &Instructions, engine: &mut Engine) -> bool {
        if next.duty.role != self.duty.role {
            self.drop_uplink(engine);
        }
        self.image.is_some() && !matches!(next.duty.role, Role::Follow { .. })
    }

    pub fn obey(
        &mut self,
        instructions: Instructions,
        engine: &mut Engine,
        sockets: &mut Sockets,
        storage: &mut Storage,
    ) -> Result<(), NodeError> {
        self.catch_up(engine, sockets)?;
        let Instructions { me, topology, duty, lease } = instructions;
        let led = if let Role::Lead(orders) = &duty.role { Some(orders.epoch) } else { None };
        if let Some(master) = self.master.take_if(|master| Some(master.orders.epoch) != led) {
            master.resign(engine);
            sockets.drop_held(engine);
            engine.kill_unsettled_subscribers();
            engine.set_serving(Serving::Paused);
        }
        sockets.lease = led.map(|_| lease);
        if self.view.as_ref().is_none_or(|(_, known)| known.version != topology.version) {
            engine.set_topology(me, topology.clone());
        }
        let shard = topology.shard_of(me).map(|(_, shard)| shard);
        storage.flush(engine);
        keep_log_for(shard, engine, storage);
        match (&duty.role, shard) {
            (Role::Lead(orders), Some(shard)) => self.lead(orders, shard, engine),
            (Role::Spare, _) if engine.store.changes.effects.position().epoch != Epoch::NONE => {
                self.integrity = Integrity::Doubtful;
                engine.void_data();
            }
            _ => {}
        }
        (self.duty, self.view) = (duty, Some((me, topology)));
        Ok(())
    }

    fn lead(&mut self, orders: &Orders, shard: &Shard, engine: &mut Engine) {
        let master = self.master.get_or_insert_with(|| {
            if engine.store.changes.effects.position().epoch < shard.emptied_in {
                engine.void_data();
            }
            engine.begin_epoch(orders.epoch);
            self.integrity = Integrity::Whole;
            Master::new(orders.clone())
        });
        master.orders = orders.clone();
        master.disconnect_unless(|member| shard.replicas.contains(&member), engine);
        master.feed.require(&orders.required, engine.store.changes.effects.head(), coupling::now());
    }

    /// The shard that this member is the elected master of.
    pub fn led(&self) -> Option<(ShardId, Arc<Topology>)> {
        let (me, topology) = self.view.as_ref().filter(|_| self.master.is_some())?;
        Some((topology.shard_of(*me)?.0, topology.clone()))
    }

    /// Stops encoding a log that only a move was reading.
    pub fn review_log(&self, engine: &mut Engine, storage: &Storage) {
        let shard = self.view.as_ref().and_then(|(me, topology)| topology.shard_of(*me));
        if shard.is_some_and(|(_, shard)| shard.replicas.is_empty()) && !storage.is_logging() {
            engine.store.changes.effects.enabled = engine.store.changes.effects.is_exporting();
        }
    }
}

/// A shard's only copy keeps no backlog, and encodes its log only for the disk.
fn keep_log_for(shard: Option<&Shard>, engine: &mut Engine, storage: &Storage) {
    let (size, is_replicated) =
        (engine.config().backlog_bytes, shard.is_some_and(|shard| !shard.replicas.is_empty()));
    let effects = &mut engine.store.changes.effects;
    effects.backlog.size = if is_replicated { size } else { 0 };
    match is_replicated {
        true => effects.enable(),
        false => {
            effects.enabled = storage.is_logging() || effects.is_exporting();
            effects.resume_at(effects.position());
        }
    }
}
