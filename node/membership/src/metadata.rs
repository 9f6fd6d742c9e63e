//! The state that Raft replicates, and the commands that change it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use levee_common::peer::Seed;
use levee_common::topology::{Member, MemberId, RaftRole, Topology};
use serde::{Deserialize, Serialize};

/// With [`MAX_TEXT_LEN`], this keeps a topology well inside one peer frame.
const MAX_MEMBERS: usize = 1000;
const MAX_TEXT_LEN: usize = 255;

/// A change to the metadata. A proposer that gets no answer tries again, so each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Sets the first topology. Ignored once there is one.
    Found(Arc<Topology>),
    /// Adds a learner that holds no shard.
    Admit { id: MemberId, member: Member },
    /// Records which members answer the leader.
    SetReachable(BTreeMap<MemberId, bool>),
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("the cluster has not formed")]
    NotFounded,
    #[error("the cluster has a member named {0:?} already; choose another name")]
    NameTaken(String),
    #[error("{address} shares a port with member {holder:?}; choose another port")]
    AddressTaken { address: String, holder: String },
    #[error("a name, a host and a zone are each 1 to {MAX_TEXT_LEN} characters long, without spaces")]
    BadText,
    #[error("a cluster has at most {MAX_MEMBERS} members")]
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    topology: Option<Arc<Topology>>,
}

impl Metadata {
    pub fn topology(&self) -> Option<&Arc<Topology>> {
        self.topology.as_ref()
    }

    /// Applies a command. The topology's version rises exactly when something else in it changes.
    pub fn apply(&mut self, command: Command) -> Result<(), Refusal> {
        match command {
            Command::Found(topology) => {
                self.topology.get_or_insert(topology);
                Ok(())
            }
            Command::Admit { id, member } => self.edit(|topology| admit(topology, id, member)),
            Command::SetReachable(changes) => self.edit(|topology| {
                for (id, member) in &mut topology.members {
                    member.reachable = changes.get(id).copied().unwrap_or(member.reachable);
                }
                Ok(())
            }),
        }
    }

    fn edit(&mut self, change: impl FnOnce(&mut Topology) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let current = self.topology.as_mut().ok_or(Refusal::NotFounded)?;
        let mut next = Topology::clone(current);
        change(&mut next)?;
        if next != **current {
            next.version += 1;
            *current = Arc::new(next);
        }
        Ok(())
    }
}

fn admit(topology: &mut Topology, id: MemberId, member: Member) -> Result<(), Refusal> {
    if topology.members.contains_key(&id) {
        return Ok(());
    }
    if ![&member.name, &member.host].into_iter().chain(&member.zone).all(|text| is_word(text)) {
        return Err(Refusal::BadText);
    }
    if topology.members.len() >= MAX_MEMBERS {
        return Err(Refusal::Full);
    }
    if topology.member_named(&member.name).is_some() {
        return Err(Refusal::NameTaken(member.name));
    }
    if let Some(holder) = topology.members.values().find(|other| share_a_port(other, &member)) {
        let address = Seed::from(&member).to_string();
        return Err(Refusal::AddressTaken { address, holder: holder.name.clone() });
    }
    topology.members.insert(id, Member { raft_role: RaftRole::Learner, ..member });
    Ok(())
}

/// Clients split `CLUSTER NODES` at spaces and line ends.
fn is_word(text: &str) -> bool {
    (1..=MAX_TEXT_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn share_a_port(a: &Member, b: &Member) -> bool {
    a.host == b.host && [a.port, a.peer_port].iter().any(|port| [b.port, b.peer_port].contains(port))
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found(topology) => write!(f, "found cluster {}", topology.cluster),
            Self::Admit { member, .. } => write!(f, "admit {}", member.name),
            Self::SetReachable(changes) => write!(f, "set reachable {changes:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::founding::tests::{id, three_shards};

    fn founded() -> Metadata {
        Metadata { topology: Some(Arc::new(three_shards())) }
    }

    fn admission(n: u8, name: &str, port: u16) -> Command {
        let like = three_shards().members[&id(0)].clone();
        Command::Admit {
            id: id(n),
            member: Member { name: name.into(), port, peer_port: port + 10000, ..like },
        }
    }

    #[test]
    fn a_newcomer_is_a_learner_with_a_name_and_ports_of_its_own() {
        let mut metadata = founded();
        assert_eq!(metadata.apply(admission(7, "m1", 7007)), Err(Refusal::NameTaken("m1".into())));
        assert_eq!(metadata.apply(admission(7, "a b", 7007)), Err(Refusal::BadText));
        let clash = Refusal::AddressTaken { address: "127.0.0.1:17002".into(), holder: "m2".into() };
        assert_eq!(metadata.apply(admission(7, "spare", 17002)), Err(clash));
        assert_eq!(metadata, founded());

        assert_eq!(metadata.apply(admission(7, "spare", 7007)), Ok(()));
        assert_eq!(metadata.topology().unwrap().members[&id(7)].raft_role, RaftRole::Learner);
        assert_eq!(Metadata::default().apply(admission(7, "spare", 7007)), Err(Refusal::NotFounded));
    }

    fn command() -> impl Strategy<Value = Command> {
        prop_oneof![
            Just(Command::Found(Arc::new(three_shards()))),
            (0..8u8, 0..8, 7000..7008u16).prop_map(|(n, name, port)| admission(n, &format!("m{name}"), port)),
            prop::collection::btree_map((0..8u8).prop_map(id), any::<bool>(), 0..3)
                .prop_map(Command::SetReachable),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(32) })]

        #[test]
        fn commands_repeat_safely_and_versions_count_changes(commands in prop::collection::vec(command(), 1..16)) {
            let mut metadata = founded();
            for command in commands {
                let before = metadata.topology().unwrap().clone();
                let outcome = metadata.apply(command.clone());
                let after = metadata.topology().unwrap().clone();
                prop_assert_eq!(after.version, before.version + u64::from(after.members != before.members));
                prop_assert!(after.is_consistent());
                prop_assert_eq!(metadata.apply(command), outcome);
                prop_assert_eq!(metadata.topology().unwrap(), &after);
            }
        }
    }
}
