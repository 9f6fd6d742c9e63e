//! The log's recent past, kept in memory for replicas that lag or reconnect.
//!
//! Records stay in the buffers that they were encoded in, so keeping them costs no copy.

use std::collections::VecDeque;
use std::mem;

use super::LogOffset;

const SEGMENT_BYTES: usize = 512 << 10;
/// With room for the record that ends the segment. A buffer that has outgrown this is not used again.
const SEGMENT_CAPACITY: usize = SEGMENT_BYTES + (128 << 10);

#[derive(Debug, Default)]
pub(super) struct Segment {
    pub start: LogOffset,
    pub bytes: Vec<u8>,
}

impl Segment {
    #[inline]
    pub fn end(&self) -> LogOffset {
        self.start.plus(self.bytes.len())
    }
}

#[derive(Debug, Default)]
pub struct Backlog {
    /// How many bytes are kept in any case. With 0 there is no backlog.
    pub size: usize,
    /// What a connected replica still needs is kept too. Whoever sets this must hold back writes in time.
    pub needed_from: Option<LogOffset>,
    segments: VecDeque<Segment>,
}

impl Backlog {
    /// Only a shard with more than one copy keeps one.
    #[inline]
    pub fn is_kept(&self) -> bool {
        self.size > 0
    }

    pub(super) fn start(&self) -> Option<LogOffset> {
        self.segments.front().map(|segment| segment.start)
    }

    pub fn bytes_held(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes.capacity()).sum()
    }

    pub(super) fn clear(&mut self) {
        self.segments.clear();
    }

    /// Takes the segment that is being filled, if that is full or not wanted, and leaves an empty one.
    #[inline]
    pub(super) fn retire(&mut self, newest: &mut Segment) {
        let head = newest.end();
        if !self.is_kept() {
            self.segments.clear();
            newest.start = head;
            newest.bytes.clear();
            newest.bytes.shrink_to(SEGMENT_CAPACITY);
        } else if newest.bytes.len() >= SEGMENT_BYTES {
            self.segments.push_back(mem::replace(newest, Segment { start: head, bytes: Vec::new() }));
            let kept_from =
                LogOffset(head.0.saturating_sub(self.size as u64)).min(self.needed_from.unwrap_or(head));
            // Giving up only two at a time makes this a short step, even after a replica has held back many.
            for _ in 0..2 {
                if let Some(mut oldest) = self.segments.pop_front_if(|oldest| oldest.end() <= kept_from)
                    && oldest.bytes.capacity() <= SEGMENT_CAPACITY
                {
                    oldest.bytes.clear();
                    newest.bytes = oldest.bytes;
                }
            }
            newest.bytes.reserve_exact(SEGMENT_CAPACITY);
        }
    }

    pub(super) fn read_from(&self, offset: LogOffset) -> &[u8] {
        let segment = &self.segments[self.segments.partition_point(|segment| segment.end() <= offset)];
        assert!(offset >= segment.start, "a reader has fallen off the backlog");
        &segment.bytes[offset.since(segment.start)..]
    }
}

#[cfg(test)]
mod tests {
    use levee_common::history::History;

    use super::super::{EffectLog, Epoch};
    use super::*;

    #[test]
    fn what_is_kept_reads_back_as_it_was_cut_and_stays_bounded() {
        let (mut log, mut all, mut random) = (EffectLog::default(), Vec::new(), fastrand::Rng::with_seed(1));
        (log.enabled, log.backlog.size) = (true, 2 << 20);
        for round in 0..3000 {
            match round {
                1000 => log.backlog.needed_from = Some(log.head()),
                1500 => log.backlog.needed_from = None,
                _ if round % 100 == 0 => log.begin_epoch(Epoch(round + 1)),
                _ => log.append(0, &[&vec![round as u8; random.usize(..30_000)]]),
            }
            log.cut(|records| all.extend_from_slice(records));
            let History { earliest, head, .. } = log.history();
            assert!(head.since(earliest) >= log.backlog.size.min(all.len()));
            assert!(log.backlog.needed_from.is_none_or(|needed| earliest <= needed));
            let from = random.usize(earliest.0 as usize..all.len());
            let read = log.read_from(LogOffset(from as u64));
            assert!(!read.is_empty() && all[from..].starts_with(read));
        }
        assert!(log.backlog.bytes_held() < 4 << 20);
        assert!(log.history().epochs.len() <= 3 && log.history().continues(log.position()));
    }
}
