//! What happens in a run, and what must hold besides the ledger's checks.

use levee_common::failover::Cause;
use levee_common::topology::Durability;
use levee_membership::shard::timing::STALL_LIMIT;
use levee_membership::shard::{Role, Service};

use crate::environment::{Environment, MS, Micros, RAFT, host_of, micros};
use crate::faults::Fault;
use crate::host::Thread;
use crate::ledger::{Verdict, Violation, ensure};
use crate::raft::BYSTANDER;
use crate::world::{Layout, World};

/// The longest that the simulated clients and disks leave between two writes, with room for a lease's renewal.
const CALM_GAP: Micros = 150 * MS;

fn any_layout(env: &mut Environment) -> Layout {
    Layout {
        replicas: [1, 1, 2, 2, 3][env.rng.usize(..5)],
        has_spare: env.one_in(3),
        has_bystander: false,
        durability: Durability::Sync,
    }
}

/// A cluster that has formed, and whose ledgers have yet to see trouble.
fn formed(mut env: Environment, adjust: impl FnOnce(&mut Layout)) -> Result<World, Violation> {
    let mut layout = any_layout(&mut env);
    adjust(&mut layout);
    let mut world = World::new(env, &layout);
    world.settle()?;
    ensure(world.master() == 0, "a replica that is slow to load does not unseat the first master")?;
    let warm_up = world.env.rng.u64(200 * MS..300 * MS);
    world.run_for(warm_up)?;
    for ledger in [&mut world.ledger, &mut world.bystander_ledger] {
        (ledger.longest_gap, ledger.closed_connections) = (0, 0);
    }
    Ok(world)
}

impl World {
    /// Faults that overlap, and that often strike just as a proposal is made or commits.
    fn suffer(&mut self, most: u32) -> Verdict {
        for _ in 0..self.env.rng.u32(1..=most) {
            let longest = if self.env.one_in(40) { 14_000 * MS } else { 2000 * MS };
            let span =
                if self.env.rng.bool() { self.env.span(longest) } else { self.env.rng.u64(1..longest) };
            let fault = self.random_fault();
            self.inject(fault, span);
            self.ledger.is_idle = self.env.one_in(5);
            let (version, pause) = (self.shard().version, self.env.span(1000 * MS));
            match self.env.rng.u8(..4) {
                0 => self.run_until(800 * MS, |world| world.shard().version != version).map(drop)?,
                1 => self.run_until(800 * MS, |world| world.possible_candidates().len() > 1).map(drop)?,
                _ => self.run_for(pause)?,
            }
        }
        Ok(())
    }

    fn expect_gaps_under(&self, limit: Micros) -> Verdict {
        let gap = self.ledger.longest_gap.max(self.env.now - self.ledger.last_write_at);
        if gap < limit { Ok(()) } else { Err(Violation::Outage(gap)) }
    }

    /// Runs for a second, in which no steward may step more often than its calls and their answers explain.
    fn expect_rest(&mut self) -> Verdict {
        let steps = |world: &Self| {
            Vec::from_iter(
                world.hosts.values().flat_map(|host| &host.process).map(|process| process.control.steps),
            )
        };
        let before = steps(self);
        self.run_for(1000 * MS)?;
        let most = 10 + 70 * self.shard().replicas.len() as u64;
        ensure(
            steps(self).into_iter().zip(before).all(|(after, before)| after - before <= most),
            "stewards rest",
        )
    }
}

pub fn chaos_breaks_no_promise(mut env: Environment) -> Verdict {
    let has_bystander = env.one_in(8);
    let durability = if env.one_in(16) { Durability::Async } else { Durability::Sync };
    let mut world = if !has_bystander && env.one_in(8) {
        let layout = Layout { durability, ..any_layout(&mut env) };
        World::new(env, &layout)
    } else {
        formed(env, |layout| (layout.has_bystander, layout.durability) = (has_bystander, durability))?
    };
    world.ledger.is_lenient = durability == Durability::Async;
    if world.ledger.is_lenient {
        world.ledger.told.clear();
    }
    let bystander = world.raft.topology().shards.get(&BYSTANDER).cloned();
    world.suffer(12)?;
    world.settle()?;
    let ledger = &world.bystander_ledger;
    let is_undisturbed = world.raft.topology().shards.get(&BYSTANDER) == bystander.as_ref()
        && ledger.longest_gap < CALM_GAP
        && ledger.closed_connections == 0;
    ensure(is_undisturbed, "the other shard is not disturbed")
}

