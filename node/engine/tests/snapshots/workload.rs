//! Random writes of every kind.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use levee_common::slot::Slot;
use levee_engine::rdb::payload;
use levee_engine::value::stream::StreamId;

use crate::harness::{CLIENTS, Harness};

const FORMS: &str = include_str!("writes.txt");
/// These are rare, or little would be left to save.
const SWEEPING_FORMS: [&str; 5] =
    ["FLUSHALL", "FLUSHDB", "SWAPDB 0 1", "SWAPDB $database $database", "FUNCTION FLUSH"];
const KINDS: [&str; 6] = ["str", "list", "set", "zset", "hash", "stream"];
const SCRIPT: &str = "local member = redis.call('SPOP', KEYS[1]) or 'none'
                      redis.call('RPUSH', KEYS[2], member, redis.call('TIME')[2], math.random(99))";

fn forms() -> impl Iterator<Item = &'static str> {
    FORMS.lines().filter(|line| !line.starts_with('#'))
}

pub fn has_form_of(command: &str) -> bool {
    let words = format!("{} ", command.replace('|', " ").to_uppercase());
    forms().chain(SWEEPING_FORMS).any(|form| format!("{form} ").starts_with(&words))
}

/// A few of a stream's ids, and of those that are pending.
fn live_ids(harness: &Harness, key: &str) -> Vec<StreamId> {
    let entry = harness.engine.store.peek_in(harness.home, Slot::default(), key.as_bytes());
    let Some(Ok(stream)) = entry.map(|entry| entry.stream()) else { return Vec::new() };
    let pending =
        stream.groups.iter().flat_map(|(_, group)| group.pending().iter().take(4).map(|&(id, _)| id));
    stream.entries.up_from(StreamId::ZERO).take(3).map(|record| record.id).chain(pending).collect()
}

