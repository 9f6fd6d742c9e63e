//! What the Raft leader does about members that stay away. None of it is needed for a failover.

use std::collections::BTreeSet;
use std::time::Duration;

use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, Shard, Topology};

use crate::founding::MAX_VOTERS;
use crate::metadata::{Change, Command};
use crate::reshard;

/// Long enough for a restart, which is cheaper than a new copy.
const REPLACE_AFTER: Duration = Duration::from_secs(5);

/// The next repair, if any. `absence` says for how long a member has been known to be unreachable.
pub fn next_step(topology: &Topology, absence: impl Fn(MemberId) -> Duration) -> Option<Command> {
    let site = Site { topology, absence: &absence };
    // The shards with the fewest copies get the first spares.
    let mut shards = Vec::from_iter(&topology.shards);
    shards.sort_by_key(|(_, shard)| site.lasting(shard.copies()).count());
    let repair = |(&id, shard): (&ShardId, &Shard)| {
        Some(Command::Shard { id, version: shard.version, change: site.repair(id, shard)? })
    };
    shards.into_iter().find_map(repair).or_else(|| site.better_voters()).or_else(|| reshard::chore(topology))
}

struct Site<'a> {
    topology: &'a Topology,
    absence: &'a dyn Fn(MemberId) -> Duration,
}