pub fn a_power_cut_keeps_what_was_synced(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    world.suffer(4)?;
    let span = world.env.span(3000 * MS);
    world.inject(Fault::PowerCut, span);
    world.run_for(span)?;
    world.suffer(3)?;
    world.settle()
}

pub fn a_calm_shard_keeps_its_master_and_rests(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let shard = world.shard().clone();
    world.run_for(3000 * MS)?;
    world.expect_gaps_under(CALM_GAP)?;
    world.ledger.is_idle = true;
    world.run_for(2000 * MS)?;
    world.expect_rest()?;
    ensure(*world.shard() == shard, "the shard's record stays as it is")
}

pub fn a_long_script_causes_no_failover(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let shard = world.shard().clone();
    world.inject(Fault::Stall(world.master(), Thread::Data), 3000 * MS);
    world.run_for(4500 * MS)?;
    world.expect_gaps_under(3000 * MS + CALM_GAP)?;
    ensure(*world.shard() == shard && world.ledger.closed_connections == 0, "the script changes nothing")
}

pub fn a_failed_data_thread_is_replaced(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    world.inject(Fault::Stall(world.master(), Thread::Data), micros(STALL_LIMIT) + 2000 * MS);
    world.settle()?;
    world.expect_gaps_under(micros(STALL_LIMIT) + 1000 * MS)
}

pub fn a_healthy_shard_serves_without_quorum(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    world.inject(Fault::NoQuorum, 8000 * MS);
    world.run_for(3000 * MS)?;
    world.expect_gaps_under(CALM_GAP)?;
    // Nor does it need Raft to get over a fault that passes.
    let victim = world.any_copy();
    world.inject(Fault::Pause(victim), 1500 * MS);
    world.run_for(4000 * MS)?;
    world.expect_gaps_under(1500 * MS + 2 * CALM_GAP)
}

/// A replica has failed, and Raft cannot remove it.
pub fn a_stuck_shard_refuses_commands_and_rests(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (master, replica) = (world.master(), world.any_replica());
    let faults = [Fault::Crash(replica), Fault::Pause(replica), Fault::Stall(replica, Thread::Data)];
    match world.env.rng.choice(faults).filter(|_| !world.env.one_in(4)) {
        Some(fault) => world.inject(fault, 8000 * MS),
        // It comes back in doubt, and cannot catch up.
        None => {
            world.inject(Fault::Cut(RAFT, master), 8000 * MS);
            world.inject(Fault::Cut(master, RAFT), 8000 * MS);
            world.inject(Fault::Stall(master, Thread::Data), 8000 * MS);
            world.inject(Fault::Reboot(replica), MS);
            world.run_for(200 * MS)?;
        }
    }
    world.inject(Fault::NoQuorum, 8000 * MS);
    world.run_for(3500 * MS)?;
    let duty = |world: &World| world.hosts[&master].process.as_ref().unwrap().control.steward.duty().clone();
    let refusal = duty(&world);
    ensure(matches!(&refusal.role, Role::Lead(orders) if orders.service == Service::Refused), "it refuses")?;
    world.expect_rest()?;
    world.run_for(2000 * MS)?;
    ensure(duty(&world) == refusal, "it keeps refusing")?;
    world.settle()
}

