//! The topology, in the forms that Redis's cluster clients parse.

use std::iter::once;

use levee_common::command::{ClusterError, Excerpt};
use levee_common::resp::Reply;
use levee_common::ring::{ShardId, SlotArc};
use levee_common::topology::{Member, MemberId, Shard, Topology};

use crate::log::LogOffset;
use crate::replication::Follower;

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub me: MemberId,
    pub topology: &'a Topology,
    pub head: LogOffset,
    pub followers: &'a [Follower],
}

/// The text of `CLUSTER INFO`. A dead shard leaves the state `ok`, as the others go on serving.
pub fn summary(layout: Option<Layout<'_>>) -> String {
    let (mut assigned, mut failed, mut nodes, mut shards, mut epoch, mut my_epoch) = (0, 0, 1, 0, 0, 0);
    if let Some(layout @ Layout { me, topology, .. }) = layout {
        for arc in topology.ring.arcs() {
            assigned += arc.slot_count();
            failed += if layout.is_up(topology.shards[&arc.owner].master) { 0 } else { arc.slot_count() };
        }
        (nodes, shards) = (layout.listed().count(), topology.ring.shards().len());
        epoch = topology.shards.values().map(|shard| shard.epoch.0).max().unwrap_or(0);
        my_epoch = topology.shard_of(me).map_or(0, |(_, shard)| shard.epoch.0);
    }
    let lines = [
        format!(
            "cluster_state:{}",
            if layout.is_some_and(|layout| layout.topology.has_formed()) { "ok" } else { "fail" }
        ),
        format!("cluster_slots_assigned:{assigned}"),
        format!("cluster_slots_ok:{}", assigned - failed),
        "cluster_slots_pfail:0".into(),
        format!("cluster_slots_fail:{failed}"),
        format!("cluster_known_nodes:{nodes}"),
        format!("cluster_size:{shards}"),
        format!("cluster_current_epoch:{epoch}"),
        format!("cluster_my_epoch:{my_epoch}"),
    ];
    lines.join("\r\n") + "\r\n"
}

impl Layout<'_> {
    /// Witnesses are left out, since a client would take them for masters and send them commands.
    fn listed(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        let members = self.topology.members.iter().map(|(id, member)| (*id, member));
        members.filter(|(id, member)| !member.witness || *id == self.me)
    }

    fn is_up(&self, id: MemberId) -> bool {
        id == self.me || self.topology.members[&id].reachable
    }

    /// A member that holds no data is a shard of its own, as in Redis.
    pub fn my_shard_id(&self) -> String {
        match self.topology.shard_of(self.me) {
            Some((ShardId(shard), _)) => format!("{}{shard:08x}", self.topology.cluster),
            None => self.me.to_string(),
        }
    }

    pub fn nodes(&self) -> String {
        self.listed().map(|(id, _)| self.line(id) + "\n").collect()
    }

    pub fn replicas_of(&self, name: &[u8]) -> Result<Vec<String>, ClusterError> {
        let known = self.listed().find(|(id, _)| id.to_string().as_bytes() == name);
        let (id, _) = known.ok_or_else(|| ClusterError::UnknownNode(Excerpt::whole(name)))?;
        match self.topology.shard_of(id) {
            Some((_, shard)) if shard.master != id => Err(ClusterError::NotMaster),
            Some((_, shard)) => Ok(shard.replicas.iter().map(|&replica| self.line(replica)).collect()),
            None => Ok(Vec::new()),
        }
    }

    fn line(&self, id: MemberId) -> String {
        let (Member { host, port, peer_port, .. }, shard) =
            (&self.topology.members[&id], self.topology.shard_of(id));
        let myself = if id == self.me { "myself," } else { "" };
        let (health, link) = if self.is_up(id) { ("", "connected") } else { (",fail", "disconnected") };
        let epoch = shard.map_or(0, |(_, shard)| shard.epoch.0);
        let (role, master, slots) = match shard {
            Some((_, shard)) if shard.master != id => ("slave", shard.master.to_string(), String::new()),
            Some((shard, _)) => {
                ("master", "-".into(), self.topology.ring.arcs_of(shard).map(range).collect())
            }
            None => ("master", "-".into(), String::new()),
        };
        format!("{id} {host}:{port}@{peer_port} {myself}{role}{health} {master} 0 0 {epoch} {link}{slots}")
    }

    pub fn slots(&self, reply: &mut Reply) {
        let arcs = self.topology.ring.arcs();
        reply.array(arcs.len());
        for arc in arcs {
            let shard = &self.topology.shards[&arc.owner];
            let readable = || shard.in_sync.iter().copied().filter(|&replica| self.is_up(replica));
            reply.array(3 + readable().count());
            reply.count(arc.first.index());
            reply.count(arc.last.index());
            for id in once(shard.master).chain(readable()) {
                let member = &self.topology.members[&id];
                reply.array(4);
                reply.bulk(&member.host);
                reply.count(member.port.into());
                reply.bulk(id.to_string());
                reply.map(0);
            }
        }
    }

    pub fn shards(&self, reply: &mut Reply) {
        reply.array(self.topology.shards.len());
        for (&id, shard) in &self.topology.shards {
            let bounds: Vec<_> =
                self.topology.ring.arcs_of(id).flat_map(|arc| [arc.first, arc.last]).collect();
            reply.map(2);
            reply.bulk("slots");
            reply.array(bounds.len());
            bounds.iter().for_each(|slot| reply.count(slot.index()));
            reply.bulk("nodes");
            reply.array(1 + shard.replicas.len());
            once(&shard.master).chain(&shard.replicas).for_each(|&id| self.copy(id, shard, reply));
        }
    }

    fn copy(&self, id: MemberId, shard: &Shard, reply: &mut Reply) {
        let member = &self.topology.members[&id];
        let role = if id == shard.master { "master" } else { "replica" };
        let health = match id == shard.master || shard.in_sync.contains(&id) {
            _ if !self.is_up(id) => "fail",
            true => "online",
            false => "loading",
        };
        reply.map(7);
        ["id", &id.to_string(), "port"].iter().for_each(|word| reply.bulk(word));
        reply.count(member.port.into());
        for word in ["ip", &member.host, "endpoint", &member.host, "role", role, "replication-offset"] {
            reply.bulk(word);
        }
        // Only its own and its replicas' are known here.
        let follower = self.followers.iter().find(|follower| follower.member == id);
        let offset =
            if id == self.me { Some(self.head) } else { follower.and_then(|follower| follower.written) };
        reply.integer(offset.unwrap_or_default().0 as i64);
        reply.bulk("health");
        reply.bulk(health);
    }
}

fn range(arc: &SlotArc) -> String {
    if arc.first == arc.last { format!(" {}", arc.first) } else { format!(" {}-{}", arc.first, arc.last) }
}
