//! `XREADGROUP`.

use levee_common::command::{CommandError, GroupOfKey, StreamError};
use levee_common::resp::Reply;

use super::effects::{Position, Visit};
use super::read::{Request, Sections};
use super::{ids, stream_in, stream_mut, write_all, write_id, write_record};
use crate::UnixMillis;
use crate::client::blocking::Wait;
use crate::commands::Outcome;
use crate::context::{Call, Context, Nesting};
use crate::store::OpenKey;
use crate::value::Type;
use crate::value::stream::{Delivery, Entries, Group, Name, Progress, StreamId};

#[derive(Clone, Copy)]
enum Source {
    /// Entries that the group has not delivered to anyone.
    Undelivered,
    /// The consumer's own pending entries, from this id on.
    Pending(StreamId),
}

impl Source {
    #[inline]
    fn parse(id: &[u8]) -> Result<Self, StreamError> {
        match id {
            b">" => Ok(Self::Undelivered),
            &[symbol @ (b'$' | b'+')] => Err(StreamError::MeaninglessInGroup(symbol.into())),
            _ => Ok(ids::plain(id)?.next().map_or(Self::Undelivered, Self::Pending)),
        }
    }
}

pub fn read(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let (store, is_retry) = (&mut cx.engine.store, cx.nesting == Nesting::Retry);
    let request = Request::parse(call, store.now())?;
    let (group, consumer) = request.reader.ok_or(StreamError::MissingGroup)?;
    for (key, id) in request.streams() {
        if stream_in(store.get(key))?.and_then(|stream| stream.groups.get(group)).is_none() {
            return Err(StreamError::NoGroupToRead(GroupOfKey::new(key, group)).into());
        }
        Source::parse(id)?;
    }

    let mut sections = Sections::new(reply);
    for (key, id) in request.streams() {
        let key = store.open(key);
        let visit = Visit::new(&key, group, consumer);
        serve(key, visit, Source::parse(id)?, &request, is_retry, &mut sections, reply)?;
    }
    if !sections.finish(reply) {
        let (keys, value_type) = (request.keys, Type::Stream);
        match request.deadline {
            Some(deadline) => {
                cx.block(Wait { keys, value_type, minds_removal: true, deadline, retry: call }, reply)
            }
            None => reply.null_array(),
        }
    }
    Ok(())
}

#[inline]
fn serve(
    mut key: OpenKey<'_>,
    mut visit: Visit<'_>,
    source: Source,
    request: &Request<'_>,
    is_retry: bool,
    sections: &mut Sections,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    let (name, now) = (key.key(), key.now());
    let stream = stream_mut(&mut key)?.expect("the stream was just found");
    let (progress, entries) = (stream.progress(), &stream.entries);
    let group = stream.groups.get_mut(visit.group).expect("the group was just found");
    let has_news = entries.last().is_some_and(|newest| newest.id > group.last_delivered);
    if is_retry && !has_news {
        // The change that woke it may have been its own removal, which should not be undone at once.
        group.note_visit(visit.consumer, now, false);
        return Ok(());
    }

    let consumer;
    (consumer, visit.made_consumer) = group.enlist(visit.consumer, now);
    let mut reader = Reader { entries, group, consumer, now, visit: &mut visit };
    match source {
        Source::Undelivered if has_news => {
            sections.begin(name, reply);
            reader.deliver_new(&progress, request, reply);
        }
        Source::Undelivered => {}
        Source::Pending(start) => {
            sections.begin(name, reply);
            reader.deliver_again(start, request.count, reply);
        }
    }
    group.note_visit(visit.consumer, now, matches!(source, Source::Undelivered) && visit.has_delivered());
    visit.finish(&mut key, now);
    Ok(())
}

struct Reader<'a, 'names> {
    entries: &'a Entries,
    group: &'a mut Group,
    consumer: Name,
    now: UnixMillis,
    visit: &'a mut Visit<'names>,
}

impl Reader<'_, '_> {
    #[inline]
    fn deliver_new(&mut self, progress: &Progress, request: &Request<'_>, reply: &mut Reply) {
        let start = self.group.last_delivered.next().expect("a later entry exists");
        write_all(reply, self.entries.up_from(start).take(request.count), |reply, record| {
            progress.advance(self.group, record.id);
            if request.expects_acknowledgement {
                self.assign(record.id, 1);
            }
            write_record(reply, record);
        });
        self.visit.moved_to = Some(Position::of(self.group));
    }

    /// An entry that was deleted meanwhile appears without its fields.
    fn deliver_again(&mut self, start: StreamId, count: usize, reply: &mut Reply) {
        let consumer = self.group.consumers().get(&*self.consumer).expect("the consumer is enlisted");
        let pending = self.group.pending_for(consumer, start).take(count);
        let pending: Vec<_> = pending.map(|(id, delivery)| (*id, delivery.next_count())).collect();
        reply.array(pending.len());
        for (id, count) in pending {
            if let Some(record) = self.entries.get(id) {
                self.assign(id, count);
                write_record(reply, record);
            } else {
                reply.array(2);
                write_id(reply, id);
                reply.null_array();
            }
        }
    }

    #[inline]
    fn assign(&mut self, id: StreamId, count: u64) {
        self.group.assign(id, Delivery { consumer: self.consumer.clone(), time: self.now, count });
        self.visit.delivered(id, count);
    }
}
