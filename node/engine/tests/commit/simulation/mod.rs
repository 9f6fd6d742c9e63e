//! Real engines, coordinators and recoveries, driven through seeded faults on a virtual clock.
//!
//! `shard` stands in for replication, `world` for the network, and `clients` for routers and their
//! applications. `faults` disturbs them, and `bank` judges.
//!
//! `LEVEE_SEED=7` replays one seed with a trace, and `LEVEE_SEEDS` runs more.

mod bank;
mod clients;
mod faults;
mod shard;
mod world;

use self::bank::Violation;
use self::world::World;

/// A bug in what surrounds the rules, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plant {
    /// A participant whose decider does not answer presumes an abort.
    AbortsUnasked,
    /// Replies leave before the replica has the log.
    RepliesEarly,
    /// A handoff takes the keys and not the decisions.
    LeavesDecisions,
    /// A router that loses the decider's answer takes that for a refusal.
    TakesLossForRefusal,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn transfers_stay_whole_and_nothing_stays_held() {
    let replay = setting("LEVEE_SEED");
    for seed in replay.map_or(0..setting("LEVEE_SEEDS").unwrap_or(8), |seed| seed..seed + 1) {
        assert_eq!(World::new(seed, None, replay.is_some()).run(), Ok(()), "LEVEE_SEED={seed}");
    }
}

#[test]
fn planted_bugs_are_found() {
    use Plant::*;
    for plant in [AbortsUnasked, RepliesEarly, LeavesDecisions, TakesLossForRefusal] {
        let mut violations = (0..100).filter_map(|seed| World::new(seed, Some(plant), false).run().err());
        let is_found = violations.any(|found| !matches!(found, Violation::Stalled | Violation::Leftover(_)));
        assert!(is_found, "{plant:?} went unnoticed");
    }
}
