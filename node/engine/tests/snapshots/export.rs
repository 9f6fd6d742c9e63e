//! Under random writes, the stream of a move leaves its target, and that one's replica, with what the source has.

use levee_common::slot::Slot;
use levee_common::slot_set::SlotSet;
use levee_engine::log::{Replayer, record};

use crate::contents::{ConsumerTimes, Contents};
use crate::harness::Harness;
use crate::walk::{any_limits, cut, seeds};
use crate::workload::Workload;

/// Writes that need not wait for a big value. Any other stops it from changing until it is sent.
const FOLLOWED: [&str; 20] = [
    "SETRANGE str0 $count $value",
    "SETBIT str0 $count 1",
    "APPEND str0 $value",
    "LPUSH|RPUSH|LPUSHX list0 $value $member",
    "LPOP|RPOP list0 _|$count|$ttl",
    "LMPOP 2 list0 list1 LEFT|RIGHT",
    "SADD|SREM set0 $member",
    "SPOP set0 $count",
    "ZADD zset0 _|GT|INCR $score $member",
    "ZREM zset0 $member",
    "ZPOPMIN|ZPOPMAX zset0 _|2",
    "HSET|HINCRBY hash0 $member $number",
    "HDEL hash0 $member",
    "HPEXPIRE hash0 $ttl|900000 FIELDS 1 $member",
    "XADD stream0 _|MAXLEN,650 * f $value",
    "XDEL stream0 $id",
    "XREADGROUP GROUP g0 $consumer COUNT 1 STREAMS stream0 >",
    "XACK stream0 g0 $id",
    "PEXPIRE str0|list0|set0|zset0|hash0|stream0 900000",
    "PERSIST str0|list0|set0|zset0|hash0|stream0",
];

struct Move {
    source: Harness,
    target: Harness,
    replayer: Replayer,
    slots: SlotSet,
    log: Vec<Vec<u8>>,
}

impl Move {
    /// A numbered database is one slot, so any command may mix keys that have been sent with others.
    fn new(workload: &mut Workload) -> Self {
        let (mut source, mut target) = (Harness::member(), Harness::member());
        for harness in [&mut source, &mut target] {
            harness.engine.store.limits = any_limits(&mut workload.random);
            harness.engine.store.changes.effects.enabled = true;
        }
        source.engine.store.random = workload.random.fork();
        workload.fill(&mut source);
        source.ask("SETRANGE str0 700000 end");
        source.ask(
            &(0..6000).fold("RPUSH list0".into(), |line: String, index| line + &format!(" {index:030}")),
        );
        let (replayer, slots) = (Replayer::new(&mut target.engine), Slot::all().collect());
        Self { source, target, replayer, slots, log: Vec::new() }
    }

    fn begin(&mut self) {
        self.source.engine.end_export();
        self.source.engine.begin_export(&self.slots, true);
        self.target.engine.drop_slots(&self.slots);
    }

    /// Returns whether anything was in the stream.
    fn carry(&mut self) -> bool {
        let (source, mut has_carried) = (&mut self.source, false);
        source.engine.tend_export();
        cut(source, &mut Vec::new());
        if source.engine.export_state().unwrap().is_spoilt {
            assert_ne!(source.engine.store.flushes_in(&self.slots), 0);
            self.begin();
        }
        while let Some(bytes) = self.source.engine.take_exported() {
            let payload = &bytes[record::HEADER_LEN..];
            if payload != b"mark" {
                assert_eq!(
                    self.target.engine.import(&self.replayer, payload, self.source.clock.0.into()),
                    Ok(())
                );
            }
            has_carried = true;
        }
        self.target.engine.store.changes.effects.cut(|mut records| {
            while let Some((header, rest)) = records.split_first_chunk() {
                let (payload, rest) = rest.split_at(record::Header::payload_len_of(header));
                self.log.push(payload.into());
                records = rest;
            }
        });
        has_carried
    }

