//! Where eviction looks next.
//!
//! Hash order is random order, so a run of neighbours is a sample that is cheap to read, and a sweep looks at every key
//! equally often. But one slot or database may hold only hot keys, so several hands sweep at once, evenly apart.

use levee_common::slot::Slot;

use crate::store::{Database, Entry, Position};

const HANDS: usize = 8;
/// Hands are only placed roughly, so each lap starts a little further on, lest a key always fall between two.
const STARTS: usize = 16;

#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub entry: &'a Entry,
    pub database: usize,
    /// Of use only where keys are filed by slot.
    pub slot: Slot,
}

#[derive(Clone, Copy, Default)]
struct Hand {
    database: usize,
    position: Position,
}

#[derive(Default)]
pub struct Hands {
    hands: [Hand; HANDS],
    lap: usize,
    left_in_lap: usize,
}

impl Hands {
    /// Adds about `count` of all the `keys`, without reading any.
    pub fn sample<'a>(
        &mut self,
        databases: &'a [Database],
        keys: usize,
        count: usize,
        seen: &mut Vec<Seen<'a>>,
    ) {
        if !(count..=2 * keys).contains(&self.left_in_lap) {
            (self.lap, self.left_in_lap) = ((self.lap + 1) % STARTS, keys);
            let rank = |hand| (hand * STARTS + self.lap) * keys / (HANDS * STARTS);
            self.hands = std::array::from_fn(|hand| Hand::at_rank(databases, rank(hand)));
        }
        self.left_in_lap = self.left_in_lap.saturating_sub(count);
        self.hands.iter_mut().for_each(|hand| hand.advance(databases, count / HANDS, seen));
    }

    /// Like [`sample`](Self::sample), but successive calls miss no key. There must be at least one.
    pub fn search<'a>(&mut self, databases: &'a [Database], count: usize, seen: &mut Vec<Seen<'a>>) {
        self.hands[0].advance(databases, count, seen);
        self.left_in_lap = 0;
    }
}

impl Hand {
    fn at_rank(databases: &[Database], mut rank: usize) -> Self {
        let holds_rank =
            |database: &Database| rank.checked_sub(database.len()).map(|rest| rank = rest).is_none();
        let database = databases.iter().position(holds_rank).expect("the rank is below the number of keys");
        Self { database, position: databases[database].position_near(rank) }
    }

    fn advance<'a>(&mut self, databases: &'a [Database], count: usize, seen: &mut Vec<Seen<'a>>) {
        let goal = seen.len() + count;
        while seen.len() < goal {
            let (database, index) = (&databases[self.database], self.database);
            match database.skip_empty_slots(self.position) {
                Some((slot, from)) => {
                    let left = goal - seen.len();
                    self.position =
                        database.list(from, left, |entry| seen.push(Seen { entry, database: index, slot }));
                }
                None => {
                    *self = Self { database: (index + 1) % databases.len(), position: Position::default() }
                }
            }
        }
    }
}