impl Site<'_> {
    fn repair(&self, id: ShardId, shard: &Shard) -> Option<Change> {
        let Topology { ring, policy, .. } = self.topology;
        if ring.weight(id).is_none() {
            let master = shard.copies().find(|&copy| self.is_up(copy)).or_else(|| self.best_spare(shard))?;
            return Some(Change::Restore { master });
        }
        if !self.is_up(shard.master) {
            let grace = policy.redistribute_after.filter(|_| ring.shards().len() > 1)?;
            return shard.candidates().all(|copy| (self.absence)(copy) >= grace).then_some(Change::Dissolve);
        }
        let wanted = shard.wanted_replicas.max(1);
        if self.lasting(shard.replicas.iter().copied()).count() < wanted {
            return Some(Change::SetReplicas(&shard.replicas | &[self.best_spare(shard)?].into()));
        }
        // Only now, so that a replica that returns while its successor is filling may still win the race.
        let has_surplus = shard.in_sync.len() >= wanted && shard.replicas != shard.in_sync;
        has_surplus.then(|| Change::SetReplicas(shard.in_sync.clone()))
    }

    /// Replaces a voter that stays away, or makes their number the next odd one.
    fn better_voters(&self) -> Option<Command> {
        let mut voters = BTreeSet::from_iter(self.topology.voters());
        let gone = voters.iter().copied().find(|&voter| (self.absence)(voter) >= REPLACE_AFTER);
        let wanted = if gone.is_some() { voters.len() } else { ((voters.len() + 1) | 1).min(MAX_VOTERS) };
        voters.retain(|&voter| Some(voter) != gone);
        if voters.len() >= wanted {
            return None;
        }
        while voters.len() < wanted {
            let learners = self.topology.members.keys().copied().filter(|member| !voters.contains(member));
            voters.insert(self.furthest(learners, &voters)?);
        }
        Some(Command::SetVoters { version: self.topology.version, voters })
    }

    fn best_spare(&self, shard: &Shard) -> Option<MemberId> {
        let members = self.topology.members.iter();
        let spares = members.filter(|(id, member)| !member.witness && self.topology.shard_of(**id).is_none());
        self.furthest(spares.map(|(id, _)| *id), &self.lasting(shard.copies()).collect())
    }

    /// The reachable choice that shares a zone, and then a host, with the fewest of `others`.
    fn furthest(
        &self,
        choices: impl Iterator<Item = MemberId>,
        others: &BTreeSet<MemberId>,
    ) -> Option<MemberId> {
        let members = &self.topology.members;
        choices.filter(|&choice| self.is_up(choice)).min_by_key(|choice| {
            let (choice, others) = (&members[choice], || others.iter().map(|other| &members[other]));
            let in_zone = others().filter(|other| other.zone == choice.zone).count();
            (in_zone, others().filter(|other| other.host == choice.host).count(), &choice.name)
        })
    }

    fn lasting(&self, members: impl Iterator<Item = MemberId>) -> impl Iterator<Item = MemberId> {
        members.filter(|&member| (self.absence)(member) < REPLACE_AFTER)
    }

    fn is_up(&self, member: MemberId) -> bool {
        self.topology.members[&member].reachable
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use levee_common::topology::{Member, RaftRole};

    use super::*;
    use crate::founding::tests::{id, three_shards};
    use crate::metadata::Metadata;

    /// Three shards of members 0 to 2, and a spare on each of these hosts.
    fn site(hosts: &[&str]) -> Topology {
        let mut topology = three_shards();
        for (n, host) in (3..).zip(hosts) {
            let like = topology.members[&id(0)].clone();
            let member = Member {
                name: format!("m{n}"),
                host: host.to_string(),
                raft_role: RaftRole::Learner,
                ..like
            };
            topology.members.insert(id(n), member);
        }
        topology
    }

    /// Applies repairs until there are no more, with these members away for so many seconds.
    fn heal(mut topology: Topology, away: &[u8], seconds: u64) -> Topology {
        topology.members.iter_mut().for_each(|(id, member)| member.reachable = !away.contains(&id.0[0]));
        let mut metadata = Metadata::default();
        metadata.apply(Command::Found(Arc::new(topology))).unwrap();
        let absence =
            |member: MemberId| Duration::from_secs(if away.contains(&member.0[0]) { seconds } else { 0 });
        while let Some(command) = next_step(metadata.topology().unwrap(), absence) {
            metadata.apply(command).unwrap();
        }
        Topology::clone(metadata.topology().unwrap())
    }

    fn replicas(topology: &Topology) -> Vec<Vec<u8>> {
        topology.shards.values().map(|shard| shard.replicas.iter().map(|id| id.0[0]).collect()).collect()
    }

    #[test]
    fn a_spare_on_another_host_replaces_a_replica_that_stays_away() {
        let mut topology = heal(site(&["a", "b", "c"]), &[], 0);
        assert_eq!(replicas(&topology), [[3], [4], [5]]);
        topology.members.extend(site(&["a", "b", "c", "127.0.0.1", "d"]).members.split_off(&id(6)));
        assert_eq!(replicas(&heal(topology.clone(), &[3], 4))[0], [3]);
        let mut topology = heal(topology, &[3], 5);
        assert_eq!(replicas(&topology)[0], [3, 7]);
        topology.shards.get_mut(&ShardId(1)).unwrap().in_sync.insert(id(7));
        assert_eq!(replicas(&heal(topology, &[3], 5))[0], [7]);
    }

    #[test]
    fn voters_stay_odd_and_alive() {
        let voters = |hosts, away, seconds| {
            Vec::from_iter(heal(site(hosts), away, seconds).voters().map(|id| id.0[0]))
        };
        assert_eq!(voters(&["a"], &[1], 4), [0, 1, 2]);
        assert_eq!(voters(&["a"], &[1], 5), [0, 2, 3]);
        assert_eq!(voters(&[], &[1], 5), [0, 1, 2]);
        assert_eq!(voters(&["a", "a", "b"], &[], 0), [0, 1, 2, 3, 5]);
    }

    #[test]
    fn a_lost_shard_keeps_its_slots_unless_the_policy_says_otherwise() {
        let mut topology = site(&[]);
        assert_eq!(heal(topology.clone(), &[1], 1000).ring, topology.ring);
        topology.policy.redistribute_after = Some(Duration::from_secs(30));
        assert_eq!(heal(topology.clone(), &[1], 29).ring, topology.ring);
        let without = heal(topology, &[1], 30);
        assert_eq!(without.ring.slot_count(ShardId(2)), 0);
        let again = heal(without, &[], 0);
        assert!(again.ring.slot_count(ShardId(2)) > 5000);
        assert_eq!(again.shards[&ShardId(2)].emptied_in.0, again.version);
    }
}
