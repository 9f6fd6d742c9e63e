//! Conversations with an engine, read from `transcripts/*.txt`.
//!
//! ```text
//! # A title starts a conversation, on a new engine
//! > SET visits 41 PX 500        a request, written as for telnet; `b> ...` comes from client b
//! +OK                           each reply on a line; `b: ...` is one that client b gets meanwhile
//! ~ advance 501                 moves the clock, and lets background work finish
//! ~ disconnect b
//! ~ trust b                     makes b one of the cluster's own processes
//! ```
//!
//! The tokens that `CACHE.GET` gives are called `token1`, `token2` and so on, in replies and requests alike.
//! An expected line that ends in `...` matches any reply that starts so. After each conversation its effect
//! log is replayed into a second engine, whose clock stands at 1970, and the two must hold the same data.

mod clock;
mod contention;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use levee_common::resp::{Value, encode_request, split_words};
use levee_engine::config::Config;
use levee_engine::log::{Replayer, record};
use levee_engine::store::Entry;
use levee_engine::{Backlog, ClientId, Endpoints, Engine, Input};

use crate::clock::Clock;

const START: Duration = Duration::from_secs(1_800_000_000);

struct Harness {
    engine: Engine,
    clock: Clock,
    /// Each client, with what it has sent that has not run yet.
    clients: BTreeMap<String, (ClientId, Vec<u8>)>,
    tokens: Vec<Vec<u8>>,
}

impl Harness {
    fn new(time: Duration) -> Self {
        let mut engine = Engine::new(Config::default());
        engine.store.changes.effects.enabled = true;
        Self { engine, clock: Clock(time), clients: BTreeMap::new(), tokens: Vec::new() }
    }

    fn send(&mut self, name: &str, bytes: &[u8]) {
        let (_, waiting) = self.clients.entry(name.into()).or_insert_with(|| {
            let endpoints =
                Endpoints { peer: ([127, 0, 0, 1], 50_000).into(), local: ([127, 0, 0, 1], 6379).into() };
            (self.engine.connect(endpoints, self.clock.0.into()).unwrap(), Vec::new())
        });
        waiting.extend_from_slice(bytes);
        self.run_waiting();
    }

    fn run_waiting(&mut self) {
        let mut progressed = true;
        while std::mem::take(&mut progressed) {
            for (client, waiting) in self.clients.values_mut() {
                let mut input = [Input::new(*client, waiting, usize::MAX)];
                self.engine.run(&mut input, &mut self.clock);
                let consumed = input[0].consumed;
                waiting.drain(..consumed);
                progressed |= consumed > 0;
            }
        }
    }

    fn advance(&mut self, time: Duration) {
        self.clock.0 += time;
        self.engine.keep_time(&mut self.clock);
        while self.engine.maintain(&mut self.clock) != Backlog::None {}
        self.run_waiting();
    }

    /// Everything that clients have received, the speaker's first.
    fn take_replies(&mut self, speaker: &str) -> Vec<String> {
        let (mut own, mut others) = (Vec::new(), Vec::new());
        for (name, (client, _)) in &self.clients {
            let output = std::mem::take(self.engine.output(*client));
            let replies = decode_all(&output).into_iter().map(|reply| name_tokens(&reply, &mut self.tokens));
            if name == speaker {
                own.extend(replies);
            } else {
                others.extend(
                    replies.map(|reply| format!("{}: {reply}", if name.is_empty() { "a" } else { name })),
                );
            }
        }
        [own, others].concat()
    }

