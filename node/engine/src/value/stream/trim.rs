//! Removing a stream's oldest entries.

use super::block::Block;
use super::{References, Stream, StreamId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    MaxLen(usize),
    MinId(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub goal: Goal,
    /// Whether to stop short of the goal rather than cut into a block.
    pub is_approximate: bool,
    /// No block is touched whose entries could take the number removed past this.
    pub limit: usize,
    pub references: References,
}

/// What a trim did.
#[derive(Clone, Copy, Debug)]
pub struct Trimmed {
    pub count: usize,
    /// A goal that has the same effect as an exact trim, wherever the blocks end.
    pub reached: Goal,
}

impl Goal {
    /// Whether all of a block is to go, in a stream of `len` entries.
    #[inline]
    fn takes_all(self, (last, block): &(StreamId, Block), len: usize) -> bool {
        match self {
            Self::MaxLen(most) => len - block.len() >= most,
            Self::MinId(lowest) => *last < lowest,
        }
    }

    #[inline]
    fn takes(self, id: StreamId, len: usize) -> bool {
        match self {
            Self::MaxLen(most) => len > most,
            Self::MinId(lowest) => id < lowest,
        }
    }
}

impl Stream {
    /// Returns `None` if nothing was removed.
    #[inline]
    pub fn trim(&mut self, trim: &Trim) -> Option<Trimmed> {
        let before = self.entries.len;
        let reached = match trim.references {
            References::Keep => self.trim_by_blocks(trim),
            References::Delete | References::Respect => self.trim_by_entries(trim),
        };
        (self.entries.len < before).then(|| Trimmed { count: before - self.entries.len, reached })
    }

    #[inline]
    fn trim_by_blocks(&mut self, trim: &Trim) -> Goal {
        let entries = &mut self.entries;
        if matches!(trim.goal, Goal::MaxLen(most) if entries.len <= most) {
            return trim.goal;
        }
        let (mut len, mut whole_blocks) = (entries.len, 0);
        for pair @ (_, block) in entries.blocks.iter() {
            if !trim.goal.takes_all(pair, len) || entries.len - len + block.len() > trim.limit {
                break;
            }
            (len, whole_blocks) = (len - block.len(), whole_blocks + 1);
        }
        if whole_blocks > 0 {
            entries.blocks.remove_first(whole_blocks);
        }
        if let Some(block) = entries.blocks.first_mut().filter(|_| !trim.is_approximate) {
            let count = match trim.goal {
                Goal::MaxLen(most) => len - most,
                Goal::MinId(lowest) => block.rank(lowest),
            };
            len -= count;
            if count < block.len() { block.remove(0..count) } else { entries.blocks.remove_first(1) }
        }
        entries.len = len;
        Goal::MaxLen(len)
    }

    /// Asks the groups about each entry. One that they keep may be followed by others that go.
    fn trim_by_entries(&mut self, trim: &Trim) -> Goal {
        let (before, mut reached) = (self.entries.len, trim.goal);
        // What some group has yet to read stays, so there is no need to look at it.
        let end = if trim.references == References::Respect { self.read_by_all() } else { StreamId::MAX };
        let (mut start, mut ids) = (Some(StreamId::ZERO), Vec::new());
        while let Some(pair @ (last, block)) =
            start.and_then(|start| self.entries.blocks.up_from(start).next())
        {
            let takes_all = trim.goal.takes_all(pair, self.entries.len);
            if before - self.entries.len + block.len() > trim.limit {
                break;
            }
            start = last.next().filter(|&next| takes_all && next <= end);
            ids.extend((0..block.len()).map(|index| block.get(index).id));
            for id in ids.drain(..) {
                if trim.goal.takes(id, self.entries.len) && self.release(id, trim.references) {
                    self.entries.remove(id);
                    reached = id.next().map_or(Goal::MaxLen(0), Goal::MinId);
                }
            }
        }
        reached
    }
}
