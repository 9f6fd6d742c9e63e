//! Under random writes, a snapshot equals the state at its start, and with the log since it equals the live state.
//!
//! `LEVEE_SEEDS=0..1000` tries more.

use levee_common::command::{Command, Flags, LockCommand};
use levee_engine::log::{Replayer, record};
use levee_engine::value::{Limits, PackedLimit};

use crate::contents::{ConsumerTimes, Contents};
use crate::harness::{self, Harness};
use crate::workload::{self, Workload};

pub fn seeds() -> std::ops::Range<u64> {
    let range = std::env::var("LEVEE_SEEDS").unwrap_or("0..12".into());
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

/// The usual ones, or some so low that a few members take a value through all its forms.
pub fn any_limits(random: &mut fastrand::Rng) -> Limits {
    if random.bool() {
        return Limits::default();
    }
    let limit = PackedLimit { entries: 4, value: 8 };
    Limits {
        hash: limit,
        set: limit,
        set_integers: 4,
        sorted_set: limit,
        list_chunk: 3,
        stream_block_entries: 3,
        ..Limits::default()
    }
}

/// The logged commands that mention a key.
fn history(log: &[Vec<u8>], key: &str) -> String {
    let text = log.concat().escape_ascii().to_string();
    let words = |command: &str| {
        command.split("\\r\\n").skip(2).step_by(2).map(|word| format!("{word:.24} ")).collect()
    };
    let commands: Vec<String> =
        text.split("\\r\\n*").filter(|command| command.contains(key)).map(words).collect();
    commands[commands.len().saturating_sub(25)..].join("\n")
}

fn check(seed: u64) {
    let (mut live, mut workload) = (Harness::new(), Workload::new(seed));
    let [own_limits, copy_limits] = [(); 2].map(|()| any_limits(&mut workload.random));
    (live.engine.store.limits, live.engine.store.random) = (own_limits, workload.random.fork());
    workload.fill(&mut live);
    (0..workload.random.usize(..600)).for_each(|_| workload.step(&mut live));

    let at_start = Contents::of(&live.engine, ConsumerTimes::Compared);
    let (mut body, mut log) = (Vec::new(), Vec::new());
    let mut write = |live: &mut Harness, steps: usize| {
        (0..steps).for_each(|_| workload.step(live));
        cut(live, &mut log);
    };
    live.engine.store.changes.effects.enabled = true;
    live.engine.begin_snapshot();
    while {
        write(&mut live, [1, 5, 40][seed as usize % 3]);
        !live.engine.step_snapshot()
    } {
        body.extend(live.engine.store.walk_output().unwrap().take_bytes());
    }
    let snapshot = harness::file(body, live.engine.end_snapshot().unwrap());
    write(&mut live, 600);

    let mut copy =
        Harness::loaded(&snapshot[..], copy_limits).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    if let Some((_, how)) = at_start.difference(&Contents::of(&copy.engine, ConsumerTimes::Compared)) {
        panic!("seed {seed}: the state at the start and the snapshot differ at {how}");
    }
    let replayer = Replayer::new(&mut copy.engine);
    for record in &log {
        assert_eq!(
            replayer.apply_record(&mut copy.engine, record, live.clock.0.into()),
            Ok(()),
            "seed {seed}"
        );
    }
    assert_replay_matches(seed, &live, &copy, &log);
}

pub fn cut(live: &mut Harness, log: &mut Vec<Vec<u8>>) {
    live.engine.store.changes.effects.cut(|record| log.push(record[record::HEADER_LEN..].to_vec()));
}

fn assert_replay_matches(seed: u64, live: &Harness, copy: &Harness, log: &[Vec<u8>]) {
    let [live, copy] = [live, copy].map(|harness| Contents::of(&harness.engine, ConsumerTimes::Ignored));
    if let Some((key, how)) = live.difference(&copy) {
        panic!("seed {seed}: the live state and the replay differ at {how}, after\n{}", history(log, &key));
    }
}

#[test]
fn a_snapshot_holds_its_moment_and_the_log_holds_the_rest() {
    let failed: Vec<_> =
        seeds().filter(|&seed| std::thread::spawn(move || check(seed)).join().is_err()).collect();
    assert_eq!(failed, [0; 0], "these seeds failed");
}

/// Later writes hide what earlier ones got wrong, so this compares all the way, which small values make cheap.
#[test]
fn a_replay_keeps_in_step_with_every_command() {
    let (mut live, mut copy, mut workload) = (Harness::new(), Harness::new(), Workload::new(seeds().start));
    live.engine.store.changes.effects.enabled = true;
    let replayer = Replayer::new(&mut copy.engine);
    for seed in seeds() {
        live.engine.store.random = workload.random.fork();
        [live.engine.store.limits, copy.engine.store.limits] =
            [(); 2].map(|()| any_limits(&mut workload.random));
        let mut log = Vec::new();
        for _ in 0..250 {
            (0..10).for_each(|_| workload.step(&mut live));
            let replayed = log.len();
            cut(&mut live, &mut log);
            for record in &log[replayed..] {
                assert_eq!(replayer.apply_record(&mut copy.engine, record, live.clock.0.into()), Ok(()));
            }
            assert_replay_matches(seed, &live, &copy, &log);
        }
    }
    workload.idle_forms.remove("SELECT $database");
    assert_eq!(Vec::from_iter(workload.idle_forms), [""; 0], "these never changed anything");
}

#[test]
fn the_workload_has_every_command_that_writes() {
    // The steps of a transaction across shards need a cluster, and have a simulation of their own.
    let writes = Command::specs().filter(|spec| {
        spec.is(Flags::WRITE) && !matches!(spec.command, Command::Txn(_) | Command::Lock(LockCommand::Record))
    });
    let writes = writes.map(|spec| spec.name);
    assert_eq!(
        writes.filter(|name| !workload::has_form_of(name)).collect::<Vec<_>>(),
        [""; 0],
        "add these to writes.txt"
    );
}
