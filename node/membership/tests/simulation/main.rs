//! Drives the real failover rules through seeded faults, on a virtual clock.
//!
//! `world`, `host`, `raft`, `control`, `data` and `replication` stand in for a node's threads and its surroundings,
//! `ledger` judges what clients were told, and `scenarios` says what happens and what must hold.
//!
//! `LEVEE_SEED=7 cargo test -p levee-membership --test simulation chaos` replays one seed with a trace, and
//! `LEVEE_SEEDS=100000` runs that many of each scenario.

/// Adds a line to the trace of a replay.
macro_rules! trace {
    ($env:expr, $($text:tt)*) => {
        if $env.is_tracing {
            $env.print(format!($($text)*));
        }
    };
}

mod control;
mod data;
mod disk;
mod environment;
mod faults;
mod host;
mod ledger;
mod raft;
mod replication;
mod scale;
mod scenarios;
mod world;

use std::panic::catch_unwind;

use crate::environment::{Environment, Plant};
use crate::ledger::{Verdict, Violation};

type Scenario = fn(Environment) -> Verdict;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

fn check(scenario: Scenario, seeds: u64) {
    let replay = setting("LEVEE_SEED");
    let seeds = replay.map_or(0..setting("LEVEE_SEEDS").unwrap_or(seeds), |seed| seed..seed + 1);
    let failure = |seed: u64| match catch_unwind(|| scenario(Environment::new(seed, None, replay.is_some())))
    {
        Ok(verdict) => verdict.err().map(|violation| format!("LEVEE_SEED={seed}: {violation:?}")),
        Err(_) => Some(format!("LEVEE_SEED={seed}: a panic")),
    };
    let failures = Vec::from_iter(seeds.filter_map(failure).take(8));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! scenarios {
    ($($name:ident: $seeds:expr,)*) => {$(
        #[test]
        fn $name() {
            check(scenarios::$name, $seeds);
        }
    )*};
}

scenarios! {
    chaos_breaks_no_promise: 2000,
    a_power_cut_keeps_what_was_synced: 200,
    a_calm_shard_keeps_its_master_and_rests: 50,
    a_long_script_causes_no_failover: 50,
    a_failed_data_thread_is_replaced: 30,
    a_healthy_shard_serves_without_quorum: 50,
    a_stuck_shard_refuses_commands_and_rests: 100,
    a_planned_failover_closes_no_connection: 200,
    stopping_every_copy_keeps_a_second_candidate: 100,
    a_handover_to_a_lost_disk_loses_nothing: 100,
    a_crash_costs_under_400_ms: 200,
    a_pause_or_partition_costs_under_800_ms: 200,
    a_spare_replaces_a_dead_copy: 30,
    a_failover_names_its_cause: 200,
}

#[test]
fn planted_bugs_are_caught() {
    use Violation::{LostWrite, StaleRead, TwoMasters};
    for plant in [Plant::NoLeaseCheck, Plant::PromotesOutsider, Plant::NoWaiting, Plant::AlwaysWhole] {
        let harms_a_client = |&seed: &u64| {
            let run = |plant| scenarios::chaos_breaks_no_promise(Environment::new(seed, plant, false));
            matches!(run(Some(plant)), Err(LostWrite | StaleRead | TwoMasters)) && run(None).is_ok()
        };
        let seed = (0..2000).find(harms_a_client).unwrap_or_else(|| panic!("{plant:?} went unnoticed"));
        println!("{plant:?} is caught by seed {seed}");
    }
}
