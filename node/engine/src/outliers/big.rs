//! Big keys. Samples find those that are in use, and a slow census of all keys finds the rest.

use levee_common::slot::Slot;

use super::{KEPT, MAX_KEY_LEN};
use crate::UnixMillis;
use crate::store::{Entry, Position, Store, Value};

const MIN_BYTES: usize = 4096;
/// How many elements a size is estimated from.
const SAMPLES: usize = 16;
/// The census reads about 50,000 keys a second, which takes a thousandth of the thread's time.
const STEP_INTERVAL_MILLIS: u64 = 40;
const STEP_COST: usize = 2560;
const OBJECT_COST: usize = 32;

struct BigKey {
    database: usize,
    key: Box<[u8]>,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct BigKeys {
    /// Largest first.
    keys: Vec<BigKey>,
    /// The database that the census is in, and where.
    census: Option<(usize, Position)>,
    /// What the last census began with. Until either count differs there is no need for another.
    counted: (u64, usize),
    stepped_at: UnixMillis,
}

impl BigKeys {
    pub fn note(&mut self, database: usize, entry: &Entry) {
        let bytes = entry.memory_usage(SAMPLES);
        if bytes > self.keys.get(KEPT - 1).map_or(MIN_BYTES, |least| least.bytes)
            && entry.key().len() <= MAX_KEY_LEN
        {
            self.keys.retain(|other| other.database != database || *other.key != *entry.key());
            self.keys.truncate(KEPT - 1);
            let place = self.keys.partition_point(|other| other.bytes >= bytes);
            self.keys.insert(place, BigKey { database, key: entry.key().into(), bytes });
        }
    }

    /// Each with its database, as it is now, largest first.
    pub fn list<'a>(&mut self, store: &'a Store) -> Vec<(&'a Entry, usize, usize)> {
        let find = |big: &BigKey| store.peek_in(big.database, Slot::of_key(&big.key), &big.key);
        self.keys.retain_mut(|big| {
            big.bytes = find(big).map_or(0, |entry| entry.memory_usage(SAMPLES));
            big.bytes > MIN_BYTES
        });
        self.keys.sort_by_key(|big| std::cmp::Reverse(big.bytes));
        self.keys.iter().filter_map(|big| Some((find(big)?, big.database, big.bytes))).collect()
    }

    pub fn take_census_step(&mut self, store: &Store) {
        if store.now().0.abs_diff(self.stepped_at.0) < STEP_INTERVAL_MILLIS {
            return;
        }
        self.stepped_at = store.now();
        let state = (store.changes.stats.changes, store.key_count());
        if self.census.is_none() && std::mem::replace(&mut self.counted, state) != state {
            // Keys that have shrunk or gone would keep others out.
            self.list(store);
            self.census = Some((0, Position::default()));
        }
        let mut cost = 0;
        while let Some((index, from)) = self.census.filter(|_| cost < STEP_COST) {
            cost += 2;
            self.census = match store.databases().get(index) {
                None => None,
                Some(database) if database.is_empty() || from >= database.end() => {
                    Some((index + 1, Position::default()))
                }
                Some(database) => {
                    let next = database.scan(from, 64, |entry| {
                        cost += if matches!(entry.value(), Value::Object(_)) { OBJECT_COST } else { 1 };
                        self.note(index, entry);
                    });
                    Some((index, next))
                }
            };
        }
    }
}
