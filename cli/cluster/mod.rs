//! `levee cluster`: looks at a running cluster, and steers it, through its members' peer ports.

mod failover;
mod report;
mod survey;

use self::report::Report;
use self::survey::Survey;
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
    /// Show the shards, their share of the ring, the members, and which of them answer
    Status,
    /// Have a replica take its master's place, with no write lost or failed
    Failover(failover::Args),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    Operator::run(args.options, async |operator| match args.action {
        Action::Status => operator.report(&Report::new(&Survey::take(operator).await?)),
        Action::Failover(args) => failover::run(operator, args).await,
    })
}
