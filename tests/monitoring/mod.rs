//! The slow log, latency, monitors, statistics and logs, on a node and through the router.

mod logs;
mod monitor;
mod slow;
mod statistics;

use levee_common::resp::{Value, encode_request};

use crate::support::Connection;

/// Takes at least 30 ms, by the server's own clock.
const SLOW_SCRIPT: &str = "local function now() local t = redis.call('time') return t[1] * 1e6 + t[2] end \
    local start = now() while now() - start < 30000 do for _ = 1, 20000 do end end";

#[track_caller]
fn ask(connection: &mut Connection, words: &[&str]) -> String {
    connection.send(words);
    connection.reply()
}

/// Sends all the commands at once, and awaits their replies.
fn pipeline(connection: &mut Connection, commands: &[String]) {
    let mut requests = Vec::new();
    commands.iter().for_each(|command| encode_request(&mut requests, &Vec::from_iter(command.split(' '))));
    connection.send_bytes(requests);
    commands.iter().for_each(|_| drop(connection.reply_bytes()));
}

#[derive(Debug)]
struct SlowEntry {
    id: i64,
    micros: i64,
    /// Joined by spaces.
    words: String,
}

fn slow_entries(connection: &mut Connection) -> Vec<SlowEntry> {
    let reply = connection.call("SLOWLOG GET -1");
    let text = |word: &Value<'_>| match word {
        Value::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        _ => panic!("{reply}"),
    };
    let (entries, _) = Value::decode(reply.as_bytes()).unwrap().unwrap();
    let read = |entry: &Value<'_>| match entry.items() {
        Some(&[Value::Integer(id), _, Value::Integer(micros), Value::Array(ref words), _, _]) => {
            SlowEntry { id, micros, words: Vec::from_iter(words.iter().map(text)).join(" ") }
        }
        _ => panic!("{reply}"),
    };
    entries.items().expect(&reply).iter().map(read).collect()
}
