//! Whatever a move's records hold, the target applies or refuses them, and can go on to drop their keys.

#![no_main]

use levee_common::slot::Slot;
use levee_engine::config::Config;
use levee_engine::log::Replayer;
use levee_engine::log::record::Kind;
use levee_engine::structures::reclaim;
use levee_engine::{Engine, UnixMillis};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let mut engine = Engine::new(Config { cluster_enabled: true, ..Config::default() });
    let replayer = Replayer::new(&mut engine);
    for (choice, contents) in input.split(|&byte| byte == b'|').filter_map(<[u8]>::split_first) {
        let kind = [Kind::Keys, Kind::Groups, Kind::Dropped][usize::from(choice % 3)];
        let header = if kind == Kind::Dropped { "" } else { "REDIS0012" };
        engine.import(&replayer, &[&[kind as u8], header.as_bytes(), contents].concat(), UnixMillis(1)).ok();
    }
    engine.drop_slots(&Slot::all().collect());
    assert!(engine.store.databases().iter().all(|database| database.is_empty()));
    drop(engine);
    while reclaim::step() {}
});
