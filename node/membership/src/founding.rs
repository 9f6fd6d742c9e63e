//! The topology that a cluster file describes.

use std::collections::BTreeMap;

use levee_common::cluster_file::{ClusterFile, MemberSpec};
use levee_common::topology::{ClusterId, Member, MemberId, RaftRole, Shard, Topology};

/// Five voters outlive two failures; more would only slow each commit.
pub(crate) const MAX_VOTERS: usize = 5;

/// The members that vote: witnesses first, then whoever adds the least used zone and host. Among
/// those, replicas come before masters, whose loss is when a quorum is needed.
pub fn voters(file: &ClusterFile) -> Vec<&MemberSpec> {
    let mut chosen = Vec::<&MemberSpec>::new();
    while chosen.len() < MAX_VOTERS {
        let next = file.members.iter().filter(|member| !chosen.contains(member)).min_by_key(|member| {
            let in_zone = chosen.iter().filter(|voter| voter.zone == member.zone).count();
            let on_host = chosen.iter().filter(|voter| voter.host == member.host).count();
            let is_master = file.shards.iter().any(|shard| shard.master == member.name);
            (!member.witness, in_zone, on_host, is_master, &member.name)
        });
        let Some(next) = next else { break };
        chosen.push(next);
    }
    chosen
}

/// The one member that may form the cluster: the voter whose name sorts first.
pub fn founder(file: &ClusterFile) -> Option<&MemberSpec> {
    voters(file).into_iter().min_by_key(|voter| &voter.name)
}

/// The member that [`founder`] chose, as long as the topology is the founding one.
pub(crate) fn founder_of(topology: &Topology) -> Option<MemberId> {
    let founder = topology.voters().min_by_key(|voter| &topology.members[voter].name);
    founder.filter(|_| topology.version == Topology::FIRST_VERSION)
}

/// The first topology, or `None` unless `ids` gives every member's name an id of its own.
pub fn topology(
    file: &ClusterFile,
    cluster: ClusterId,
    ids: &BTreeMap<String, MemberId>,
) -> Option<Topology> {
    let voters = voters(file);
    let mut members = BTreeMap::new();
    for spec in &file.members {
        let role = if voters.contains(&spec) { RaftRole::Voter } else { RaftRole::Learner };
        if members.insert(*ids.get(&spec.name)?, member(spec, role)).is_some() {
            return None;
        }
    }
    let mut shards = BTreeMap::new();
    for spec in &file.shards {
        let replicas = spec.replicas.iter().map(|name| ids.get(name).copied()).collect::<Option<_>>()?;
        shards.insert(spec.id, Shard::new(spec.name.clone(), spec.weight, *ids.get(&spec.master)?, replicas));
    }
    Some(Topology {
        settings: file.first_settings(),
        policy: file.policy,
        users: file.users.clone(),
        ..Topology::new(cluster, members, shards, file.ring.clone())
    })
}

/// The record of a member that has just been heard from.
pub fn member(spec: &MemberSpec, raft_role: RaftRole) -> Member {
    let MemberSpec { name, host, port, peer_port, zone, witness, .. } = spec.clone();
    Member { name, host, port, peer_port, zone, raft_role, witness, reachable: true }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A file with one member for each line of extra settings, named m0, m1, ...
    fn file(extras: &[&str]) -> ClusterFile {
        let mut text = String::new();
        for (n, extra) in extras.iter().enumerate() {
            text += &format!("[[member]]\nname = 'm{n}'\nport = {}\n{extra}\n", 7000 + n);
            if !extra.contains("witness") {
                text += &format!("[[shard]]\nname = 's{n}'\nmaster = 'm{n}'\n");
            }
        }
        ClusterFile::parse(&text, "cluster.toml".as_ref()).unwrap()
    }

    pub fn id(n: u8) -> MemberId {
        MemberId([n; 20])
    }

    /// Members m0, m1 and m2, with ids 0, 1 and 2.
    pub fn three_shards() -> Topology {
        let ids = (0..3).map(|n| (format!("m{n}"), id(n))).collect();
        topology(&file(&[""; 3]), ClusterId([9; 16]), &ids).unwrap()
    }

    fn voter_names(extras: &[&str]) -> Vec<String> {
        voters(&file(extras)).iter().map(|voter| voter.name.clone()).collect()
    }

    #[test]
    fn five_vote_at_most_and_witnesses_come_first() {
        assert_eq!(voter_names(&["", ""]), ["m0", "m1"]);
        assert_eq!(voter_names(&["", "", "", "", "", "", "witness = true"]), ["m6", "m0", "m1", "m2", "m3"]);
    }

    #[test]
    fn voters_spread_over_zones_and_hosts() {
        let (a, b, c) = ("zone = 'a'", "zone = 'b'", "zone = 'c'");
        assert_eq!(voter_names(&[a, a, a, a, b, b, b, c]), ["m0", "m4", "m7", "m1", "m5"]);
        assert_eq!(voter_names(&["", "", "", "", "", "host = 'far'"]), ["m0", "m5", "m1", "m2", "m3"]);
    }

    #[test]
    fn the_loss_of_every_master_leaves_a_quorum() {
        let file =
            ClusterFile::parse(include_str!("../../../cluster.toml"), "cluster.toml".as_ref()).unwrap();
        let names = Vec::from_iter(voters(&file).iter().map(|voter| &*voter.name));
        assert_eq!(names, ["node-4", "node-5", "node-6", "node-1", "node-2"]);
    }

    #[test]
    fn the_file_and_the_topology_agree_on_the_founder() {
        let file = file(&["", "", "witness = true"]);
        let mut ids: BTreeMap<_, _> = (0..3).map(|n| (format!("m{n}"), id(9 - n))).collect();
        let mut founded = topology(&file, ClusterId([0; 16]), &ids).unwrap();
        assert!(founded.is_consistent());
        assert_eq!(founder_of(&founded), Some(ids[&founder(&file).unwrap().name]));
        founded.version += 1;
        assert_eq!(founder_of(&founded), None);

        ids.insert("m1".into(), ids["m0"]);
        assert_eq!(topology(&file, ClusterId([0; 16]), &ids), None, "a copied data folder");
    }
}
