use std::collections::BTreeSet;

use super::*;
use crate::structures::{Blob, heap, reclaim};

struct Number(Blob);

impl Item for Number {
    fn key(&self) -> &[u8] {
        &self.0
    }

    fn prefetch(&self) {
        self.0.prefetch();
    }
}

impl Number {
    fn value(&self) -> u32 {
        u32::from_le_bytes(self.key().try_into().unwrap())
    }
}

/// A table and a plain set, changed alike.
struct Pair {
    table: Table<Number>,
    hasher: Hasher,
    model: BTreeSet<u32>,
}

impl Pair {
    fn of(numbers: impl IntoIterator<Item = u32>) -> Self {
        let mut pair = Self { table: Table::default(), hasher: Hasher(7), model: BTreeSet::new() };
        numbers.into_iter().for_each(|number| pair.set(number, true));
        pair
    }

    fn set(&mut self, number: u32, present: bool) {
        let key = number.to_le_bytes();
        let hash = self.hasher.hash(&key);
        let found = self.table.find(hash, &key).map(|(place, _)| place);
        let was_present = if present { !self.model.insert(number) } else { self.model.remove(&number) };
        assert_eq!(found.is_some(), was_present, "{number}");
        match found {
            None if present => {
                let place = self.table.insert(hash, Number(Blob::new(&[&key])), self.hasher);
                assert_eq!(self.table.at(place).value(), number);
            }
            Some(place) if !present => assert_eq!(self.table.remove(place).value(), number),
            _ => {}
        }
        assert_eq!(self.table.len(), self.model.len());
    }

    fn assert_same(&self) {
        let mut held: Vec<u32> = self.table.iter().map(Number::value).collect();
        held.sort_unstable();
        assert!(held.iter().eq(&self.model));
    }
}

#[test]
fn a_table_behaves_like_a_set_while_it_grows_and_shrinks() {
    let (mut pair, mut random) = (Pair::of([]), fastrand::Rng::with_seed(1));
    for share_added in [0.9, 0.02, 0.6, 0.1] {
        for _ in 0..50_000 {
            pair.set(random.u32(..15_000), random.f32() < share_added);
        }
        pair.assert_same();
    }
    (0..15_000).for_each(|number| pair.set(number, false));
    assert_eq!((heap::usage().used, pair.table.footprint()), (0, 16));
}

#[test]
fn items_crowded_into_one_corner_are_all_kept() {
    let crowded = |number: &u32| Hasher(7).hash(&number.to_le_bytes()).0 >> 57 == 127;
    let mut pair = Pair::of((0..300_000).filter(crowded));
    pair.assert_same();
    pair.model.clone().into_iter().for_each(|number| pair.set(number, false));
}

#[test]
fn slots_cost_under_eleven_bytes_an_item_at_any_size() {
    let mut pair = Pair::of(0..5_000);
    for number in 5_000..30_000 {
        pair.set(number, true);
        assert!(number % 500 != 0 || pair.table.footprint() < 11 * pair.table.len(), "{number}");
    }
}

#[test]
fn a_scan_finds_every_lasting_item_across_resizes() {
    for growing in [true, false] {
        let mut pair = Pair::of(0..if growing { 500 } else { 20_000 });
        let (mut cursor, mut seen, mut others) = (Cursor::START, Vec::new(), 500..20_000);
        while cursor < Cursor::END {
            cursor = pair.table.scan(cursor, 10, |item| seen.push(item.value()));
            others.by_ref().take(300).for_each(|number| pair.set(number, growing));
        }
        seen.retain(|&number| number < 500);
        seen.sort_unstable();
        if !growing {
            seen.dedup();
        }
        assert!(seen.into_iter().eq(0..500));
    }
}

#[test]
fn a_sweep_takes_exactly_the_doomed_in_its_range() {
    for len in [300, 20_000] {
        let mut pair = Pair::of(0..len);
        let range = Cursor(5 << 33)..Cursor(23 << 33);
        let mut cursor = range.start;
        while cursor < range.end {
            cursor = pair.table.sweep(cursor..range.end, |item| item.value() % 16 != 0, drop);
        }
        pair.model.retain(|number| {
            number % 16 == 0 || !range.contains(&Hasher(7).hash(&number.to_le_bytes()).cursor())
        });
        pair.assert_same();
        (0..len).for_each(|number| pair.set(number, true));
    }
}

#[test]
fn random_picks_are_even() {
    let (pair, mut random) = (Pair::of(0..2_000), fastrand::Rng::with_seed(3));
    let mut picks = [0; 2_000];
    for _ in 0..200_000 {
        picks[pair.table.at(pair.table.random(&mut random).unwrap()).value() as usize] += 1;
    }
    assert!(picks.iter().all(|count| (25..300).contains(count)));
}

#[test]
fn a_big_table_is_freed_in_steps() {
    drop(Pair::of(0..10_000));
    assert!(heap::usage().used > 0);
    let steps = std::iter::repeat_with(reclaim::step).take_while(|&worked| worked).count();
    assert!(steps > 10);
    assert_eq!(heap::usage().used, 0);
}
