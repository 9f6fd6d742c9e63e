//! Drives the real rules of resharding through seeded faults, a millisecond at a time.
//!
//! Failover has a simulation of its own, so here a shard is what that one proves it to be: a log of which a successor
//! gets at least the confirmed part, and a master whose replies stop leaving once it has a successor. A deposed
//! master does all else as before, until it hears. `LEVEE_SEED` and `LEVEE_SEEDS` work as they do there.

mod ledger;
mod link;
mod master;
mod world;

use crate::ledger::Violation;
use crate::world::World;

/// A mistake for the driver to make, to show that the checks would notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plant {
    NoHold,
    ImpatientHold,
    ConfirmsEarly,
    DropsWhatArrives,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

fn check(seeds: u64, scenario: fn(u64) -> Result<(), Violation>) {
    let seeds =
        setting("LEVEE_SEED").map_or(0..setting("LEVEE_SEEDS").unwrap_or(seeds), |seed| seed..seed + 1);
    let failures = Vec::from_iter(seeds.filter_map(|seed| Some((seed, scenario(seed).err()?))).take(8));
    assert_eq!(failures, [], "these seeds failed");
}

fn chaos(seed: u64, plant: Option<Plant>) -> Result<(), Violation> {
    let mut world = World::new(seed, plant);
    for _ in 0..world.rng.u32(1..12) {
        // Most faults strike while slots are held, as that is so short.
        let (limit, at_handoff) = (world.rng.u64(1..300), world.rng.u8(..3) > 0);
        world.run_until(limit, |world| at_handoff && world.is_handing_off())?;
        let pause = world.rng.u64(..12);
        world.run_until(pause, |_| false)?;
        world.suffer();
    }
    world.settle()
}

#[test]
fn a_plan_ends_by_itself_and_breaks_no_promise() {
    check(150, |seed| chaos(seed, None));
}

#[test]
fn a_calm_handoff_is_short() {
    check(10, |seed| {
        let mut world = World::new(seed, None);
        world.settle()?;
        if world.longest_hold() < 50 { Ok(()) } else { Err(Violation::Unmet("slots are held briefly")) }
    });
}

#[test]
fn without_a_quorum_no_handoff_begins() {
    check(10, |seed| {
        let mut world = World::new(seed, None);
        world.run_until(5000, World::is_copying)?;
        world.lose_quorum(3000);
        world.settle()?;
        if world.longest_hold() < 50 { Ok(()) } else { Err(Violation::Unmet("slots are served meanwhile")) }
    });
}

#[test]
fn planted_bugs_are_caught() {
    for plant in [Plant::NoHold, Plant::ImpatientHold, Plant::ConfirmsEarly, Plant::DropsWhatArrives] {
        let harms_a_client = |&seed: &u64| {
            matches!(chaos(seed, Some(plant)), Err(Violation::LostWrite | Violation::StaleRead))
                && chaos(seed, None).is_ok()
        };
        let seed = (0..500).find(harms_a_client).unwrap_or_else(|| panic!("{plant:?} went unnoticed"));
        println!("{plant:?} is caught by seed {seed}");
    }
}
