//! Failover in a crowd of shards, for docs/performance.md. Raft is a delay here, which no load makes longer.

use std::collections::BTreeMap;

use levee_common::ring::{Ring, ShardId};
use levee_common::topology::{Durability, Shard};

use crate::environment::{CROWD, Environment, HostId, MS, Micros, host_of, member_id};
use crate::faults::Fault;
use crate::ledger::Ledger;
use crate::raft::Raft;
use crate::world::World;

const SEEDS: u64 = 5;
const DOWNTIME: Micros = 1200 * MS;

/// Each shard has one replica, and its id is its ledger's index.
fn crowd(count: usize, seed: u64) -> World {
    let (mut env, end) = (Environment::new(seed, None, false), CROWD + 2 * count);
    env.cut_until = vec![vec![0; end]; end];
    let hosts = Vec::from_iter(CROWD..end);
    let shards = BTreeMap::from_iter((0..).zip(hosts.chunks(2)).map(|(id, pair)| {
        (ShardId(id), Shard::new(format!("s{id}"), 1, member_id(pair[0], 0), [member_id(pair[1], 0)].into()))
    }));
    let ring = Ring::new(&Vec::from_iter(shards.keys().map(|&id| (id, 1))), 16).unwrap();
    let mut world = World::with_raft(env, &hosts, Raft::with_shards(&hosts, shards, ring, Durability::Sync));
    world.crowd_ledgers.resize_with(count, Ledger::default);
    world
}

impl World {
    fn heal_crowd(&mut self) {
        let since = self.quiet_at.max(self.env.now);
        let is_whole = |world: &Self| {
            world.crowd_ledgers.iter().all(|ledger| ledger.last_write_at > since)
                && world.raft.topology().shards.values().all(|shard| shard.in_sync == shard.replicas)
        };
        assert_eq!(self.run_until(10_000 * MS, is_whole), Ok(true), "every shard serves, in sync");
        self.run_for(300 * MS).unwrap();
    }

    /// Strikes the masters of the first shards at once. Returns when the last of those took a write again.
    fn time_failover(&mut self, fault: fn(HostId) -> Fault, victims: usize) -> Micros {
        self.heal_crowd();
        let (start, before) = (self.env.now, self.raft.topology().clone());
        for shard in before.shards.values().take(victims) {
            self.inject(fault(host_of(shard.master)), DOWNTIME);
        }
        let serves = |world: &Self| world.crowd_ledgers[..victims].iter().all(|it| it.last_write_at > start);
        assert_eq!(self.run_until(DOWNTIME, serves), Ok(true), "the replicas take over");
        for (index, (old, new)) in
            before.shards.values().zip(self.raft.topology().shards.values()).enumerate()
        {
            assert_eq!(old.master != new.master, index < victims, "{} has the right master", old.name);
            assert_eq!(self.crowd_ledgers[index].violation, None);
        }
        self.env.now - start
    }
}

#[test]
#[ignore = "prints figures, and takes minutes"]
fn failovers_at_scale() {
    println!(
        "The worst of {SEEDS} seeds, in ms\nshards | one crashes | a third crash | one is silent | a third are silent"
    );
    for count in [3, 30, 100, 200, 400] {
        let mut worst = [0; 4];
        for seed in 0..SEEDS {
            let mut world = crowd(count, seed);
            let trials = [Fault::Crash, Fault::Reboot].map(|fault| [(fault, 1), (fault, count / 3)]);
            for (worst, &(fault, victims)) in worst.iter_mut().zip(trials.as_flattened()) {
                *worst = (world.time_failover(fault, victims) / MS).max(*worst);
            }
        }
        println!("{count} | {}", worst.map(|time| time.to_string()).join(" | "));
    }
}
