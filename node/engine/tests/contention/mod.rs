//! Random crowds on a few keys, held against plain models of fills and locks.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use crate::{Harness, START};

const CLIENTS: [&str; 6] = ["b", "c", "d", "e", "f", "g"];

/// A client, whether it shares the lock, and when its hold or its wait ends.
type Claim = (&'static str, bool, u64);

/// Each reply that a step brings, with its client.
fn replies_to(harness: &mut Harness, step: &str) -> Vec<(&'static str, String)> {
    let speaker = step.split_once("> ").map_or("", |(name, _)| name);
    let replies = [harness.step(step), harness.step("~ advance 0")].concat();
    let attribute = |reply: String| {
        let (name, text) = reply.split_once(": ").unwrap_or((speaker, &reply));
        Some((CLIENTS.into_iter().find(|&client| client == name)?, text.into()))
    };
    replies.into_iter().filter_map(attribute).collect()
}

#[test]
fn no_fill_is_out_of_date_and_nobody_waits_in_vain() {
    for seed in 0..8 {
        let (mut random, mut harness) = (Rng::with_seed(seed), Harness::new(START));
        harness.step("> CONFIG SET cache-max-fills 2");
        let (mut rows, mut asking, mut loads) = ([0; 3], BTreeMap::new(), Vec::new());
        for _ in 0..300 {
            let (client, key) = (random.choice(CLIENTS).unwrap(), random.usize(..rows.len()));
            let step = match random.u8(..10) {
                0 => format!("~ advance {}", random.u8(..30)),
                1 | 2 => {
                    rows[key] += 1;
                    format!("> DEL {key}")
                }
                3..6 if !loads.is_empty() => match loads.swap_remove(random.usize(..loads.len())) {
                    (key, token, _) if random.u8(..4) == 0 => format!("> CACHE.RELEASE {key} {token}"),
                    (key, token, row) => format!("> CACHE.SET {key} {token} {row} PX 40"),
                },
                _ if asking.contains_key(client) => continue,
                _ => {
                    asking.insert(client, key);
                    format!("{client}> CACHE.GET {key} LEASE 30 WAIT {}", random.u8(..90))
                }
            };
            for (client, reply) in replies_to(&mut harness, &step) {
                let key = asking.remove(client).unwrap();
                let parts: Vec<_> = reply.trim_matches(['[', ']']).split(", ").collect();
                assert!(["(nil)", &format!("\"{}\"", rows[key])].contains(&parts[1]), "seed {seed}: {reply}");
                loads.extend((parts[2] != "(nil)").then(|| (key, parts[2].to_owned(), rows[key])));
            }
            for key in asking.values() {
                let probe = harness.step(&format!("> CACHE.GET {key}"));
                assert_eq!(probe, [r#"["busy", (nil), (nil)]"#], "seed {seed}");
            }
        }
        harness.assert_log_replays(&format!("seed {seed}"));
    }
}

#[test]
fn a_lock_goes_to_its_waiters_in_order_as_soon_as_it_can() {
    const TTL: u64 = 8;
    for seed in 0..8 {
        let (mut random, mut harness) = (Rng::with_seed(seed), Harness::new(START));
        let (mut holders, mut line) = (Vec::<Claim>::new(), VecDeque::<Claim>::new());
        let (mut now, mut last_token) = (0, 0);
        for _ in 0..300 {
            let (client, is_shared) = (random.choice(CLIENTS).unwrap(), random.bool());
            let step = if line.iter().any(|&(waiter, ..)| waiter == client) {
                // One millisecond at a time, so that the model need not order events within a step.
                now += 1;
                "~ advance 1".into()
            } else if holders.extract_if(.., |holder| holder.0 == client).count() > 0 {
                format!("> LOCK.RELEASE l {client}")
            } else {
                let (mode, wait) = (if is_shared { "SHARED" } else { "EXCLUSIVE" }, random.u64(1..20));
                line.push_back((client, is_shared, now + wait));
                format!("{client}> LOCK.ACQUIRE l {client} {TTL} {mode} WAIT {wait}")
            };
            holders.retain(|&(.., end)| end >= now);
            let mut expected = Vec::new();
            for has_timed_out in [false, true] {
                line.retain(|&(.., end)| !has_timed_out || end >= now);
                while let Some((client, is_shared, _)) =
                    line.pop_front_if(|first| holders.iter().all(|holder| holder.1 && first.1))
                {
                    holders.push((client, is_shared, now + TTL));
                    expected.push(client);
                }
            }
            let replies = replies_to(&mut harness, &step).into_iter();
            let grants: BTreeMap<u64, _> =
                replies.filter_map(|(client, reply)| Some((reply[1..].parse().ok()?, client))).collect();
            assert_eq!(Vec::from_iter(grants.values().copied()), expected, "seed {seed}: {step}");
            for token in grants.into_keys() {
                assert!(token > std::mem::replace(&mut last_token, token), "seed {seed}");
            }
        }
        harness.assert_log_replays(&format!("seed {seed}"));
    }
}
