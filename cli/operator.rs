//! What the commands that steer a cluster share: finding it, showing a plan, asking, and reporting.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use levee_common::cluster_file::ClusterFile;
use levee_common::net::Trust;
use levee_common::peer::{self, MemberStatus, Seed};
use levee_common::topology::Topology;
use serde::Serialize;

use crate::access::TrustOptions;

const DEFAULT_FILE: &str = "cluster.toml";
const DEFAULT_SEED: &str = "127.0.0.1:7000";

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// Any member's client address [default: the members in ./cluster.toml, or else 127.0.0.1:7000]
    #[arg(long, global = true, value_name = "HOST:PORT", conflicts_with = "cluster")]
    seed: Option<Seed>,
    /// Find the cluster through the members in this file
    #[arg(long, global = true, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    /// Show the plan of a change, and change nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// Carry out the plan without asking
    #[arg(long, short, global = true)]
    yes: bool,
    #[command(flatten)]
    access: TrustOptions,
}

/// Whoever runs the command: a person at a terminal, or a script.
pub struct Operator {
    pub seeds: Vec<Seed>,
    pub trust: Trust,
    options: Options,
}

/// The JSON of a change. A dry run has no outcome.
#[derive(Serialize)]
struct Record<'a, P, O> {
    plan: &'a P,
    outcome: Option<O>,
}

impl Operator {
    /// Runs a command to its end.
    pub fn run(options: Options, verb: impl AsyncFnOnce(&Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let usual = Some(Path::new(DEFAULT_FILE)).filter(|path| options.seed.is_none() && path.exists());
        let file = options.cluster.as_deref().or(usual).map(ClusterFile::load).transpose()?;
        let seeds = match (&options.seed, &file) {
            (Some(seed), _) => vec![seed.clone()],
            (None, Some(file)) => Seed::all_in(file),
            (None, None) => vec![DEFAULT_SEED.parse()?],
        };
        let trust = options.access.trust(file.as_ref())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(verb(&Self { seeds, trust, options }))
    }

    /// The topology of the first seed to answer, which may lag a little.
    pub async fn topology(&self) -> anyhow::Result<Arc<Topology>> {
        let mut answers: FuturesUnordered<_> =
            self.seeds.iter().map(async |seed| (seed, peer::status(seed, &self.trust).await)).collect();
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

    pub fn is_dry_run(&self) -> bool {
        self.options.dry_run
    }

    pub fn report(&self, report: &(impl Serialize + Display)) -> anyhow::Result<()> {
        if self.options.json { print_json(report) } else { Ok(write!(io::stdout(), "{report}")?) }
    }

    /// Shows the plan and, once it is agreed to, runs `apply` and reports its outcome.
    ///
    /// Both texts end with a line break. As JSON they are one document, printed at the end.
    pub async fn change<O: Serialize + Display>(
        &self,
        plan: &(impl Serialize + Display),
        apply: impl Future<Output = anyhow::Result<O>>,
    ) -> anyhow::Result<()> {
        self.carry_out(plan, apply, self.options.yes).await
    }

    /// The same without asking, for what leaves the cluster as it is.
    pub async fn perform<O: Serialize + Display>(
        &self,
        plan: &(impl Serialize + Display),
        apply: impl Future<Output = anyhow::Result<O>>,
    ) -> anyhow::Result<()> {
        self.carry_out(plan, apply, true).await
    }

    async fn carry_out<O: Serialize + Display>(
        &self,
        plan: &(impl Serialize + Display),
        apply: impl Future<Output = anyhow::Result<O>>,
        yes: bool,
    ) -> anyhow::Result<()> {
        let Options { json, dry_run, .. } = self.options;
        if !json {
            write!(io::stdout(), "{plan}")?;
        } else if !dry_run && !yes {
            eprint!("{plan}");
        }
        if !dry_run && !yes {
            ask()?;
        }
        let outcome = if dry_run { None } else { Some(apply.await?) };
        match outcome {
            _ if json => print_json(&Record { plan, outcome }),
            Some(outcome) => Ok(write!(io::stdout(), "{outcome}")?),
            None => Ok(writeln!(io::stdout(), "This was a dry run: nothing has changed.")?),
        }
    }
}

fn ask() -> anyhow::Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing has changed: there is no terminal to ask on; pass --yes to go ahead, or --dry-run to see only the plan"
    );
    eprint!("Go ahead? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "cancelled: nothing has changed");
    Ok(())
}

fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}
