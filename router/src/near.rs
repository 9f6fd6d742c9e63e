//! The near cache: replies to `GET` for chosen prefixes, so that one hot key cannot sink its shard.
//!
//! Each link that can fill it tracks those prefixes. So a value is always followed, on the same connection, by
//! the news of its change.

use foldhash::HashMap;
use levee_common::clients::{Scope, Tracker};
use levee_common::monitoring::Report;
use levee_common::resp::{Reply, RequestParser, Value};

use crate::encoded::is_null;

const MAX_BYTES: usize = 64 << 20;
const MAX_VALUE: usize = 1 << 20;
/// About what an entry takes beyond its key and value.
const ENTRY_BYTES: usize = 80;

#[derive(Default)]
pub struct NearCache {
    /// None starts with another, which tracking would refuse.
    prefixes: Vec<Box<[u8]>>,
    /// An encoded string, or `None` for a key that does not exist.
    replies: HashMap<Box<[u8]>, Option<Box<[u8]>>>,
    /// Of all that was added since it was last empty.
    bytes: usize,
    pub hits: u64,
    pub misses: u64,
}

impl NearCache {
    pub fn new(prefixes: &[String]) -> Self {
        let mut prefixes = Vec::from_iter(prefixes.iter().map(|prefix| Box::from(prefix.as_bytes())));
        prefixes.sort();
        prefixes.dedup_by(|later: &mut Box<[u8]>, earlier| later.starts_with(earlier));
        Self { prefixes, ..Self::default() }
    }

    pub fn is_on(&self) -> bool {
        !self.prefixes.is_empty()
    }

    pub fn tracker(&self) -> Option<Tracker> {
        let (scope, prefixes) = (Scope::Broadcast, self.prefixes.iter().cloned().collect());
        self.is_on().then_some(Tracker {
            scope,
            prefixes,
            no_loop: false,
            redirect: None,
            is_redirect_broken: false,
        })
    }

    pub fn covers(&self, key: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    /// Returns whether it had the reply.
    pub fn answer(&mut self, key: &[u8], reply: &mut Reply) -> bool {
        match self.replies.get(key) {
            Some(Some(string)) => reply.bytes.extend_from_slice(string),
            Some(None) => reply.null(),
            None => {
                self.misses += 1;
                return false;
            }
        }
        self.hits += 1;
        true
    }

    pub fn write(&self, report: &mut Report) {
        report.add("router_near_cache_hits", self.hits);
        report.add("router_near_cache_misses", self.misses);
        report.add("router_near_cache_keys", self.replies.len());
    }

    pub fn fill(&mut self, request: &[u8], reply: &[u8]) {
        let mut words = Vec::new();
        let (Ok(_), &[_, key]) = (RequestParser::default().parse(request, &mut words), &words[..]) else {
            return;
        };
        let string = match reply {
            _ if reply.len() > MAX_VALUE || self.bytes >= MAX_BYTES => return,
            _ if is_null(reply) => None,
            [b'$', ..] => Some(reply.into()),
            _ => return,
        };
        self.bytes += key.len() + reply.len() + ENTRY_BYTES;
        self.replies.insert(key.into(), string);
    }

    /// Takes an encoded array of keys, or `None` for all.
    pub fn invalidate(&mut self, keys: Option<&[u8]>) {
        match keys.map(Value::decode) {
            Some(Ok(Some((Value::Array(keys), _)))) => keys.iter().for_each(|key| {
                if let Value::Bulk(key) = key {
                    self.replies.remove(*key);
                }
            }),
            _ => (self.replies, self.bytes) = Default::default(),
        }
    }
}
