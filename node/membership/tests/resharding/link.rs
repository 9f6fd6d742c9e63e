//! The connection between the two ends of a move.

use std::collections::VecDeque;

use levee_common::slot::Slot;
use levee_membership::reshard::Mark;

use crate::ledger::History;

pub type Millis = u64;

pub enum Frame {
    Key(Slot, History),
    Mark(Mark),
}

/// Delivers in order, and each thing no sooner than its time.
pub struct Pipe<T>(VecDeque<(Millis, T)>);

impl<T> Default for Pipe<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Pipe<T> {
    pub fn send(&mut self, arrives_at: Millis, item: T) {
        self.0.push_back((arrives_at, item));
    }

    pub fn receive(&mut self, now: Millis) -> Option<T> {
        self.0.pop_front_if(|(arrives_at, _)| *arrives_at <= now).map(|(_, item)| item)
    }
}

#[derive(Default)]
pub struct Link {
    pub frames: Pipe<Frame>,
    /// How many frames have been taken, and the last mark confirmed.
    pub receipts: Pipe<(u64, u32)>,
    pub is_accepted: bool,
    /// From then on it carries nothing. The source may never be told.
    pub is_cut: bool,
    pub is_known_cut: bool,
}
