use super::*;

fn union_of(entry: &Entry) -> Result<Union, CommandError> {
    let mut union = Union::default();
    union.include(entry.hyperloglog()?)?;
    Ok(union)
}

fn estimate_of(ranks: &[u8]) -> u64 {
    let mut histogram = Histogram::default();
    ranks.iter().for_each(|&rank| histogram.add(rank, 1));
    histogram.estimate()
}

#[test]
fn both_forms_behave_like_an_array_of_ranks() {
    let mut random = fastrand::Rng::with_seed(1);
    // Crowded registers with few ranks make runs split and join. High ranks force the dense form.
    for (registers, ranks, limit) in
        [(40, 4, 3000), (REGISTERS, 32, 9000), (REGISTERS, 9, 300), (900, 51, 3000)]
    {
        let (mut entry, mut model) = (Entry::empty_hyperloglog(b"key"), [0; REGISTERS]);
        for step in 0..3000 {
            let seen = Observation { register: random.usize(..registers), rank: random.u8(1..=ranks) };
            let is_raised = entry.hyperloglog_mut(limit).unwrap().raise(seen);
            assert_eq!(is_raised, Ok(model[seen.register] < seen.rank));
            model[seen.register] = seen.rank.max(model[seen.register]);
            if step % 300 == 0 {
                let union = union_of(&entry).unwrap();
                assert!(union.ranks == model && union.count() == estimate_of(&model));
                assert_eq!(entry.hyperloglog().unwrap().count(), Ok(union.count()));
                assert!(union.has_dense || entry.string().unwrap().len() <= limit);
            }
        }
    }
}

#[test]
fn estimates_are_within_three_standard_errors() {
    let mut entry = Entry::empty_hyperloglog(b"key");
    for count in 1..=200_000u64 {
        entry.hyperloglog_mut(3000).unwrap().add(&count.to_le_bytes()).unwrap();
        if count.is_power_of_two() {
            assert!(
                entry.hyperloglog().unwrap().count().unwrap().abs_diff(count) <= 1 + count / 40,
                "{count}"
            );
        }
    }
}

#[test]
fn a_corrupt_value_is_refused_and_left_as_it_was() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut refused, mut accepted) = (0, 0);
    for _ in 0..1500 {
        let mut entry = Entry::empty_hyperloglog(b"key");
        let mut own = entry.hyperloglog_mut(if random.u8(..50) == 0 { 0 } else { 3000 }).unwrap();
        (0..random.u8(..30)).for_each(|_| _ = own.add(&random.u64(..).to_le_bytes()));
        let mut bytes = entry.string().unwrap().to_vec();
        let at = random.usize(..bytes.len());
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes[at] = random.u8(..),
            2 => bytes.extend((0..random.u8(..40)).map(|_| [0x7f, random.u8(..)][random.usize(..2)])),
            _ => random.shuffle(&mut bytes[at..]),
        }
        entry.set_string(&bytes);
        let Ok(value) = entry.hyperloglog() else { continue };
        let is_whole = value.count().is_ok();
        assert_eq!(union_of(&entry).is_ok(), is_whole);
        assert!(!matches!(value.form, Form::Sparse(runs) if sparse::is_whole(runs) != is_whole));
        let mut own = entry.hyperloglog_mut([0, 3000][random.usize(..2)]).unwrap();
        let failures = (0..8).filter(|_| own.add(&random.u64(..).to_le_bytes()).is_err()).count();
        if is_whole {
            assert!(failures == 0 && union_of(&entry).is_ok());
            accepted += 1;
        } else {
            assert!(failures > 0 && entry.string().unwrap() == bytes);
            refused += 1;
        }
    }
    assert!(refused > 100 && accepted > 100);
}
