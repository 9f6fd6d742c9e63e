//! Damaged data is refused, or else gives a value that commands can work on.

use fastrand::Rng;
use levee_engine::rdb::payload;
use levee_engine::value::Limits;

use crate::contents::{ConsumerTimes, describe};
use crate::encodings::samples;
use crate::harness::{Harness, decode_value, sealed};
use crate::workload::Workload;

const TELLING_BYTES: [u8; 14] = [0, 1, 2, 0x3f, 0x40, 0x7f, 0x80, 0x81, 0xc0, 0xc3, 0xf0, 0xf4, 0xfe, 0xff];
/// Each is refused by all types but one.
const PROBES: [&str; 18] = [
    "CACHE.GET key",
    "LOCK.ACQUIRE key me 10 SHARED",
    "LOCK.INFO key",
    "LOCK.RELEASE key c0",
    "LINSERT key BEFORE a b",
    "RPOP key 3",
    "SADD key 5 a",
    "SPOP key 3",
    "ZINCRBY key 1 a",
    "ZPOPMAX key 3",
    "HPTTL key FIELDS 2 a b",
    "HDEL key a",
    "XINFO STREAM key FULL",
    "XINFO CONSUMERS key g",
    "XADD key * f v",
    "XREADGROUP GROUP g c CLAIM 0 STREAMS key >",
    "XAUTOCLAIM key g d 0 0",
    "XTRIM key MAXLEN 1 DELREF",
];

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    for _ in 0..random.usize(1..3) {
        let (at, len) = (random.usize(..bytes.len()), random.usize(1..9));
        let span = at..bytes.len().min(at + len);
        match random.u8(..7) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = bytes[at].wrapping_add_signed(random.i8(-2..3)),
            2 => bytes[at] = random.choice(TELLING_BYTES).unwrap(),
            3 => bytes[span].fill(random.choice(TELLING_BYTES).unwrap()),
            4 if span.len() < bytes.len() => drop(bytes.drain(span)),
            5 => drop(bytes.splice(at..=at, [0x81, 0x7f].into_iter().chain([0xff; 7]))),
            _ => {
                let to = random.usize(..=bytes.len() - span.len());
                bytes.copy_within(span, to);
            }
        }
    }
}

fn small_engine(seed: u64) -> Harness {
    let (mut harness, mut workload) = (Harness::new(), Workload::new(seed));
    (0..400).for_each(|_| workload.step(&mut harness));
    harness
}

#[test]
fn a_damaged_payload_with_a_good_checksum_does_no_harm() {
    let own: Vec<_> =
        small_engine(1).entries().map(payload::of_value).filter(|bytes| bytes.len() < 400).collect();
    let own = own.into_iter().map(|bytes| (12, bytes[..bytes.len() - 10].to_vec()));
    let originals: Vec<_> = samples().map(|sample| (sample.version, sample.contents)).chain(own).collect();
    let (mut harness, mut accepted) = (Harness::new(), 0);
    for seed in 0..30_000 {
        let (version, mut contents) = originals[seed % originals.len()].clone();
        damage(&mut contents, &mut Rng::with_seed(seed as u64));
        let Ok(entry) = decode_value(&contents, version) else { continue };
        let rewritten = payload::of_value(&entry);
        let again = decode_value(&rewritten[..rewritten.len() - 10], 12).unwrap();
        assert_eq!(
            describe(&again, ConsumerTimes::Compared),
            describe(&entry, ConsumerTimes::Compared),
            "seed {seed}"
        );
        assert_eq!(
            harness.call(&[&b"RESTORE"[..], b"key", b"0", &sealed(&contents, version), b"REPLACE"]),
            "+OK"
        );
        PROBES.into_iter().for_each(|probe| drop(harness.ask(probe)));
        accepted += 1;
    }
    assert!((1000..15_000).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn a_damaged_snapshot_is_refused_and_one_without_a_checksum_does_no_harm() {
    let mut live = Harness::new();
    for line in
        ["SET a 1 EX 9", "SADD b x y", "SELECT 3", "HSETEX c EX 9 FIELDS 1 f v", "XADD d 1 f v", "RPUSH e x"]
    {
        live.ask(line);
    }
    live.ask("LOCK.ACQUIRE f me 9000 SHARED");
    let (value_token, marker_token) = (live.fill_token(b"g"), live.fill_token(b"h"));
    live.ask("SELECT 0");
    assert_eq!(live.call(&[&b"CACHE.SET"[..], b"g", &value_token, b"v", b"EX", b"9"]), ":1");
    assert_eq!(live.call(&[&b"CACHE.ABSENT"[..], b"h", &marker_token, b"EX", b"9"]), ":1");
    let (original, mut accepted) = (live.snapshot(), 0);
    let load = |bytes: &[u8]| Harness::loaded(bytes, Limits::default());
    assert!((0..original.len()).all(|len| load(&original[..len]).is_err()));
    for seed in 0..1500 {
        let (mut body, checksum) =
            (original[9..original.len() - 8].to_vec(), &original[original.len() - 8..]);
        damage(&mut body, &mut Rng::with_seed(seed));
        let checked = [&original[..9], &body, checksum].concat();
        assert_eq!(load(&checked).is_ok(), checked == original, "seed {seed}");
        if let Ok(mut copy) = load(&[&original[..9], &body, &[0; 8]].concat()) {
            assert_eq!(
                load(&copy.snapshot()).unwrap().entries().count(),
                copy.entries().count(),
                "seed {seed}"
            );
            accepted += 1;
        }
    }
    assert!(accepted > 100, "{accepted} were accepted");
}

#[test]
fn what_stands_between_keys_is_skipped_or_named() {
    let load = |header: &[u8], body: &[u8]| {
        let file = [header, body, b"\x00\x01k\x01v\xff", &[0; 8]].concat();
        let mut loaded = Harness::loaded(&file[..], Limits::default()).map_err(|error| error.to_string())?;
        Ok::<_, String>(loaded.ask("PEXPIRETIME k"))
    };
    let skipped: [&[u8]; 5] = [
        b"\xf4\x01\x02\x03",
        b"\xf8\x40\x99\xf9\x05",
        b"\xfa\x01a\xc0\x01",
        b"\xfb\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x00",
        b"\xf7\x81\xbd\xe7\x2d\xa2\xbb\x1e\xb4\x00\x02\x01\x05\x01s\x03four\x04eighteig\x00",
    ];
    skipped.into_iter().for_each(|body| assert_eq!(load(b"REDIS0014", body), Ok(":-1".into())));
    assert_eq!(load(b"REDIS0002", b"\xfd\x00\x00\x00\x70"), Ok(":1879048192000".into()));
    for (header, body, error) in [
        (b"REDIS0014", &b"\x1c\x03bad\x00"[..], "at the key 'bad', it holds a value of the type 'array'"),
        (b"REDIS0014", b"\xf3", "metadata"),
        (b"VALKEY080", b"\xf3", "slot migration"),
        (b"REDIS0014", b"\xf5\x01x", "function libraries"),
        (b"REDIS0014", b"\xfe\x10", "database 16"),
        (b"REDIS0015", b"", "version 15"),
        (b"REDIS0080", b"", "version 80"),
        (b"*1\r\n$4\r\nP", b"", "not an RDB file"),
    ] {
        assert!(load(header, body).is_err_and(|found| found.contains(error)), "{error}");
    }
}
