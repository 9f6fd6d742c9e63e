//! `XREAD`, and what it shares with `XREADGROUP`.

use levee_common::command::{Command, CommandError, StreamCommand, StreamError};
use levee_common::resp::{Deferred, Reply};

use super::{count_or_all, ids, stream_in, write_all, write_record};
use crate::UnixMillis;
use crate::client::blocking::Wait;
use crate::commands::{Outcome, timeout};
use crate::context::{Call, Context};
use crate::value::Type;
use crate::value::stream::{Stream, StreamId};

pub struct Request<'a> {
    pub keys: &'a [&'a [u8]],
    /// One for each key.
    pub ids: &'a [&'a [u8]],
    pub count: usize,
    /// How long to wait, if at all.
    pub deadline: Option<UnixMillis>,
    /// The group and the consumer.
    pub reader: Option<(&'a [u8], &'a [u8])>,
    pub expects_acknowledgement: bool,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn parse(call: Call<'a>, now: UnixMillis) -> Result<Self, CommandError> {
        let in_group = call.spec.command == Command::Stream(StreamCommand::ReadGroup);
        let mut args = call.spec.args(call.request);
        let (mut count, mut deadline, mut reader, mut expects_acknowledgement) = (0, None, None, true);
        loop {
            match &*args.keyword().ok_or(CommandError::Syntax)? {
                b"STREAMS" if !args.is_empty() => break,
                b"COUNT" => count = args.parse()?,
                b"BLOCK" => deadline = Some(timeout::in_millis(args.bytes()?, now)?),
                b"GROUP" if in_group => reader = Some(args.parse()?),
                b"NOACK" if in_group => expects_acknowledgement = false,
                b"GROUP" if args.len() >= 2 => return Err(StreamError::GroupOption("GROUP").into()),
                b"NOACK" => return Err(StreamError::GroupOption("NOACK").into()),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (keys, ids) = args.rest().split_at(args.len() / 2);
        if keys.len() != ids.len() {
            return Err(if in_group {
                StreamError::UnbalancedGroupRead
            } else {
                StreamError::UnbalancedRead
            }
            .into());
        }
        Ok(Self { keys, ids, count: count_or_all(count), deadline, reader, expects_acknowledgement })
    }

    pub fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        self.keys.iter().copied().zip(self.ids.iter().copied())
    }
}

/// The reply's entry for each stream that has something to say.
pub struct Sections {
    start: Deferred,
    count: usize,
}

impl Sections {
    #[inline]
    pub fn new(reply: &Reply) -> Self {
        Self { start: reply.defer(), count: 0 }
    }

    #[inline]
    pub fn begin(&mut self, key: &[u8], reply: &mut Reply) {
        self.count += 1;
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(key);
    }

    /// Returns false, with nothing written, if there is no section.
    #[inline]
    pub fn finish(self, reply: &mut Reply) -> bool {
        match self.count {
            0 => return false,
            count if reply.is_resp3() => reply.finish_with(self.start, |reply| reply.map(count)),
            count => reply.finish_array(self.start, count),
        }
        true
    }
}

pub fn read(cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    let store = &mut cx.engine.store;
    let (request, mut sections) = (Request::parse(call, store.now())?, Sections::new(reply));
    for (key, id) in request.streams() {
        let stream = stream_in(store.get(key))?;
        let (Some(start), Some(stream)) = (start_of(id, stream)?, stream) else { continue };
        if stream.entries.last().is_some_and(|newest| newest.id >= start) {
            sections.begin(key, reply);
            write_all(reply, stream.entries.up_from(start).take(request.count), write_record);
        }
        if reply.is_overfull() {
            return Err(CommandError::ReplyTooLarge);
        }
    }
    if !sections.finish(reply) {
        match request.deadline {
            Some(deadline) => wait(cx, call, &request, deadline, reply),
            None => reply.null_array(),
        }
    }
    Ok(())
}

/// The lowest id to read, if any can be.
#[inline]
fn start_of(id: &[u8], stream: Option<&Stream>) -> Result<Option<StreamId>, StreamError> {
    match id {
        b"$" => Ok(None),
        b"+" => Ok(stream.and_then(|stream| stream.entries.last()).map(|newest| newest.id)),
        b">" => Err(StreamError::UndeliveredWithoutGroup),
        _ => ids::plain(id).map(StreamId::next),
    }
}

/// Waits with each `$` replaced by the id that it stands for now.
fn wait(
    cx: &mut Context<'_>,
    call: Call<'_>,
    request: &Request<'_>,
    deadline: UnixMillis,
    reply: &mut Reply,
) {
    let last_id = |key| Some(cx.engine.store.peek(key)?.stream().ok()?.history.last_id);
    let texts: Vec<_> = request
        .streams()
        .map(|(key, id)| (id == b"$").then(|| last_id(key).unwrap_or_default().text()))
        .collect();
    let mut words = call.request.to_vec();
    for (word, text) in words.iter_mut().rev().zip(texts.iter().rev()) {
        *word = text.as_deref().unwrap_or(word);
    }
    let retry = Call { request: &words, ..call };
    cx.block(
        Wait { keys: request.keys, value_type: Type::Stream, minds_removal: false, deadline, retry },
        reply,
    );
}
