use super::*;
use crate::structures::heap;

#[test]
fn an_entry_costs_five_bytes_and_a_deadline_six() {
    assert_eq!(Entry::of_string(&[1; 16], &[2; 32], None).footprint(), 53);
    assert_eq!(Entry::of_string(&[1; 16], &[2; 32], Some(UnixMillis(1 << 42))).footprint(), 59);
}

#[test]
fn a_loan_outlasts_changes_and_is_no_share_of_a_walk() {
    let mut entry = Entry::of_string(b"a", &[1; 5000], None);
    let first = entry.lend().unwrap();
    assert!(!entry.is_shared_with_walk());
    assert!(entry.shared().is_shared_with_walk());
    entry.string_mut(0).unwrap()[0] = 2;
    let second = entry.lend().unwrap();
    entry.set_string(&[3; 5000]);
    drop(entry);
    assert_eq!((&first[..2], &second[..2]), (&[1, 1][..], &[2, 1][..]));
}

#[test]
fn a_freshness_follows_the_value_until_the_deadline_changes() {
    let (deadline, freshness) = (Some(UnixMillis(1 << 42)), Freshness { stale_millis: 9, lead_millis: 7 });
    for value in [&[][..], &[2; 32], &[3; 5000]] {
        let entry = Entry::of_string(b"a", value, deadline).with_freshness(Some(freshness));
        for mut entry in [entry.shared(), entry.copied(b"b"), entry.renamed(b"c")] {
            let parts = (entry.string(), entry.deadline(), entry.freshness());
            assert_eq!(parts, (Ok(value), deadline, Some(freshness)));
            entry.set_deadline(Some(UnixMillis(5)));
            let parts = (entry.string(), entry.deadline(), entry.freshness());
            assert_eq!(parts, (Ok(value), Some(UnixMillis(5)), None));
        }
    }
}

#[test]
fn each_field_changes_without_disturbing_the_others() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut key, mut value, mut deadline) = (Vec::new(), Vec::new(), None);
    let mut entry = Entry::of_string(&key, &value, deadline);
    for step in 0..20_000 {
        let len = [0, 1, 62, 63, 64, 240, 4096, 4097, 20_000][random.usize(..9)] + random.usize(..2);
        entry.set_access(Access(step));
        match random.u8(..5) {
            0 => {
                key = vec![step as u8; len];
                entry = if random.bool() { entry.renamed(&key) } else { entry.copied(&key) };
                entry.set_access(Access(step));
            }
            1 => {
                value = vec![!step as u8; len];
                entry.set_string(&value);
            }
            2 => {
                value.resize(len.max(value.len()), 0);
                assert_eq!(entry.string_mut(len).unwrap().len(), value.len());
            }
            _ => {
                deadline = random.bool().then(|| UnixMillis(random.i64(..) >> random.u8(..32)));
                entry.set_deadline(deadline);
            }
        }
        assert!(entry.key() == key && entry.string() == Ok(&value), "step {step}");
        assert_eq!((entry.deadline(), entry.access().0), (deadline, step));
    }
    drop(entry);
    assert_eq!(heap::usage().used, 0);
}
