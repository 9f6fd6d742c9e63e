//! One client's socket and buffers, and the back-pressure on it.
//!
//! A client that does not read its replies first has its requests left waiting, and then unread. It gets
//! that much slack because many clients write a whole pipeline before they read anything, and would
//! deadlock against a server that stopped reading at once.

use std::io::{self, ErrorKind};

use levee_common::clients::limits::DEADLOCK_SECONDS;
use levee_common::net::Stream;
use levee_engine::Pause;
use mio::event::Event;

use super::buffers::{Inbound, Pool};
use super::outbound::Outbound;

/// Requests wait while this many bytes of replies are unsent.
const MAX_UNSENT: usize = 256 << 10;
/// Reading stops while this many bytes of requests wait. A client that has sent so many may be stuck in
/// its write, so it may then have as many bytes of replies too.
const MAX_WAITING: usize = 32 << 20;

pub struct Connection {
    pub socket: Stream,
    pub inbound: Inbound,
    pub outbound: Outbound,
    /// How much of its output is pushes. They hold back no request, or a flooded subscriber could not leave.
    pub unsent_pushes: usize,
    /// `client-query-buffer-limit`.
    pub input_limit: usize,
    /// Why whole requests are waiting, if any are.
    pub pause: Option<Pause>,
    pub is_queued: bool,
    /// Whether it is on the list of those with held replies.
    pub is_holding: bool,
    /// The engine has its input, and may be serving others from inside a script.
    pub is_running: bool,
    /// Readiness is edge-triggered, so it is remembered until a call finds it used up.
    readable: bool,
    writable: bool,
    /// The client has closed its side, though its last bytes may not have been read.
    hung_up: bool,
    at_end_of_input: bool,
    deadlocked_seconds: u8,
}

impl Connection {
    pub fn new(socket: Stream) -> Self {
        Self {
            socket,
            inbound: Inbound::default(),
            outbound: Outbound::default(),
            unsent_pushes: 0,
            input_limit: MAX_WAITING,
            pause: None,
            is_queued: false,
            is_holding: false,
            is_running: false,
            readable: false,
            writable: true,
            hung_up: false,
            at_end_of_input: false,
            deadlocked_seconds: 0,
        }
    }

    #[inline]
    pub fn note(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
        self.writable |= event.is_writable() || event.is_error();
        if self.writable {
            self.deadlocked_seconds = 0;
        }
    }

    pub fn has_hung_up(&self) -> bool {
        self.hung_up
    }

    fn is_backed_up(&self) -> bool {
        self.pause.is_some() && self.inbound.pending().len() >= MAX_WAITING.min(self.input_limit)
    }

    /// The memory of its buffers.
    #[inline]
    pub fn size(&self) -> usize {
        self.inbound.size() + self.outbound.size()
    }

    /// To be called once a second. Trims its buffers, and says whether the client has long been stuck in a write.
    pub fn tick(&mut self) -> bool {
        self.inbound.trim();
        self.outbound.trim();
        let is_stuck = self.is_backed_up() && self.pause == Some(Pause::OutputFull) && !self.writable;
        self.deadlocked_seconds = if is_stuck { self.deadlocked_seconds.saturating_add(1) } else { 0 };
        self.deadlocked_seconds > DEADLOCK_SECONDS
    }

    /// How many more bytes of replies the client may have.
    #[inline]
    pub fn output_room(&self) -> usize {
        let limit = if self.is_backed_up() { MAX_WAITING } else { MAX_UNSENT };
        (limit + self.unsent_pushes).saturating_sub(self.outbound.len())
    }

    #[inline]
    pub fn should_read(&self) -> bool {
        self.readable
            && !self.at_end_of_input
            && !matches!(self.pause, Some(Pause::Yielded | Pause::NeedsOwnRun))
            && !self.is_backed_up()
    }

    /// Whether a turn could make progress without waiting for the socket.
    #[inline]
    pub fn has_work(&self) -> bool {
        let can_run = match self.pause {
            Some(Pause::Yielded | Pause::NeedsOwnRun) => true,
            Some(Pause::OutputFull) => self.output_room() > 0,
            Some(Pause::Suspended) | None => false,
        };
        can_run || self.should_read() || (self.writable && self.outbound.has_released())
    }

    /// Whether the client has sent all it will, and all of that was run.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.at_end_of_input && self.pause.is_none()
    }

    /// Reads once, if it should, and returns how much arrived.
    #[inline]
    pub fn receive(&mut self, pool: &mut Pool) -> io::Result<usize> {
        if !self.should_read() {
            return Ok(0);
        }
        let buffer = self.inbound.with_room(pool);
        let room = buffer.capacity() - buffer.len();
        let outcome = self.socket.read_spare(buffer);
        let Some(len) = progress(outcome, &mut self.readable)? else { return Ok(0) };
        // A short read has emptied the socket, which saves the call that would say so.
        self.readable = len == room || self.hung_up;
        self.at_end_of_input = len == 0;
        Ok(len)
    }

    /// Writes once, if it can, and returns how much left.
    #[inline]
    pub fn send(&mut self, pool: &mut Pool) -> io::Result<usize> {
        if !self.writable {
            return Ok(0);
        }
        Ok(progress(self.outbound.write_to(&mut self.socket, pool), &mut self.writable)?.unwrap_or(0))
    }
}

/// The bytes that a call moved, or `None` if it should be tried again once `is_ready`.
#[inline]
fn progress(outcome: io::Result<usize>, is_ready: &mut bool) -> io::Result<Option<usize>> {
    match outcome {
        Ok(len) => Ok(Some(len)),
        Err(error) if error.kind() == ErrorKind::Interrupted => Ok(None),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            *is_ready = false;
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
