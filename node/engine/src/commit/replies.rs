//! The replies of parts that have just run, for a coordinator that asks again.

use std::collections::{BTreeMap, VecDeque};

use super::PartId;
use crate::UnixMillis;

const KEPT_MS: i64 = 10_000;
const MAX_BYTES: usize = 8 << 20;
const MAX_BYTES_EACH: usize = 1 << 20;
/// About what an entry takes beyond its replies.
const OVERHEAD: usize = 128;

#[derive(Debug, Default)]
pub struct KeptReplies {
    by_part: BTreeMap<PartId, Box<[u8]>>,
    /// Oldest first, each with when it came and what it takes.
    order: VecDeque<(PartId, UnixMillis, usize)>,
    bytes: usize,
}

impl KeptReplies {
    pub fn get(&self, part: PartId) -> Option<&[u8]> {
        self.by_part.get(&part).map(|replies| &**replies)
    }

    pub fn keep(&mut self, part: PartId, replies: &[u8], now: UnixMillis) {
        if (1..=MAX_BYTES_EACH).contains(&replies.len()) {
            self.by_part.insert(part, replies.into());
            self.order.push_back((part, now, replies.len() + OVERHEAD));
            self.bytes += replies.len() + OVERHEAD;
            self.trim(now);
        }
    }

    /// Does a bounded step, which always makes room for one more.
    pub fn trim(&mut self, now: UnixMillis) {
        let mut steps = 0..1024;
        while let Some(&(part, since, bytes)) = self.order.front()
            && (self.bytes > MAX_BYTES || now.0 - since.0 > KEPT_MS && steps.next().is_some())
        {
            self.order.pop_front();
            self.by_part.remove(&part);
            self.bytes -= bytes;
        }
    }
}
