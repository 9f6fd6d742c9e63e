//! What befalls the world: deaths of routers and masters, broken connections, pauses and handoffs.

use levee_common::ring::ShardId;

use super::Plant;
use super::bank::{self, ACCOUNTS};
use super::world::{SHARDS, TOPOLOGIES, World};
use crate::node::master_of;

/// As a real one does, a handoff gives way: an intent that it waits for may need a decider that it holds.
const HANDOFF_LIMIT_MS: u64 = 640;

impl World {
    pub fn inflict(&mut self) {
        let shard = self.random.usize(..SHARDS);
        match self.random.u8(..20) {
            0..7 => self
                .random
                .choice(Vec::from_iter(self.actors.keys().copied()))
                .into_iter()
                .for_each(|it| self.end_actor(it)),
            7..14 => self
                .random
                .choice(self.links_where(|link| !link.owed.is_empty()))
                .into_iter()
                .for_each(|it| self.break_link(it)),
            14 => self.frozen_until[shard] = self.frozen_until[shard].max(self.now + self.random.u64(..2000)),
            15..18 => self.fail_over(shard),
            _ if self.handoff.is_none() => {
                let moving = moving_accounts().map(bank::slot);
                let holds =
                    self.shards.iter_mut().map(|shard| shard.master.engine.hold_slots(moving.clone()));
                self.handoff = Some((holds.collect(), self.now));
            }
            _ => {}
        }
    }

    fn fail_over(&mut self, index: usize) {
        self.end_handoff();
        for id in self.links_where(|link| link.shard == index) {
            self.break_link(id);
            self.links.remove(&id);
        }
        let successor = self.shards.remove(index).fail_over(ShardId(index as u16), &TOPOLOGIES[self.layout]);
        self.shards.insert(index, successor);
        self.frozen_until[index] = self.now + self.random.u64(..300);
    }

    /// Moves the slots in one step, once no intent is left on them.
    pub fn hand_off_if_ready(&mut self) {
        let Some((holds, since)) = &self.handoff else { return };
        if self.now - since > HANDOFF_LIMIT_MS {
            return self.end_handoff();
        }
        if !self.shards.iter().zip(holds).all(|(shard, &hold)| shard.master.engine.holds_alone(hold)) {
            return;
        }
        for account in moving_accounts() {
            let slot = bank::slot(account);
            let [source, target] =
                [self.layout, 1 - self.layout].map(|it| TOPOLOGIES[it].ring.owner(slot).0 as usize);
            let [source, target] = self.shards.get_disjoint_mut([source, target]).unwrap();
            target.adopt(source, [bank::balance(account), bank::journal(account)]);
            if self.plant != Some(Plant::LeavesDecisions) {
                let decisions = source.master.engine.export_decisions(|other| other == slot);
                target.master.import(&decisions);
            }
        }
        self.layout = 1 - self.layout;
        for (id, shard) in (0..).map(ShardId).zip(&mut self.shards) {
            shard.replicate();
            for node in [&mut shard.master, &mut shard.replica] {
                node.engine.set_topology(master_of(id), TOPOLOGIES[self.layout].clone());
            }
        }
        self.end_handoff();
    }

    fn end_handoff(&mut self) {
        let holds = self.handoff.take().into_iter().flat_map(|(holds, _)| holds);
        self.shards.iter_mut().zip(holds).for_each(|(shard, hold)| shard.master.engine.release_slots(hold));
    }
}

fn moving_accounts() -> impl Iterator<Item = usize> + Clone {
    (0..ACCOUNTS)
        .filter(|&it| TOPOLOGIES[0].ring.owner(bank::slot(it)) != TOPOLOGIES[1].ring.owner(bank::slot(it)))
}
