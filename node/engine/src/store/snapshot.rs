//! The snapshot walk: an image of one moment, taken in short steps while commands go on.
//!
//! Every entry has a mark bit, and outside a walk all equal the store's. A walk starts by flipping the store's,
//! so an entry that differs is one that the image still lacks. It is saved when the walk reaches it or just
//! before it changes, whichever comes first. A big value is not copied for that: the walk shares it, and writes
//! it out in pieces while commands that would alter it in place wait.

use std::collections::VecDeque;
use std::mem;

use levee_common::command::{Flags, KeyFlags, Spec};
use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;

use super::maintenance::{SEGMENT_COST, STEP_ENTRIES};
use super::{Database, Entry, Meter, Position, Store};
use crate::rdb::{self, Encoder, Pieces};

/// A step ends once it has written this much.
const STEP_BYTES: usize = 48 << 10;

#[derive(Default)]
pub struct Snapshots {
    pub(super) mark: bool,
    /// Whether the policy has a use for how keys were used.
    pub(super) saves_access: bool,
    walk: Option<Box<Walk>>,
}

struct Walk {
    /// `None` once nobody wants it. The walk still has to go on, to even out the marks.
    image: Option<Image>,
    /// For each database, wherever swaps have taken it.
    progress: Vec<Progress>,
    /// Databases that were flushed before the walk had passed them.
    flushed: Vec<(Database, Progress)>,
}

#[derive(Clone, Copy)]
struct Progress {
    /// The database's number when the walk began.
    number: usize,
    position: Position,
}

struct Image {
    output: Encoder,
    big_values: VecDeque<(usize, Entry)>,
    /// How far the first of those has got.
    pieces: Option<Pieces>,
    /// Entries saved meanwhile, which cannot go in the middle of it.
    postponed: Encoder,
    meter: Option<Meter>,
    /// The slots whose keys it does without.
    left_out: Option<Box<SlotSet>>,
}

/// What a step of the walk has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkStep {
    Advanced,
    /// Commands that waited for a big value may now run.
    ReleasedValue,
    Finished,
}

impl Image {
    fn save(&mut self, database: usize, entry: &Entry) {
        let slot =
            || if database == 0 { Slot::of_key(entry.key()) } else { Slot::of_database(database as u32) };
        if self.left_out.as_ref().is_some_and(|slots| slots.contains(slot())) {
            return;
        }
        let output = match self.pieces {
            _ if !rdb::is_quick(entry) => return self.big_values.push_back((database, entry.shared())),
            Some(_) => &mut self.postponed,
            None => &mut self.output,
        };
        output.hint = self.meter.map(|meter| meter.hint(entry.access()));
        output.entry(database, entry);
    }

    /// Writes a piece of a big value, if one is waiting.
    fn write_piece(&mut self) -> Option<WalkStep> {
        let (database, entry) = self.big_values.front()?;
        self.output.hint = self.meter.map(|meter| meter.hint(entry.access()));
        let pieces = self.pieces.get_or_insert_with(|| self.output.begin(*database, entry));
        if !self.output.resume(entry, pieces) {
            return Some(WalkStep::Advanced);
        }
        self.big_values.pop_front();
        self.pieces = None;
        self.output.append(mem::take(&mut self.postponed));
        Some(WalkStep::ReleasedValue)
    }
}

impl Snapshots {
    #[inline(always)]
    pub(super) fn lacks(&self, entry: &Entry) -> bool {
        entry.mark() != self.mark
    }

    /// Must precede any change to an entry, and its removal.
    #[inline(always)]
    pub(super) fn preserve(&mut self, database: usize, entry: &mut Entry) {
        if self.lacks(entry) {
            self.save(database, entry);
        }
    }

    #[inline(never)]
    fn save(&mut self, database: usize, entry: &mut Entry) {
        entry.set_mark(self.mark);
        if let Some(Walk { image: Some(image), progress, .. }) = self.walk.as_deref_mut() {
            image.save(progress[database].number, entry);
        }
    }

    pub(super) fn swap(&mut self, first: usize, second: usize) {
        if let Some(walk) = &mut self.walk {
            walk.progress.swap(first, second);
        }
    }

    /// Takes the tables that have just been split off a database.
    pub(super) fn inherit_part(&mut self, index: usize, part: Database) {
        match &mut self.walk {
            Some(walk) => walk.flushed.push((part, walk.progress[index])),
            None => part.discard(),
        }
    }

    /// Takes a database that has just been replaced by an empty one.
    pub(super) fn inherit(&mut self, index: usize, old: Database) {
        let Some(walk) = &mut self.walk else { return old.discard() };
        let progress = walk.progress[index];
        walk.progress[index].position = old.end();
        walk.flushed.push((old, progress));
    }
}

