use super::*;
use crate::value::PackedLimit;

#[test]
fn both_forms_behave_like_a_sorted_vector() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let limit = PackedLimit { entries: [0, 12, 128][round % 3], value: 64 };
        let (mut entry, mut model) = (Entry::empty_sorted_set(b"key"), Vec::<(f64, Vec<u8>)>::new());
        for step in 0..150 {
            let member = random.u8(..20).to_string().repeat(random.usize(..3)).into_bytes();
            // Scores widen as the round goes on.
            let score = f64::from(random.i32(-2..3)) * [1.0, 64.0, 16384.0, 1073741824.0, 0.3][step / 30];
            let mut set = entry.sorted_set_mut().unwrap();
            let rank = model.iter().position(|(_, other)| *other == member);
            assert_eq!(set.read().rank(&member), rank.map(|rank| (rank, model[rank].0)));
            let not_above = model.partition_point(|element| element.0 <= score);
            assert_eq!(set.read().count_up_to_score(score, true), not_above);
            let start = random.usize(..=model.len());
            let ranks = start..model.len().min(start + random.usize(..4));
            match random.u8(..10) {
                0 => {
                    set.remove_range(ranks.clone());
                    model.drain(ranks);
                }
                1 => assert_eq!(set.remove(&member), rank.map(|rank| model.remove(rank)).is_some()),
                2 => entry = Entry::of_sorted_set(b"key", set.read().iter(), limit),
                _ => {
                    set.update(&member, limit, |_| Some(score));
                    model.retain(|(_, other)| *other != member);
                    model.push((score, member));
                    model.sort_by(|a, b| a.partial_cmp(b).unwrap());
                }
            }
            let expected = model.iter().map(|(score, member)| Scored { member, score: *score });
            let set = entry.sorted_set().unwrap();
            assert!(
                set.iter().eq(expected.clone()) && set.iter().rev().eq(expected.rev()),
                "{round}, {step}"
            );
        }
    }
}

#[test]
fn a_member_too_long_to_pack_is_kept_whatever_the_limit() {
    let (mut entry, member) = (Entry::empty_sorted_set(b"key"), [7; 256]);
    entry.sorted_set_mut().unwrap().update(&member, PackedLimit { entries: 9, value: 999 }, |_| Some(1.0));
    assert_eq!(entry.sorted_set().unwrap().at(0), Scored { member: &member, score: 1.0 });
}
