//! `levee cluster`: looks at a running cluster, and steers it, through its members' peer ports.

mod failover;
mod report;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use levee_common::cluster_file::ClusterFile;
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::topology::Topology;

use self::report::Report;

const DEFAULT_FILE: &str = "cluster.toml";
const DEFAULT_SEED: &str = "127.0.0.1:7000";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Any member's client address [default: the members in ./cluster.toml, or else 127.0.0.1:7000]
    #[arg(long, global = true, value_name = "HOST:PORT", conflicts_with = "cluster")]
    seed: Option<Seed>,
    /// Find the cluster through the members in this file
    #[arg(long, global = true, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the shards, their share of the ring, the members, and which of them answer
    Status,
    /// Have a replica take its master's place, with no write lost or failed
    Failover {
        /// A shard, its master, or the replica to promote
        name: String,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let seeds = match (args.seed, args.cluster) {
        (Some(seed), _) => vec![seed],
        (None, Some(path)) => Seed::all_in(&ClusterFile::load(path)?),
        (None, None) if Path::new(DEFAULT_FILE).exists() => Seed::all_in(&ClusterFile::load(DEFAULT_FILE)?),
        (None, None) => vec![DEFAULT_SEED.parse()?],
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let text = match args.action {
        Action::Status => render(&runtime.block_on(survey(&seeds))?, args.json)?,
        Action::Failover { name } => render(&runtime.block_on(failover::run(&seeds, &name))?, args.json)?,
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn render(outcome: &(impl serde::Serialize + ToString), as_json: bool) -> anyhow::Result<String> {
    Ok(if as_json { serde_json::to_string_pretty(outcome)? + "\n" } else { outcome.to_string() })
}

/// Asks every member directly, so that the report is true also when Raft has no quorum.
async fn survey(seeds: &[Seed]) -> anyhow::Result<Report> {
    let mut topology = first_topology(seeds).await?;
    loop {
        let members = topology.members.iter();
        let answers =
            join_all(members.map(async |(&id, member)| (id, peer::status(&member.into()).await))).await;
        // The seed may lag, and know too few members.
        let known = answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()?.topology.as_ref());
        let newest =
            known.filter(|other| other.cluster == topology.cluster).max_by_key(|other| other.version);
        let newest = newest.filter(|newest| newest.version > topology.version).unwrap_or(&topology).clone();
        if newest.members.keys().eq(topology.members.keys()) {
            return Ok(Report::new(&newest, &answers.into_iter().collect()));
        }
        topology = newest;
    }
}

async fn first_topology(seeds: &[Seed]) -> anyhow::Result<Arc<Topology>> {
    let mut answers: FuturesUnordered<_> =
        seeds.iter().map(async |seed| (seed, peer::status(seed).await)).collect();
    let (mut findings, mut any_waiting) = (Vec::new(), false);
    while let Some((seed, answer)) = answers.next().await {
        findings.push(match answer {
            Ok(MemberStatus { topology: Some(topology), .. }) => return Ok(topology),
            Ok(MemberStatus { name, .. }) => {
                any_waiting = true;
                format!("  {seed}: {name} is waiting for the others")
            }
            Err(error) => format!("  {seed} (peer port {}): {error}", seed.peer_port),
        });
    }
    findings.sort();
    let findings = findings.join("\n");
    if any_waiting {
        bail!("the cluster has not formed yet\n{findings}\nStart every member in its cluster file.");
    }
    bail!(
        "no cluster member answers\n{findings}\nStart a cluster with `levee up`, or name a running member with --seed HOST:PORT."
    )
}
