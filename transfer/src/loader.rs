//! Writing one source's keys and commands to all the shards at once.

use std::collections::BTreeMap;

use levee_common::ring::{Ring, ShardId};
use levee_common::slot::Slot;
use levee_engine::store::Entry;

use crate::form::Form;
use crate::lane::Lane;
use crate::{Cluster, Progress, Result, scaffold};

/// While it is open, the shards remove no key for having expired: only the source knows whether it has.
pub(crate) struct Loader<'a> {
    pub import: u64,
    ring: &'a Ring,
    lanes: BTreeMap<ShardId, Lane<'a>>,
}

#[inline]
pub(crate) fn slot_of(database: usize, key: &[u8]) -> Slot {
    if database == 0 { Slot::of_key(key) } else { Slot::of_database(database as u32) }
}

impl<'a> Loader<'a> {
    pub fn open(cluster: &'a Cluster, progress: &'a Progress) -> Result<Self> {
        let import = fastrand::u64(..1 << 63);
        let open = |shard| Ok((shard, Lane::open(cluster.link(shard, progress), import)?));
        Ok(Self {
            import,
            ring: &cluster.first.ring,
            lanes: cluster.shards().map(open).collect::<Result<_>>()?,
        })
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
        match (Form::of(entry), entry.deadline()) {
            (Form::Plain(string), None) => self.write(database, &[b"SET", key, string]),
            (Form::Plain(string), Some(deadline)) => {
                self.write(database, &[b"SET", key, string, b"PXAT", digits.format(deadline.0).as_bytes()])
            }
            (Form::Payload(payload), deadline) => {
                self.restore(database, key, deadline.map_or(0, |it| it.0), &payload)
            }
            (Form::Pieces(assembly), _) => scaffold::build(self, database, entry, assembly),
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
