//! `levee backup`.

use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use indicatif::HumanBytes;
use levee_transfer::Backup;
use serde::Serialize;

use super::{find_cluster, watch};
use crate::operator::{self, Operator};
use crate::signals::Signals;

#[derive(clap::Args)]
#[command(after_help = "Clients are served meanwhile. Each shard's snapshot is of one moment, its own.

Example:
  levee backup /backups/$(date +%F) --seed 10.0.0.1:7000")]
pub struct Args {
    /// A folder that is new or empty
    dir: PathBuf,
    #[command(flatten)]
    options: operator::Options,
}

#[derive(Serialize)]
pub(super) struct Plan {
    pub shards: usize,
    pub path: PathBuf,
}

#[derive(Serialize)]
struct Outcome {
    keys: u64,
    bytes: u64,
    seconds: f64,
    /// Those with an element that is too big to restore.
    oversized_keys: Vec<String>,
}

pub fn run(Args { dir, options }: Args) -> anyhow::Result<()> {
    Operator::run(options, async |operator| {
        let cluster = find_cluster(operator).await?;
        let plan = Plan { shards: cluster.shards().len(), path: dir.clone() };
        let apply = async {
            let (started, signals) = (Instant::now(), &mut Signals::catch()?);
            let (backup, oversized_keys) =
                watch("Backing up", Some(signals), move |progress| Backup::take(&cluster, &dir, progress))
                    .await?;
            let parts = &backup.manifest.shards;
            let (keys, bytes) = (parts.iter().map(|it| it.keys).sum(), parts.iter().map(|it| it.bytes).sum());
            Ok(Outcome { keys, bytes, seconds: started.elapsed().as_secs_f64(), oversized_keys })
        };
        operator.perform(&plan, apply).await
    })
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Save the keys of every shard, {} in all, in {}.", self.shards, self.path.display())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Saved and verified {} keys, {}, in {:.1} s.",
            self.keys,
            HumanBytes(self.bytes),
            self.seconds
        )?;
        self.oversized_keys.iter().try_for_each(|key| {
            writeln!(f, "WARNING: `levee restore` will refuse this backup, as one element of '{key}' takes about 512 MB or more. Split that element, and back up again.")
        })
    }
}