pub fn a_planned_failover_closes_no_connection(mut env: Environment) -> Verdict {
    let durability = if env.one_in(4) { Durability::Async } else { Durability::Sync };
    let mut world = formed(env, |layout| layout.durability = durability)?;
    for _ in 0..3 {
        let (master, replica) = (world.master(), world.any_replica());
        let faults = [
            Fault::Bid { host: replica, is_forced: false },
            Fault::Terminate(master),
            Fault::Terminate(replica),
        ];
        let fault = world.env.rng.choice(faults).unwrap();
        world.inject(fault, 300 * MS);
        world.settle()?;
        world.run_for(100 * MS)?;
        let has_moved = match fault {
            Fault::Bid { .. } => world.master() == replica,
            _ => (world.master() != master) == (fault == Fault::Terminate(master)),
        };
        ensure(has_moved, "the master is the one that was asked for")?;
    }
    world.expect_gaps_under(400 * MS)?;
    ensure(world.ledger.closed_connections == 0, "no connection is closed")
}

/// So that the shard survives if one disk does not come back.
pub fn stopping_every_copy_keeps_a_second_candidate(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (victim, count) = (world.any_copy(), world.shard().in_sync.len());
    world.inject(Fault::TerminateAll, 5000 * MS);
    world.run_until(2500 * MS, |world| world.hosts.values().all(|host| host.process.is_none()))?;
    ensure(world.shard().in_sync.len() == count, "every copy stays a candidate")?;
    world.inject(Fault::Wipe(victim), MS);
    world.settle()
}

/// The master is told to stop just after a replica has lost data, and before it can know.
pub fn a_handover_to_a_lost_disk_loses_nothing(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (master, heir) = (world.master(), host_of(*world.shard().in_sync.first().unwrap()));
    let fault = if world.env.rng.bool() { Fault::Reboot(heir) } else { Fault::Wipe(heir) };
    world.inject(fault, 100 * MS);
    world.inject(Fault::Terminate(master), 100 * MS);
    world.run_for(2500 * MS)?;
    world.settle()
}

pub fn a_crash_costs_under_400_ms(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (victim, downtime) = (world.any_copy(), world.env.span(2000 * MS));
    world.inject(Fault::Crash(victim), downtime);
    world.settle()?;
    world.expect_gaps_under(400 * MS)
}

pub fn a_pause_or_partition_costs_under_800_ms(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (victim, span) = (world.any_copy(), world.env.rng.u64(1..2000 * MS));
    let fault = world.env.rng.choice([Fault::Pause, Fault::Isolate, Fault::Reboot]).unwrap();
    world.inject(fault(victim), span);
    world.settle()?;
    world.expect_gaps_under(800 * MS)
}

pub fn a_spare_replaces_a_dead_copy(env: Environment) -> Verdict {
    let mut world = formed(env, |layout| layout.has_spare = true)?;
    let victim = world.any_copy();
    world.inject(Fault::Crash(victim), 11_000 * MS);
    world.run_for(10_000 * MS)?;
    let shard = world.shard();
    let is_replaced =
        shard.in_sync.len() == shard.wanted_replicas && shard.copies().all(|copy| host_of(copy) != victim);
    ensure(is_replaced, "the spare has taken its place")?;
    world.settle()
}

pub fn a_failover_names_its_cause(env: Environment) -> Verdict {
    let mut world = formed(env, |_| {})?;
    let (master, replica) = (world.master(), world.any_replica());
    let cases = [
        (Fault::Crash(master), 2000 * MS, Cause::Crash),
        (Fault::Wipe(master), MS, Cause::Wiped),
        (Fault::Reboot(master), MS, Cause::Restart),
        (Fault::Pause(master), 2000 * MS, Cause::Silence),
        (Fault::Stall(master, Thread::Data), micros(STALL_LIMIT) + 2000 * MS, Cause::Stuck),
        (Fault::Terminate(master), 2000 * MS, Cause::Resigned),
        (Fault::Bid { host: replica, is_forced: false }, 300 * MS, Cause::Planned),
        (Fault::Bid { host: replica, is_forced: true }, 300 * MS, Cause::Forced),
    ];
    let (fault, span, cause) = world.env.rng.choice(cases).unwrap();
    world.inject(fault, span);
    world.settle()?;
    let named = world.hosts[&world.master()].process.as_ref().unwrap().control.promoted_for;
    // A master that is back at once, and has lost nothing, keeps its place.
    let has_stayed = cause == Cause::Restart && world.master() == master;
    ensure(has_stayed || named == Some(cause), "the cause is the fault")
}