    fn step(&mut self, line: &str) -> Vec<String> {
        let mut speaker = "";
        match line.strip_prefix("~ ").map(|order| order.split_once(' ').unwrap()) {
            Some(("advance", millis)) => self.advance(Duration::from_millis(millis.parse().unwrap())),
            Some(("disconnect", name)) => {
                self.engine.disconnect(self.clients.remove(name).unwrap().0);
                self.run_waiting();
            }
            Some(("trust", name)) => {
                let name = if name == "a" { "" } else { name };
                self.send(name, b"");
                self.engine.log_in_as_cluster(self.clients[name].0);
            }
            Some((order, _)) => panic!("unknown order {order}"),
            None => {
                let (name, words) = line.split_once("> ").unwrap();
                speaker = name;
                let mut words = split_words(words.as_bytes()).unwrap();
                for (number, token) in (1..).zip(&self.tokens) {
                    let uses = words.iter_mut().filter(|word| **word == format!("token{number}").as_bytes());
                    uses.for_each(|word| word.clone_from(token));
                }
                self.send(name, &request(&words));
            }
        }
        self.take_replies(speaker)
    }

    fn ask(&mut self, words: &[&[u8]]) -> Vec<u8> {
        self.send("inspector", &request(words));
        std::mem::take(self.engine.output(self.clients["inspector"].0))
    }

    /// Every key's deadline and value, by database and key.
    fn contents(&mut self) -> BTreeMap<(usize, String), Vec<String>> {
        let mut contents = BTreeMap::new();
        for database in 0..self.engine.store.databases().len() {
            let entries = self.engine.store.databases()[database].iter();
            let facts = |entry: &Entry| format!("{:?}", (entry.deadline(), entry.freshness(), entry.lock()));
            let keys: Vec<_> = entries
                .map(|entry| (entry.key().to_vec(), entry.value_type().name(), facts(entry)))
                .collect();
            for (key, type_name, facts) in keys {
                self.ask(&[b"SELECT", database.to_string().as_bytes()]);
                let content = [vec![facts], self.describe_value(&key, type_name)].concat();
                contents.insert((database, key.escape_ascii().to_string()), content);
            }
        }
        contents
    }

    fn describe_value(&mut self, key: &[u8], type_name: &str) -> Vec<String> {
        match type_name {
            "string" => self.describe(key, "GET key"),
            "list" => self.describe(key, "LRANGE key 0 -1"),
            "zset" => self.describe(key, "ZRANGE key 0 -1 WITHSCORES"),
            "stream" => {
                let info = self.describe(key, "XINFO STREAM key FULL COUNT 0").concat();
                vec![without_consumer_times(&info)]
            }
            "set" => self.describe_members(key, b"SMEMBERS", &[]),
            "hash" => {
                self.describe_members(key, b"HKEYS", &["HGET key member", "HPEXPIRETIME key FIELDS 1 member"])
            }
            "MBbloom--" => {
                [self.describe(key, "BF.SCANDUMP key 0"), self.describe(key, "BF.SCANDUMP key 1")].concat()
            }
            "MBbloomCF" => {
                [self.describe(key, "CF.SCANDUMP key 0"), self.describe(key, "CF.SCANDUMP key 1")].concat()
            }
            "absent" | "lock" => vec![type_name.into()],
            other => panic!("no way to read a {other}"),
        }
    }

    /// The members in order, each with the answers to `questions` about it.
    fn describe_members(&mut self, key: &[u8], list: &[u8], questions: &[&str]) -> Vec<String> {
        let listing = self.ask(&[list, key]);
        let [Value::Array(members)] = &decode_all(&listing)[..] else { panic!("no list of members") };
        let mut described = Vec::new();
        for member in members {
            let Value::Bulk(name) = member else { panic!("a member is {member:?}") };
            let answers = questions.iter().flat_map(|question| self.describe_with(key, name, question));
            described.push(format!("{} {:?}", render(member), answers.collect::<Vec<_>>()));
        }
        described.sort();
        described
    }

    fn describe(&mut self, key: &[u8], template: &str) -> Vec<String> {
        self.describe_with(key, b"", template)
    }

