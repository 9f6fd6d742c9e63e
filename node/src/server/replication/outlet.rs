//! A master's end of the link to one replica.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes};
use levee_common::net::Stream;
use levee_engine::log::{EffectLog, LogOffset, LogPosition};
use levee_membership::shard::Moment;

use super::wire::{Acknowledgement, Frame, LinkError, MAX_PAYLOAD, Wire};

/// The most that is written to one link in a turn.
const TURN_BYTES: usize = 512 << 10;
/// With less than this queued, the log need not take turns with the image.
const SHORT_QUEUE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The replica has yet to say where it is.
    Greeting,
    AwaitingImage,
    Imaging,
    Streaming,
}

pub enum Received {
    Position(LogPosition),
    Acknowledgement(Acknowledgement),
}

pub struct Outlet {
    pub wire: Wire,
    pub phase: Phase,
    /// The log up to here is in the socket or in `frames`.
    sent: LogOffset,
    frames: VecDeque<Bytes>,
    queued: usize,
    /// How many more bytes of the image have been queued than of the log.
    log_credit: usize,
    inbox: Vec<u8>,
    /// When the socket last took bytes, or had none to take.
    moved_at: Moment,
}

impl Outlet {
    pub fn new(socket: Stream, now: Moment) -> Self {
        let (sent, frames, inbox) = Default::default();
        Self {
            wire: Wire::new(socket),
            phase: Phase::Greeting,
            sent,
            frames,
            queued: 0,
            log_credit: 0,
            inbox,
            moved_at: now,
        }
    }

    /// The replica's position, or else its latest acknowledgement.
    #[inline]
    pub fn receive(&mut self) -> Result<Option<Received>, LinkError> {
        self.wire.read(&mut self.inbox, 4096)?;
        let (messages, _) = self.inbox.as_chunks::<16>();
        let received = match (self.phase, messages) {
            (_, []) => return Ok(None),
            (Phase::Greeting, [position]) => Received::Position(LogPosition::from_bytes(*position)),
            (Phase::Streaming, [.., last]) if Acknowledgement::from_bytes(*last).written <= self.sent => {
                Received::Acknowledgement(Acknowledgement::from_bytes(*last))
            }
            _ => return Err(LinkError::Malformed),
        };
        self.inbox.drain(..messages.len() * 16);
        Ok(Some(received))
    }

    pub fn continue_from(&mut self, offset: LogOffset, head: LogOffset) {
        (self.phase, self.sent) = (Phase::Streaming, offset);
        self.queue(Frame::Continue(head).encode().into());
    }

    pub fn begin_image(&mut self, position: LogPosition) {
        (self.phase, self.sent) = (Phase::Imaging, position.offset);
        self.queue(Frame::Image(position).encode().into());
    }

    pub fn queue(&mut self, frame: Bytes) {
        (self.queued, self.log_credit) = (self.queued + frame.len(), self.log_credit + frame.len());
        self.frames.push_back(frame);
    }

    pub fn queued(&self) -> usize {
        self.queued
    }

    /// The part of the log that it still has to be sent.
    #[inline]
    pub fn needs_from(&self) -> Option<LogOffset> {
        matches!(self.phase, Phase::Imaging | Phase::Streaming).then_some(self.sent)
    }

    #[inline]
    pub fn has_work(&self, log: &EffectLog) -> bool {
        let has_output = self.queued > 0 || self.needs_from().is_some_and(|sent| sent < log.head());
        self.wire.is_readable || (self.wire.is_writable && has_output)
    }

    #[inline]
    pub fn stalled_for(&self, now: Moment) -> Duration {
        now - self.moved_at
    }

    #[inline]
    pub fn send(&mut self, log: &EffectLog, now: Moment) -> Result<(), LinkError> {
        let mut budget = TURN_BYTES;
        while budget > 0 {
            if self.phase == Phase::Imaging {
                self.queue_log(log);
            }
            let next = match self.frames.front() {
                Some(frame) => &frame[..],
                None if self.phase == Phase::Streaming => log.read_from(self.sent),
                None => &[],
            };
            let written = self.wire.write(&next[..next.len().min(budget)])?;
            if written > 0 || next.is_empty() {
                self.moved_at = now;
            }
            match self.frames.front_mut() {
                _ if written == 0 => break,
                Some(frame) => {
                    frame.advance(written);
                    self.queued -= written;
                    self.frames.pop_front_if(|frame| frame.is_empty());
                }
                None => self.sent = self.sent.plus(written),
            }
            budget -= written;
        }
        Ok(())
    }

    /// On a slow link the log and the image get half each, so the image ends and writes go on meanwhile.
    fn queue_log(&mut self, log: &EffectLog) {
        let bytes = log.read_from(self.sent);
        let bytes = &bytes[..bytes.len().min(MAX_PAYLOAD)];
        if !bytes.is_empty() && (self.queued < SHORT_QUEUE || self.log_credit >= bytes.len()) {
            let credit = self.log_credit.saturating_sub(bytes.len()).min(SHORT_QUEUE);
            self.sent = self.sent.plus(bytes.len());
            self.queue(Frame::Log(bytes).encode().into());
            self.log_credit = credit;
        }
    }
}
