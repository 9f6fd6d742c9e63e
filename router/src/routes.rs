//! Which node serves each slot as far as this router knows, and which are not to be sent anything at present.

use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use levee_common::acl::Users;
use levee_common::slot::{SLOT_COUNT, Slot};
use slab::Slab;

use crate::error::Failure;
use crate::link::Terms;

/// A refused slot rests for the shortest of these, and twice as long each time that it is refused again.
const RESTS: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(500);
/// A slot that has not been refused for this long starts afresh.
const FORGIVEN_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Node {
    pub host: String,
    pub port: u16,
    /// `None` if the host name has never resolved.
    pub address: Option<SocketAddr>,
    /// As Raft has it.
    pub is_reachable: bool,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// What the router needs of a topology.
#[derive(Clone, Debug)]
pub struct Layout {
    pub version: u64,
    /// Those that may hold data.
    pub nodes: Vec<Node>,
    /// Those that have slots, in the order of their ids.
    pub shards: Vec<ShardLayout>,
    pub users: Users,
    pub is_unprotected: bool,
}

/// Its copies are positions in [`Layout::nodes`].
#[derive(Clone, Debug)]
pub struct ShardLayout {
    pub master: usize,
    pub in_sync: Vec<usize>,
    pub slots: Vec<Slot>,
}

/// Stays the same for a host and port, from one topology to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u16);

#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub master: NodeId,
    /// Its first, which stands for the shard in a request without keys.
    pub slot: Slot,
    pub digest: u64,
}

/// Why a node or slot is not being sent requests. They wait until the deadline, and fail at once after it.
#[derive(Debug)]
pub struct Outage {
    pub failure: Failure,
    pub deadline: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    InSync,
    Other,
    /// Kept only while it owes replies.
    Former,
}

struct Known {
    node: Node,
    role: Role,
    /// Of a master.
    in_sync: Vec<NodeId>,
    outage: Option<Outage>,
}

struct Rest {
    outage: Outage,
    length: Duration,
    end: Instant,
    is_over: bool,
}

pub struct Routes {
    owners: Box<[NodeId; SLOT_COUNT]>,
    nodes: Slab<Known>,
    /// By slot, and by whether the requests are wide.
    rests: HashMap<(Slot, bool), Rest>,
    pub shards: Vec<Shard>,
    /// Its owner serves pub/sub, and whatever else needs one node and no particular one.
    pub home: Slot,
    pub hold: Duration,
    /// Whether a request that waits may now have somewhere to go.
    pub has_news: bool,
    layout_version: Option<u64>,
    revision: u64,
}

impl Routes {
    pub fn new(layout: Layout, hold: Duration) -> Self {
        let mut routes = Self {
            owners: Box::new([NodeId(0); SLOT_COUNT]),
            nodes: Slab::new(),
            rests: HashMap::default(),
            shards: Vec::new(),
            home: Slot::default(),
            hold,
            has_news: false,
            layout_version: None,
            revision: 0,
        };
        routes.apply(layout, Instant::now());
        routes
    }

    #[inline]
    pub fn owner(&self, slot: Slot) -> NodeId {
        self.owners[slot.index()]
    }

    /// Where a request for a slot is to go now.
    #[inline]
    pub fn route(&self, terms: impl Into<Terms>) -> Result<NodeId, &Outage> {
        let Terms { slot, is_wide, .. } = terms.into();
        let owner = self.owner(slot);
        match &self.nodes[owner.0.into()].outage {
            Some(outage) => Err(outage),
            None if self.rests.is_empty() => Ok(owner),
            None => self
                .rests
                .get(&(slot, is_wide))
                .filter(|rest| !rest.is_over)
                .map_or(Ok(owner), |rest| Err(&rest.outage)),
        }
    }

