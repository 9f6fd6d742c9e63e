use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::UnixMillis;
use crate::structures::{heap, reclaim};

type Model = BTreeMap<StreamId, Vec<Vec<u8>>>;

fn id(millis: u64, sequence: u64) -> StreamId {
    StreamId { millis, sequence }
}

fn owned(record: Record<'_>) -> (StreamId, Vec<Vec<u8>>) {
    (record.id, record.fields().flatten().map(<[u8]>::to_vec).collect())
}

fn random_strings(random: &mut Rng) -> Vec<Vec<u8>> {
    let string = |random: &mut Rng, choices: u8| match random.u16(..400) {
        0 => vec![b'x'; 70_000],
        1..20 => vec![random.u8(..); random.usize(120..300)],
        _ => vec![random.u8(..choices); usize::from(choices) / 2],
    };
    (0..1 + random.usize(..8) / 5).flat_map(|_| [string(random, 2), string(random, 20)]).collect()
}

fn add(stream: &mut Stream, id: StreamId, strings: &[Vec<u8>], limits: &Limits) {
    let strings: Vec<&[u8]> = strings.iter().map(Vec::as_slice).collect();
    stream.add(id, strings.as_chunks().0, limits);
}

fn exactly(goal: Goal, references: References) -> Trim {
    Trim { goal, is_approximate: false, limit: usize::MAX, references }
}

#[test]
fn entries_behave_like_a_tree_and_give_all_memory_back() {
    for (seed, entries, bytes) in [(1, 1, 4096), (2, 5, 4096), (3, 100, 300), (4, 0, 0)] {
        let limits = Limits { stream_block_entries: entries, stream_block_bytes: bytes, ..Limits::default() };
        let (mut random, mut stream, mut model) = (Rng::with_seed(seed), Stream::default(), Model::new());
        for step in 0..4000 {
            let known = model.keys().nth(random.usize(..=model.len())).copied().unwrap_or_default();
            let near = [known, known.next().unwrap(), id(known.millis, 0)][random.usize(..3)];
            match random.u8(..60) {
                0 => {
                    let goal =
                        if random.bool() { Goal::MinId(near) } else { Goal::MaxLen(random.usize(..60)) };
                    let references = [References::Keep, References::Delete][random.usize(..2)];
                    stream.trim(&exactly(goal, references));
                    match goal {
                        Goal::MinId(lowest) => model = model.split_off(&lowest),
                        Goal::MaxLen(most) => model = model.into_iter().rev().take(most).collect(),
                    }
                }
                1 => stream.history.last_id = model.keys().last().copied().unwrap_or_default(),
                2..22 => assert_eq!(stream.delete(near), model.remove(&near).is_some()),
                _ => {
                    let last = stream.history.last_id;
                    let later = id(
                        last.millis + (1 << random.u8(..45)),
                        random.u64(..u64::MAX / 2) >> random.u8(..64),
                    );
                    let id = if random.bool() { last.next().unwrap() } else { later };
                    add(&mut stream, id, model.entry(id).or_insert(random_strings(&mut random)), &limits);
                }
            }
            let (entries, pair) =
                (&stream.entries, |(id, strings): (&StreamId, &Vec<_>)| (*id, strings.clone()));
            let place = format!("seed {seed}, step {step}");
            assert_eq!(entries.len(), model.len(), "{place}");
            assert!(entries.get(near).map(owned) == model.get_key_value(&near).map(pair), "{place}");
            assert!(entries.first().map(owned) == model.first_key_value().map(pair), "{place}");
            assert!(entries.last().map(owned) == model.last_key_value().map(pair), "{place}");
            assert!(
                entries.up_from(near).map(owned).take(7).eq(model.range(near..).map(pair).take(7)),
                "{place}"
            );
            let down = entries.down_from(near).map(|record| record.id);
            assert!(down.eq(model.range(..=near).rev().map(|(id, _)| *id)), "{place}");
        }
    }
    while reclaim::step() {}
    assert_eq!(heap::usage().used, 0);
}

#[test]
fn the_two_pending_lists_agree() {
    let (mut random, mut group, mut model) =
        (Rng::with_seed(1), Group::new(StreamId::ZERO, None), BTreeMap::new());
    for step in 0..5000 {
        let (id, name) = (id(random.u64(..60), 0), [random.u8(..7)]);
        let (consumer, _) = group.enlist(&name, UnixMillis(step));
        match random.u8(..20) {
            0 => {
                let before = model.len();
                model.retain(|_, delivery: &mut Delivery| delivery.consumer != consumer);
                assert_eq!(group.dismiss(&name), Some(before - model.len()));
            }
            1..8 => assert_eq!(group.acknowledge(id), model.remove(&id).is_some()),
            _ => {
                let delivery = Delivery { consumer, time: UnixMillis(step), count: 1 };
                group.assign(id, delivery.clone());
                model.insert(id, delivery);
            }
        }
        assert!(group.pending().iter().map(|(id, delivery)| (id, delivery)).eq(&model), "step {step}");
        for (name, consumer) in group.consumers().iter() {
            let own = model.iter().filter(|(_, delivery)| delivery.consumer == *name).map(|(id, _)| *id);
            assert!(consumer.pending_from(StreamId::ZERO).eq(own), "step {step}");
        }
    }
}

#[test]
fn the_goal_that_a_trim_reached_repeats_it_on_other_blocks() {
    let mut random = Rng::with_seed(1);
    for round in 0..500 {
        let mut group = Group::new(id(random.u64(..50), 0), None);
        let (consumer, _) = group.enlist(b"c", UnixMillis(0));
        for _ in 0..random.u8(..20) {
            let delivery = Delivery { consumer: consumer.clone(), time: UnixMillis(0), count: 1 };
            group.assign(id(random.u64(..40), 0), delivery);
        }
        let [mut master, mut replica] = [3, 7].map(|entries| {
            let (mut stream, limits) =
                (Stream::default(), Limits { stream_block_entries: entries, ..Limits::default() });
            (1..40).for_each(|millis| stream.add(id(millis, 0), &[[b"f", b"v"]], &limits));
            stream.groups.insert(Name::from(&b"g"[..]), group.clone());
            stream
        });
        let goal = [Goal::MinId(id(random.u64(..45), 0)), Goal::MaxLen(random.usize(..45))][round % 2];
        let references = [References::Keep, References::Delete, References::Respect][round % 3];
        let approximately = Trim { goal, is_approximate: true, limit: random.usize(1..60), references };
        let trim = if random.bool() { approximately } else { exactly(goal, references) };
        if let Some(trimmed) = master.trim(&trim) {
            replica.trim(&exactly(trimmed.reached, references));
        }
        let [master, replica] = [master, replica].map(|stream| {
            let ids: Vec<_> = stream.entries.up_from(StreamId::ZERO).map(|record| record.id).collect();
            (ids, stream.groups.first().map(|(_, group)| group.pending().len()))
        });
        assert_eq!(master, replica, "{trim:?}");
    }
}

#[test]
fn a_capped_stream_holds_little_that_was_trimmed() {
    let mut stream = Stream::default();
    for millis in 1..1000 {
        stream.add(id(millis, 0), &[[b"field", &[7; 24]]], &Limits::default());
        stream.trim(&exactly(Goal::MaxLen(10), References::Keep));
        let index = stream.entries.block_count() * size_of::<(StreamId, block::Block)>() * 5 / 4;
        assert!(heap::usage().used - index < 2 * 10 * 35, "{} bytes at {millis}", heap::usage().used);
    }
}
