use std::collections::BTreeSet;

use super::*;
use crate::value::Limits;

fn set_of(members: impl IntoIterator<Item = impl ToString>) -> Entry {
    let mut entry = Entry::empty_set(b"k");
    for member in members {
        entry.set_mut().unwrap().insert(member.to_string().as_bytes(), &Limits::default());
    }
    entry
}

#[test]
fn a_set_behaves_like_a_plain_one_in_every_form() {
    let (mut random, mut encodings) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    for (words_in_1000, steps) in [(0, 600), (0, 3000), (10, 300), (500, 2000)] {
        let (mut entry, mut model) = (Entry::empty_set(b"k"), BTreeSet::new());
        for step in 0..steps {
            // Ever wider, and on both sides of each width's edge.
            let edge = i64::MAX >> random.u32(63 - (step * 64 / steps)..64);
            let number =
                edge.wrapping_add(random.i64(-4..5)).wrapping_mul(if random.bool() { 1 } else { -1 });
            let member = format!("{}{number}", if random.u32(..1000) < words_in_1000 { "0" } else { "" });
            let (mut set, member) = (entry.set_mut().unwrap(), member.into_bytes());
            assert_eq!(set.view().contains(&member), model.contains(&member));
            match random.u8(..10) {
                0 => assert!(set.pop(&mut random).is_none_or(|popped| model.remove(&*popped))),
                1 => assert_eq!(set.remove(&member), model.remove(&member)),
                _ => assert_eq!(set.insert(&member, &Limits::default()), model.insert(member)),
            }
            assert_eq!(set.view().len(), model.len());
        }
        let set = entry.set().unwrap();
        assert_eq!(set.iter().map(|member| member.to_vec()).collect::<BTreeSet<_>>(), model);
        assert!(entry.encoding() != "intset" || set.iter().is_sorted_by_key(|member| parse_integer(&member)));
        encodings.insert(entry.encoding());
    }
    assert!(encodings.contains("intset") && encodings.contains("hashtable"));
}

#[test]
fn the_form_changes_exactly_at_each_limit() {
    let words = |len| (0..len).map(|n| format!("m{n}"));
    let integers_then_word = |len: u32| set_of((0..len).map(|n| n.to_string()).chain(words(1)));
    for (within, encoding, beyond) in [
        (set_of(0..512), "intset", set_of(0..513)),
        (set_of(words(128)), "listpack", set_of(words(129))),
        (set_of(["x".repeat(64)]), "listpack", set_of(["x".repeat(65)])),
        (integers_then_word(127), "listpack", integers_then_word(128)),
    ] {
        assert_eq!((within.encoding(), beyond.encoding()), (encoding, "hashtable"));
    }
}

#[test]
fn picks_are_distinct_when_asked_and_reach_every_member() {
    let mut random = fastrand::Rng::with_seed(2);
    for entry in
        [set_of(0..30), set_of((0..30).map(|n| format!("m{n}"))), set_of((0..30).map(|n| format!("{n:70}")))]
    {
        let set = entry.set().unwrap();
        for count in [1, 10, 11, 29, 30, 31] {
            let (mut distinct, mut repeated) = (BTreeSet::new(), BTreeSet::new());
            for _ in 0..600 / count {
                let mut picks = BTreeSet::new();
                set.pick_distinct(count, &mut random, |member| assert!(picks.insert(member.to_vec())));
                assert_eq!(picks.len(), count.min(30));
                distinct.extend(picks);
                repeated.extend(set.pick_repeatedly(count, &mut random).map(|member| member.to_vec()));
            }
            assert_eq!((distinct.len(), repeated.len()), (30, 30));
        }
    }
}

#[test]
fn a_pick_of_half_favours_no_place() {
    let (mut random, entry, mut times) = (fastrand::Rng::with_seed(3), set_of(0..10), [0; 10]);
    for _ in 0..4000 {
        entry
            .set()
            .unwrap()
            .pick_distinct(5, &mut random, |member| times[usize::from(member[0] - b'0')] += 1);
    }
    assert!(times.iter().all(|times| (1850..2150).contains(times)), "{times:?}");
}
