//! Building a big value up on its shard, so that no request and no step is as big as the value.
//!
//! It grows under another name, which has expired: clients do not see it, and it goes by itself if the import fails.
//! One `RENAME` then replaces whatever the key held.

use std::sync::LazyLock;

use levee_common::slot::{SLOT_COUNT, Slot};
use levee_engine::migration::{Assembly, PieceSink};
use levee_engine::rdb::payload;
use levee_engine::store::Entry;

use crate::error::printable;
use crate::lane::Batch;
use crate::loader::{Loader, slot_of};
use crate::{Result, TransferError};

/// A hash tag for each slot.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let (mut tags, mut missing, mut tag) = (vec![0; SLOT_COUNT], SLOT_COUNT, 0);
    while missing > 0 {
        tag += 1;
        let slot = Slot::of_key(itoa::Buffer::new().format(tag).as_bytes());
        missing -= usize::from(std::mem::replace(&mut tags[slot.index()], tag) == 0);
    }
    tags
});

struct Scaffold<'s, 'a> {
    loader: &'s mut Loader<'a>,
    key: &'s [u8],
    name: &'s [u8],
    slot: Slot,
    failure: Option<TransferError>,
}

pub(crate) fn build(
    loader: &mut Loader<'_>,
    database: usize,
    entry: &Entry,
    mut assembly: Assembly<'_>,
) -> Result<()> {
    let (key, slot) = (entry.key(), slot_of(database, entry.key()));
    let name = format!("{{{}}}levee-import-{}", TAGS[slot.index()], loader.import);
    let name = name.as_bytes();
    // So the first batch is long enough for the value to exist by its end.
    loader.lane(slot).flush()?;
    let (mut scaffold, mut is_finished) = (Scaffold { loader, key, name, slot, failure: None }, false);
    while !is_finished {
        is_finished = assembly.send_piece(database, name, &mut scaffold);
        scaffold.failure.take().map_or(Ok(()), Err)?;
    }
    match entry.deadline() {
        Some(it) => scaffold.batch().push(database, &[b"PEXPIREAT", name, it.0.to_string().as_bytes()]),
        None => scaffold.batch().push(database, &[b"PERSIST", name]),
    }
    loader.lane(slot).push(database, &[b"RENAME", name, key])
}

impl Scaffold<'_, '_> {
    fn batch(&mut self) -> &mut Batch {
        &mut self.loader.lane(self.slot).open
    }

    fn end_batch(&mut self, database: usize) -> Result<()> {
        let name = self.name;
        self.batch().push(database, &[b"PEXPIREAT", name, b"1"]);
        if self.batch().is_oversized() {
            return Err(TransferError::Oversized(printable(self.key)));
        }
        // The other shards need their signs of life, however long this takes.
        self.loader.flush()?;
        // This fails if the beginning has been evicted or flushed, and the rest would pass for the whole.
        self.batch().push(database, &[b"RENAME", name, name]);
        Ok(())
    }
}

impl PieceSink for Scaffold<'_, '_> {
    fn command(&mut self, database: usize, words: &[&[u8]]) {
        if self.failure.is_none() {
            self.batch().push(database, words);
            if self.batch().is_full() {
                self.failure = self.end_batch(database).err();
            }
        }
    }

    fn groups(&mut self, database: usize, piece: &Entry) {
        self.command(database, &[b"IMPORT", b"GROUPS", piece.key(), &payload::of_value(piece)]);
    }
}
