//! `levee cluster`: looks at a running cluster, and steers it, through its members' peer ports.

mod check;
mod config;
mod failover;
mod locate;
mod members;
mod outliers;
mod privileged;
mod recover;
mod report;
mod reshard;
mod steps;
mod survey;
mod vitals;

use self::report::Report;
pub use self::survey::Survey;
use crate::operator::{self, Operator};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    options: operator::Options,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the shards and the members: roles, lag, share of the ring, memory, traffic and votes
    #[command(after_help = "Examples:
  levee cluster status --seed 10.0.0.1:7000
  levee cluster status --json | jq '.members[] | {name, lag_bytes}'")]
    Status,
    /// List what is wrong, each thing with its remedy. Exits with 1 if anything has failed
    #[command(after_help = "A warning, such as for a shard that was set up without a replica, is no failure.

Example:
  until levee cluster check; do sleep 1; done      wait, in a rolling restart")]
    Check,
    /// Show the slot, the shard and the members of a key
    Locate(locate::Args),
    /// List the keys that have had the most requests in the last few seconds
    #[command(name = "hotkeys")]
    HotKeys(outliers::Args),
    /// List the keys that take the most memory
    #[command(name = "bigkeys")]
    BigKeys(outliers::Args),
    /// Show or change the settings that hold for every member
    Config(config::Args),
    /// Send an ACL command as the cluster itself, which needs no password
    Acl(privileged::AclArgs),
    /// List or end the transactions that a lost shard has left undecided
    Txn(privileged::TxnArgs),
    /// Make a spare a replica of a shard, and wait until it is in sync
    AddNode(members::AddArgs),
    /// Take a member out of the cluster
    RemoveNode(members::RemoveArgs),
    /// Move a member's copy to a spare, and take the member out
    ReplaceNode(members::ReplaceArgs),
    /// Make a shard of spares, and move its share of the slots to it
    AddShard(reshard::AddArgs),
    /// Spread a shard's slots over the others, and take it off the ring
    RemoveShard(reshard::RemoveArgs),
    /// Change a shard's share of the slots
    SetWeight(reshard::WeightArgs),
    /// Move slots until every shard is within 5% of its share, as after a plan was cancelled
    #[command(after_help = "Example:\n  levee cluster rebalance --rate 50")]
    Rebalance(reshard::Manner),
    /// Show, watch, throttle or cancel the moving of slots
    Plan(reshard::running::Args),
    /// Go on without members that are gone for good, after saying what is lost
    Recover(recover::Args),
    /// Have a replica take its master's place, with no write lost or failed
    Failover(failover::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    Operator::run(args.options, async |operator| match args.action {
        Action::Status => {
            let survey = Survey::take(operator).await?;
            operator.report(&Report::new(&survey, &vitals::gather(&survey).await))
        }
        Action::Check => check::run(operator).await,
        Action::Locate(args) => locate::run(operator, args).await,
        Action::HotKeys(args) => outliers::run(operator, outliers::Kind::Hot, args).await,
        Action::BigKeys(args) => outliers::run(operator, outliers::Kind::Big, args).await,
        Action::Config(args) => config::run(operator, args).await,
        Action::Acl(args) => privileged::acl(operator, args).await,
        Action::Txn(args) => privileged::txn(operator, args).await,
        Action::AddNode(args) => members::add(operator, args).await,
        Action::RemoveNode(args) => members::remove(operator, args).await,
        Action::ReplaceNode(args) => members::replace(operator, args).await,
        Action::AddShard(args) => reshard::add(operator, args).await,
        Action::RemoveShard(args) => reshard::remove(operator, args).await,
        Action::SetWeight(args) => reshard::set_weight(operator, args).await,
        Action::Rebalance(manner) => reshard::rebalance(operator, manner).await,
        Action::Plan(args) => reshard::running::run(operator, args).await,
        Action::Recover(args) => recover::run(operator, args).await,
        Action::Failover(args) => failover::run(operator, args).await,
    })
}
