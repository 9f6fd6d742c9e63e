//! Marks in the stream of a move, and when its target may confirm them.

use std::collections::VecDeque;

use levee_common::history::LogOffset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Rises within a move, from 1.
    pub number: u32,
    pub kind: MarkKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    /// All keys have been sent. They were safe from a power cut, so they must be on the target's disk too.
    Copied,
    /// The source holds the slots. Clients may be sent to the target before it hears that they are its own.
    Handoff,
}

/// The marks that a target has yet to confirm, each with the end of its own log when the mark came.
#[derive(Debug, Default)]
pub struct Receipts(VecDeque<(Mark, LogOffset)>);

impl Receipts {
    pub fn expect(&mut self, mark: Mark, head: LogOffset) {
        self.0.push_back((mark, head));
    }

    /// Whether the log has to be synced beyond `synced`.
    pub fn awaits_sync(&self, synced: LogOffset) -> bool {
        self.0.iter().any(|&(mark, end)| mark.kind == MarkKind::Copied && end > synced)
    }

    /// The latest mark that can now be confirmed. `copied` is how much of the log every in-sync copy has.
    pub fn confirm(&mut self, copied: LogOffset, synced: LogOffset) -> Option<u32> {
        let is_safe = |(mark, end): &mut (Mark, LogOffset)| {
            *end <= copied && (mark.kind == MarkKind::Handoff || *end <= synced)
        };
        std::iter::from_fn(|| self.0.pop_front_if(is_safe)).last().map(|(mark, _)| mark.number)
    }
}
