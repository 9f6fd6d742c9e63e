//! All links: one for each node and dialect in use.

use levee_common::resp::Protocol;

use crate::link::{Dialect, Link, Ticket};
use crate::routes::NodeId;

/// How many numbered databases clients may select.
pub const DATABASES: u8 = 16;
const DIALECTS: usize = DATABASES as usize * 2;

/// A node and a dialect, as an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId(pub usize);

impl LinkId {
    pub fn node(self) -> NodeId {
        NodeId((self.0 / DIALECTS) as u16)
    }
}

#[derive(Default)]
pub struct Links {
    places: Vec<Place>,
    /// Those with something to read or write in this turn.
    pub due: Vec<LinkId>,
}

#[derive(Default)]
struct Place {
    link: Option<Box<Link>>,
    is_due: bool,
}

impl Links {
    /// Queues the request that `encode` appends, and returns its size.
    #[inline]
    pub fn push(
        &mut self,
        node: NodeId,
        dialect: Dialect,
        ticket: Ticket,
        encode: impl FnOnce(&mut Vec<u8>),
    ) -> usize {
        let first = usize::from(node.0) * DIALECTS;
        if first >= self.places.len() {
            self.places.resize_with(first + DIALECTS, Place::default);
        }
        let id = first + usize::from(dialect.database) * 2 + usize::from(dialect.protocol == Protocol::Resp3);
        self.schedule(LinkId(id));
        self.places[id].link.get_or_insert_with(|| Box::new(Link::new(dialect))).push(ticket, encode)
    }

    #[inline]
    pub fn schedule(&mut self, id: LinkId) {
        if !std::mem::replace(&mut self.places[id.0].is_due, true) {
            self.due.push(id);
        }
    }

    /// Takes off the schedule the links that have nothing more to read.
    pub fn end_turn(&mut self) {
        self.due.retain(|id| {
            let place = &mut self.places[id.0];
            place.is_due = place.link.as_ref().is_some_and(|link| link.is_readable());
            place.is_due
        });
    }

    pub fn get(&mut self, id: LinkId) -> Option<&mut Link> {
        self.places[id.0].link.as_deref_mut()
    }

    pub fn ids(&self) -> impl Iterator<Item = LinkId> + use<> {
        (0..self.places.len()).map(LinkId)
    }

    /// Closes a node's idle links, and tells whether that left it none.
    pub fn release(&mut self, node: NodeId) -> bool {
        let Some(places) = self.places.chunks_mut(DIALECTS).nth(node.0.into()) else { return true };
        places.iter_mut().for_each(|place| drop(place.link.take_if(|link| link.is_idle())));
        places.iter().all(|place| place.link.is_none())
    }
}
