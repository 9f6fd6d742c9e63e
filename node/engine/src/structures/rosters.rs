//! Names, each with the clients that listen for it: channels, and keys that clients have cached.

use super::table::{Cursor, Item};
use super::{Blob, Members};

const HEADER: usize = size_of::<u32>();
const SEAT: usize = size_of::<u64>();

/// One client on a roster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub client: u32,
    /// Tells apart the holders of one client number, on rosters that clients leave without a word.
    pub stamp: u32,
}

impl Seat {
    #[inline]
    fn encode(self) -> [u8; SEAT] {
        (u64::from(self.client) << 32 | u64::from(self.stamp)).to_ne_bytes()
    }

    #[inline]
    fn decode(bytes: &[u8; SEAT]) -> Self {
        let bits = u64::from_ne_bytes(*bytes);
        Self { client: (bits >> 32) as u32, stamp: bits as u32 }
    }
}

/// The name's length, the name, and the seats in order of client, in one allocation.
pub struct Roster(Blob);

impl Roster {
    #[inline]
    fn parts(&self) -> (&[u8], &[[u8; SEAT]]) {
        let (len, rest) = self.0.split_first_chunk().expect("a roster has a header");
        let (name, seats) = rest.split_at(u32::from_ne_bytes(*len) as usize);
        (name, seats.as_chunks().0)
    }

    #[inline]
    pub fn seats(&self) -> impl ExactSizeIterator<Item = Seat> {
        self.parts().1.iter().map(Seat::decode)
    }

    /// The offset of the client's seat, or else of where it belongs.
    #[inline]
    fn find(&self, client: u32) -> Result<usize, usize> {
        let (name, seats) = self.parts();
        let offset = |index| HEADER + name.len() + index * SEAT;
        seats.binary_search_by_key(&client, |seat| Seat::decode(seat).client).map(offset).map_err(offset)
    }
}

impl Item for Roster {
    #[inline]
    fn key(&self) -> &[u8] {
        self.parts().0
    }

    #[inline]
    fn prefetch(&self) {
        self.0.prefetch();
    }
}

/// No roster is empty, and none has two seats for one client number.
#[derive(Default)]
pub struct Rosters {
    table: Members<Roster>,
    seats: usize,
}

impl Rosters {
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.seats == 0
    }

    pub fn total_seats(&self) -> usize {
        self.seats
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Roster> {
        self.table.get(name)
    }

    /// Returns whether the name is new.
    #[inline]
    pub fn join(&mut self, name: &[u8], seat: Seat) -> bool {
        let place = match self.table.search(name) {
            Ok(place) => place,
            Err(hash) => {
                let blob = Blob::new(&[&(name.len() as u32).to_ne_bytes(), name, &seat.encode()]);
                self.table.insert(hash, Roster(blob));
                self.seats += 1;
                return true;
            }
        };
        let roster = self.table.at_mut(place);
        match roster.find(seat.client) {
            Ok(at) => roster.0[at..at + SEAT].copy_from_slice(&seat.encode()),
            Err(at) => {
                roster.0.splice(at..at, &[&seat.encode()]);
                self.seats += 1;
            }
        }
        false
    }

    /// Returns whether the name went with the client.
    pub fn leave(&mut self, name: &[u8], client: u32) -> bool {
        let Ok(place) = self.table.search(name) else { return false };
        let roster = self.table.at_mut(place);
        let Ok(at) = roster.find(client) else { return false };
        self.seats -= 1;
        let was_last = roster.seats().len() == 1;
        if was_last {
            self.table.remove_at(place);
        } else {
            roster.0.splice(at..at + SEAT, &[]);
        }
        was_last
    }

    #[inline]
    pub fn take(&mut self, name: &[u8]) -> Option<Roster> {
        self.table.remove(name).inspect(|roster| self.seats -= roster.seats().len())
    }

    pub fn take_random(&mut self, random: &mut fastrand::Rng) -> Option<Roster> {
        let roster = self.table.remove_at(self.table.random(random)?);
        self.seats -= roster.seats().len();
        Some(roster)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.table.iter().map(Roster::key)
    }

    /// Visits up to a segment's names from `from` on, and says where to go on.
    pub fn scan(&self, from: Cursor, mut visit: impl FnMut(&[u8])) -> Cursor {
        self.table.scan(from, usize::MAX, |roster| visit(roster.key()))
    }

    #[inline]
    pub fn prefetch<'a>(&self, names: impl Iterator<Item = &'a [u8]> + Clone) {
        self.table.prefetch_all(names);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn rosters_behave_like_a_map_of_maps() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut rosters, mut model) = (Rosters::default(), BTreeMap::<Vec<u8>, BTreeMap<u32, u32>>::new());
        let seats =
            |roster: &Roster| roster.seats().map(|seat| (seat.client, seat.stamp)).collect::<Vec<_>>();
        for stamp in 0..20_000 {
            let (name, client) = (vec![b'n'; random.usize(..30) * 9], random.u32(..12) * 1000);
            match random.u8(..50) {
                0 => {
                    if let Some(roster) = rosters.take_random(&mut random) {
                        assert_eq!(seats(&roster), Vec::from_iter(model.remove(roster.key()).unwrap()));
                    }
                }
                1 => assert_eq!(
                    rosters.take(&name).as_ref().map(seats),
                    model.remove(&name).map(Vec::from_iter)
                ),
                2..25 => {
                    assert_eq!(rosters.join(&name, Seat { client, stamp }), !model.contains_key(&name));
                    model.entry(name).or_default().insert(client, stamp);
                }
                _ => {
                    let emptied = model.get_mut(&name).is_some_and(|seats| {
                        seats.remove(&client);
                        seats.is_empty()
                    });
                    model.retain(|_, seats| !seats.is_empty());
                    assert_eq!(rosters.leave(&name, client), emptied);
                }
            }
            assert_eq!(rosters.len(), model.len());
            assert_eq!(rosters.total_seats(), model.values().map(BTreeMap::len).sum());
        }
    }
}
