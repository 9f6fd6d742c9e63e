//! A client's connection: when to read from it, when to make it wait, and when to let it go.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use levee_common::peer::Backoff;
use levee_common::slot::Slot;
use mio::event::Event;

use crate::buffer::Buffer;
use crate::dispatch::{Conversation, Dispatcher, Pause};
use crate::replies::Sequence;
use crate::routes::Routes;
use crate::socket::{Received, Socket};

/// How much is read ahead from a client that is not reading its replies.
///
/// Many clients write a whole pipeline before they read, and would deadlock if the router just stopped reading.
/// Requests are held in place of their replies, which are usually bigger and of unknown size.
const BACKLOG_LIMIT: usize = 64 << 20;
/// A client with a full backlog that reads nothing for this long is deadlocked, and is better off closed.
const DEADLOCK_SECONDS: u8 = 30;
/// Replies far bigger than the ones before them overshoot the budget. Past this, the client is closed.
const UNREAD_LIMIT: usize = 1 << 30;
/// How long redirects are followed before the requests fail.
const REDIRECT_PATIENCE: Duration = Duration::from_secs(2);
/// What each buffer of a busy client may keep. An idle client keeps nothing.
const KEPT_BYTES: usize = 64 << 10;

/// Not reused while a link holds a ticket with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub u32);

pub struct Client {
    socket: Socket,
    input: Buffer,
    conversation: Conversation,
    pause: Pause,
    input_ended: bool,
    is_broken: bool,
    redirects: Option<Redirects>,
    was_active: bool,
    deadlocked_seconds: u8,
}

struct Redirects {
    backoff: Backoff,
    next_attempt: Instant,
    deadline: Instant,
}

/// What a client needs after a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Event,
    Turn,
    Close,
}

impl Client {
    pub fn new(socket: Socket, conversation: Conversation) -> Self {
        Self {
            socket,
            input: Buffer::default(),
            conversation,
            pause: Pause::NeedsInput,
            input_ended: false,
            is_broken: false,
            redirects: None,
            was_active: false,
            deadlocked_seconds: 0,
        }
    }

    pub fn note(&mut self, event: &Event) {
        self.socket.note(event);
    }

    /// How many tickets the links hold for it.
    pub fn awaited(&self) -> usize {
        self.conversation.replies.awaited()
    }

    #[inline]
    pub fn deliver(&mut self, sequence: Sequence, request: &[u8], reply: &[u8]) {
        self.conversation.replies.arrive(sequence, request, reply);
    }

    pub fn bounce(&mut self, sequence: Sequence, request: &[u8], moved: Slot) {
        self.conversation.fence();
        self.conversation.replies.bounce(sequence, request, moved);
    }

    /// Resends what has bounced, if it is time. Returns when the next attempt may be made.
    pub fn follow_redirects(&mut self, dispatcher: &mut Dispatcher) -> Option<Instant> {
        if !self.conversation.replies.is_ready_to_resend() {
            return None;
        }
        let now = Instant::now();
        let redirects = self.redirects.get_or_insert_with(|| Redirects {
            backoff: Backoff::default(),
            next_attempt: now,
            deadline: now + REDIRECT_PATIENCE,
        });
        if now >= redirects.deadline {
            self.conversation.replies.resend(|_, _, _, _| false);
        } else if now >= redirects.next_attempt {
            // Two nodes may point at each other until both have the new topology.
            redirects.next_attempt = now + redirects.backoff.next_pause();
            dispatcher.resend(&mut self.conversation);
            return Some(redirects.next_attempt);
        }
        None
    }

    /// Reads once, so that no client can hog a turn, and dispatches what it may.
    pub fn read(&mut self, dispatcher: &mut Dispatcher, space: &mut [u8]) {
        self.was_active = true;
        if self.conversation.replies.is_settled() {
            self.redirects = None;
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
        if self.pause == Pause::NeedsRoom || (self.pause == Pause::NeedsInput && !fresh.is_empty()) {
            let Ok(()) = self.input.feed(fresh, |mut unread| {
                self.pause = dispatcher.dispatch(&mut self.conversation, &mut unread);
                Ok::<_, Infallible>(if self.pause == Pause::Final { 0 } else { unread.len() })
            });
        }
    }

    pub fn write(&mut self, routes: &Routes) -> Next {
        let replies = &mut self.conversation.replies;
        let Ok(written) = self.socket.write(&replies.output) else { return Next::Close };
        if written > 0 {
            replies.output.consume(written);
            self.deadlocked_seconds = 0;
        }
        if replies.buffered() > UNREAD_LIMIT {
            tracing::warn!("closing client {}: over 1 GB of replies is unread", self.conversation.session.id);
            return Next::Close;
        }
        let has_asked_all =
            self.pause == Pause::Final || (self.input_ended && self.pause == Pause::NeedsInput);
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
    pub fn tick(&mut self) -> Next {
        let keep = if std::mem::take(&mut self.was_active) { KEPT_BYTES } else { 0 };
        self.input.trim(keep);
        self.conversation.replies.trim(keep);
        let is_stuck = self.pause == Pause::NeedsRoom && self.input.len() >= BACKLOG_LIMIT;
        self.deadlocked_seconds = if is_stuck { self.deadlocked_seconds + 1 } else { 0 };
        if self.deadlocked_seconds < DEADLOCK_SECONDS {
            return Next::Event;
        }
        let id = self.conversation.session.id;
        tracing::warn!("closing client {id}: it sent over 64 MB of requests without reading a reply");
        Next::Close
    }

    fn wants_input(&self) -> bool {
        match self.pause {
            _ if self.input_ended => false,
            // What follows a fatal request is discarded, so that the client gets to read its last replies.
            Pause::NeedsInput | Pause::Final => true,
            // While only the nodes are behind, requests can wait in the kernel.
            Pause::NeedsRoom => !self.socket.is_writable() && self.input.len() < BACKLOG_LIMIT,
        }
    }
}
