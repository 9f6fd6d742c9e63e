//! All clients, and which of them need this turn.

use std::collections::BTreeMap;

use mio::event::Event;
use slab::Slab;

use crate::client::{Client, ClientId, Next};
use crate::links::LinkId;
use crate::routes::NodeId;

#[derive(Default)]
pub struct Clients {
    places: Slab<Place>,
    /// By what `CLIENT ID` answers.
    by_serial: BTreeMap<i64, ClientId>,
    pub due: Vec<ClientId>,
    /// The links of each client that has closed in this turn.
    pub departed: Vec<Vec<(NodeId, LinkId)>>,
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
    pub fn next_id(&self) -> ClientId {
        ClientId(self.places.vacant_key() as u32)
    }

    pub fn insert(&mut self, client: Client) {
        self.by_serial.insert(client.conversation.session.id, self.next_id());
        self.places.insert(Place::Open { client: Box::new(client), is_due: false });
    }

    pub fn get(&self, id: ClientId) -> Option<&Client> {
        if let Place::Open { client, .. } = self.places.get(id.0 as usize)? { Some(client) } else { None }
    }

    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        if let Place::Open { client, .. } = self.places.get_mut(id.0 as usize)? { Some(client) } else { None }
    }

    /// Finds a client by what `CLIENT ID` answers, and gives it a turn.
    pub fn find(&mut self, serial: i64) -> Option<&mut Client> {
        self.schedule(*self.by_serial.get(&serial)?)
    }

    /// Those that have not been killed.
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        let open = self.by_serial.values().filter_map(|&id| self.get(id));
        open.filter(|client| !client.conversation.session.is_killed)
    }

    pub fn listeners(&self) -> impl Iterator<Item = ClientId> {
        self.iter().map(|client| &client.conversation).filter(|it| it.session.is_listening()).map(|it| it.id)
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

    pub fn for_each_due(&mut self, mut visit: impl FnMut(&mut Client)) {
        for &id in &self.due {
            if let Some(Place::Open { client, .. }) = self.places.get_mut(id.0 as usize) {
                visit(client);
            }
        }
    }

    /// Calls `finish` on each client that is due, and does as it says.
    pub fn end_turn(&mut self, mut finish: impl FnMut(&mut Client) -> Next) {
        let mut due = std::mem::take(&mut self.due);
        due.retain(|&id| {
            let Some(Place::Open { client, is_due }) = self.places.get_mut(id.0 as usize) else {
                return false;
            };
            let next = finish(client);
            *is_due = next == Next::Turn;
            if next == Next::Close {
                self.close(id);
            }
            next == Next::Turn
        });
        self.due = due;
    }

    /// Closes the clients that `keep` declines.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Client) -> bool) {
        let declined = self.places.iter_mut().filter_map(|(_, place)| match place {
            Place::Open { client, .. } => (!keep(client)).then_some(client.conversation.id),
            Place::Closed { .. } => None,
        });
        Vec::from_iter(declined).into_iter().for_each(|id| self.close(id));
    }

    fn close(&mut self, id: ClientId) {
        let Some(conversation) = self.get_mut(id).map(|client| &mut client.conversation) else { return };
        let (serial, awaited) = (conversation.session.id, conversation.replies.awaited());
        let links = std::mem::take(&mut conversation.session.links);
        self.by_serial.remove(&serial);
        self.departed.push(links);
        match awaited {
            0 => drop(self.places.remove(id.0 as usize)),
            _ => self.places[id.0 as usize] = Place::Closed { awaited },
        }
    }
}