impl Progress {
    /// Saves a step's worth of entries. Returns false once the database is done.
    fn advance(&mut self, database: &mut Database, mark: bool, image: &mut Option<Image>) -> bool {
        let written = |image: &Option<Image>| image.as_ref().map_or(0, |image| image.output.len());
        let (mut cost, limit) = (0, written(image) + STEP_BYTES);
        while self.position < database.end() && !database.is_empty() {
            let mut is_complete = true;
            let visit = |entry: &mut Entry| {
                cost += 1;
                if entry.mark() != mark {
                    is_complete &= written(image) < limit;
                    if is_complete {
                        entry.set_mark(mark);
                        image.iter_mut().for_each(|image| image.save(self.number, entry));
                    }
                }
                false
            };
            let next = database.sweep(self.position..database.end(), visit, drop);
            // A segment that is left half done is read again; the marks tell what remains.
            if is_complete {
                self.position = next;
            }
            cost += SEGMENT_COST;
            if !is_complete || cost >= STEP_ENTRIES {
                return true;
            }
        }
        false
    }
}

impl Store {
    pub fn is_walking(&self) -> bool {
        self.changes.snapshots.walk.is_some()
    }

    /// Starts an image of this moment, which goes after whatever `output` holds.
    pub fn begin_walk(&mut self, mut output: Encoder) {
        assert!(!self.is_walking(), "one mark bit serves one walk");
        output.last_fence(self.last_fence);
        for (number, database) in
            self.databases.iter().enumerate().filter(|(_, database)| !database.is_empty())
        {
            output.sizes(number, database.len(), database.volatile_len());
        }
        let meter = self.changes.snapshots.saves_access.then_some(self.meter);
        let image = Image {
            output,
            big_values: VecDeque::new(),
            pieces: None,
            postponed: Encoder::default(),
            meter,
            left_out: None,
        };
        let progress =
            (0..self.databases.len()).map(|number| Progress { number, position: Position::default() });
        let snapshots = &mut self.changes.snapshots;
        snapshots.walk =
            Some(Box::new(Walk { image: Some(image), progress: progress.collect(), flushed: Vec::new() }));
        snapshots.mark ^= true;
    }

    /// Keeps the keys of other shards out of an image that has just begun, as it is for a client.
    pub fn leave_out_foreign_keys(&mut self) {
        let slots = self.databases[0].hidden().filter(|slots| self.has_keys_in(slots)).cloned().map(Box::new);
        if let Some(Walk { image: Some(image), .. }) = self.changes.snapshots.walk.as_deref_mut() {
            image.left_out = slots;
        }
    }

    /// Where the image is written. Whoever began the walk takes the bytes as they come.
    pub fn walk_output(&mut self) -> Option<&mut Encoder> {
        Some(&mut self.changes.snapshots.walk.as_mut()?.image.as_mut()?.output)
    }

    /// The bytes of the image that are held in memory.
    pub fn walk_backlog(&self) -> usize {
        let image = self.changes.snapshots.walk.as_ref().and_then(|walk| walk.image.as_ref());
        image.map_or(0, |image| image.output.len() + image.postponed.len())
    }

    /// Does some tens of microseconds of the walk.
    pub fn step_walk(&mut self) -> WalkStep {
        let Snapshots { mark, walk: Some(walk), .. } = &mut self.changes.snapshots else {
            return WalkStep::Finished;
        };
        if let Some(step) = walk.image.as_mut().and_then(Image::write_piece) {
            return step;
        }
        if let Some((database, progress)) = walk.flushed.last_mut() {
            if walk.image.is_none() || !progress.advance(database, *mark, &mut walk.image) {
                walk.flushed.pop().into_iter().for_each(|(database, _)| database.discard());
            }
            return WalkStep::Advanced;
        }
        let mut databases = self.databases.iter_mut().zip(&mut walk.progress);
        let has_more = databases
            .any(|(database, progress)| progress.advance(database, *mark, &mut walk.image))
            || walk.image.as_ref().is_some_and(|image| !image.big_values.is_empty());
        if has_more { WalkStep::Advanced } else { WalkStep::Finished }
    }

    /// Ends a walk that has finished, and returns the rest of its image.
    pub fn end_walk(&mut self) -> Option<Encoder> {
        Some(self.changes.snapshots.walk.take()?.image?.output)
    }

    /// Drops the image. The walk must still be stepped to its end.
    pub fn abandon_image(&mut self) {
        if let Some(walk) = &mut self.changes.snapshots.walk {
            walk.image = None;
        }
    }

    /// Whether a request would alter a big value that the walk still needs.
    pub(crate) fn is_needed_by_walk(&mut self, database: usize, spec: &Spec, request: &[&[u8]]) -> bool {
        let (is_by_slot, mut is_needed) = (self.databases[database].is_by_slot(), false);
        for (index, flags) in
            spec.key_positions(request).filter(|_| spec.is(Flags::WRITE | Flags::MAY_REPLICATE))
        {
            let slot = if is_by_slot { Slot::of_key(request[index]) } else { Slot::default() };
            is_needed |= flags.contains(KeyFlags::RW) && self.walk_needs(database, slot, request[index]);
        }
        is_needed
    }

    /// Whether the walk has yet to finish with a key's big value. If so, it turns to that value next.
    pub(crate) fn walk_needs(&mut self, database: usize, slot: Slot, key: &[u8]) -> bool {
        let (address, snapshots) = (self.databases[database].address(slot, key), &mut self.changes.snapshots);
        let Some((place, _)) = self.databases[database].find(address, key) else { return false };
        let entry = self.databases[database].at_mut(address, place);
        if snapshots.lacks(entry) && !rdb::is_quick(entry) {
            snapshots.save(database, entry);
        }
        entry.is_shared_with_walk()
    }
}
