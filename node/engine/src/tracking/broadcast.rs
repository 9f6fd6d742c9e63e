//! Tracking by prefix. The keys that a batch of requests changed leave as one invalidation for each prefix.

use std::mem;
use std::ops::Range;

use levee_common::resp::Reply;

use super::invalidation::Stale;
use crate::structures::PrefixMap;
use crate::{ClientId, Engine};

/// So that one long script or transaction does not gather keys without bound.
const MAX_PENDING_KEYS: usize = 1024;
const MAX_PENDING_BYTES: usize = 64 << 10;

pub struct Broadcasts {
    prefixes: PrefixMap<Vec<ClientId>>,
    keys: Vec<u8>,
    /// Where each changed key is in `keys`, and who changed it.
    changes: Vec<(Range<usize>, Option<ClientId>)>,
}

impl Default for Broadcasts {
    fn default() -> Self {
        Self { prefixes: PrefixMap::of_prefixes(), keys: Vec::new(), changes: Vec::new() }
    }
}

impl Broadcasts {
    pub fn prefix_count(&self) -> usize {
        self.prefixes.len()
    }

    pub(super) fn join(&mut self, prefix: &[u8], client: ClientId) {
        self.prefixes.get_or_default(prefix).push(client);
    }

    pub(super) fn leave(&mut self, prefix: &[u8], client: ClientId) {
        self.prefixes.retain(prefix, |clients| {
            clients.retain(|&other| other != client);
            !clients.is_empty()
        });
    }

    /// Returns whether so many keys are waiting that they should be sent now.
    #[inline]
    pub(super) fn note(&mut self, key: &[u8], author: Option<ClientId>) -> bool {
        if self.prefixes.is_empty() || self.prefixes.candidates(key).next().is_none() {
            return false;
        }
        self.changes.push((self.keys.len()..self.keys.len() + key.len(), author));
        self.keys.extend_from_slice(key);
        self.changes.len() >= MAX_PENDING_KEYS || self.keys.len() >= MAX_PENDING_BYTES
    }
}

struct Change<'a> {
    prefix: &'a [u8],
    clients: &'a [ClientId],
    key: &'a [u8],
    author: Option<ClientId>,
}

/// The distinct keys of sorted changes, apart from those that only `spared` made.
fn encode_keys(changes: &[Change<'_>], spared: Option<ClientId>) -> Option<Vec<u8>> {
    let news = changes.iter().filter(|change| spared.is_none() || change.author != spared);
    let mut keys: Vec<_> = news.map(|change| change.key).collect();
    keys.dedup();
    let mut array = Reply::default();
    array.bulks(&keys);
    (!keys.is_empty()).then_some(array.bytes)
}

impl Engine {
    #[inline]
    pub(crate) fn send_broadcasts(&mut self) {
        if !self.tracking.broadcasts.changes.is_empty() {
            let mut broadcasts = mem::take(&mut self.tracking.broadcasts);
            self.broadcast(&broadcasts);
            broadcasts.changes.clear();
            broadcasts.keys.clear();
            broadcasts.keys.shrink_to(2 * MAX_PENDING_BYTES);
            self.tracking.broadcasts = broadcasts;
        }
    }

    #[inline(never)]
    fn broadcast(&mut self, broadcasts: &Broadcasts) {
        let mut changes = Vec::with_capacity(broadcasts.changes.len());
        for &(ref place, author) in &broadcasts.changes {
            let key = &broadcasts.keys[place.clone()];
            let prefixes = broadcasts.prefixes.candidates(key);
            changes.extend(prefixes.map(|(prefix, clients)| Change { prefix, clients, key, author }));
        }
        changes.sort_unstable_by_key(|change| (change.prefix, change.key));
        for changes in changes.chunk_by(|a, b| a.prefix == b.prefix) {
            let all = encode_keys(changes, None);
            for &client in changes[0].clients {
                let is_spared = self.tracking.tracker(client).is_some_and(|tracker| tracker.no_loop)
                    && changes.iter().any(|change| change.author == Some(client));
                let keys = if is_spared { &encode_keys(changes, Some(client)) } else { &all };
                if let Some(keys) = keys {
                    self.send_invalidation(client, Stale::Keys(keys));
                }
            }
        }
    }
}
