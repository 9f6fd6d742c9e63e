//! `levee export`.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use levee_transfer::{Backup, Dialect, ExportOptions, Exported, export};
use serde::Serialize;

use super::backup::Plan;
use super::{find_cluster, watch};
use crate::operator::{self, Operator};
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(after_help = "Redis and Valkey both load the file, unless a hash has fields with deadlines.
It first takes a backup beside the file, so it needs twice the room for a while.

Examples:
  levee export dump.rdb
  levee export dump.rdb --for valkey --backup /backups/monday")]
pub struct Args {
    /// The RDB file to create
    file: PathBuf,
    /// Whose encoding to use for hash fields with deadlines
    #[arg(long = "for", value_name = "SERVER", value_parser = ["redis", "valkey"], default_value = "redis")]
    server: String,
    /// Leave out locks, filters and absent markers, which only Levee loads, rather than refuse
    #[arg(long)]
    omit_own_types: bool,
    /// Export this backup, rather than a running cluster
    #[arg(long, value_name = "DIR", conflicts_with_all = ["seed", "cluster"])]
    backup: Option<PathBuf>,
    #[command(flatten)]
    options: operator::Options,
}

#[derive(Serialize)]
struct Outcome(Exported);

pub fn run(Args { file, server, omit_own_types, backup, options }: Args) -> anyhow::Result<()> {
    ensure!(!file.exists(), "{} exists; choose a new name", file.display());
    let dialect = if server == "valkey" { Dialect::Valkey } else { Dialect::Redis };
    let write = async |backup: Backup, signals: &mut Signals| {
        let (file, how) = (file.clone(), ExportOptions { dialect, omits_own_types: omit_own_types });
        watch("Writing", Some(signals), move |progress| export(&backup.files(), &file, how, progress))
            .await
            .map(Outcome)
    };
    Operator::run(options, async |operator| {
        if let Some(dir) = backup {
            let backup = watch("Verifying", None, move |progress| Backup::open(&dir, progress)).await?;
            let plan = Plan { shards: backup.manifest.shards.len(), path: file.clone() };
            return operator.perform(&plan, async { write(backup, &mut Signals::catch()?).await }).await;
        }
        let cluster = find_cluster(operator).await?;
        let plan = Plan { shards: cluster.shards().len(), path: file.clone() };
        let apply = async {
            let (signals, folder) = (&mut Signals::catch()?, file.parent().unwrap_or(Path::new(".")));
            let scratch = tempfile::tempdir_in(folder)
                .with_context(|| format!("cannot write beside {}", file.display()))?;
            let dir = scratch.path().to_owned();
            let (backup, _) =
                watch("Fetching", Some(signals), move |progress| Backup::take(&cluster, &dir, progress))
                    .await?;
            write(backup, signals).await
        };
        operator.perform(&plan, apply).await
    })
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Exported { keys, bytes, only_for, simplified, omitted } = &self.0;
        let readers = match only_for {
            None => "Redis and Valkey both load it",
            Some(Dialect::Redis) => {
                "It has hash fields with deadlines, so it needs Redis 7.4 or later; see --for"
            }
            Some(Dialect::Valkey) => {
                "It has hash fields with deadlines, so it needs Valkey 9 or later; see --for"
            }
        };
        writeln!(f, "Wrote {keys} keys, {}. {readers}.", HumanBytes(*bytes))?;
        if *simplified > 0 {
            writeln!(
                f,
                "{simplified} cached values are plain strings in it, which last until they would have been too stale."
            )?;
        }
        omitted
            .iter()
            .try_for_each(|(kind, count)| writeln!(f, "Left out {count} keys of the type '{kind}'."))
    }
}