    /// Steps the export to its end, and lets `write` in after each step that has sent something.
    fn copy(&mut self, mut write: impl FnMut(&mut Harness)) {
        self.begin();
        while !self.source.engine.export_state().unwrap().is_copied {
            if self.source.engine.step_export() > 0 {
                write(&mut self.source);
                self.carry();
            }
        }
    }

    fn check(mut self) {
        self.source.run();
        self.source.engine.mark_export(b"mark");
        assert!(self.carry() && self.source.engine.export_state().unwrap().is_copied);
        let mut replica = Harness::member();
        let replayer = Replayer::new(&mut replica.engine);
        for record in &self.log {
            assert_eq!(
                replayer.apply_record(&mut replica.engine, record, self.source.clock.0.into()),
                Ok(())
            );
        }
        let expected = Contents::of(&self.source.engine, ConsumerTimes::Ignored);
        for copy in [self.target, replica] {
            assert_eq!(expected.difference(&Contents::of(&copy.engine, ConsumerTimes::Ignored)), None);
        }
    }
}

fn for_each_seed(check: fn(u64)) {
    let failed =
        Vec::from_iter(seeds().filter(|&seed| std::thread::spawn(move || check(seed)).join().is_err()));
    assert_eq!(failed, [0; 0], "these seeds failed");
}

#[test]
fn any_writes_reach_the_target() {
    for_each_seed(|seed| {
        let mut workload = Workload::new(seed);
        let mut under_way = Move::new(&mut workload);
        // Flushes make it start over, so they must end some time.
        let mut budget = 0..3000;
        under_way.copy(|source| {
            budget.by_ref().take([1, 4, 20][seed as usize % 3]).for_each(|_| workload.step(source))
        });
        under_way.check();
    });
}

#[test]
fn the_usual_writes_do_not_wait_for_a_big_value() {
    for_each_seed(|seed| {
        let mut workload = Workload::new(seed);
        let mut under_way = Move::new(&mut workload);
        let mut waits = 0;
        under_way.copy(|source| {
            for _ in 0..20 {
                let form = workload.random.choice(FOLLOWED).unwrap();
                workload.send(source, 0, form);
                source.run();
                // Only a stream's groups are sent as of one moment.
                waits += usize::from(source.is_waiting(0));
                while source.is_waiting(0) {
                    assert!(form.contains("stream0"), "{form} has to wait");
                    assert!(!source.engine.export_state().unwrap().is_copied, "{form} waits for nothing");
                    source.engine.step_export();
                    source.run();
                }
            }
            source.clock.0 += std::time::Duration::from_millis(20);
            source.engine.maintain(&mut source.clock);
        });
        assert!(waits <= 1);
        under_way.check();
    });
}

#[test]
fn a_snapshot_keeps_the_slots_that_are_dropped_while_it_runs() {
    let mut harness = Harness::member();
    harness.ask("SELECT 0");
    (0..5000).for_each(|index| assert_eq!(harness.ask(&format!("SET key{index} {index} EX 100")), "+OK"));
    let before = Contents::of(&harness.engine, ConsumerTimes::Compared);
    harness.engine.begin_snapshot();
    (0..9).for_each(|_| assert!(!harness.engine.step_snapshot()));
    harness.engine.drop_slots(&Slot::all().step_by(2).collect());
    while !harness.engine.step_snapshot() {}
    let file = crate::harness::file(Vec::new(), harness.engine.end_snapshot().unwrap());
    let loaded = Harness::loaded(&file[..], Default::default()).unwrap();
    assert_eq!(before.difference(&Contents::of(&loaded.engine, ConsumerTimes::Compared)), None);

    while levee_engine::structures::reclaim::step() {}
    let left =
        (0..5000).filter(|index| Slot::of_key(format!("key{index}").as_bytes()).index() % 2 == 1).count();
    assert!(harness.ask("INFO keyspace").contains(&format!("keys={left},expires={left},avg_ttl=100000")));
}
