//! All links of a thread, and which of them need this turn.

use levee_common::net::Secret;
use levee_common::resp::Protocol;
use mio::event::Event;
use slab::Slab;

use crate::link::{Dialect, Lane, Link, LinkError};
use crate::routes::NodeId;

/// How many numbered databases clients may select.
pub const DATABASES: u8 = 16;
const DIALECTS: usize = DATABASES as usize * 4;

/// May name another link once this one has closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId(pub usize);

pub struct Links {
    secret: Secret,
    open: Slab<Box<Link>>,
    /// By node and dialect.
    shared: Vec<Option<LinkId>>,
    spare: Option<LinkId>,
    /// Those with something to read or write in this turn.
    pub due: Vec<LinkId>,
}

#[inline]
fn shared_index(node: NodeId, Dialect { protocol, database, no_touch }: Dialect) -> usize {
    let variant = usize::from(protocol == Protocol::Resp3) * 2 + usize::from(no_touch);
    usize::from(node.0) * DIALECTS + usize::from(database) * 4 + variant
}

impl Links {
    pub fn new(secret: Secret) -> Self {
        let (open, shared, spare, due) = Default::default();
        Self { secret, open, shared, spare, due }
    }

    #[inline]
    pub fn shared(&self, node: NodeId, dialect: Dialect) -> Option<LinkId> {
        self.shared.get(shared_index(node, dialect)).copied().flatten()
    }

    pub fn open(&mut self, node: NodeId, lane: Lane, dialect: Dialect) -> LinkId {
        let id = LinkId(self.open.insert(Box::new(Link::new(node, lane, &self.secret))));
        self.schedule(id).speak(dialect);
        if lane == Lane::Shared {
            let index = shared_index(node, dialect);
            self.shared.resize(self.shared.len().max(index + 1), None);
            self.shared[index] = Some(id);
        }
        id
    }

    pub fn remove(&mut self, id: LinkId) -> Option<Box<Link>> {
        let link = self.open.try_remove(id.0)?;
        if link.lane == Lane::Shared {
            self.shared[shared_index(link.node, link.dialect)] = None;
        }
        self.spare.take_if(|spare| *spare == id);
        Some(link)
    }

    pub fn keep_spare(&mut self, node: NodeId) {
        if let Some(elsewhere) = self.spare.take_if(|spare| self.open[spare.0].node != node) {
            self.schedule(elsewhere).lane = Lane::Once;
        }
        self.spare = self.spare.or_else(|| Some(self.open(node, Lane::Spare, Dialect::default())));
    }

    pub fn take_spare(&mut self, node: NodeId) -> Option<LinkId> {
        self.spare.take_if(|spare| self.open[spare.0].node == node)
    }

    /// An open link, for queuing requests on.
    #[inline]
    pub fn schedule(&mut self, id: LinkId) -> &mut Link {
        let link = &mut self.open[id.0];
        if !std::mem::replace(&mut link.is_due, true) {
            self.due.push(id);
        }
        link
    }

    pub fn note(&mut self, id: LinkId, event: &Event) {
        if self.open.contains(id.0) {
            self.schedule(id).note(event);
        }
    }

    pub fn get_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.open.get_mut(id.0).map(|link| &mut **link)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (LinkId, &mut Link)> {
        self.open.iter_mut().map(|(key, link)| (LinkId(key), &mut **link))
    }

    pub fn reaches(&self, node: NodeId) -> bool {
        self.open.iter().any(|(_, link)| link.node == node)
    }

    /// Flushes the links that are due, leaves due those with more to read, and returns those that must close.
    pub fn flush_due(
        &mut self,
        mut flush: impl FnMut(LinkId, &mut Link) -> Result<(), LinkError>,
    ) -> Vec<(LinkId, LinkError)> {
        let mut failures = Vec::new();
        self.due.retain(|&id| {
            // An id is listed twice if its link closed and another took its place.
            let Some(link) = self.open.get_mut(id.0).filter(|link| link.is_due) else { return false };
            let is_spent = link.lane == Lane::Once && link.is_idle();
            let outcome = if is_spent { Err(LinkError::Released) } else { flush(id, link) };
            link.is_due = outcome.is_ok() && link.is_readable();
            failures.extend(outcome.err().map(|error| (id, error)));
            link.is_due
        });
        failures
    }
}
