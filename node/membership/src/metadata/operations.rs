//! What an operator may do to the members, and the guards that keep it from losing data or the quorum unawares.

use std::collections::BTreeSet;

use levee_common::history::Epoch;
use levee_common::peer::Operation;
use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, RaftRole, Shard, Topology};

use super::Refusal;
use super::shards::crown;

/// Also for a tool that wants to know the outcome beforehand. After a refusal the topology is of no use.
pub fn operate(topology: &mut Topology, operation: Operation) -> Result<(), Refusal> {
    match operation {
        Operation::AddReplica { shard, member } => {
            edit_shard(topology, shard, |topology, shard| add_replica(topology, shard, member))
        }
        Operation::Remove(member) => remove(topology, member),
        Operation::Recover { shard, heir } => {
            edit_shard(topology, shard, |topology, shard| recover(topology, shard, heir))
        }
    }
}

fn edit_shard(
    topology: &mut Topology,
    id: ShardId,
    edit: impl FnOnce(&Topology, &mut Shard) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let mut shard = topology.shards.get(&id).ok_or(Refusal::Superseded)?.clone();
    edit(topology, &mut shard)?;
    shard.version += 1;
    topology.shards.insert(id, shard);
    Ok(())
}

/// Whether a member may hold a copy of this shard.
fn check_available(topology: &Topology, shard: &Shard, id: MemberId) -> Result<(), Refusal> {
    let member = topology.members.get(&id).ok_or(Refusal::Superseded)?;
    let name = member.name.clone();
    match topology.shard_of(id) {
        _ if member.witness => Err(Refusal::Witness(name)),
        Some((_, own)) if own.name != shard.name => Err(Refusal::Occupied { name, shard: own.name.clone() }),
        _ => Ok(()),
    }
}

fn add_replica(topology: &Topology, shard: &mut Shard, member: MemberId) -> Result<(), Refusal> {
    check_available(topology, shard, member)?;
    if shard.master != member {
        shard.replicas.insert(member);
    }
    // Or healing would take the newcomer for a surplus.
    let counts = |&&id: &&MemberId| id == member || shard.is_candidate(id) || topology.members[&id].reachable;
    shard.wanted_replicas = shard.wanted_replicas.max(shard.replicas.iter().filter(counts).count());
    Ok(())
}

fn remove(topology: &mut Topology, id: MemberId) -> Result<(), Refusal> {
    let member = topology.members.get(&id).ok_or(Refusal::Superseded)?.clone();
    // Raft goes on counting it for a moment, and can no longer call it.
    let voters = topology.voters().count();
    let others = topology.voters().filter(|&voter| voter != id && topology.members[&voter].reachable).count();
    if member.raft_role == RaftRole::Voter && others <= voters / 2 {
        return Err(Refusal::Quorum { name: member.name, others, voters });
    }
    if let Some((own, _)) = topology.shard_of(id) {
        edit_shard(topology, own, |topology, shard| {
            let is_last_hope = shard.is_candidate(id) && !topology.members[&shard.master].reachable;
            if shard.master == id || is_last_hope {
                return Err(Refusal::StillNeeded(shard.name.clone()));
            }
            shard.replicas.remove(&id);
            shard.in_sync.remove(&id);
            shard.wanted_replicas = shard.wanted_replicas.min(shard.replicas.len());
            Ok(())
        })?;
    }
    topology.members.remove(&id);
    Ok(())
}

fn recover(topology: &Topology, shard: &mut Shard, heir: Option<MemberId>) -> Result<(), Refusal> {
    let (up, down): (Vec<_>, Vec<_>) = shard.candidates().partition(|copy| topology.members[copy].reachable);
    if let Some(better) = up.first().filter(|_| down.is_empty() || !heir.is_some_and(|it| up.contains(&it))) {
        return Err(Refusal::InSyncCopyIsUp(topology.members[better].name.clone()));
    }
    let epoch = Epoch(topology.version + 1);
    if !heir.is_some_and(|heir| shard.copies().any(|copy| copy == heir)) {
        shard.emptied_in = epoch;
    }
    match heir {
        Some(heir) => {
            check_available(topology, shard, heir)?;
            crown(shard, heir, BTreeSet::new(), epoch);
        }
        None => shard.in_sync.clear(),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use levee_common::topology::Member;

    use super::*;
    use crate::founding::tests::{id, three_shards};

    const SHARD: ShardId = ShardId(1);

    /// Member 0 is the shard's master, 3 its replica in sync, 4 one that is behind, and 5 a spare.
    fn site(down: &[u8]) -> Topology {
        let mut topology = three_shards();
        for n in 3..6 {
            let like = topology.members[&id(0)].clone();
            topology
                .members
                .insert(id(n), Member { name: format!("m{n}"), raft_role: RaftRole::Learner, ..like });
        }
        let shard = topology.shards.get_mut(&SHARD).unwrap();
        (shard.replicas, shard.in_sync, shard.wanted_replicas) = ([id(3), id(4)].into(), [id(3)].into(), 2);
        topology.members.iter_mut().for_each(|(id, member)| member.reachable = !down.contains(&id.0[0]));
        topology
    }

    fn outcome(down: &[u8], operation: Operation) -> Result<Shard, Refusal> {
        let mut topology = site(down);
        operate(&mut topology, operation)?;
        assert!(topology.is_consistent());
        Ok(topology.shards[&SHARD].clone())
    }

    #[test]
    fn a_new_replica_is_wanted_beside_those_that_are_up() {
        let add = |down, n| outcome(down, Operation::AddReplica { shard: SHARD, member: id(n) });
        assert_eq!(add(&[], 5).unwrap().wanted_replicas, 3);
        assert_eq!(add(&[4], 5).unwrap().wanted_replicas, 2);
        assert_eq!(add(&[], 1), Err(Refusal::Occupied { name: "m1".into(), shard: "s1".into() }));
    }

    #[test]
    fn a_removal_costs_neither_data_nor_the_quorum() {
        let remove = |down, n| outcome(down, Operation::Remove(id(n)));
        assert_eq!(remove(&[], 0), Err(Refusal::StillNeeded("s0".into())));
        assert_eq!(remove(&[0], 3), Err(Refusal::StillNeeded("s0".into())));
        assert_eq!(remove(&[1], 2), Err(Refusal::Quorum { name: "m2".into(), others: 1, voters: 3 }));
        let shard = remove(&[], 3).unwrap();
        assert_eq!((shard.replicas, shard.in_sync, shard.wanted_replicas), ([id(4)].into(), [].into(), 1));
    }

    #[test]
    fn recovery_never_passes_over_a_copy_that_is_in_sync_and_up() {
        let recover =
            |down, heir: Option<u8>| outcome(down, Operation::Recover { shard: SHARD, heir: heir.map(id) });
        assert_eq!(recover(&[], Some(3)), Err(Refusal::InSyncCopyIsUp("m0".into())));
        for heir in [Some(4), Some(5), None] {
            assert_eq!(recover(&[0], heir), Err(Refusal::InSyncCopyIsUp("m3".into())));
        }
        assert_eq!(recover(&[0], Some(3)).unwrap().master, id(3));
        let (behind, spare) = (recover(&[0, 3], Some(4)).unwrap(), recover(&[0, 3], Some(5)).unwrap());
        assert_eq!((behind.master, behind.emptied_in), (id(4), Epoch::NONE));
        assert_eq!((spare.master, spare.emptied_in), (id(5), spare.epoch));
        assert!(recover(&[0, 3], None).unwrap().is_given_up() && !spare.is_given_up());
    }
}
