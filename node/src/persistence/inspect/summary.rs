//! What a file holds, in a space that does not grow with the file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::path::PathBuf;

const BIGGEST_KEPT: usize = 10;
const KEY_BYTES_KEPT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Snapshot,
    Log,
    RedisLog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

/// A key of a snapshot, or a logged command with its first key.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub bytes: u64,
    /// The key's type, or the command's name.
    pub kind: &'static str,
    pub database: usize,
    /// No more than its start.
    pub key: Vec<u8>,
}

#[derive(Debug)]
pub struct Summary {
    pub path: PathBuf,
    pub format: Format,
    pub kinds: BTreeMap<&'static str, Tally>,
    biggest: BinaryHeap<Reverse<Item>>,
}

impl Summary {
    pub(super) fn new(path: impl Into<PathBuf>, format: Format) -> Self {
        Self { path: path.into(), format, kinds: BTreeMap::new(), biggest: BinaryHeap::new() }
    }

    pub(super) fn count(&mut self, kind: &'static str, bytes: u64, database: usize, key: Option<&[u8]>) {
        let tally = self.kinds.entry(kind).or_default();
        *tally = Tally { count: tally.count + 1, bytes: tally.bytes + bytes };
        let is_big =
            self.biggest.len() < BIGGEST_KEPT || self.biggest.peek().is_some_and(|it| it.0.bytes < bytes);
        if let Some(key) = key.filter(|_| is_big) {
            let key = key[..key.len().min(KEY_BYTES_KEPT)].into();
            self.biggest.push(Reverse(Item { bytes, kind, database, key }));
            if self.biggest.len() > BIGGEST_KEPT {
                self.biggest.pop();
            }
        }
    }

    /// The biggest first.
    pub fn biggest(&self) -> impl Iterator<Item = &Item> {
        let mut items: Vec<_> = self.biggest.iter().collect();
        items.sort();
        items.into_iter().map(|Reverse(item)| item)
    }
}
