//! A client's connection: when to read from it, when to make it wait, and when to let it go.

use std::convert::Infallible;
use std::time::Instant;

use levee_common::clients::limits::{ClientLimits, DEADLOCK_SECONDS, Overrun};
use levee_common::clients::{ClientFlags, ClientRecord};
use levee_common::resp::MAX_REPLY_LEN;
use mio::event::Event;

use crate::buffer::Buffer;
use crate::dispatch::{Conversation, Dispatcher, Pause};
use crate::routes::Routes;
use crate::session::Mode;
use crate::socket::{Received, Socket};

/// How much is read ahead from a client that is not reading its replies.
///
/// Many clients write a whole pipeline before they read, and would deadlock if the router just stopped reading.
/// Requests are held in place of their replies, which are usually bigger and of unknown size.
const BACKLOG_LIMIT: usize = 64 << 20;
/// Replies far bigger than the ones before them overshoot the budget. Past this, the client is closed.
const UNREAD_LIMIT: usize = MAX_REPLY_LEN + (1 << 20);
/// What each buffer of a busy client may keep. An idle client keeps nothing.
const KEPT_BYTES: usize = 64 << 10;

/// Not reused while a link holds a ticket with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub u32);

pub struct Client {
    socket: Socket,
    input: Buffer,
    pub conversation: Conversation,
    pause: Pause,
    input_ended: bool,
    is_broken: bool,
    was_active: bool,
    deadlocked_seconds: u8,
    seconds_behind: u32,
    backlog_limit: usize,
    /// Its part of what all clients take.
    pub charged: usize,
}

/// What a client needs after a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Event,
    Turn,
    Close,
    CutOff(Overrun),
}

impl Client {
    pub fn new(socket: Socket, conversation: Conversation, limits: &ClientLimits) -> Self {
        Self {
            socket,
            input: Buffer::default(),
            conversation,
            pause: Pause::NeedsInput,
            input_ended: false,
            is_broken: false,
            was_active: false,
            deadlocked_seconds: 0,
            seconds_behind: 0,
            backlog_limit: BACKLOG_LIMIT.min(limits.query_bytes),
            charged: 0,
        }
    }

    pub fn note(&mut self, event: &Event) {
        self.socket.note(event);
    }

    pub fn record(&self, now: Instant) -> ClientRecord<'_> {
        let mut record = self.conversation.record(now);
        record.flags =
            ClientFlags { is_blocked: record.flags.is_blocked || self.pause == Pause::Held, ..record.flags };
        ClientRecord { unread: self.input.len(), ..record }
    }

    /// The bytes that are kept for it.
    #[inline]
    pub fn size(&self) -> usize {
        let Conversation { session, replies, .. } = &self.conversation;
        self.input.len() + replies.size() + session.transaction.queue.requests.len() + session.names_size()
    }

    /// Reads once, so that no client can hog a turn, and dispatches what it may.
    pub fn read(&mut self, dispatcher: &mut Dispatcher, space: &mut [u8]) {
        self.was_active = true;
        if self.conversation.replies.is_ready_to_resend() {
            dispatcher.resend(&mut self.conversation);
        }
        if self.socket.is_closing() {
            dispatcher.hang_up(&mut self.conversation);
        }
        let received = if self.wants_input() { self.socket.read(space) } else { Ok(Received::Nothing) };
        let fresh = match received {
            Ok(Received::Bytes(fresh)) => fresh,
            Ok(Received::Nothing) => &[],
            Ok(Received::End) | Err(_) => {
                self.input_ended = true;
                self.is_broken |= received.is_err();
                &[]
            }
        };
        if !fresh.is_empty() {
            self.conversation.session.last_active = dispatcher.now;
        }
        if self.pause != Pause::Final && (self.pause != Pause::NeedsInput || !fresh.is_empty()) {
            let Ok(()) = self.input.feed(fresh, |mut unread| {
                self.pause = dispatcher.dispatch(&mut self.conversation, &mut unread);
                Ok::<_, Infallible>(if self.pause == Pause::Final { 0 } else { unread.len() })
            });
        }
    }

    pub fn write(&mut self, routes: &Routes, limits: &ClientLimits) -> Next {
        let Conversation { replies, session, .. } = &mut self.conversation;
        if session.is_killed {
            return Next::Close;
        }
        if limits.output.normal.forbids(replies.buffered()) && !session.mode.intersects(Mode::LISTENING) {
            return Next::CutOff(Overrun::Output);
        }
        let Ok(written) = self.socket.write(&replies.output) else { return Next::Close };
        if written > 0 {
            replies.consume(written);
            self.deadlocked_seconds = 0;
        }
        if replies.buffered() > UNREAD_LIMIT || limits.output.pubsub.forbids(replies.unread_pushes) {
            return Next::CutOff(Overrun::Output);
        }
        let has_asked_all = self.pause == Pause::Final
            || session.mode.contains(Mode::CLOSING)
            || (self.input_ended && self.pause == Pause::NeedsInput)
            || (session.has_hung_up && self.pause == Pause::Held);
        if self.is_broken || (has_asked_all && replies.is_settled() && replies.output.is_empty()) {
            Next::Close
        } else if (self.socket.is_readable() && self.wants_input())
            || (self.pause == Pause::NeedsRoom && self.conversation.may_proceed(routes))
        {
            Next::Turn
        } else {
            Next::Event
        }
    }

    /// To be called once a second.
    pub fn tick(&mut self, limits: &ClientLimits) -> Option<Overrun> {
        let keep = if std::mem::take(&mut self.was_active) { KEPT_BYTES } else { 0 };
        self.input.trim(keep);
        self.conversation.replies.trim(keep);
        let is_stuck = self.pause == Pause::NeedsRoom && self.input.len() >= self.backlog_limit;
        self.deadlocked_seconds = if is_stuck { self.deadlocked_seconds + 1 } else { 0 };
        let Conversation { session, replies, .. } = &self.conversation;
        let (limit, unread) = match session.mode.intersects(Mode::LISTENING) {
            true => (limits.output.pubsub, replies.unread_pushes),
            false => (limits.output.normal, replies.buffered()),
        };
        match limit.loses_patience(unread, &mut self.seconds_behind) {
            true => Some(Overrun::Output),
            false => (self.deadlocked_seconds >= DEADLOCK_SECONDS).then_some(Overrun::Deadlock),
        }
    }

    fn wants_input(&self) -> bool {
        match self.pause {
            _ if self.input_ended => false,
            // What follows a fatal request is discarded, so that the client gets to read its last replies.
            Pause::NeedsInput | Pause::Final => true,
            _ if self.conversation.session.mode.contains(Mode::ANONYMOUS) => false,
            // While only the nodes are behind, requests can wait in the kernel.
            Pause::NeedsRoom | Pause::Held => {
                !self.socket.is_writable() && self.input.len() < self.backlog_limit
            }
        }
    }
}
