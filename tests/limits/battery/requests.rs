//! What no client port should be sent.

use std::net::TcpStream;

use fastrand::Rng;
use levee_common::command::{self, Flags};
use levee_common::resp::encode_request;

use super::{MB, deliver, noise};

/// Each with its name, and how many connections send it.
type Kind = (&'static str, usize, fn(&mut Rng) -> Vec<u8>);

const VALUES: &str = "DEL {k}s {k}l {k}h {k}z {k}x {k}t\r\nSETRANGE {k}s 1000000 v\r\nRPUSH {k}l a b\r\n\
    HSET {k}h a 1\r\nZADD {k}z 1 a\r\nXADD {k}x 1-1 a 1\r\nSADD {k}t a\r\n";
const WORDS: &str = "{k}s {k}l {k}h {k}z {k}x {k}t {k}new a * - + ( $ > 0 1 2 -1 0.5 nan inf -inf 1e308 4294967296 \
    9223372036854775807 -9223372036854775807 -9223372036854775808 18446744073709551615-18446744073709551615 \
    COUNT LIMIT FIELDS STREAMS BLOCK LEFT MIN BYSCORE WITHSCORES MATCH GET BY NX EX MAXLEN ON km \0";

const KINDS: &[Kind] = &[
    ("noise", 1, |random| noise(random, 5000)),
    ("damaged requests", 1, damaged),
    ("commands with wrong arguments", 1, |random| after_values(&wrong_commands(random))),
    ("a length that is only announced", 30, |random| {
        let length =
            random.choice(["4000000", "536870912", "2147483647", "-2", "99999999999999999999"]).unwrap();
        random.choice([format!("*{length}\r\n"), format!("*2\r\n${length}\r\nab")]).unwrap().into()
    }),
    ("nested arrays", 1, |random| b"*1\r\n".repeat(random.usize(2..100_000))),
    ("a line without end", 5, |random| {
        [random.choice([&b""[..], b"*", b"*1\r\n$", b"GET \""]).unwrap(), &[b'1'; 100_000]].concat()
    }),
    ("a request without end", 4, |_| {
        [&b"*100\r\n"[..], &[&b"$1000000\r\n"[..], &[b'v'; 1_000_000], b"\r\n"].concat().repeat(12)].concat()
    }),
    ("replies that are never read", 10, |random| after_values(&b"GET {k}s\r\n".repeat(random.usize(..5000)))),
    ("one value named many times", 3, |random| {
        after_values(format!("MGET{}\r\n", " {k}s".repeat(random.usize(..10_000))).as_bytes())
    }),
    ("a transaction with huge replies", 1, |random| {
        let step = random.choice(["GETEX {k}s\r\n", "GET {k}s\r\n"]).unwrap();
        after_values(format!("MULTI\r\n{}EXEC\r\n", step.repeat(random.usize(500..800))).as_bytes())
    }),
    ("costly requests with replies off", 1, |_| {
        [&b"CLIENT REPLY OFF\r\n"[..], &b"COMMAND\r\n".repeat(150)].concat()
    }),
    ("many names to keep", 2, |random| {
        let opening = random.choice(["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "WATCH", "BLPOP"]).unwrap();
        let (names, mut bytes) =
            ((0..random.usize(..5000)).map(|number| format!("{{k}}{number}")), Vec::new());
        let timeout = (opening == "BLPOP").then(|| "0".into());
        encode_request(&mut bytes, &Vec::from_iter([opening.into()].into_iter().chain(names).chain(timeout)));
        bytes
    }),
    ("subscribers that never read", 20, |random| {
        let mut bytes = b"HELLO 3\r\nSUBSCRIBE news\r\n".to_vec();
        encode_request(&mut bytes, &["PUBLISH", "news", &"m".repeat(random.usize(..MB / 2))]);
        bytes
    }),
    ("a script that nests or grows without end", 1, |random| {
        let script = random.choice([
            "local t = {} t[1] = t return t",
            "local t = {} t[1] = t return cjson.encode(t)",
            "return cjson.decode(string.rep('[', 1000000))",
            "return cmsgpack.unpack(string.rep(string.char(145), 1000000))",
            "local function f() return 1 + f() end return f()",
            "local s = 'a' for i = 1, 40 do s = s .. s end",
            "local t, s = {}, string.rep('a', 1000000) for i = 1, 5000 do t[i] = s end return t",
            "local t = {} for i = 1, 5000 do t[i] = KEYS[1] end return #redis.call('MGET', unpack(t))",
        ]);
        after_values(format!("EVAL \"{}\" 1 {{k}}s\r\n", script.unwrap()).as_bytes())
    }),
];

pub fn send(turn: usize, port: u16, random: &mut Rng) -> (&'static str, Vec<TcpStream>) {
    let (name, connections, make) = KINDS[turn % KINDS.len()];
    let bytes = make(random);
    let connect = || TcpStream::connect(("127.0.0.1", port)).unwrap();
    (name, (0..connections).map(|_| deliver(connect(), &bytes)).collect())
}

fn after_values(requests: &[u8]) -> Vec<u8> {
    [VALUES.as_bytes(), requests].concat()
}

/// Any but those whose purpose is to stop or hold up others, or which would keep the rest from running.
fn wrong_commands(random: &mut Rng) -> Vec<u8> {
    let is_fair = |spec: &&command::Spec| {
        !spec.is(Flags::ADMIN | Flags::BLOCKING)
            && !["quit", "txn", "import"].iter().any(|it| spec.name.starts_with(it))
    };
    let (specs, words) =
        (Vec::from_iter(command::Command::specs().filter(is_fair)), Vec::from_iter(WORDS.split(' ')));
    let mut bytes = Vec::new();
    for _ in 0..500 {
        let mut request = Vec::from_iter(random.choice(&specs).unwrap().name.split('|'));
        request.push(words[random.usize(..7)]);
        request.extend((0..random.usize(..5)).map(|_| *random.choice(&words).unwrap()));
        encode_request(&mut bytes, &request);
    }
    bytes
}

fn damaged(random: &mut Rng) -> Vec<u8> {
    let mut bytes = wrong_commands(random);
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..bytes.len() - 3);
        bytes.splice(
            at..at + random.usize(..3),
            random.choice([&b"*"[..], b"$", b"\r\n", b"9", b"-", b"\""]).unwrap().iter().copied(),
        );
    }
    bytes
}
