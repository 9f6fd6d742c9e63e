//! A plan goes on by itself, whichever process is killed and whenever. `LEVEE_ROUNDS` asks for more plans.

use std::thread;
use std::time::Duration;

use levee_common::resharding::PlanState;
use levee_common::ring::ShardId;

use super::crowd::{Crowd, Door};
use super::{assert_balanced, tags, wait_for_end, wait_until_tidy};
use crate::admin::command;
use crate::failover::site::{PAIR, Plan, Site};
use crate::failover::workload::Workload;
use crate::router::Router;
use crate::support::Process;

#[derive(Clone, Copy, Debug)]
enum Victim {
    Source,
    Target,
    RaftLeader,
    /// Both masters at once, so that no process remembers the move.
    Everyone,
}

/// Kills a process during a move: in half the cases at its handoff, if one is seen.
fn strike(site: &mut Site, victim: Victim, random: &mut fastrand::Rng) -> bool {
    let (leader, at_handoff) = (site.raft_leader(), random.bool());
    let first = site.topology().version;
    let topology = site.topology_where("a move", |topology, _| {
        let mut moves = topology.resharding.moves.values();
        moves.any(|it| it.handoffs > 0 || !at_handoff || topology.version > first + 6)
            || topology.resharding.running().is_none()
    });
    let Some((source, under_way)) = topology.resharding.moves.first_key_value() else { return false };
    let node_of = |shard| topology.members[&topology.shards[shard].master].name[1..].parse().unwrap();
    let node = match victim {
        Victim::Source => node_of(source),
        Victim::Target => node_of(&under_way.target),
        Victim::RaftLeader | Victim::Everyone => leader,
    };
    thread::sleep(Duration::from_micros(random.u64(..if at_handoff { 3000 } else { 50_000 })));
    if let Victim::Everyone = victim {
        site.kill_all();
        site.start_all();
    } else {
        site.kill(node);
        site.start(node);
    }
    true
}

#[test]
fn a_plan_finishes_whoever_is_killed_and_the_history_stays_linearizable() {
    let seed = fastrand::u64(..);
    println!("the victims are chosen with seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut site = Plan { shards: 2, spares: 2, ..PAIR }.start();
    let router = Router::start(&site.path, &[]);
    let crowd = Crowd::start([Door::nodes(&site), Door::Router(router.port())], true);
    let grown = site.file.ring.join(ShardId(3), 1).unwrap();
    let workload = Workload::on_tags(&site, tags(&site.file.ring, &grown, |from, to| from != to).take(3));
    let (rounds, mut strikes) = (std::env::var("LEVEE_ROUNDS").map_or(2, |it| it.parse().unwrap()), 0);
    let mut victims = [Victim::Source, Victim::Target, Victim::RaftLeader, Victim::Everyone];

    for (number, verb) in (1..=rounds).zip(["add-shard new", "remove-shard new"].into_iter().cycle()) {
        // The rate makes for many short moves.
        let program = Process::spawn(&mut command(&site, &format!("cluster {verb} --rate 0.004 --yes")));
        site.topology_where("the plan", |topology, _| topology.resharding.next_number() > number);
        drop(program);
        random.shuffle(&mut victims);
        for victim in victims {
            strikes += u64::from(strike(&mut site, victim, &mut random));
            workload.wait_for_progress();
            site.topology_where("replicas", |it, _| {
                it.shards.values().all(|shard| !shard.in_sync.is_empty())
            });
        }
        Process::spawn(&mut command(&site, "cluster plan throttle --yes")).wait();
        let (topology, state) = wait_for_end(&site);
        assert_eq!((state, topology.shards.len() as u64), (PlanState::Finished, 2 + number % 2));
        assert_balanced(&topology.ring);
        site.wait_until_healthy();
    }
    assert!(strikes >= rounds, "the plans ended too soon to be struck");
    wait_until_tidy(&site);
    workload.check();
    crowd.finish();
}
