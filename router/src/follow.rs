//! Turns the topologies that members push into layouts. Whatever may wait, such as DNS, happens here.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use levee_common::net::Trust;
use levee_common::peer::{self, Backoff, Seed};
use levee_common::topology::{Member, MemberId, Topology};
use tokio::net::lookup_host;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::routes::{Layout, Node, ShardLayout};

/// How long a starting router waits for masters that do not serve yet, before it goes on without them.
const STARTUP_GRACE: Duration = Duration::from_secs(2);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// A member may come back at another IP address under the same name, which changes no topology.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Follower {
    latest: watch::Receiver<Option<Arc<Topology>>>,
    trust: Trust,
}

impl Follower {
    pub fn new(seeds: Vec<Seed>, trust: Trust) -> Self {
        Self { latest: peer::follow_topology(seeds, trust.clone()), trust }
    }

    /// The layout, once the cluster has formed.
    pub async fn first(&mut self) -> Layout {
        let topology = self.latest().await;
        // Members learn of the topology one by one, and refuse requests until they have.
        let masters = topology
            .shards
            .values()
            .map(|shard| until_serving(&topology.members[&shard.master], &self.trust));
        if timeout(STARTUP_GRACE, join_all(masters)).await.is_err() {
            tracing::warn!("not every master serves; `levee cluster status` shows which");
        }
        resolve(&topology).await
    }

    pub async fn next(&mut self) -> Layout {
        tokio::select! {
            Ok(()) = self.latest.changed() => {}
            () = sleep(LOOKUP_INTERVAL) => {}
        }
        resolve(&*self.latest().await).await
    }

    pub fn topology(&self) -> Option<Arc<Topology>> {
        self.latest.borrow().clone()
    }

    async fn latest(&mut self) -> Arc<Topology> {
        let formed = self
            .latest
            .wait_for(|topology| topology.as_deref().is_some_and(Topology::has_formed))
            .await
            .ok()
            .and_then(|topology| topology.clone());
        formed.expect("the topology is followed for as long as it has a receiver")
    }
}

async fn until_serving(master: &Member, trust: &Trust) {
    let (seed, mut backoff) = (Seed::from(master), Backoff::default());
    while !peer::status(&seed, trust).await.is_ok_and(|status| status.is_serving) {
        sleep(backoff.next_pause()).await;
    }
}

async fn resolve(topology: &Topology) -> Layout {
    let members = Vec::from_iter(topology.members.iter().filter(|(_, member)| !member.witness));
    let nodes = join_all(members.iter().map(async |(_, Member { host, port, reachable, .. })| {
        let found = timeout(LOOKUP_TIMEOUT, lookup_host((host.as_str(), *port))).await;
        let address = found.ok().and_then(|found| found.ok()?.next());
        Node { host: host.clone(), port: *port, address, is_reachable: *reachable }
    }));
    let position = |member: &MemberId| members.partition_point(|(id, _)| *id < member);
    let shards = topology.shards.iter().map(|(id, shard)| ShardLayout {
        master: position(&shard.master),
        in_sync: shard.in_sync.iter().map(position).collect(),
        slots: topology.ring.slots_of(*id).collect(),
    });
    let shards = shards.filter(|shard| !shard.slots.is_empty()).collect();
    Layout {
        version: topology.version,
        nodes: nodes.await,
        shards,
        users: topology.users.clone(),
        is_unprotected: topology.settings.lift_protection(),
    }
}
