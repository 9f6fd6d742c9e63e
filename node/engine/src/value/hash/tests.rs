use std::collections::BTreeMap;

use super::*;
use crate::value::Limits;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<UnixMillis>)>;

fn assert_shows(hash: Hash<'_>, model: &Model, random: &mut fastrand::Rng) {
    let owned = |field: Field<'_>| (field.name.to_vec(), (field.value.to_vec(), field.deadline));
    let mut live = model.clone();
    live.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| !deadline.has_passed(hash.now)));
    assert_eq!((hash.len(), &hash.iter().map(owned).collect()), (live.len(), &live));
    assert!(model.keys().all(|name| hash.get(name).is_some() == live.contains_key(name)));

    let (mut scanned, mut cursor) = (Model::new(), Some(0));
    while let Some(from) = cursor {
        cursor = Some(hash.scan(from, 50, |field| scanned.extend([owned(field)]))).filter(|&next| next != 0);
    }
    assert_eq!(scanned, live);

    let mut picked = Model::new();
    hash.pick_distinct(5, random, |field| picked.extend([owned(field)]));
    assert_eq!(picked.len(), live.len().min(5));
    picked.extend(hash.pick_repeatedly(5, random).map(owned));
    assert!(picked.keys().all(|name| live.contains_key(name)));
}

#[test]
fn a_hash_behaves_like_a_map_with_deadlines_in_both_forms() {
    let (mut random, limit) = (fastrand::Rng::with_seed(1), Limits::default().hash);
    for (names, longest, encoding) in [(40, 64, "listpackex"), (40, 300, "hashtable"), (2000, 9, "hashtable")]
    {
        let (mut entry, mut model) = (Entry::empty_hash(b"k"), Model::new());
        for now in (0..100).step_by(10).map(UnixMillis) {
            for _ in 0..names {
                let number = random.usize(..names);
                let name = format!("{number:0len$}", len = [1, 126, 127, 128][number % 4].min(longest));
                let (name, value) = (name.into_bytes(), vec![random.u8(..); random.usize(..=longest)]);
                let deadline = random.bool().then(|| UnixMillis(now.0 + random.i64(0..30)));
                let mut hash = entry.hash_mut().unwrap();
                let field = hash.field(&name);
                assert_eq!(
                    field.get().map(|held| (held.value.to_vec(), held.deadline)).as_ref(),
                    model.get(&name)
                );
                match random.u8(..6) {
                    0 => assert_eq!(field.remove(), model.remove(&name).is_some()),
                    1 => {
                        field.set_deadline(deadline);
                        model.entry(name).and_modify(|held| held.1 = deadline);
                    }
                    _ => {
                        field.set(&value, deadline, limit);
                        model.insert(name, (value, deadline));
                    }
                }
            }
            if random.bool() {
                entry = entry.copied(b"k");
            }
            assert_shows(entry.hash(now).unwrap(), &model, &mut random);
            while entry.earliest_field_deadline().has_passed(now) {
                entry.hash_mut().unwrap().expire_some(now, |name| {
                    assert!(model.remove(name).unwrap().1.unwrap().has_passed(now));
                });
            }
            assert!(model.values().filter_map(|held| held.1).all(|deadline| !deadline.has_passed(now)));
        }
        assert_eq!(entry.encoding(), encoding);
    }
}

#[test]
fn picks_find_the_one_live_field_among_many_expired() {
    let (mut entry, mut model) = (Entry::empty_hash(b"k"), Model::new());
    for number in 0..1000_u32 {
        let (name, deadline) = (number.to_le_bytes(), (number > 0).then_some(UnixMillis(1)));
        entry.hash_mut().unwrap().field(&name).set(b"", deadline, Limits::default().hash);
        model.insert(name.into(), (Vec::new(), deadline));
    }
    let (hash, mut random) = (entry.hash(UnixMillis(2)).unwrap(), fastrand::Rng::with_seed(2));
    assert_shows(hash, &model, &mut random);
    assert_eq!(hash.pick_repeatedly(20, &mut random).count(), 20);
}
