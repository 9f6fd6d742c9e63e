//! The state that Raft replicates, and the commands that change it.

mod members;
mod operations;
mod resharding;
mod shards;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use levee_common::acl::{self, ChangeError};
use levee_common::failover::Failover;
use levee_common::peer::Operation;
use levee_common::resharding::Order;
use levee_common::ring::ShardId;
use levee_common::settings::SettingChange;
use levee_common::topology::{Member, MemberId, RaftRole, Topology};
use serde::{Deserialize, Serialize};

use self::members::{MAX_MEMBERS, MAX_TEXT_LEN};
pub use self::operations::operate;
pub use self::resharding::Step;
pub use self::shards::Change;

/// A proposer repeats a change for a few seconds, in which Raft commits far fewer.
const REMEMBERED_USER_CHANGES: usize = 16 << 10;

/// A change to the metadata. A proposer that gets no answer tries again, so each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Sets the first topology. Ignored once there is one.
    Found(Arc<Topology>),
    /// Adds a learner that holds no shard, notes a member's new address, or lets a node with a new disk take
    /// the place of the member that had its name and address, if that is still the one that it saw.
    Admit {
        id: MemberId,
        member: Member,
        namesake: Option<MemberId>,
    },
    /// Applies only to the topology that the operator's tool has checked it against.
    Operate {
        version: u64,
        operation: Operation,
    },
    /// Applies only to the revision of the settings that its proposer has checked it against.
    Configure {
        revision: u64,
        changes: Vec<SettingChange>,
    },
    /// Records which members answer the leader.
    SetReachable(BTreeMap<MemberId, bool>),
    /// Says who should vote. The leader then brings Raft's own configuration into line.
    SetVoters {
        version: u64,
        voters: BTreeSet<MemberId>,
    },
    /// Applies only to the version of the shard that its proposer saw, which settles races and late proposals.
    Shard {
        id: ShardId,
        version: u64,
        change: Change,
    },
    Reshard(Box<Order>),
    Move(Step),
    /// From a new master, once it serves.
    NoteFailover(Box<Failover>),
    /// Applies once for its random `id`, and only if it deletes as many users as its proposer will report.
    Users {
        id: u64,
        change: acl::Change,
        deletes: usize,
    },
    /// From a member whose data has seen a fencing token of this era, as another cluster may have given.
    ReachTokenEra(u64),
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
    #[error("the shard {0:?} still counts on the data that this member had")]
    StillNeeded(String),
    #[error("{0} is a witness, which holds no data")]
    Witness(String),
    #[error("{name} holds a copy of {shard}; choose a spare")]
    Occupied { name: String, shard: String },
    #[error(
        "without {name}, {others} of the {voters} voters would be up, which is no quorum; first start the others, or add members"
    )]
    Quorum { name: String, others: usize, voters: usize },
    #[error("{0} is in sync and reachable, so it is the one to go on with")]
    InSyncCopyIsUp(String),
    #[error("something else has changed first")]
    Superseded,
    #[error("the change does not fit the shard")]
    Unfit,
    #[error("slots are moving; wait for that to end, or cancel it with `levee cluster plan cancel`")]
    Resharding,
    #[error(transparent)]
    Users(ChangeError),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    topology: Option<Arc<Topology>>,
    /// The ids of the latest changes to the users, as rules that are applied twice add a selector twice.
    user_changes: VecDeque<u64>,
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
            Command::Admit { id, member, namesake } => {
                self.edit(|topology| members::admit(topology, id, member, namesake))
            }
            Command::Operate { version, operation } => {
                self.edit(|topology| match topology.version == version {
                    true => operate(topology, operation),
                    false => Err(Refusal::Superseded),
                })
            }
            Command::Configure { revision, changes } => self.edit(|Topology { settings, .. }| {
                (settings.revision == revision).then(|| settings.apply(changes)).ok_or(Refusal::Superseded)
            }),
            Command::SetReachable(changes) => self.edit(|topology| {
                for (id, member) in &mut topology.members {
                    member.reachable = changes.get(id).copied().unwrap_or(member.reachable);
                }
                Ok(())
            }),
            Command::SetVoters { version, voters } => self.edit(|topology| {
                for (id, member) in &mut topology.members {
                    member.raft_role = if voters.contains(id) { RaftRole::Voter } else { RaftRole::Learner };
                }
                (topology.version == version).then_some(()).ok_or(Refusal::Superseded)
            }),
            Command::Shard { id, version, change } => {
                self.edit(|topology| change.apply(topology, id, version))
            }
            Command::Reshard(order) => self.edit(|topology| resharding::obey(topology, *order)),
            Command::Move(step) => self.edit(|topology| step.apply(topology)),
            Command::ReachTokenEra(era) => self.edit(|topology| {
                topology.token_lead += era.saturating_sub(topology.token_era());
                Ok(())
            }),
            Command::NoteFailover(failover) => self.edit(|topology| {
                topology.note_failover(*failover);
                Ok(())
            }),
            Command::Users { id, .. } if self.user_changes.contains(&id) => Ok(()),
            Command::Users { id, change, deletes } => {
                self.edit(|topology| {
                    let deleted = topology.users.apply(&change).map_err(Refusal::Users)?;
                    (deleted == deletes).then_some(()).ok_or(Refusal::Superseded)
                })?;
                self.user_changes.push_front(id);
                self.user_changes.truncate(REMEMBERED_USER_CHANGES);
                Ok(())
            }
        }
    }

    fn edit(&mut self, change: impl FnOnce(&mut Topology) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let current = self.topology.as_mut().ok_or(Refusal::NotFounded)?;
        let mut next = Topology::clone(current);
        change(&mut next)?;
        resharding::drop_outdated(&mut next);
        if next != **current {
            next.version += 1;
            *current = Arc::new(next);
        }
        Ok(())
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Found(topology) => write!(f, "found cluster {}", topology.cluster),
            Self::Admit { member, .. } => write!(f, "admit {}", member.name),
            Self::Operate { version, operation } => write!(f, "{operation:?} at version {version}"),
            Self::Configure { revision, changes } => write!(f, "{changes:?} at revision {revision}"),
            Self::SetReachable(changes) => write!(f, "set reachable {changes:?}"),
            Self::SetVoters { voters, .. } => write!(f, "set voters {voters:?}"),
            Self::Shard { id, version, change } => write!(f, "{id:?} at version {version}: {change:?}"),
            Self::Reshard(order) => write!(f, "reshard: {order:?}"),
            Self::Move(step) => write!(f, "move slots: {step:?}"),
            Self::ReachTokenEra(era) => write!(f, "lift fencing tokens to era {era}"),
            Self::NoteFailover(failover) => write!(f, "note the {failover}"),
            Self::Users { .. } => write!(f, "change users"),
        }
    }
}

