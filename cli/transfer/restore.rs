//! `levee restore`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use indicatif::HumanDuration;
use levee_transfer::Backup;

use super::target::{Existing, Target};
use super::watch;
use crate::operator::{self, Operator};

#[derive(clap::Args)]
#[command(
    after_help = "The cluster may have any number of shards. Nothing changes until every file has been verified.

Examples:
  levee restore /backups/monday --dry-run     only verify it
  levee restore /backups/monday --replace"
)]
pub struct Args {
    /// A folder that `levee backup` has written
    dir: PathBuf,
    #[command(flatten)]
    existing: Existing,
    #[command(flatten)]
    options: operator::Options,
}

pub fn run(Args { dir, existing, options }: Args) -> anyhow::Result<()> {
    Operator::run(options, async |operator| {
        let (target, name) = (Target::find(operator, existing).await?, dir.display().to_string());
        let backup = watch("Verifying", None, move |progress| Backup::open(&dir, progress)).await?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?;
        let age = HumanDuration(now.saturating_sub(Duration::from_secs(backup.manifest.started_at)));
        target.load(operator, &format!("{name}, taken {age} ago"), backup.files()).await
    })
}
