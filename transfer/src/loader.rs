//! Writing one source's keys and commands to all the shards at once.

use std::collections::BTreeMap;

use levee_common::ring::{Ring, ShardId};
use levee_common::slot::Slot;
use levee_engine::rdb::payload;
use levee_engine::store::Entry;

use crate::lane::{Lane, MAX_ENTRY_BYTES};
use crate::{Cluster, Progress, Result};

/// While it is open, the shards remove no key for having expired: only the source knows whether it has.
pub(crate) struct Loader<'a> {
    ring: &'a Ring,
    lanes: BTreeMap<ShardId, Lane<'a>>,
}

#[inline]
pub(crate) fn slot_of(database: usize, key: &[u8]) -> Slot {
    if database == 0 { Slot::of_key(key) } else { Slot::of_database(database as u32) }
}

/// Such a value goes as it is, and any other as the payload of a `RESTORE`.
#[inline]
fn plain_string(entry: &Entry) -> Option<&[u8]> {
    entry.string().ok().filter(|_| entry.freshness().is_none())
}

/// Whether it is too big for [`Loader::put`].
pub(crate) fn is_oversized(entry: &Entry) -> bool {
    let value_len = plain_string(entry).map_or_else(|| payload::of_value(entry).len(), <[u8]>::len);
    entry.key().len() + value_len > MAX_ENTRY_BYTES
}

impl<'a> Loader<'a> {
    pub fn open(cluster: &'a Cluster, progress: &'a Progress) -> Result<Self> {
        let import = fastrand::u64(..1 << 63);
        let open = |shard| Ok((shard, Lane::open(cluster.link(shard, progress), import)?));
        Ok(Self { ring: &cluster.first.ring, lanes: cluster.shards().map(open).collect::<Result<_>>()? })
    }

    #[inline]
    pub fn lane(&mut self, slot: Slot) -> &mut Lane<'a> {
        self.lanes.get_mut(&self.ring.owner(slot)).expect("every shard on the ring has a lane")
    }

    pub fn lanes(&mut self) -> impl Iterator<Item = &mut Lane<'a>> {
        self.lanes.values_mut()
    }

    /// For a command whose first argument is its key.
    #[inline]
    pub fn write(&mut self, database: usize, words: &[&[u8]]) -> Result<()> {
        self.lane(slot_of(database, words[1])).push(database, words)
    }

    pub fn write_everywhere(&mut self, database: usize, words: &[&[u8]]) -> Result<()> {
        self.lanes().try_for_each(|lane| lane.push(database, words))
    }

    /// Replaces whatever the key holds.
    #[inline]
    pub fn put(&mut self, database: usize, entry: &Entry) -> Result<()> {
        let (key, mut digits) = (entry.key(), itoa::Buffer::new());
        match (plain_string(entry), entry.deadline()) {
            (Some(string), None) => self.write(database, &[b"SET", key, string]),
            (Some(string), Some(deadline)) => {
                self.write(database, &[b"SET", key, string, b"PXAT", digits.format(deadline.0).as_bytes()])
            }
            (None, deadline) => {
                self.restore(database, key, deadline.map_or(0, |it| it.0), &payload::of_value(entry))
            }
        }
    }

    /// A deadline of zero is none.
    pub fn restore(&mut self, database: usize, key: &[u8], deadline: i64, payload: &[u8]) -> Result<()> {
        self.write(
            database,
            &[b"RESTORE", key, deadline.to_string().as_bytes(), payload, b"REPLACE", b"ABSTTL"],
        )
    }

    pub fn put_library(&mut self, source: &[u8]) -> Result<()> {
        self.write_everywhere(0, &[b"FUNCTION", b"LOAD", b"REPLACE", source])
    }

    /// Must be called every few seconds.
    pub fn flush(&mut self) -> Result<()> {
        self.lanes().try_for_each(Lane::flush)
    }

    pub fn settle(&mut self) -> Result<()> {
        self.flush()?;
        self.lanes().try_for_each(Lane::settle)
    }

    pub fn close(mut self) -> Result<()> {
        self.flush()?;
        self.lanes.into_values().try_for_each(Lane::close)
    }
}
