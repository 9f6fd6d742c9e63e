//! Every member's own word on the state of the cluster, and requests that rest on it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures_util::future::join_all;
use levee_common::net::Trust;
use levee_common::peer::{
    self, Connection, Hello, MemberStatus, Operation, PeerError, Request, Response, Seed,
};
use levee_common::ring::ShardId;
use levee_common::topology::{MemberId, Shard, Topology};
use tokio::time::{Instant, sleep, timeout};

use crate::operator::Operator;

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Long enough for a few elections.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Asked of each member directly, so that it is true also when Raft has no quorum.
pub struct Survey {
    /// The newest that any member knows.
    pub topology: Arc<Topology>,
    /// Of those that answered, under their own ids.
    pub answers: BTreeMap<MemberId, MemberStatus>,
    pub trust: Trust,
}

impl Survey {
    pub async fn take(operator: &Operator) -> anyhow::Result<Self> {
        Ok(Self::starting_from(operator.topology().await?, operator.trust.clone()).await)
    }

    pub async fn starting_from(mut topology: Arc<Topology>, trust: Trust) -> Self {
        loop {
            let asked = topology.members.iter().map(async |(&id, member)| {
                peer::status(&member.into(), &trust).await.ok().filter(|status| status.id == id)
            });
            let answers = join_all(asked).await.into_iter().flatten();
            let answers = BTreeMap::from_iter(answers.map(|status| (status.id, status)));
            // The seed may lag, and know too few members.
            let known = answers.values().filter_map(|status| status.topology.as_ref()).chain([&topology]);
            let newest = known.filter(|other| other.cluster == topology.cluster).max_by_key(|it| it.version);
            let newest = newest.unwrap_or(&topology).clone();
            if newest.members.keys().eq(topology.members.keys()) {
                return Self { topology: newest, answers, trust };
            }
            topology = newest;
        }
    }

    /// Only a leader's own word counts: it has it from a quorum.
    pub fn leader(&self) -> Option<MemberId> {
        self.answers.values().find(|status| status.leader == Some(status.id)).map(|status| status.id)
    }

    pub fn require_leader(&self) -> anyhow::Result<MemberId> {
        self.leader().context("Raft has no leader, so nothing can change; see `levee cluster check`")
    }

    pub fn serves(&self, shard: &Shard) -> bool {
        self.answers.get(&shard.master).is_some_and(|master| master.is_serving)
    }

    /// The topology, in which those who have answered count as reachable. Raft's own word on that lags.
    pub fn as_found(&self) -> Topology {
        let mut topology = Topology::clone(&self.topology);
        topology.members.iter_mut().for_each(|(id, member)| member.reachable = self.answers.contains_key(id));
        topology
    }

    pub fn name(&self, member: MemberId) -> &str {
        &self.topology.members[&member].name
    }

    pub fn names(&self, members: impl Iterator<Item = MemberId>) -> String {
        Vec::from_iter(members.map(|member| self.name(member))).join(", ")
    }

    /// By its name or its client address.
    pub fn member(&self, name: &str) -> anyhow::Result<MemberId> {
        let mut members = self.topology.members.iter();
        let found =
            members.find(|(_, member)| member.name == name || Seed::from(*member).to_string() == name);
        found.map(|(&id, _)| id).with_context(|| {
            let mut names = Vec::from_iter(self.topology.members.values().map(|member| &*member.name));
            names.sort_unstable();
            format!("{name:?} is not a member; the members are {}", names.join(", "))
        })
    }

    pub fn shard(&self, name: &str) -> anyhow::Result<ShardId> {
        let shards = &self.topology.shards;
        shards.iter().find(|(_, shard)| shard.name == name).map(|(&id, _)| id).with_context(|| {
            let names = Vec::from_iter(shards.values().map(|shard| &*shard.name));
            format!("{name:?} is not a shard; the shards are {}", names.join(", "))
        })
    }

    pub async fn refresh(&mut self) {
        *self = Self::starting_from(self.topology.clone(), self.trust.clone()).await;
    }

    /// Returns whether it came true in time.
    pub async fn wait_until(&mut self, patience: Duration, is_true: impl Fn(&Self) -> bool) -> bool {
        let started = Instant::now();
        while !is_true(self) && started.elapsed() < patience {
            sleep(POLL_INTERVAL).await;
            self.refresh().await;
        }
        is_true(self)
    }

    /// Sends a request that is answered with a topology.
    pub async fn ask(&self, member: MemberId, request: &Request) -> anyhow::Result<Arc<Topology>> {
        match self.call(member, request).await? {
            Response::Topology(topology) => Ok(topology),
            Response::Refused(reason) | Response::Unavailable(reason) => bail!(reason),
            _ => bail!(PeerError::Malformed),
        }
    }

    pub async fn call(&self, member: MemberId, request: &Request) -> Result<Response, PeerError> {
        let (seed, cluster) = (Seed::from(&self.topology.members[&member]), Some(self.topology.cluster));
        let (mut connection, _) = Connection::open(&seed, Hello::Visitor { cluster }, &self.trust).await?;
        timeout(PATIENCE, connection.call(request)).await?
    }

    /// Has Raft apply an operation to the very topology for which `is_needed` says so, trying again as that changes.
    pub async fn operate(
        &mut self,
        operation: Operation,
        is_needed: impl Fn(&Self) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        let started = Instant::now();
        loop {
            let obstacle = match (is_needed(self), self.require_leader()) {
                (Ok(false), _) => return Ok(()),
                (Err(error), _) | (_, Err(error)) => error,
                (Ok(true), Ok(leader)) => {
                    match self
                        .call(leader, &Request::Operate { version: self.topology.version, operation })
                        .await
                    {
                        Ok(Response::Topology(topology)) => {
                            *self = Self::starting_from(topology, self.trust.clone()).await;
                            return Ok(());
                        }
                        Ok(Response::Unavailable(reason)) => anyhow!(reason),
                        Ok(Response::Refused(reason)) => bail!(reason),
                        Ok(_) => bail!(PeerError::Malformed),
                        Err(error) => error.into(),
                    }
                }
            };
            if started.elapsed() >= PATIENCE {
                return Err(obstacle);
            }
            sleep(POLL_INTERVAL).await;
            self.refresh().await;
        }
    }
}