    /// A well replica of the slot's shard. The same `choice` gets the same one.
    pub fn replica(&self, slot: Slot, choice: usize) -> Option<NodeId> {
        let well =
            self.nodes[self.owner(slot).0.into()].in_sync.iter().copied().filter(|&id| self.is_well(id));
        well.clone().nth(choice.checked_rem(well.count())?)
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id.0.into()).map(|known| &known.node)
    }

    pub fn address(&self, id: NodeId) -> Option<SocketAddr> {
        self.node(id)?.address
    }

    pub fn role(&self, id: NodeId) -> Role {
        self.nodes.get(id.0.into()).map_or(Role::Former, |known| known.role)
    }

    pub fn outage(&self, id: NodeId) -> Option<&Outage> {
        self.nodes.get(id.0.into())?.outage.as_ref()
    }

    pub fn is_well(&self, id: NodeId) -> bool {
        self.outage(id).is_none() && self.node(id).is_some_and(|node| node.is_reachable)
    }

    /// The members that may hold data and are not masters.
    pub fn standbys(&self) -> impl Iterator<Item = NodeId> {
        let standbys =
            self.nodes.iter().filter(|(_, known)| matches!(known.role, Role::InSync | Role::Other));
        standbys.map(|(key, _)| NodeId(key as u16))
    }

    /// Rises whenever a slot changes its owner.
    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Returns whether it is a new version. The same one again only refreshes addresses.
    pub fn apply(&mut self, layout: Layout, now: Instant) -> bool {
        let members: Vec<_> = layout.nodes.into_iter().map(|node| self.admit(node)).collect();
        if self.layout_version.replace(layout.version) == Some(layout.version) {
            return false;
        }
        self.nodes.iter_mut().for_each(|(_, known)| known.role = Role::Former);
        members.iter().for_each(|id| self.nodes[id.0.into()].role = Role::Other);
        let before = std::mem::take(&mut self.shards);
        for ShardLayout { master, in_sync, slots } in layout.shards {
            let (master, in_sync) =
                (members[master], Vec::from_iter(in_sync.into_iter().map(|at| members[at])));
            in_sync.iter().for_each(|id| self.nodes[id.0.into()].role = Role::InSync);
            let known = &mut self.nodes[master.0.into()];
            (known.role, known.in_sync) = (Role::Master, in_sync);
            if let Some(outage) =
                known.outage.as_mut().filter(|_| before.iter().all(|old| old.master != master))
            {
                outage.deadline = now + self.hold;
            }
            for &slot in &slots {
                if std::mem::replace(&mut self.owners[slot.index()], master) != master {
                    self.revision += 1;
                    [false, true].into_iter().for_each(|is_wide| _ = self.rests.remove(&(slot, is_wide)));
                }
            }
            self.shards.push(Shard { master, slot: slots[0], digest: Slot::digest(slots) });
        }
        // What a script in the first numbered database publishes is then counted exactly.
        let mut homes = [Slot::of_database(1)].into_iter().chain(self.shards.iter().map(|shard| shard.slot));
        let is_reachable = |slot: &Slot| self.nodes[self.owner(*slot).0.into()].node.is_reachable;
        self.home = homes.find(is_reachable).unwrap_or(self.home);
        self.has_news = true;
        true
    }

    /// Stops requests to a node. Returns whether they were going there until now.
    pub fn suspend(&mut self, id: NodeId, outage: Outage) -> bool {
        let Some(known) = self.nodes.get_mut(id.0.into()) else { return false };
        let deadline = known.outage.as_ref().map_or(outage.deadline, |old| old.deadline.min(outage.deadline));
        known.outage.replace(Outage { deadline, ..outage }).is_none()
    }

    pub fn resume(&mut self, id: NodeId) {
        if let Some(known) = self.nodes.get_mut(id.0.into()) {
            (known.outage, self.has_news) = (None, true);
        }
    }

    /// Stops requests for a slot, briefly. Each refusal resets a link that other slots use too.
    pub fn rest(&mut self, Terms { slot, is_wide, .. }: Terms, failure: Failure, now: Instant) {
        let (deadline, length) =
            match self.rests.get(&(slot, is_wide)).filter(|rest| now < rest.end + FORGIVEN_AFTER) {
                Some(rest) if !rest.is_over => return,
                Some(rest) => (rest.outage.deadline, (rest.length * 2).min(*RESTS.end())),
                None => (now + self.hold, *RESTS.start()),
            };
        let outage = Outage { failure, deadline };
        self.rests.insert((slot, is_wide), Rest { outage, length, end: now + length, is_over: false });
    }

    pub fn next_lift(&self) -> Option<Instant> {
        self.rests.values().filter(|rest| !rest.is_over).map(|rest| rest.end).min()
    }

    #[inline]
    pub fn take_news(&mut self, now: Instant) -> bool {
        for rest in self.rests.values_mut().filter(|rest| !rest.is_over && rest.end <= now) {
            (rest.is_over, self.has_news) = (true, true);
        }
        std::mem::take(&mut self.has_news)
    }

    /// Forgets old refusals, and the former members that nothing `is_linked` to.
    pub fn tidy(&mut self, now: Instant, is_linked: impl Fn(NodeId) -> bool) {
        self.rests.retain(|_, rest| now < rest.end + FORGIVEN_AFTER);
        self.rests.shrink_to_fit();
        self.nodes.retain(|key, known| known.role != Role::Former || is_linked(NodeId(key as u16)));
    }

    fn admit(&mut self, node: Node) -> NodeId {
        let is_same = |known: &Known| known.node.port == node.port && known.node.host == node.host;
        let key = match self.nodes.iter_mut().find(|(_, known)| is_same(known)) {
            Some((key, known)) => {
                known.node = Node { address: node.address.or(known.node.address), ..node };
                key
            }
            None => self.nodes.insert(Known { node, role: Role::Other, in_sync: Vec::new(), outage: None }),
        };
        NodeId(key.try_into().expect("a cluster has under 65536 members"))
    }
}