pub struct Workload {
    pub random: Rng,
    forms: Vec<&'static str>,
    last_key: String,
    /// The forms that have never been accepted and made the log grow.
    pub idle_forms: BTreeSet<&'static str>,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            forms: forms().collect(),
            idle_forms: forms().collect(),
            last_key: String::new(),
        }
    }

    /// Gives each type one value that is written in pieces, and adds enough keys for a walk of many steps.
    pub fn fill(&mut self, harness: &mut Harness) {
        let long = |head: &str, each: &dyn Fn(usize) -> String| {
            (0..1200).fold(head.to_owned(), |line, index| line + " " + &each(index))
        };
        let padded =
            |index: usize| format!("m{index}{}", if index < 20 { String::new() } else { "-".repeat(30) });
        let lines = [
            format!("SETRANGE str0 {} end", self.random.usize(33_000..200_000)),
            long("RPUSH list0", &padded),
            long("SADD set0", &padded),
            long("ZADD zset0", &|index| format!("{} {}", index % 77, padded(index))),
            long("HSET hash0", &|index| format!("{} {index}", padded(index))),
            long("MSET", &|index| format!("plain{index} {}", "v".repeat(index % 300))),
            "XGROUP CREATE stream0 g0 0 MKSTREAM".into(),
            long("BF.INSERT bloom0 CAPACITY 50000 ITEMS", &padded),
            long("CF.INSERT cuckoo0 CAPACITY 512 ITEMS", &padded),
        ];
        let entries = (0..700).map(|index| format!("XADD stream0 1-* f {}", padded(index)));
        let reads = (0..2).map(|index| format!("XREADGROUP GROUP g0 c{index} COUNT 200 STREAMS stream0 >"));
        for line in lines.into_iter().chain(entries).chain(reads) {
            assert!(!harness.ask(&line).starts_with('-'), "{line}");
        }
    }

    /// Sends a command or a transaction, runs what can run, and may let some time pass.
    pub fn step(&mut self, harness: &mut Harness) {
        let client = self.random.usize(..CLIENTS);
        let forms = match self.random.u32(..1000) {
            _ if harness.is_waiting(client) => vec![],
            0..3 => vec![self.random.choice(SWEEPING_FORMS).unwrap()],
            3..80 => vec!["MULTI", self.form(), self.form(), self.form(), "EXEC"],
            _ => vec![self.form()],
        };
        for form in &forms {
            self.send(harness, client, form);
        }
        let is_alone = (0..CLIENTS).all(|other| other == client || !harness.is_waiting(other));
        let head = harness.engine.store.changes.effects.head();
        let is_refused = harness.run().starts_with(b"-");
        if let [form] = forms[..]
            && is_alone
            && !is_refused
            && harness.engine.store.changes.effects.head() != head
        {
            self.idle_forms.remove(form);
        }
        if self.random.u8(..4) == 0 {
            harness.clock.0 += Duration::from_millis(self.random.u64(..12));
            harness.engine.keep_time(&mut harness.clock);
        }
        if self.random.u8(..40) == 0 {
            harness.engine.maintain(&mut harness.clock);
        }
    }

    pub fn send(&mut self, harness: &mut Harness, client: usize, form: &str) {
        let choices: Vec<_> = form.split(' ').map(|word| self.choose(word)).collect();
        let words = choices.iter().flat_map(|choice| choice.split(',')).filter(|&word| word != "_");
        let mut words: Vec<_> = words.map(|word| self.expand(word, harness)).collect();
        if form.starts_with("CACHE.") {
            words.insert(2, harness.fill_token(&words[1]));
        }
        if form.starts_with("WARM.") {
            words.insert(2, harness.begin_warm_up(self.random.i64(..)).into());
        }
        harness.send(client, &words);
    }

    fn form(&mut self) -> &'static str {
        self.forms[self.random.usize(..self.forms.len())]
    }

    fn choose<'a>(&mut self, choices: &'a str) -> &'a str {
        self.random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
    }

    fn expand(&mut self, word: &str, harness: &Harness) -> Vec<u8> {
        let Some(kind) = word.strip_prefix('$').filter(|kind| !kind.is_empty()) else { return word.into() };
        let random = &mut self.random;
        let text = match kind {
            "value" => {
                let len = [0, 1, 8, 8, 8, 8, 30, 63, 64, 65, 255, 5000][random.usize(..12)];
                return vec![random.u8(..); len];
            }
            "payload" | "stream-payload" => {
                let key = self.expand(if kind == "payload" { "$key" } else { "$stream" }, harness);
                return harness
                    .entries()
                    .find(|entry| entry.key() == key)
                    .map(payload::of_value)
                    .unwrap_or_default();
            }
            "libraries" => return payload::of_libraries([&self.expand("$library", harness)[..]].into_iter()),
            "library" => {
                let (name, function) = (random.u8(..3), random.u8(..4));
                format!("#!lua name=lib{name}\nredis.register_function('f{function}', function() end)")
            }
            "batch" => "*3\r\n$6\r\nAPPEND\r\n$8\r\nimported\r\n$1\r\n.\r\n".into(),
            "script" => SCRIPT.into(),
            "member" => format!("m{}", random.u8(..12)),
            "number" => random.i8(-5..9).to_string(),
            "count" => random.u8(..9).to_string(),
            "score" => {
                random.choice(["0", "-0", "1", "2", "0.1", "-7.25", "1e300", "inf", "-inf"]).unwrap().into()
            }
            "ttl" => random.u32(1..200).to_string(),
            "soon" => (harness.clock.0.as_millis() - 20 + random.u128(..200)).to_string(),
            "database" => (random.choice([0, 0, 0, 1, 15]).unwrap() ^ harness.home).to_string(),
            "id" => match random.choice(live_ids(harness, &self.last_key)) {
                Some(id) if random.u8(..4) > 0 => return id.text().to_vec(),
                _ => format!("1-{}", random.u8(..10)),
            },
            "group" => format!("g{}", random.choice([0, 0, 0, 1, 2]).unwrap()),
            "bloom" | "cuckoo" => format!("{kind}{}", random.u8(..3)),
            "item" => random.u16(..).to_string(),
            "lock" => format!("lock{}", random.u8(..2)),
            "consumer" => format!("c{}", random.u8(..3)),
            _ if kind == "key" || random.u8(..50) == 0 => {
                format!("{}{}", random.choice(KINDS).unwrap(), random.u8(..4))
            }
            _ => {
                assert!(KINDS.contains(&kind), "no kind of word is called {kind}");
                self.last_key = format!("{kind}{}", random.u8(..3));
                self.last_key.clone()
            }
        };
        text.into()
    }
}
