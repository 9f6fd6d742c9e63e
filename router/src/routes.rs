//! Which node serves each slot, as far as this router knows.

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use levee_common::slot::{SLOT_COUNT, Slot};
use slab::Slab;

#[derive(Clone, Debug)]
pub struct Node {
    pub host: String,
    pub port: u16,
    /// `None` if the host name has never resolved.
    pub address: Option<SocketAddr>,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// What the reactor needs of a topology.
#[derive(Clone, Debug)]
pub struct Layout {
    pub version: u64,
    pub nodes: Vec<Node>,
    /// Every slot, with its master's position in `nodes`.
    pub arcs: Vec<(RangeInclusive<Slot>, usize)>,
}

impl Layout {
    pub fn shard_count(&self) -> usize {
        self.arcs.iter().map(|(_, master)| master).collect::<BTreeSet<_>>().len()
    }
}

/// Stays the same for a host and port, from one topology to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub u16);

pub struct Routes {
    owners: Box<[NodeId; SLOT_COUNT]>,
    nodes: Slab<Node>,
    /// The nodes of the latest layout. Others are kept only while they owe replies.
    members: Vec<NodeId>,
    masters: Vec<NodeId>,
    layout_version: Option<u64>,
    revision: u64,
}

impl Routes {
    pub fn new(layout: Layout) -> Self {
        let mut routes = Self {
            owners: Box::new([NodeId(0); SLOT_COUNT]),
            nodes: Slab::new(),
            members: Vec::new(),
            masters: Vec::new(),
            layout_version: None,
            revision: 0,
        };
        routes.apply(layout);
        routes
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> NodeId {
        self.owners[slot.index()]
    }

    /// The nodes that serve at least one slot.
    pub fn masters(&self) -> &[NodeId] {
        &self.masters
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0.into()]
    }

    /// Rises whenever a slot changes its owner.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn apply(&mut self, layout: Layout) {
        self.members = layout.nodes.into_iter().map(|node| self.admit(node)).collect();
        // The same version again only refreshes addresses, and must not undo what redirects have taught.
        if self.layout_version.replace(layout.version) == Some(layout.version) {
            return;
        }
        for (slots, master) in layout.arcs {
            (slots.start().index()..=slots.end().index())
                .for_each(|at| self.assign(at, self.members[master]));
        }
        self.masters = self.owners.chunk_by(NodeId::eq).map(|arc| arc[0]).collect();
        self.masters.sort_unstable();
        self.masters.dedup();
    }

    /// Takes a node's word for a slot's new owner. One that is not a member must wait for the topology.
    pub fn redirect(&mut self, moved: &Moved<'_>) {
        let Some(owner) = self.find(moved.host, moved.port).filter(|id| self.members.contains(id)) else {
            return;
        };
        self.assign(moved.slot.index(), owner);
        if !self.masters.contains(&owner) {
            self.masters.push(owner);
        }
    }

    /// Forgets each former member that `release` has no more use for.
    pub fn retire(&mut self, mut release: impl FnMut(NodeId) -> bool) {
        self.nodes
            .retain(|key, _| self.members.contains(&NodeId(key as u16)) || !release(NodeId(key as u16)));
    }

    fn assign(&mut self, slot_index: usize, owner: NodeId) {
        self.revision += u64::from(self.owners[slot_index] != owner);
        self.owners[slot_index] = owner;
    }

    fn admit(&mut self, node: Node) -> NodeId {
        let Some(id) = self.find(&node.host, node.port) else {
            return NodeId(self.nodes.insert(node).try_into().expect("a cluster has under 65536 members"));
        };
        let known = &mut self.nodes[id.0.into()];
        known.address = node.address.or(known.address);
        id
    }

    fn find(&self, host: &str, port: u16) -> Option<NodeId> {
        let (key, _) = self.nodes.iter().find(|(_, node)| node.port == port && node.host == host)?;
        Some(NodeId(key as u16))
    }
}

/// A node's `MOVED` reply.
#[derive(Debug, PartialEq, Eq)]
pub struct Moved<'a> {
    pub slot: Slot,
    host: &'a str,
    port: u16,
}

impl<'a> Moved<'a> {
    #[inline]
    pub fn parse(reply: &'a [u8]) -> Option<Self> {
        let (slot, address) = str::from_utf8(reply.strip_prefix(b"-MOVED ")?).ok()?.split_once(' ')?;
        let (host, port) = address.trim_end().rsplit_once(':')?;
        let host = host.trim_matches(['[', ']']);
        Some(Self { slot: Slot::new(slot.parse().ok()?)?, host, port: port.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_redirect_is_read_back(slot in 0..SLOT_COUNT, host in "[a-z0-9.:-]{1,20}", port: u16) {
            let expected = Moved { slot: Slot::new(slot).unwrap(), host: &host, port };
            for reply in [format!("-MOVED {slot} {host}:{port}\r\n"), format!("-MOVED {slot} [{host}]:{port}\r\n")] {
                let parsed = Moved::parse(reply.as_bytes());
                prop_assert_eq!(parsed.as_ref(), Some(&expected));
            }
        }

        #[test]
        fn noise_without_a_port_is_no_redirect(noise in r"( |:|\[|[0-9]{1,6}|é|\r\n){0,8}") {
            let reply = format!("-MOVED {noise}x\r\n");
            prop_assert_eq!(Moved::parse(reply.as_bytes()), None);
        }
    }
}
