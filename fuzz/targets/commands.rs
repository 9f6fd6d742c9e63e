//! No conversation makes an engine panic or garble a reply, and its log replays to the same keys.
//!
//! An input is written as a transcript is, without the replies: `> GET a`, `b> SET a 1`, `~ 500` to move the clock.

#![no_main]

mod clock;

use std::time::Duration;

use levee_common::number::parse_integer;
use levee_common::resp::{ReplyScanner, encode_request, split_words};
use levee_engine::config::Config;
use levee_engine::log::{Replayer, record};
use levee_engine::structures::reclaim;
use levee_engine::{Endpoints, Engine, Input};
use libfuzzer_sys::fuzz_target;

use self::clock::Clock;

/// Whether a request may rightly take more time or memory than a run has.
fn is_lavish(words: &[Vec<u8>]) -> bool {
    let text = String::from_utf8_lossy(&words.join(&b' ')).to_lowercase();
    let mentions = |any: &[&str]| any.iter().any(|word| text.contains(word));
    let is_large = |word: &Vec<u8>| parse_integer(word).is_some_and(|it| it.unsigned_abs() > 10_000);
    mentions(&["while", "repeat", "for", ".rep", "maxmemory ", "proto-max"])
        || (mentions(&["rand"]) && words.iter().any(is_large))
}

fn keys(engine: &Engine) -> Vec<String> {
    let databases = engine.store.databases().iter().enumerate();
    let mut keys = Vec::from_iter(databases.flat_map(|(index, database)| {
        database.iter().map(move |it| format!("{:?}", (index, it.key(), it.value_type(), it.deadline())))
    }));
    keys.sort();
    keys
}

fuzz_target!(|input: &[u8]| {
    let mut config = Config::default();
    (config.limits.string_bytes, config.memory.limit, config.script_memory_limit) =
        (1 << 20, 32 << 20, 8 << 20);
    let (mut engine, mut clock) = (Engine::new(config), Clock::default());
    engine.store.changes.effects.enabled = true;
    let endpoints = Endpoints { peer: ([127, 0, 0, 1], 1).into(), local: ([127, 0, 0, 1], 2).into() };
    let mut clients = [(); 4].map(|()| (engine.connect(endpoints, clock.0.into()).unwrap(), Vec::new()));

    for line in input.split(|&byte| byte == b'\n') {
        match line {
            [b'~', b' ', millis @ ..] => {
                clock.0 += Duration::from_millis((parse_integer(millis).unwrap_or(1) as u32).into());
                engine.keep_time(&mut clock);
                (0..4).for_each(|_| _ = engine.maintain(&mut clock));
            }
            [speaker @ b'>', words @ ..] | [speaker, b'>', words @ ..] => {
                let Some(words) = split_words(words).ok().filter(|words| !is_lavish(words)) else { continue };
                let speaker = if *speaker == b'>' { 1 } else { usize::from(speaker % 4) };
                encode_request(&mut clients[speaker].1, &words);
            }
            _ => continue,
        }
        for (client, waiting) in &mut clients {
            let mut input = [Input::new(*client, waiting, usize::MAX)];
            engine.run(&mut input, &mut clock);
            let consumed = input[0].consumed;
            waiting.drain(..consumed);
            let mut replies = &std::mem::take(engine.output(*client))[..];
            while !replies.is_empty() {
                replies = &replies[ReplyScanner::default().scan(replies).unwrap().unwrap()..];
            }
        }
    }

    let mut replica = Engine::new(Config::default());
    let replayer = Replayer::new(&mut replica);
    engine.store.changes.effects.cut(|record| {
        let payload = &record[record::HEADER_LEN..];
        assert_eq!(replayer.apply_record(&mut replica, payload, clock.0.into()), Ok(()));
    });
    assert_eq!(keys(&replica), keys(&engine));
    clients.into_iter().for_each(|(client, _)| engine.disconnect(client));
    drop((engine, replica));
    while reclaim::step() {}
});
