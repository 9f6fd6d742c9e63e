use std::collections::VecDeque;

use super::*;
use crate::structures::{heap, reclaim};

fn limit(list_chunk: i64) -> ChunkLimit {
    ChunkLimit::of(&Limits { list_chunk, ..Limits::default() })
}

fn chunks(entry: &Entry) -> &VecDeque<Chunk> {
    let Form::Big(big) = entry.list().unwrap().0 else { panic!("the list is packed") };
    &big.chunks
}

fn numbered(count: u32) -> Entry {
    let mut entry = Entry::empty_list(b"key");
    let mut list = entry.list_mut(limit(-2)).unwrap();
    (0..count).for_each(|number| list.push(End::Back, &u128::from(number).to_le_bytes()));
    entry
}

#[test]
fn a_list_behaves_like_a_deque_in_both_forms() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut entry, mut model) = (Entry::empty_list(b"key"), VecDeque::<Vec<u8>>::new());
        let sizes = &[0, 1, 9, 60, 254, 255, 1500, 4090, 9000][..[3, 6, 9][seed as usize % 3]];
        let mut setting = -1;
        for step in 0..1500 {
            if step % 500 == 0 {
                setting = [-1, -2, -5, 0, 2, 5, 128][random.usize(..7)];
            }
            let mut list = entry.list_mut(limit(setting)).unwrap();
            let element = vec![[0, 255][random.usize(..2)]; sizes[random.usize(..sizes.len())]];
            let (end, index) = ([End::Front, End::Back][random.usize(..2)], random.usize(..=model.len()));
            match random.u8(..16) {
                0..=7 => {
                    list.push(end, &element);
                    model.insert(if end == End::Front { 0 } else { model.len() }, element);
                }
                8 | 9 => {
                    list.insert(index, &element);
                    model.insert(index, element);
                }
                10 | 11 if index < model.len() => {
                    list.set(index, &element);
                    model[index] = element;
                }
                12 => {
                    let most = [1, 1, 3, usize::MAX][random.usize(..4)];
                    let mut found: Vec<_> = (0..model.len()).filter(|&at| model[at] == element).collect();
                    let spared = found.len().saturating_sub(most);
                    found.drain(if end == End::Front {
                        found.len() - spared..found.len()
                    } else {
                        0..spared
                    });
                    found.iter().rev().for_each(|&at| _ = model.remove(at));
                    assert_eq!(list.remove(&element, end, most), found.len(), "seed {seed}, step {step}");
                }
                _ => {
                    let count = if random.u8(..40) == 0 { index } else { index.min(1) };
                    list.discard(end, count);
                    model.drain(if end == End::Front { 0..count } else { model.len() - count..model.len() });
                }
            }
            let (list, skip) = (list.view(), random.usize(..=model.len() + 1));
            assert_eq!(list.walk(end, skip).len(), model.len().saturating_sub(skip));
            assert!(list.walk(End::Front, skip).eq(model.iter().skip(skip)), "seed {seed}, step {step}");
            assert!(list.walk(End::Back, skip).eq(model.iter().rev().skip(skip)), "seed {seed}, step {step}");
        }
        assert!(entry.copied(b"copy").list().unwrap().iter().eq(&model));
    }
    while reclaim::step() {}
    assert_eq!(heap::usage().used, 0);
}

#[test]
fn chunks_stay_well_filled_whatever_is_edited() {
    let (mut entry, mut random) = (numbered(20_000), fastrand::Rng::with_seed(1));
    let assert_filled = |entry: &Entry, overhead_percent: usize| {
        let size: usize = chunks(entry).iter().map(Chunk::size).sum();
        assert!(chunks(entry).len() <= 2 * size / 8192 + 2);
        assert!(entry.memory_usage(usize::MAX) < size + size * overhead_percent / 100 + 2 * 8192);
    };
    assert_filled(&entry, 1);
    let mut list = entry.list_mut(limit(-2)).unwrap();
    (0..3000).for_each(|_| list.insert(random.usize(..20_000), &[7; 200]));
    assert_filled(&entry, 15);
    assert_eq!(entry.list_mut(limit(-2)).unwrap().remove(&[7; 200], End::Back, usize::MAX), 3000);
    assert_filled(&entry, 15);
}

#[test]
fn pushes_pops_and_edits_nearby_move_no_other_element() {
    let address = |list: &ListMut<'_>, index| list.view().get(index).unwrap().as_ptr();
    let mut entry = numbered(10_000);
    let mut list = entry.list_mut(limit(-2)).unwrap();
    list.insert(5000, &[1; 100_000]);
    let (huge, early) = (address(&list, 5000), address(&list, 10));
    list.insert(5001, b"after");
    list.insert(5000, b"before");
    assert_eq!(list.remove(b"before", End::Front, 1), 1);
    list.discard(End::Front, 5);
    (0..5).for_each(|_| list.push(End::Front, &[2; 16]));
    assert_eq!((address(&list, 5000), address(&list, 10)), (huge, early));
}

#[test]
fn a_long_list_is_freed_in_steps_and_a_short_one_packs_again() {
    let mut entry = numbered(150_000);
    let used = heap::usage().used;
    entry.list_mut(limit(-2)).unwrap().discard(End::Front, 149_990);
    assert!(entry.encoding() == "listpack" && heap::usage().used > used * 9 / 10);
    assert!(std::iter::from_fn(|| reclaim::step().then_some(())).count() > 2);
    assert_eq!(heap::usage().used, entry.footprint());
}
