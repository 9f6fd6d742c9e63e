//! All clients, and which of them need this turn.

use std::collections::BTreeMap;

use levee_common::clients::limits::{ClientLimits, Overrun, Overruns};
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
    /// What those that may be evicted take, as of their last turns.
    pub memory: usize,
    pub overruns: Overruns,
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
            let size = if client.conversation.session.no_evict { 0 } else { client.size() };
            self.memory = self.memory + size - std::mem::replace(&mut client.charged, size);
            match next {
                Next::Close => self.close(id),
                Next::CutOff(overrun) => self.cut_off(id, overrun),
                Next::Event | Next::Turn => {}
            }
            next == Next::Turn
        });
        self.due = due;
    }

    /// To be called once a second.
    pub fn tick(&mut self, limits: &ClientLimits) {
        let overruns = self.places.iter_mut().filter_map(|(_, place)| match place {
            Place::Open { client, .. } => Some((client.conversation.id, client.tick(limits)?)),
            Place::Closed { .. } => None,
        });
        Vec::from_iter(overruns).into_iter().for_each(|(id, overrun)| self.cut_off(id, overrun));
    }

    #[cold]
    pub fn cut_off(&mut self, id: ClientId, overrun: Overrun) {
        if let Some(Place::Open { client, .. }) = self.places.get(id.0 as usize) {
            self.overruns.note(overrun, client.conversation.session.id, client.conversation.session.peer);
        }
        self.close(id);
    }

    fn close(&mut self, id: ClientId) {
        let Some(Place::Open { client, .. }) = self.places.get_mut(id.0 as usize) else { return };
        let conversation = &mut client.conversation;
        self.memory -= client.charged;
        if conversation.has_sent_too_much {
            self.overruns.note(Overrun::Input, conversation.session.id, conversation.session.peer);
        }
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
