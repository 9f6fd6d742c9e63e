//! Requests for any shards, encoded once.

use levee_common::resp::encode_request;
use levee_common::slot::Slot;

#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    pub(crate) requests: Vec<Request>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    start: usize,
    end: usize,
    pub slot: Slot,
    /// An error reply that counts as success.
    pub excuse: Option<&'static str>,
}

impl Batch {
    /// `key` decides the shard. Requests for one slot take effect in order, but some may do so twice.
    #[inline]
    pub fn push(&mut self, key: impl AsRef<[u8]>, words: &[impl AsRef<[u8]>]) {
        let start = self.bytes.len();
        encode_request(&mut self.bytes, words);
        self.requests.push(Request {
            start,
            end: self.bytes.len(),
            slot: Slot::of_key(key.as_ref()),
            excuse: None,
        });
    }

    pub fn push_excusing(&mut self, key: &str, words: &[impl AsRef<[u8]>], error: &'static str) {
        self.push(key, words);
        self.requests.last_mut().expect("it was just pushed").excuse = Some(error);
    }

    pub fn append(&mut self, other: &Self) {
        let shift = self.bytes.len();
        self.bytes.extend_from_slice(&other.bytes);
        let shifted =
            other.requests.iter().map(|it| Request { start: it.start + shift, end: it.end + shift, ..*it });
        self.requests.extend(shifted);
    }

    /// In bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// An empty one, which a like batch fits.
    pub fn with_same_room(&self) -> Self {
        Self {
            bytes: Vec::with_capacity(self.size() + self.size() / 8),
            requests: Vec::with_capacity(self.requests.len()),
        }
    }

    #[inline]
    pub(crate) fn encoded(&self, request: &Request) -> &[u8] {
        &self.bytes[request.start..request.end]
    }
}
