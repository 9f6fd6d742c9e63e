//! `levee cluster plan`: showing, watching, throttling and cancelling the plan that the masters carry out.

use std::fmt;
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::HumanBytes;
use levee_common::peer::{self, Request, Response, Seed};
use levee_common::resharding::{Order, Plan, PlanState};
use levee_common::ring::ShardId;
use levee_common::topology::Topology;
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::parse_rate;
use crate::cluster::survey::{POLL_INTERVAL, Survey};
use crate::operator::Operator;
use crate::progress::progress_bar;

/// Long enough for Raft to elect another leader.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  levee cluster plan                  how far it has got
  levee cluster plan watch
  levee cluster plan throttle 20      20 MB a second
  levee cluster plan cancel --yes")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Follow it to its end. Exits with 1 unless it has finished
    Watch,
    /// Change its rate
    Throttle {
        /// Megabytes a second [default: no limit]
        #[arg(value_name = "MB", value_parser = parse_rate)]
        rate: Option<NonZeroU64>,
    },
    /// Stop it. The slots that have moved stay where they are
    Cancel,
}

/// The field names are those of its JSON.
#[derive(Serialize)]
pub struct Progress {
    number: u64,
    state: &'static str,
    failure: Option<String>,
    slots_moved: usize,
    slots_left: usize,
    bytes_moved: u64,
    bytes_per_second: Option<NonZeroU64>,
    moves: Vec<MoveRow>,
    /// The shards that can neither give nor take slots at present.
    pub waits_for: Vec<String>,
}

#[derive(Serialize)]
struct MoveRow {
    from: String,
    to: String,
    slots: usize,
    bytes: u64,
}

pub async fn run(operator: &Operator, args: Args) -> anyhow::Result<()> {
    let mut survey = Survey::take(operator).await?;
    let topology = survey.topology.clone();
    let plan = topology.resharding.plan.as_ref().context("no slots have been moved in this cluster")?;
    let number = plan.number;
    let (order, summary) = match args.action {
        None => return operator.report(&Progress::of(&topology, plan)),
        Some(Action::Watch) => return operator.report(&follow(&survey, false).await?),
        Some(Action::Throttle { rate }) => {
            (Order::Throttle { number, bytes_per_second: rate }, format!("Move {}.\n", pace(rate)))
        }
        Some(Action::Cancel) => {
            let summary = "Stop moving slots. Those that have moved stay, until `levee cluster rebalance`.\n";
            (Order::Cancel { number }, summary.into())
        }
    };
    ensure!(plan.state == PlanState::Running, "no slots are moving");
    let apply = async {
        give(&mut survey, order).await?;
        let plan = survey.topology.resharding.plan.as_ref().context("the plan has gone")?;
        Ok(Progress::of(&survey.topology, plan))
    };
    operator.change(&summary, apply).await
}

/// Repeats an order until Raft has answered, and leaves the survey with the topology that followed.
pub(super) async fn give(survey: &mut Survey, order: Order) -> anyhow::Result<()> {
    let (request, started) = (Request::Reshard(Box::new(order)), Instant::now());
    loop {
        let answer = async { anyhow::Ok(survey.call(survey.require_leader()?, &request).await?) };
        match answer.await {
            Ok(Response::Topology(topology)) => {
                survey.topology = topology;
                return Ok(());
            }
            Ok(Response::Refused(reason)) => bail!(reason),
            _ => ensure!(started.elapsed() < PATIENCE, "Raft has not answered; see `levee cluster plan`"),
        }
        sleep(POLL_INTERVAL).await;
        survey.refresh().await;
    }
}

/// Waits for the latest plan to finish, unless `is_detached`.
pub(super) async fn follow(survey: &Survey, is_detached: bool) -> anyhow::Result<Progress> {
    let mut topology = survey.topology.clone();
    let mut news =
        peer::follow_topology(topology.members.values().map(Seed::from).collect(), survey.trust.clone());
    let (number, bar) = (topology.resharding.next_number() - 1, progress_bar(0, ""));
    loop {
        let plan = topology.resharding.plan.as_ref().filter(|plan| plan.number == number);
        let progress = Progress::of(&topology, plan.context("the plan has ended, and another has begun")?);
        match plan.map(|plan| &plan.state) {
            Some(PlanState::Running) if !is_detached => {}
            Some(PlanState::Cancelled | PlanState::Failed(_)) => bail!("{}", progress.to_string().trim_end()),
            _ => return Ok(progress),
        }
        bar.set_length((progress.slots_moved + progress.slots_left) as u64);
        bar.set_position(progress.slots_moved as u64);
        bar.set_message(match &progress.waits_for[..] {
            [] => format!("Moved {}", HumanBytes(progress.bytes_moved)),
            shards => format!("Waiting for {}", shards.join(", ")),
        });
        let newer = news.wait_for(|next| next.as_ref().is_some_and(|next| next.version > topology.version));
        topology = newer.await?.clone().unwrap_or(topology);
    }
}

impl Progress {
    pub fn of(topology: &Topology, plan: &Plan) -> Self {
        let name = |shard: ShardId| topology.shards[&shard].name.clone();
        let (state, failure) = match &plan.state {
            PlanState::Running => ("running", None),
            PlanState::Finished => ("finished", None),
            PlanState::Cancelled => ("cancelled", None),
            PlanState::Failed(reason) => ("failed", Some(reason.clone())),
        };
        let pending = Vec::from_iter(plan.intent.pending(&topology.ring).filter(|_| state == "running"));
        let is_awaited = |shard: &ShardId| {
            let is_up = topology.members[&topology.shards[shard].master].reachable;
            pending.iter().any(|&(_, from, to)| {
                (from == *shard && !is_up) || (to == *shard && !topology.can_receive(to))
            })
        };
        let moves = topology.resharding.moves.iter().map(|(&from, it)| MoveRow {
            from: name(from),
            to: name(it.target),
            slots: it.slots.len(),
            bytes: it.bytes,
        });
        Self {
            number: plan.number,
            state,
            failure,
            slots_moved: plan.slots_moved,
            slots_left: pending.len(),
            bytes_moved: plan.bytes_moved,
            bytes_per_second: plan.intent.bytes_per_second,
            moves: moves.collect(),
            waits_for: topology.shards.keys().copied().filter(is_awaited).map(name).collect(),
        }
    }
}

fn pace(bytes_per_second: Option<NonZeroU64>) -> String {
    bytes_per_second
        .map_or("at full speed".into(), |rate| format!("at {} MB a second", rate.get() as f64 / 1e6))
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, state, slots_moved, slots_left, .. } = self;
        let moved = format!("{slots_moved} slots have moved, with about {}", HumanBytes(self.bytes_moved));
        match &self.failure {
            Some(reason) => {
                writeln!(f, "Plan {number} has stopped: {reason}. {moved}, and stay where they are.")?
            }
            None if *state == "running" => {
                writeln!(
                    f,
                    "Plan {number} is running {}. {moved}, and {slots_left} are left.",
                    pace(self.bytes_per_second)
                )?;
            }
            None => writeln!(f, "Plan {number} is {state}. {moved}.")?,
        }
        for MoveRow { from, to, slots, bytes } in &self.moves {
            writeln!(f, "  {from} -> {to}: {slots} slots, about {}", HumanBytes(*bytes))?;
        }
        self.waits_for
            .iter()
            .try_for_each(|shard| writeln!(f, "  waiting for {shard}'s master, or its first replica"))
    }
}
