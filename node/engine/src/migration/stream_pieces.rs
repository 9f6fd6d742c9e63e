//! A big stream in pieces: its entries as `XADD`s, and then its groups.
//!
//! No command can restore a pending entry that has been deleted, or a consumer's times. So groups travel as streams
//! without entries, each of which the target grafts onto the one that it has.

use super::outbox::RECORD_BYTES;
use super::pieces::{PIECE_MEMBERS, Sender};
use crate::store::Entry;
use crate::value::stream::{Delivery, Group, Name, Stream, StreamId};

/// What is to be sent next.
pub enum Place {
    Entries(StreamId),
    Consumers { group: Name, from: Name },
    Pending { group: Name, from: StreamId },
}

impl Default for Place {
    fn default() -> Self {
        Self::Entries(StreamId::ZERO)
    }
}

impl Sender<'_> {
    pub fn stream(&mut self, place: &Place) -> Option<Place> {
        let stream = self.entry.stream().ok()?;
        let start_of =
            |(name, _): &(Name, Group)| Place::Consumers { group: name.clone(), from: Name::default() };
        let name = match place {
            Place::Entries(from) => {
                return self
                    .entries(stream, *from)
                    .map(Place::Entries)
                    .or(stream.groups.first().map(start_of));
            }
            Place::Consumers { group, .. } | Place::Pending { group, .. } => group,
        };
        let group = stream.groups.get(name).expect("the stream is unchanged");
        let mut piece = Group::new(group.last_delivered, group.entries_read);
        let next = match place {
            Place::Consumers { from, .. } => {
                let mut names = group.consumers().up_from(from.clone()).map(|(name, _)| name);
                names
                    .by_ref()
                    .take(PIECE_MEMBERS)
                    .for_each(|name| _ = copy_consumer(group, name, &mut piece));
                Some(match names.next() {
                    Some(from) => Place::Consumers { group: name.clone(), from: from.clone() },
                    None => Place::Pending { group: name.clone(), from: StreamId::ZERO },
                })
            }
            Place::Entries(from) | Place::Pending { from, .. } => {
                let mut pending = group.pending().up_from(*from);
                pending.by_ref().take(PIECE_MEMBERS).for_each(|it| copy_delivery(group, it, &mut piece));
                let rest = pending.next().map(|&(from, _)| Place::Pending { group: name.clone(), from });
                rest.or_else(|| stream.groups.up_from(name.clone()).nth(1).map(start_of))
            }
        };
        self.graft(stream, Some((name.clone(), piece)));
        next
    }

    fn entries(&mut self, stream: &Stream, from: StreamId) -> Option<StreamId> {
        let mut bytes = 0;
        for (count, record) in stream.entries.up_from(from).enumerate() {
            if count == PIECE_MEMBERS || bytes >= RECORD_BYTES {
                return Some(record.id);
            }
            let id = record.id.text();
            bytes += self.key.len() + record.fields().flatten().map(<[u8]>::len).sum::<usize>();
            self.send("XADD", [&*id].into_iter().chain(record.fields().flatten().map(|word| word as &[u8])));
        }
        // Some that were sent may have been trimmed since.
        match stream.entries.is_empty() {
            true => self.send("XTRIM", [&b"MAXLEN"[..], b"0"]),
            false => self.send("XTRIM", [&b"MINID"[..], &stream.first_id().text()]),
        }
        self.graft(stream, None);
        None
    }

    fn graft(&mut self, stream: &Stream, group: Option<(Name, Group)>) {
        let mut piece = Stream { history: stream.history, ..Stream::default() };
        group.into_iter().for_each(|(name, group)| _ = piece.groups.insert(name, group));
        self.out.groups(self.database, &Entry::of_stream(self.key, piece));
    }
}

/// Returns the consumer's name as `into` holds it.
fn copy_consumer(from: &Group, name: &[u8], into: &mut Group) -> Name {
    let original = from.consumers().get(name).expect("deliveries go to enlisted consumers");
    let (name, _) = into.enlist(name, original.seen);
    into.consumer_mut(&name).expect("it was just enlisted").active = original.active;
    name
}

fn copy_delivery(from: &Group, (id, delivery): &(StreamId, Delivery), into: &mut Group) {
    let consumer = copy_consumer(from, &delivery.consumer, into);
    into.assign(*id, Delivery { consumer, ..*delivery });
}

/// Gives a stream the history of a piece, and what that has of groups.
pub fn graft_groups(piece: &Stream, stream: &mut Stream) {
    stream.history = piece.history;
    for (name, part) in piece.groups.iter() {
        if stream.groups.get(name).is_none() {
            stream.groups.insert(name.clone(), Group::new(part.last_delivered, part.entries_read));
        }
        let group = stream.groups.get_mut(name).expect("it is there now");
        part.consumers().iter().for_each(|(name, _)| _ = copy_consumer(part, name, group));
        part.pending().iter().for_each(|delivery| copy_delivery(part, delivery, group));
    }
}
