//! The records of an export that the node has yet to take, in order.

use std::collections::VecDeque;
use std::mem;

use levee_common::resp::encode_request;

use super::pieces::PieceSink;
use super::transit::Transit;
use crate::log::record::{HEADER_LEN, Kind};
use crate::rdb::{Encoder, Version};
use crate::store::{Entry, Store};

/// A record ends at about this length, so that applying it takes the target some tens of microseconds.
pub const RECORD_BYTES: usize = 32 << 10;
const RDB_START: usize = HEADER_LEN + 1;

/// Commands and keys, as they become records.
#[derive(Default)]
pub struct Records {
    closed: VecDeque<Vec<u8>>,
    open: Open,
    /// The length of the closed ones.
    bytes: usize,
}

#[derive(Default)]
enum Open {
    #[default]
    Nothing,
    /// With the database that the last of them was in.
    Commands(Vec<u8>, usize),
    Keys(Encoder, Kind),
}

impl Records {
    pub fn len(&self) -> usize {
        self.bytes
            + match &self.open {
                Open::Nothing => 0,
                Open::Commands(bytes, _) => bytes.len(),
                Open::Keys(encoder, _) => encoder.len(),
            }
    }

    pub fn command(&mut self, database: usize, words: &[impl AsRef<[u8]>]) {
        if !matches!(&self.open, Open::Commands(bytes, _) if bytes.len() < RECORD_BYTES) {
            self.reopen(Open::Commands(vec![0; HEADER_LEN], 0));
        }
        if let Open::Commands(bytes, selected) = &mut self.open {
            if mem::replace(selected, database) != database {
                encode_request(bytes, &["SELECT", itoa::Buffer::new().format(database)]);
            }
            encode_request(bytes, words);
        }
    }

    #[inline]
    pub fn key(&mut self, database: usize, entry: &Entry, store: &Store) {
        let encoder = self.encoder(Kind::Keys);
        encoder.hint = store.hint_of(entry);
        encoder.entry(database, entry);
    }

    /// `kind` says what the target is to do with the entries.
    #[inline]
    pub fn encoder(&mut self, kind: Kind) -> &mut Encoder {
        if !matches!(&self.open, Open::Keys(encoder, open) if *open == kind && encoder.len() < RECORD_BYTES) {
            let mut start = Vec::with_capacity(RECORD_BYTES + RECORD_BYTES / 4);
            start.extend([0; HEADER_LEN].into_iter().chain([kind as u8]).chain(Version::default().header()));
            self.reopen(Open::Keys(Encoder::after(start), kind));
        }
        let Open::Keys(encoder, _) = &mut self.open else { unreachable!("it has just been opened") };
        encoder
    }

    fn reopen(&mut self, next: Open) {
        match mem::replace(&mut self.open, next) {
            Open::Nothing => {}
            Open::Commands(bytes, _) => self.push(bytes),
            Open::Keys(mut encoder, _) => {
                encoder.end();
                let (header, mut bytes) = (encoder.version().header(), encoder.into_bytes());
                bytes[RDB_START..][..header.len()].copy_from_slice(&header);
                // The record has a checksum of its own, and zero says that the snapshot has none.
                bytes.extend([0; 8]);
                self.push(bytes);
            }
        }
    }

    fn push(&mut self, record: Vec<u8>) {
        self.bytes += record.len();
        self.closed.push_back(record);
    }

    pub fn close(&mut self) {
        self.reopen(Open::Nothing);
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        if self.closed.is_empty() {
            self.close();
        }
        self.closed.pop_front().inspect(|record| self.bytes -= record.len())
    }

    fn append(&mut self, mut later: Self) {
        self.close();
        self.closed.append(&mut later.closed);
        (self.open, self.bytes) = (later.open, self.bytes + later.bytes);
    }
}

impl PieceSink for Records {
    fn command(&mut self, database: usize, words: &[&[u8]]) {
        Records::command(self, database, words);
    }

    fn groups(&mut self, database: usize, piece: &Entry) {
        self.encoder(Kind::Groups).entry(database, piece);
    }
}

/// A big value as it was at one place in the stream, and what comes after it.
struct Frozen {
    transit: Transit,
    entry: Entry,
    after: Records,
}

#[derive(Default)]
pub struct Outbox {
    ready: Records,
    frozen: VecDeque<Frozen>,
}

impl Outbox {
    #[inline]
    pub fn tail(&mut self) -> &mut Records {
        self.frozen.back_mut().map_or(&mut self.ready, |last| &mut last.after)
    }

    pub fn record(&mut self, payload: &[u8]) {
        let tail = self.tail();
        tail.close();
        tail.push([&[0; HEADER_LEN], payload].concat());
    }

    pub fn take(&mut self) -> Option<Vec<u8>> {
        self.ready.pop()
    }

    /// The bytes that can be taken now.
    pub fn ready_len(&self) -> usize {
        self.ready.len()
    }

    pub fn len(&self) -> usize {
        self.ready.len() + self.frozen.iter().map(|frozen| frozen.after.len()).sum::<usize>()
    }

    pub fn has_frozen(&self) -> bool {
        !self.frozen.is_empty()
    }

    /// Puts the rest of a value in the stream without writing it yet. Its writers should wait, or they copy it.
    pub fn freeze(&mut self, transit: Transit, entry: &Entry) {
        self.frozen.push_back(Frozen { transit, entry: entry.shared(), after: Records::default() });
    }

    /// Writes a piece of the first frozen value. Returns whether that has finished it.
    pub fn thaw(&mut self) -> bool {
        let is_done = |first: &mut Frozen| first.transit.send_piece(&first.entry, &mut self.ready);
        let done = self.frozen.pop_front_if(is_done);
        done.map(|frozen| self.ready.append(frozen.after)).is_some()
    }
}