    fn describe_with(&mut self, key: &[u8], member: &[u8], template: &str) -> Vec<String> {
        let fill = |word| match word {
            "key" => key,
            "member" => member,
            _ => str::as_bytes(word),
        };
        let words: Vec<_> = template.split(' ').map(fill).collect();
        decode_all(&self.ask(&words)).iter().map(render).collect()
    }

    fn assert_log_replays(&mut self, title: &str) {
        self.advance(Duration::ZERO);
        let (mut log, mut replica) = (Vec::new(), Harness::new(Duration::ZERO));
        self.engine.store.changes.effects.cut(|record| log.extend(&record[record::HEADER_LEN..]));
        let replayer = Replayer::new(&mut replica.engine);
        let outcome = replayer.apply_record(&mut replica.engine, &log, self.clock.0.into());
        assert_eq!(outcome, Ok(()), "{title}: replaying {}", log.escape_ascii());
        assert_eq!(replica.contents(), self.contents(), "{title}: replaying {}", log.escape_ascii());
    }
}

/// A consumer's visit is not logged unless it changes something, so these times may differ after replay.
fn without_consumer_times(stream_info: &str) -> String {
    let mut items: Vec<_> = stream_info.split(", ").collect();
    for at in 1..items.len() {
        if matches!(items[at - 1], "\"seen-time\"" | "\"active-time\"") {
            items[at] = "_";
        }
    }
    items.join(", ")
}

fn request(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_request(&mut bytes, words);
    bytes
}

fn decode_all(mut bytes: &[u8]) -> Vec<Value<'_>> {
    let mut replies = Vec::new();
    while let Some((reply, size)) = Value::decode(bytes).unwrap() {
        replies.push(reply);
        bytes = &bytes[size..];
    }
    assert!(bytes.is_empty(), "an unfinished reply: {}", bytes.escape_ascii());
    replies
}

fn render(reply: &Value<'_>) -> String {
    let list = |items: &[Value<'_>]| items.iter().map(render).collect::<Vec<_>>().join(", ");
    match reply {
        Value::Null => "(nil)".into(),
        Value::Status(text) => format!("+{}", String::from_utf8_lossy(text)),
        Value::Error(text) => format!("-{}", String::from_utf8_lossy(text)),
        Value::Integer(number) => format!(":{number}"),
        Value::Boolean(truth) => format!("#{truth}"),
        Value::Number(text) => format!(",{}", text.escape_ascii()),
        Value::Bulk(bytes) => format!("\"{}\"", bytes.escape_ascii()),
        Value::Array(items) => format!("[{}]", list(items)),
        Value::Set(items) => format!("~[{}]", list(items)),
        Value::Push(items) => format!(">[{}]", list(items)),
        Value::Map(items) => format!("{{{}}}", list(items)),
    }
}

/// Renders a reply, with a name in place of each token. A token that came twice would get the same name.
fn name_tokens(reply: &Value<'_>, tokens: &mut Vec<Vec<u8>>) -> String {
    let Value::Array(items) = reply else { return render(reply) };
    let mut parts: Vec<_> = items.iter().map(|item| name_tokens(item, tokens)).collect();
    if let [Value::Bulk(b"hit" | b"stale" | b"miss"), _, Value::Bulk(token)] = items[..] {
        let known = tokens.iter().position(|known| known == token).unwrap_or_else(|| {
            tokens.push(token.into());
            tokens.len() - 1
        });
        parts[2] = format!("token{}", known + 1);
    }
    format!("[{}]", parts.join(", "))
}

fn is_step(line: &str) -> bool {
    line.starts_with("~ ")
        || line.split_once("> ").is_some_and(|(name, _)| name.chars().all(char::is_lowercase))
}

/// Returns the first step that went otherwise than written.
fn converse(file: &Path, lines: &[(usize, &str)]) -> Option<String> {
    let mut harness = Harness::new(START);
    for step in lines[1..].chunk_by(|_, (_, next)| !is_step(next)) {
        let ((number, line), expected) = (step[0], &step[1..]);
        let replies = harness.step(line);
        let matches = |((_, expected), reply): (&(usize, &str), &String)| {
            reply == expected || expected.strip_suffix("...").is_some_and(|start| reply.starts_with(start))
        };
        if replies.len() != expected.len() || !expected.iter().zip(&replies).all(matches) {
            return Some(format!("{}:{number}: {line}\ngot {}", file.display(), replies.join("\n    ")));
        }
    }
    harness.assert_log_replays(lines[0].1);
    None
}

#[test]
fn every_conversation_goes_as_written() {
    let (mut failures, mut conversations) = (Vec::new(), 0);
    for file in Path::new("tests/transcripts").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&file).unwrap();
        let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty()).collect();
        for conversation in lines.chunk_by(|_, (_, next)| !next.starts_with("# ")) {
            failures.extend(converse(&file, conversation));
            conversations += 1;
        }
    }
    assert!(conversations > 0 && failures.is_empty(), "\n{}", failures.join("\n\n"));
}

