//! How the Raft leader judges which members are reachable.

use std::collections::BTreeMap;
use std::time::Duration;

use levee_common::topology::{MemberId, Topology};

/// Long enough that a busy host is not reported, since each verdict costs a Raft entry.
const SILENCE_LIMIT: Duration = Duration::from_millis(1500);

/// The `reachable` flags that are wrong, with their right values.
///
/// `silence` is the time since a member last answered this leader, if it ever has. One that has not
/// keeps its flag until the leader has been calling for long enough to tell.
pub fn corrections(
    topology: &Topology,
    leading_for: Duration,
    silence: impl Fn(MemberId) -> Option<Duration>,
) -> BTreeMap<MemberId, bool> {
    let verdict = |id| match silence(id) {
        Some(silence) => Some(silence < SILENCE_LIMIT),
        None => (leading_for >= SILENCE_LIMIT).then_some(false),
    };
    let members = topology.members.iter();
    members
        .filter_map(|(&id, member)| Some((id, verdict(id).filter(|&up| up != member.reachable)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::founding::tests::{id, three_shards};

    #[test]
    fn a_new_leader_changes_no_flag_without_evidence() {
        let mut topology = three_shards();
        topology.members.get_mut(&id(1)).unwrap().reachable = false;
        let only_itself = |member| (member == id(0)).then_some(Duration::ZERO);
        assert_eq!(corrections(&topology, Duration::ZERO, only_itself), [].into());
        assert_eq!(corrections(&topology, SILENCE_LIMIT, only_itself), [(id(2), false)].into());

        let silence = |member| Some(if member == id(2) { SILENCE_LIMIT } else { Duration::ZERO });
        assert_eq!(corrections(&topology, SILENCE_LIMIT, silence), [(id(1), true), (id(2), false)].into());
    }
}
