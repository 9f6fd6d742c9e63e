//! Every member's own word on the state of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use levee_common::peer::{self, MemberStatus};
use levee_common::topology::{MemberId, Topology};

use crate::operator::Operator;

/// Asked of each member directly, so that it is true also when Raft has no quorum.
pub struct Survey {
    /// The newest that any member knows.
    pub topology: Arc<Topology>,
    /// Of those that answered, under their own ids.
    pub answers: BTreeMap<MemberId, MemberStatus>,
}

impl Survey {
    pub async fn take(operator: &Operator) -> anyhow::Result<Self> {
        Ok(Self::starting_from(operator.topology().await?).await)
    }

    pub async fn starting_from(mut topology: Arc<Topology>) -> Self {
        loop {
            let asked = topology.members.iter().map(async |(&id, member)| {
                peer::status(&member.into()).await.ok().filter(|status| status.id == id)
            });
            let answers = join_all(asked).await.into_iter().flatten();
            let answers = BTreeMap::from_iter(answers.map(|status| (status.id, status)));
            // The seed may lag, and know too few members.
            let known = answers.values().filter_map(|status| status.topology.as_ref()).chain([&topology]);
            let newest = known.filter(|other| other.cluster == topology.cluster).max_by_key(|it| it.version);
            let newest = newest.unwrap_or(&topology).clone();
            if newest.members.keys().eq(topology.members.keys()) {
                return Self { topology: newest, answers };
            }
            topology = newest;
        }
    }

    /// Only a leader's own word counts: it has it from a quorum.
    pub fn leader(&self) -> Option<MemberId> {
        self.answers.values().find(|status| status.leader == Some(status.id)).map(|status| status.id)
    }
}
