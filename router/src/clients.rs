//! All clients, and which of them need this turn.

use mio::event::Event;
use slab::Slab;

use crate::client::{Client, ClientId, Next};

#[derive(Default)]
pub struct Clients {
    places: Slab<Place>,
    pub due: Vec<ClientId>,
}

enum Place {
    Open {
        client: Box<Client>,
        is_due: bool,
    },
    /// Keeps the id from a new client, who would get these replies.
    Closed {
        awaited: usize,
    },
}

impl Clients {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn next_id(&self) -> ClientId {
        ClientId(self.places.vacant_key() as u32)
    }

    pub fn insert(&mut self, client: Client) {
        self.places.insert(Place::Open { client: Box::new(client), is_due: false });
    }

    pub fn note(&mut self, id: ClientId, event: &Event) {
        if let Some(client) = self.schedule(id) {
            client.note(event);
        }
    }

    #[inline]
    pub fn schedule(&mut self, id: ClientId) -> Option<&mut Client> {
        let Place::Open { client, is_due } = self.places.get_mut(id.0 as usize)? else { return None };
        if !std::mem::replace(is_due, true) {
            self.due.push(id);
        }
        Some(client)
    }

    /// The client that a ticket's reply is for, unless it has gone.
    #[inline]
    pub fn redeem(&mut self, id: ClientId) -> Option<&mut Client> {
        match &mut self.places[id.0 as usize] {
            Place::Open { .. } => return self.schedule(id),
            Place::Closed { awaited: 1 } => drop(self.places.remove(id.0 as usize)),
            Place::Closed { awaited } => *awaited -= 1,
        }
        None
    }

    pub fn for_each_due(&mut self, mut visit: impl FnMut(ClientId, &mut Client)) {
        for &id in &self.due {
            if let Some(Place::Open { client, .. }) = self.places.get_mut(id.0 as usize) {
                visit(id, client);
            }
        }
    }

    /// Calls `finish` on each client that is due, and does as it says.
    pub fn end_turn(&mut self, mut finish: impl FnMut(&mut Client) -> Next) {
        self.due.retain(|id| {
            let Some(place) = self.places.get_mut(id.0 as usize) else { return false };
            let Place::Open { client, is_due } = place else { return false };
            let next = finish(client);
            *is_due = next == Next::Turn;
            if next == Next::Close && !place.close() {
                self.places.remove(id.0 as usize);
            }
            next == Next::Turn
        });
    }

    /// Closes the clients that `keep` declines.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Client) -> bool) {
        self.places.retain(|_, place| match place {
            Place::Open { client, .. } => keep(client) || place.close(),
            Place::Closed { .. } => true,
        });
    }
}

impl Place {
    /// Tells whether the place is still needed.
    fn close(&mut self) -> bool {
        if let Self::Open { client, .. } = self {
            *self = Self::Closed { awaited: client.awaited() };
        }
        !matches!(self, Self::Closed { awaited: 0 })
    }
}