#[test]
fn a_set_that_comes_whole_counts_each_member_once() {
    let members = (0..2000).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    for repeat in ["", "1999"] {
        let add = format!("> SADD a {members} {repeat}");
        let lines = ["# Many", &add, ":2000", "> SISMEMBER a 1999", ":1", &add, ":0", "> SCARD a", ":2000"];
        assert_eq!(converse(Path::new("many"), &Vec::from_iter((1..).zip(lines))), None);
    }
}

/// What a stream command logs depends on the state of its group in more ways than conversations can list.
#[test]
fn random_stream_commands_replay() {
    const TEMPLATES: [&str; 18] = [
        "XADD s * f v",
        "XADD s 1-* f v",
        "XADD s 1-* f v g w",
        "XADD s 1-* f v",
        "XADD s MAXLEN =|~ N KEEPREF|DELREF|ACKED 1-* f v",
        "XTRIM s MINID =|~ ID KEEPREF|DELREF|ACKED",
        "XDEL s ID",
        "XDELEX s KEEPREF|DELREF|ACKED IDS 2 ID ID",
        "XACKDEL s g|h KEEPREF|DELREF|ACKED IDS 2 ID ID",
        "XSETID s ID ENTRIESADDED N",
        "XGROUP CREATE|SETID s g|h 0|ID ENTRIESREAD -1|N",
        "XGROUP DELCONSUMER s g|h a|b",
        "XREADGROUP GROUP g|h a|b COUNT N STREAMS s >|0|ID",
        "XREADGROUP GROUP g|h a|b COUNT 1 NOACK STREAMS s s >|0 >",
        "XACK s g|h ID ID",
        "XCLAIM s g|h a|b 0|N ID ID ID FORCE|JUSTID IDLE|TIME|RETRYCOUNT N",
        "XCLAIM s g|h a|b 0|N ID LASTID ID",
        "XAUTOCLAIM s g|h a|b 0|N -|ID COUNT N",
    ];
    for seed in 0..150 {
        let (mut random, mut harness) = (fastrand::Rng::with_seed(seed), Harness::new(START));
        harness.step("> XGROUP CREATE s g 0 MKSTREAM");
        for step in 0..80 {
            // The first template ends the use of small ids, so it comes late.
            let template = TEMPLATES[random.usize(usize::from(step < 70)..TEMPLATES.len())];
            let words = template.split(' ').map(|choices| {
                match random.choice(choices.split('|').collect::<Vec<_>>()).unwrap() {
                    "ID" => format!("1-{}", random.u8(..12)),
                    "N" => random.u8(..12).to_string(),
                    word => word.into(),
                }
            });
            harness.step(&format!("> {}", words.collect::<Vec<_>>().join(" ")));
            harness.clock.0 += Duration::from_millis(1);
        }
        harness.assert_log_replays(&format!("seed {seed}"));
    }
}