#[cfg(test)]
mod tests {
    use levee_common::failover::Cause;
    use levee_common::history::Epoch;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::founding::tests::{id, three_shards};

    fn founded() -> Metadata {
        Metadata { topology: Some(Arc::new(three_shards())), ..Metadata::default() }
    }

    fn admission(n: u8, name: &str, port: u16) -> Command {
        let founded = three_shards();
        let like = founded.members[&id(0)].clone();
        Command::Admit {
            id: id(n),
            namesake: founded.member_named(name).map(|(old, _)| old),
            member: Member { name: name.into(), port, peer_port: port + 10000, ..like },
        }
    }

    #[test]
    fn a_change_to_the_users_that_is_repeated_applies_once() {
        let definition = acl::file::parse_definition("app (+get)").unwrap();
        let change = acl::Change::Set(definition, acl::ChannelDefault::None);
        let mut metadata = founded();
        for id in [1, 2, 1] {
            assert_eq!(metadata.apply(Command::Users { id, change: change.clone(), deletes: 0 }), Ok(()));
        }
        let rules = metadata.topology().unwrap().users.get(b"app").unwrap().line();
        assert_eq!(rules.iter().filter(|&&byte| byte == b'(').count(), 2);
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

    #[test]
    fn a_new_disk_takes_the_place_of_one_that_is_no_longer_needed() {
        let mut metadata = founded();
        assert_eq!(metadata.apply(admission(7, "m1", 7001)), Err(Refusal::StillNeeded("s1".into())));
        metadata.apply(admission(8, "spare", 7008)).unwrap();
        let changes = [
            Change::SetReplicas([id(8)].into()),
            Change::SetInSync([id(8)].into()),
            Change::Promote { master: id(8), in_sync: [].into() },
        ];
        for (version, change) in (1..).zip(changes) {
            let command = Command::Shard { id: ShardId(2), version, change };
            assert_eq!(metadata.apply(command.clone()), Ok(()));
            assert_eq!(metadata.apply(command), Err(Refusal::Superseded));
        }
        assert_eq!(metadata.apply(admission(7, "m1", 7001)), Ok(()));
        // A disk that came and went in between had asked for the same place.
        assert_eq!(metadata.apply(admission(6, "m1", 7001)), Err(Refusal::Superseded));
        let topology = metadata.topology().unwrap();
        assert_eq!(topology.shards[&ShardId(2)].replicas, [id(7)].into());
        assert_eq!(Vec::from_iter(topology.voters()), [id(0), id(2), id(7)]);
    }

    #[test]
    fn a_copy_that_is_out_of_sync_cannot_be_promoted() {
        let mut metadata = founded();
        metadata.apply(admission(8, "spare", 7008)).unwrap();
        let mut change = |version, change| metadata.apply(Command::Shard { id: ShardId(1), version, change });
        assert_eq!(change(1, Change::SetReplicas([id(1)].into())), Err(Refusal::Unfit));
        assert_eq!(change(1, Change::SetReplicas([id(8)].into())), Ok(()));
        assert_eq!(change(2, Change::Promote { master: id(8), in_sync: [].into() }), Err(Refusal::Unfit));
        assert_eq!(
            change(2, Change::Promote { master: id(0), in_sync: [id(8)].into() }),
            Err(Refusal::Unfit)
        );
    }

    #[test]
    fn the_latest_failovers_are_kept_once_and_in_order() {
        let mut metadata = founded();
        for epoch in (1..40).chain([2, 39, 41, 40]).map(Epoch) {
            let (shard, from, to, at_ms, outage_ms) = Default::default();
            let failover = Failover { shard, epoch, from, to, cause: Cause::Crash, at_ms, outage_ms };
            metadata.apply(Command::NoteFailover(failover.into())).unwrap();
        }
        assert!(metadata.topology().unwrap().failovers.iter().map(|it| it.epoch.0).eq(26..=41));
    }

    fn change() -> impl Strategy<Value = Change> {
        let (member, members) =
            (|| (0..5u8).prop_map(id), || prop::collection::btree_set((0..5u8).prop_map(id), 0..2));
        prop_oneof![
            (member(), members()).prop_map(|(master, in_sync)| Change::Promote { master, in_sync }),
            members().prop_map(Change::SetInSync),
            members().prop_map(Change::SetReplicas),
            Just(Change::Dissolve),
            member().prop_map(|master| Change::Restore { master }),
        ]
    }

    fn operation() -> impl Strategy<Value = Operation> {
        let (shard, member) = (|| (1..4u16).prop_map(ShardId), || (0..8u8).prop_map(id));
        prop_oneof![
            (shard(), member()).prop_map(|(shard, member)| Operation::AddReplica { shard, member }),
            member().prop_map(Operation::Remove),
            (shard(), prop::option::of(member()))
                .prop_map(|(shard, heir)| Operation::Recover { shard, heir }),
        ]
    }

    fn command() -> impl Strategy<Value = Command> {
        prop_oneof![
            (1..6u64, operation()).prop_map(|(version, operation)| Command::Operate { version, operation }),
            Just(Command::Found(Arc::new(three_shards()))),
            (0..8u8, 0..8, 7000..7008u16).prop_map(|(n, name, port)| admission(n, &format!("m{name}"), port)),
            prop::collection::btree_map((0..8u8).prop_map(id), any::<bool>(), 0..3)
                .prop_map(Command::SetReachable),
            (1..4u16, 1..3u64, change()).prop_map(|(shard, version, change)| Command::Shard {
                id: ShardId(shard),
                version,
                change
            }),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

        #[test]
        fn commands_repeat_safely_and_versions_count_changes(commands in prop::collection::vec(command(), 1..16)) {
            let mut metadata = founded();
            for command in commands {
                let before = metadata.topology().unwrap().clone();
                let outcome = metadata.apply(command.clone());
                let after = metadata.topology().unwrap().clone();
                prop_assert_eq!(after.version, before.version + u64::from(after.members != before.members || after.shards != before.shards));
                prop_assert!(after.is_consistent());
                let copies = Vec::from_iter(after.shards.values().flat_map(|shard| shard.copies()));
                prop_assert_eq!(BTreeSet::from_iter(&copies).len(), copies.len());
                let again = metadata.apply(command);
                prop_assert!(again == outcome || again == Err(Refusal::Superseded));
                prop_assert_eq!(metadata.topology().unwrap(), &after);
            }
        }
    }
}
