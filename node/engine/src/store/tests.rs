use std::collections::BTreeMap;

use super::*;
use crate::structures::heap;

fn put(store: &mut Store, key: &str, value: &[u8], deadline: Option<i64>) {
    store.begin_command(0, Slot::of_key(key.as_bytes()));
    store.open(key.as_bytes()).put_string(value, deadline.map(UnixMillis));
}

fn settle(store: &mut Store) {
    while store.maintain() != Backlog::None {}
}

#[test]
fn the_background_pass_removes_exactly_what_is_due() {
    for (by_slot, tag) in [(false, ""), (true, ""), (true, "{one slot}")] {
        let (mut store, mut model, mut random) =
            (Store::new(2, by_slot), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for now in (0..1000).step_by(100) {
            store.set_time(UnixMillis(now));
            // Writes land while a sweep is under way.
            for _ in 0..3000 {
                let key = format!("{tag}{}", random.u32(..10_000));
                let deadline = (random.u8(..4) > 0).then(|| now + random.i64(0..400));
                put(&mut store, &key, b"v", deadline);
                model.insert(key, deadline);
                if random.u16(..1000) == 0 {
                    store.maintain();
                }
            }
            settle(&mut store);
            model.retain(|_, deadline| deadline.is_none_or(|deadline| deadline >= now));
            assert_eq!(store.database().len(), model.len());
            assert_eq!(store.database().volatile_len(), model.values().flatten().count());
        }
    }
}

#[test]
fn the_pass_works_harder_when_many_keys_are_due() {
    let backlog_with_one_due_in = |every| {
        let mut store = Store::new(1, false);
        (0..100_000).for_each(|n| put(&mut store, &n.to_string(), b"v", (n % every == 0).then_some(1)));
        store.set_time(UnixMillis(2));
        store.expire_some()
    };
    assert_eq!((backlog_with_one_due_in(2), backlog_with_one_due_in(100)), (Backlog::Heavy, Backlog::Light));
}

#[test]
fn a_swap_in_the_middle_of_a_sweep_loses_no_deadline() {
    let mut store = Store::new(2, true);
    (0..5000).for_each(|n| put(&mut store, &format!("{{a}}{n}"), b"v", Some(1)));
    store.set_time(UnixMillis(2));
    store.maintain();
    store.swap(0, 1);
    settle(&mut store);
    assert!(store.databases().iter().all(Database::is_empty));
}

#[test]
fn memory_of_expired_keys_serves_other_sizes() {
    let mut store = Store::new(1, false);
    (0..100_000).for_each(|n| put(&mut store, &format!("{n:08}"), &[0; 100], (n % 10 != 0).then_some(1)));
    store.set_time(UnixMillis(2));
    settle(&mut store);
    assert!(heap::usage().holes < 1 << 20, "{:?}", heap::usage());
    store.flush(0);
    settle(&mut store);
    assert_eq!(heap::usage().used, 0);
}

#[test]
fn idle_time_stops_rising_instead_of_wrapping() {
    let mut store = Store::new(1, false);
    put(&mut store, "k", b"v", None);
    for day in 1..30 {
        store.set_time(UnixMillis(day * 86_400_001));
        settle(&mut store);
        assert_eq!(
            store.access_of(store.peek(b"k").unwrap()),
            AccessHint::IdleSeconds(day.min(10) as u32 * 86_400)
        );
    }
}

#[test]
fn a_scan_and_random_picks_reach_every_slot() {
    let mut store = Store::new(1, true);
    (0..50).for_each(|n| put(&mut store, &n.to_string(), b"v", None));
    let (mut position, mut scanned) = (Position::default(), Vec::new());
    while position < store.database().end() {
        position = store.database().scan(position, 10, |entry| scanned.push(entry.key().to_vec()));
    }
    let mut picked: Vec<_> = (0..2000).map(|_| store.random_key().unwrap().to_vec()).collect();
    scanned.sort();
    picked.sort();
    picked.dedup();
    assert_eq!((scanned.len(), &scanned), (50, &picked));
}

#[test]
fn the_journal_keeps_the_wanted_events_in_order() {
    let mut store = Store::new(1, false);
    store.changes.journal.wanted = EventClass::NEW | EventClass::EXPIRED;
    put(&mut store, "a", b"v", Some(1));
    store.set_time(UnixMillis(2));
    assert!(store.get(b"a").is_none());
    let mut events = Vec::new();
    store.changes.journal.drain(|_, key, event| events.push((key.to_vec(), event.1)));
    assert_eq!(events, [(b"a".to_vec(), "new"), (b"a".to_vec(), "expired")]);
}

fn put_fields(store: &mut Store, key: &str, deadlines: impl IntoIterator<Item = Option<i64>>) {
    store.begin_command(0, Slot::of_key(key.as_bytes()));
    let (limit, mut key) = (store.limits.hash, store.open(key.as_bytes()));
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut().unwrap();
    for (number, deadline) in deadlines.into_iter().enumerate() {
        hash.field(number.to_string().as_bytes()).set(b"v", deadline.map(UnixMillis), limit);
    }
    key.schedule_fields();
}

#[test]
fn a_big_hash_loses_its_fields_in_short_steps_while_others_take_turns() {
    let mut store = Store::new(1, true);
    put_fields(&mut store, "big", vec![Some(1); 20_000]);
    (0..20).for_each(|n| put_fields(&mut store, &n.to_string(), [Some(1)]));
    store.set_time(UnixMillis(2));
    let mut removed = 0;
    while store.maintain() != Backlog::None {
        let before = std::mem::replace(&mut removed, store.changes.stats.expired_fields);
        assert!(removed - before < 500, "{before} to {removed} in one step");
        assert!(removed < 10_000 || store.database().len() <= 1);
    }
    assert_eq!((removed, store.database().len()), (20_020, 0));
}

#[test]
fn field_deadlines_survive_a_swap_in_the_middle_of_their_removal() {
    let mut store = Store::new(2, true);
    (0..200).for_each(|n| put_fields(&mut store, &n.to_string(), [Some(1), Some(3)]));
    put_fields(&mut store, "big", (0..3000).map(|n| Some(1 + n % 3)));
    store.set_time(UnixMillis(2));
    (0..3).for_each(|_| _ = store.maintain());
    store.swap(0, 1);
    settle(&mut store);
    assert_eq!(store.changes.stats.expired_fields, 1200);
    store.set_time(UnixMillis(4));
    settle(&mut store);
    assert!(store.databases().iter().all(Database::is_empty));
}

#[test]
fn a_write_to_a_big_hash_first_logs_the_expiry_of_its_own_fields() {
    let mut store = Store::new(1, false);
    put_fields(&mut store, "h", (0..1000).map(|n| (n > 0).then_some(1)));
    (store.changes.effects.enabled, store.changes.journal.wanted) = (true, EventClass::CHANGES);
    store.set_time(UnixMillis(2));
    store.open(b"h").prepare_fields([&b"0"[..], b"7", b"x"]);
    let (mut log, mut events) = (Vec::new(), Vec::new());
    store.changes.effects.cut(|record| log.extend(&record[crate::log::record::HEADER_LEN..]));
    store.changes.journal.drain(|_, _, event| events.push(event.1));
    assert!(log.ends_with(b"*3\r\n$4\r\nHDEL\r\n$1\r\nh\r\n$1\r\n7\r\n"), "{}", log.escape_ascii());
    assert_eq!(events, ["hexpired"]);
}

#[test]
fn memory_of_expired_fields_serves_other_sizes() {
    let mut store = Store::new(1, false);
    store.begin_command(0, Slot::default());
    let (limit, mut key) = (store.limits.hash, store.open(b"h"));
    let mut hash = key.or_insert_with(Entry::empty_hash).hash_mut().unwrap();
    for n in 0..10_000_u32 {
        hash.field(&n.to_le_bytes()).set(&[0; 500], Some(UnixMillis(if n % 10 == 0 { 9 } else { 1 })), limit);
    }
    key.schedule_fields();
    store.set_time(UnixMillis(2));
    settle(&mut store);
    assert!(heap::usage().holes < 1 << 20, "{:?}", heap::usage());
    assert_eq!(store.get_hash(b"h").unwrap().unwrap().len(), 1000);
}

#[test]
fn the_holes_that_a_growing_hash_leaves_are_closed() {
    let mut store = Store::new(1, false);
    put_fields(&mut store, "big", vec![None; 600_000]);
    let before = heap::usage().holes;
    settle(&mut store);
    // What remains is a page or so for each size, and varies with the table's random seed.
    assert!(heap::usage().holes < before * 3 / 4, "{before} became {:?}", heap::usage());
}

#[test]
fn compaction_does_not_copy_what_a_snapshot_shares() {
    let mut store = Store::new(1, false);
    put_fields(&mut store, "big", vec![None; 2000]);
    let snapshot = store.peek(b"big").unwrap().shared();
    // The daily pass visits every entry.
    store.set_time(UnixMillis(1));
    settle(&mut store);
    assert!(snapshot.is_shared());
}

#[test]
fn a_stale_or_misdirected_hint_changes_no_result() {
    let (mut store, mut model, mut random) =
        (Store::new(1, false), BTreeMap::new(), fastrand::Rng::with_seed(1));
    for round in 0..400_u32 {
        let keys: Vec<_> = (0..32).map(|_| random.u32(..10 << (round / 40)).to_le_bytes()).collect();
        let mut lookahead = Lookahead::default();
        keys.iter().for_each(|key| lookahead.push(&store, 0, Slot::default(), key, MemberWords::default()));
        lookahead.load(&store, &[]);
        for (index, key) in keys.into_iter().enumerate() {
            lookahead.hint(if random.bool() { index } else { random.usize(..40) }, &mut store);
            match random.u16(..3000) {
                0 => {
                    store.flush(0);
                    model.clear();
                }
                1..500 => assert_eq!(store.open(&key).delete(), model.remove(&key).is_some()),
                500..2000 => {
                    store.open(&key).put_string(&round.to_le_bytes(), None);
                    model.insert(key, round.to_le_bytes());
                }
                _ => assert_eq!(
                    store.get(&key).map(|entry| entry.string().unwrap()),
                    model.get(&key).map(|value| &value[..])
                ),
            }
        }
        assert_eq!(store.database().len(), model.len());
    }
}
