//! Whatever another member says on a pub/sub link is applied or breaks the link, and what goes back is well formed.

#![no_main]

mod clock;
mod sample;

use levee_common::resp::{ReplyScanner, encode_request};
use levee_engine::config::Config;
use levee_engine::replication::Serving;
use levee_engine::structures::reclaim;
use levee_engine::{Endpoints, Engine, Input, Link, UnixMillis};
use libfuzzer_sys::fuzz_target;

use self::clock::Clock;

fuzz_target!(|input: &[u8]| {
    let mut engine = Engine::new(Config { cluster_enabled: true, databases: 1, ..Config::default() });
    engine.set_topology(sample::id(1), sample::topology());
    engine.set_serving(Serving::Open);
    let links = [Link::Source(sample::id(2)), Link::Audience(sample::id(2))];
    links.into_iter().for_each(|link| engine.link_opened(link));
    let address = ([127, 0, 0, 1], 1).into();
    let mut connect = || engine.connect(Endpoints { peer: address, local: address }, UnixMillis(0)).unwrap();
    let (subscriber, publisher) = (connect(), connect());
    engine.run(
        &mut [Input::new(subscriber, b"SUBSCRIBE a\r\nPSUBSCRIBE b*\r\n", usize::MAX)],
        &mut Clock::default(),
    );

    // A line's first byte says where it goes, and whether as it is or as a record of its words.
    for (choice, line) in input.split(|&byte| byte == b'|').filter_map(<[u8]>::split_first) {
        let (link, mut encoded) = (links[usize::from(choice & 1)], Vec::new());
        if choice & 4 != 0 {
            encode_request(&mut encoded, &[b"PUBLISH", line, b"news"]);
            engine.run(&mut [Input::new(publisher, &encoded, usize::MAX)], &mut Clock::default());
        } else {
            encode_request(&mut encoded, &Vec::from_iter(line.split(|&byte| byte == b' ')));
            if engine.link_received(link, if choice & 2 == 0 { &encoded } else { line }).is_err() {
                engine.link_closed(link);
                engine.link_opened(link);
            }
        }
        engine.begin_link_output();
        links.into_iter().for_each(|link| assert_whole(&engine.take_link_output(link).unwrap()));
        assert_whole(&std::mem::take(engine.output(subscriber)));
    }
    drop(engine);
    while reclaim::step() {}
});

fn assert_whole(mut frames: &[u8]) {
    while !frames.is_empty() {
        frames = &frames[ReplyScanner::default().scan(frames).unwrap().unwrap()..];
    }
}
