//! Who may become a member, and under which name and address.

use levee_common::peer::Seed;
use levee_common::topology::{Member, MemberId, RaftRole, Topology};

use super::Refusal;

/// With [`MAX_TEXT_LEN`], this keeps a topology well inside one peer frame.
pub(super) const MAX_MEMBERS: usize = 1000;
pub(super) const MAX_TEXT_LEN: usize = 255;

pub(super) fn admit(
    topology: &mut Topology,
    id: MemberId,
    member: Member,
    namesake: Option<MemberId>,
) -> Result<(), Refusal> {
    if ![&member.name, &member.host].into_iter().chain(&member.zone).all(|text| is_word(text)) {
        return Err(Refusal::BadText);
    }
    // Whoever is listed at the new address may be about to move too, so that is no obstacle.
    if let Some(known) = topology.members.get_mut(&id) {
        (known.host, known.port, known.peer_port) = (member.host, member.port, member.peer_port);
        return Ok(());
    }
    match topology.member_named(&member.name) {
        Some((_, listed)) if Seed::from(listed) != Seed::from(&member) => {
            return Err(Refusal::NameTaken(member.name));
        }
        // It comes late, from a disk that has since been wiped too, or a member that has been removed.
        listed if listed.map(|(old, _)| old) != namesake => return Err(Refusal::Superseded),
        Some((old, _)) => return replace(topology, old, id),
        None if topology.members.len() >= MAX_MEMBERS => return Err(Refusal::Full),
        None => {}
    }
    if let Some(holder) = topology.members.values().find(|other| share_a_port(other, &member)) {
        let address = Seed::from(&member).to_string();
        return Err(Refusal::AddressTaken { address, holder: holder.name.clone() });
    }
    topology.members.insert(id, Member { raft_role: RaftRole::Learner, ..member });
    Ok(())
}

/// The new member inherits the old one's jobs, and none of its data or votes.
fn replace(topology: &mut Topology, old: MemberId, new: MemberId) -> Result<(), Refusal> {
    for (id, shard) in &mut topology.shards {
        if shard.is_candidate(old) && topology.ring.weight(*id).is_some() && !shard.is_given_up() {
            return Err(Refusal::StillNeeded(shard.name.clone()));
        } else if shard.master == old {
            (shard.master, shard.version) = (new, shard.version + 1);
        } else if shard.replicas.remove(&old) {
            shard.in_sync.remove(&old);
            shard.replicas.insert(new);
            shard.version += 1;
        }
    }
    let member = topology.members.remove(&old);
    topology.members.extend(member.map(|member| (new, Member { reachable: true, ..member })));
    Ok(())
}

/// Clients split `CLUSTER NODES` at spaces and line ends.
pub(super) fn is_word(text: &str) -> bool {
    (1..=MAX_TEXT_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn share_a_port(a: &Member, b: &Member) -> bool {
    a.host == b.host && [a.port, a.peer_port].iter().any(|port| [b.port, b.peer_port].contains(port))
}
