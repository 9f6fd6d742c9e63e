//! Closing the holes that freed blocks leave in the heap, so that their pages can serve other sizes.

use levee_common::slot::Slot;

use super::maintenance::{SEGMENT_COST, STEP_ENTRIES};
use super::{Backlog, Database, Entry, Meter, Position, Value, ValueMut};
use crate::UnixMillis;
use crate::structures::table::{Cursor, Target};
use crate::structures::{Blob, heap};

const DAY_MILLIS: i64 = 86_400_000;
/// With this much memory for each key, reading them all to find the tables in their values is cheap too.
const BYTES_PER_VISIT: usize = 1024;

struct Pass {
    target: Target,
    database: usize,
    position: Position,
    steps: usize,
    /// The keys just passed whose values have blocks of their own, each with how far those are done.
    objects: Vec<(Blob, Cursor)>,
}

#[derive(Default)]
pub(super) struct Compaction {
    pass: Option<Pass>,
    /// For each target, the holes that its last pass could not close.
    lasting_holes: [usize; 2],
    /// How many steps the last pass over entries took.
    pub steps_per_pass: usize,
    /// A pass over entries also runs daily, to keep idle times from wrapping around.
    next_daily_pass: UnixMillis,
}

impl Compaction {
    /// Has the next step move entries, however few the holes.
    pub fn insist(&mut self) {
        self.pass = self
            .pass
            .take()
            .filter(|pass| pass.target == Target::Entries)
            .or(Some(Pass::new(Target::Entries)));
    }

    pub fn step(&mut self, databases: &mut [Database], now: UnixMillis, meter: Meter) -> Backlog {
        let Some(mut pass) = self.pass.take().or_else(|| self.start(now)) else { return Backlog::None };
        if pass.advance(databases, meter) {
            let is_urgent = pass.target == Target::Slots || self.new_holes_exceed(Target::Entries, 4);
            self.pass = Some(pass);
            return if is_urgent { Backlog::Heavy } else { Backlog::Light };
        }
        self.lasting_holes[pass.target as usize] = heap::usage().holes;
        if pass.target == Target::Entries {
            (self.next_daily_pass, self.steps_per_pass) = (UnixMillis(now.0 + DAY_MILLIS), pass.steps);
        } else if self.new_holes_exceed(Target::Entries, 16) {
            self.pass = Some(Pass::new(Target::Entries));
        }
        Backlog::Light
    }

    fn start(&mut self, now: UnixMillis) -> Option<Pass> {
        self.lasting_holes = self.lasting_holes.map(|lasting| lasting.min(heap::usage().holes));
        if self.new_holes_exceed(Target::Slots, 128) {
            return Some(Pass::new(Target::Slots));
        }
        self.next_daily_pass.has_passed(now).then(|| Pass::new(Target::Entries))
    }

    /// Whether the holes made since the target's last pass exceed `1 / parts` of the memory in use.
    fn new_holes_exceed(&self, target: Target, parts: usize) -> bool {
        let usage = heap::usage();
        usage.holes > self.lasting_holes[target as usize] + usage.used / parts + (256 << 10)
    }
}

impl Pass {
    fn new(target: Target) -> Self {
        Self { target, database: 0, position: Position::default(), steps: 0, objects: Vec::new() }
    }

    /// Returns false once the pass is complete.
    fn advance(&mut self, databases: &mut [Database], meter: Meter) -> bool {
        self.steps += 1;
        let mut cost = 0;
        while cost < STEP_ENTRIES {
            let Some(database) = databases.get_mut(self.database) else { return false };
            if let Some((key, from)) = self.objects.pop() {
                let (next, visited) = compact_object(database, &key, from, self.target);
                self.objects.extend((next < Cursor::END).then_some((key, next)));
                cost += SEGMENT_COST + visited;
                continue;
            }
            if self.position >= database.end() || database.is_empty() {
                (self.database, self.position) = (self.database + 1, Position::default());
                continue;
            }
            cost += SEGMENT_COST;
            let (from, has_few_keys) = (self.position, database.len() * BYTES_PER_VISIT < heap::usage().used);
            let tidy = |entry: &mut Entry| {
                cost += 1;
                entry.set_access(meter.restated(entry.access()));
                entry.compact();
                note_object(&mut self.objects, entry);
                false
            };
            self.position = match self.target {
                Target::Slots if !has_few_keys => database.compact_slots(from),
                Target::Slots => {
                    database.compact_slots(from);
                    database.scan_stored(from, usize::MAX, |entry| {
                        cost += 1;
                        note_object(&mut self.objects, entry);
                    })
                }
                Target::Entries => database.sweep(from..database.end(), tidy, drop),
            };
        }
        true
    }
}

fn note_object(objects: &mut Vec<(Blob, Cursor)>, entry: &Entry) {
    if matches!(entry.value(), Value::Object(object) if object.can_compact()) {
        objects.push((Blob::new(&[entry.key()]), Cursor::START));
    }
}

/// The key may have gone since it was passed, or hold something else. What a snapshot shares stays where it is,
/// as moving it would copy it whole.
fn compact_object(database: &mut Database, key: &[u8], from: Cursor, target: Target) -> (Cursor, usize) {
    let address = database.address(Slot::of_key(key), key);
    let place = database.find(address, key).filter(|(_, entry)| !entry.is_shared()).map(|(place, _)| place);
    match place.map(|place| database.at_mut(address, place).value_mut()) {
        Some(ValueMut::Object(object)) => object.compact(from, target),
        _ => (Cursor::END, 0),
    }
}
