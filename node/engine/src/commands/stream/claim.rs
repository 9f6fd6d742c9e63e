//! Handing pending entries to another consumer.

use levee_common::command::{Args, CommandError, Excerpt, GroupOfKey, StreamError};
use levee_common::resp::Reply;

use super::effects::{Position, Visit, is_replay};
use super::{ids, stream_mut, write_id, write_record};
use crate::UnixMillis;
use crate::commands::Outcome;
use crate::store::{OpenKey, Store};
use crate::value::stream::{Delivery, Entries, Group, Name, StreamId};

/// `XAUTOCLAIM` looks at no more than this many pending entries for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_AUTO_CLAIMS: i64 = i64::MAX / 16;

/// What may be claimed, and what the claim records.
struct Terms {
    now: UnixMillis,
    min_idle: i64,
    delivery_time: UnixMillis,
    delivery_count: Option<u64>,
    /// Whether an entry that is not pending is claimed too.
    is_forced: bool,
    /// Whether the reply has ids alone, in which case the claim does not count as a delivery.
    just_ids: bool,
}

impl Terms {
    fn new(now: UnixMillis, min_idle: i64) -> Self {
        Self { now, min_idle, delivery_time: now, delivery_count: None, is_forced: false, just_ids: false }
    }

    /// Reads `XCLAIM`'s options, and returns the id that the group is to have reached.
    fn take_options(&mut self, mut args: Args<'_>) -> Result<StreamId, CommandError> {
        let (mut time, mut last_id) = (self.now.0, StreamId::ZERO);
        while let Some(option) = args.keyword() {
            let has_value = !args.is_empty();
            let mut integer = |name| args.parse::<i64>().map_err(|_| StreamError::ClaimArgument(name));
            match &*option {
                b"FORCE" => self.is_forced = true,
                b"JUSTID" => self.just_ids = true,
                b"IDLE" if has_value => time = self.now.0.saturating_sub(integer("IDLE option")?),
                b"TIME" if has_value => time = integer("TIME option")?,
                b"RETRYCOUNT" if has_value => {
                    self.delivery_count = integer("RETRYCOUNT option")?.try_into().ok()
                }
                b"LASTID" if has_value => last_id = ids::plain(args.bytes()?)?,
                _ => return Err(StreamError::ClaimOption(Excerpt::whole(option.raw)).into()),
            }
        }
        if is_replay(self.now) {
            self.now = self.now.max(UnixMillis(time));
        }
        // The client's clock may be wrong, which is no reason to fail.
        self.delivery_time = if (0..=self.now.0).contains(&time) { UnixMillis(time) } else { self.now };
        Ok(last_id)
    }
}

struct Claimer<'a, 'names> {
    entries: &'a Entries,
    group: &'a mut Group,
    consumer: Name,
    terms: &'a Terms,
    visit: Visit<'names>,
    claimed: usize,
}

impl<'a, 'names> Claimer<'a, 'names> {
    fn new(entries: &'a Entries, group: &'a mut Group, terms: &'a Terms, mut visit: Visit<'names>) -> Self {
        let consumer;
        (consumer, visit.made_consumer) = group.enlist(visit.consumer, terms.now);
        Self { entries, group, consumer, terms, visit, claimed: 0 }
    }

    /// Claims an entry if the terms allow, and adds it to the reply. A pending id without an entry is dropped.
    fn claim(&mut self, id: StreamId, reply: &mut Reply) {
        let terms = self.terms;
        let Some(record) = self.entries.get(id) else {
            if self.group.acknowledge(id) {
                self.visit.dropped.push(id);
            }
            return;
        };
        let (count, next_count) = match self.group.pending().get(&id) {
            Some(last) if last.idle_millis(terms.now) >= terms.min_idle => (last.count, last.next_count()),
            // As in Redis, an entry that is forced onto the list starts out as delivered once.
            None if terms.is_forced => (1, 2),
            _ => return,
        };
        let count = terms.delivery_count.unwrap_or(if terms.just_ids { count } else { next_count });
        self.group.assign(id, Delivery { consumer: self.consumer.clone(), time: terms.delivery_time, count });
        self.visit.delivered(id, count);
        self.claimed += 1;
        if terms.just_ids { write_id(reply, id) } else { write_record(reply, record) }
    }

    fn finish(self) -> Visit<'names> {
        self.group.note_visit(&self.consumer, self.terms.now, self.claimed > 0);
        self.visit
    }
}

fn find<'a>(key: &'a mut OpenKey<'_>, name: &[u8]) -> Result<(&'a Entries, &'a mut Group), CommandError> {
    let key_name = key.key();
    let found = stream_mut(key)?.and_then(|stream| Some((&stream.entries, stream.groups.get_mut(name)?)));
    found.ok_or_else(|| StreamError::NoKeyOrGroup(GroupOfKey::new(key_name, name)).into())
}

pub fn claim(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let ((key, group, consumer), now) = (args.parse()?, store.now());
    let mut key = store.open_to_read(key);
    let mut visit = Visit::new(&key, group, consumer);
    let (entries, group) = find(&mut key, group)?;
    let mut terms = Terms::new(now, args.parse().map_err(|_| StreamError::ClaimArgument("min-idle-time"))?);
    let ids = args.rest().iter().map_while(|text| ids::plain(text).ok());
    let last_id = terms.take_options(Args::new(&args.rest()[ids.clone().count()..]))?;

    if last_id > group.last_delivered {
        group.last_delivered = last_id;
        visit.moved_to = Some(Position::of(group));
    }
    let (mut claimer, start) = (Claimer::new(entries, group, &terms, visit), reply.defer());
    ids.for_each(|id| claimer.claim(id, reply));
    reply.finish_array(start, claimer.claimed);
    claimer.finish().finish(&mut key, terms.delivery_time);
    Ok(())
}

pub fn auto_claim(store: &mut Store, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (key, group, consumer) = args.parse()?;
    let mut terms = Terms::new(store.now(), args.parse().map_err(|_| StreamError::AutoClaimIdle)?);
    let (from, mut count) = (ids::start(args.bytes()?)?, 100);
    while let Some(option) = args.keyword() {
        match &*option {
            b"COUNT" if !args.is_empty() => {
                let wanted = args.parse().ok().filter(|count| (1..=MAX_AUTO_CLAIMS).contains(count));
                count = wanted.ok_or(StreamError::AutoClaimCount)? as usize;
            }
            b"JUSTID" => terms.just_ids = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    let mut key = store.open_to_read(key);
    let visit = Visit::new(&key, group, consumer);
    let (entries, group) = find(&mut key, group)?;

    let pending_from = |group: &Group, id| group.pending().up_from(id).next().map(|&(id, _)| id);
    let (mut next, start) = (pending_from(group, from), reply.defer());
    let mut claimer = Claimer::new(entries, group, &terms, visit);
    for _ in 0..count * ATTEMPTS_PER_CLAIM {
        let Some(id) = next.filter(|_| claimer.claimed + claimer.visit.dropped.len() < count) else { break };
        claimer.claim(id, reply);
        next = id.next().and_then(|after| pending_from(claimer.group, after));
    }
    reply.finish_with(start, |reply| {
        reply.array(3);
        write_id(reply, next.unwrap_or(StreamId::ZERO));
        reply.array(claimer.claimed);
    });
    reply.array(claimer.visit.dropped.len());
    claimer.visit.dropped.iter().for_each(|&id| write_id(reply, id));
    claimer.finish().finish(&mut key, terms.delivery_time);
    Ok(())
}
