//! The cluster that `restore` and `import` fill: what becomes of its keys, and whether it has the room.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use levee_common::ring::ShardId;
use levee_transfer::{Census, Cluster, Demand, Info, SnapshotFile, load_files};
use serde::Serialize;

use super::{find_cluster, watch};
use crate::operator::Operator;
use crate::signals::Signals;

pub const HALF_DONE: &str = "the cluster may hold only part of the data";

#[derive(Clone, Copy, clap::Args)]
pub struct Existing {
    /// First remove every key and function library that the cluster holds
    #[arg(long, conflicts_with = "merge")]
    replace: bool,
    /// Keep the cluster's keys, except those that the files have too
    #[arg(long)]
    pub merge: bool,
}

#[derive(Serialize)]
pub struct Target {
    #[serde(skip)]
    pub cluster: Arc<Cluster>,
    shards: usize,
    keys: u64,
    replaces: bool,
    /// Of each shard that has a limit.
    free_memory: BTreeMap<ShardId, u64>,
    databases: usize,
}

#[derive(Serialize)]
struct Plan<'a> {
    source: &'a str,
    data: Census,
    target: &'a Target,
}

#[derive(Serialize)]
struct Outcome {
    keys: u64,
    expired_keys: u64,
    seconds: f64,
}

impl Target {
    pub async fn find(operator: &Operator, existing: Existing) -> anyhow::Result<Self> {
        let cluster = find_cluster(operator).await?;
        let asked = cluster.clone();
        let ask = move |progress: &_| Ok((asked.infos(progress)?, asked.databases(progress)?));
        let (infos, databases) = watch("Asking the shards", None, ask).await?;
        let (keys, replaces) = (infos.iter().map(Info::keys).sum(), existing.replace);
        ensure!(
            keys == 0 || replaces || existing.merge,
            "the cluster holds {keys} keys; pass --replace to remove them first, or --merge to load files among them"
        );
        let free = |info: &Info| {
            let used = if replaces { 0 } else { info.number("used_memory")? };
            info.number("maxmemory").filter(|&limit| limit > 0).map(|limit| limit.saturating_sub(used))
        };
        let free_memory =
            cluster.shards().zip(&infos).filter_map(|(shard, info)| Some((shard, free(info)?))).collect();
        Ok(Self { shards: infos.len(), keys, replaces, free_memory, databases, cluster })
    }

    /// Room on one shard is of no use to the keys of another.
    pub fn check(&self, demand: &Demand) -> anyhow::Result<()> {
        ensure!(
            demand.databases <= self.databases,
            "there are keys in database {}; set `databases` higher than that on every member",
            demand.databases - 1
        );
        for (shard, &free) in &self.free_memory {
            let (name, needed) = (self.cluster.name(*shard), demand.memory.get(shard).copied().unwrap_or(0));
            ensure!(
                needed <= free,
                "the keys of {name} need about {}, and it has room for {}; raise maxmemory, or add shards unless they are of one numbered database",
                HumanBytes(needed),
                HumanBytes(free)
            );
        }
        Ok(())
    }

    pub async fn prepare(&self, signals: &mut Signals) -> anyhow::Result<()> {
        let cluster = self.cluster.clone();
        if self.replaces {
            watch("Emptying", Some(signals), move |progress| cluster.clear(progress)).await
        } else {
            Ok(())
        }
    }

    /// Reads the files through before it changes anything.
    pub async fn load(
        &self,
        operator: &Operator,
        source: &str,
        files: Vec<SnapshotFile>,
    ) -> anyhow::Result<()> {
        let cluster = self.cluster.clone();
        let read = move |progress: &_| Ok((SnapshotFile::survey(&files, &cluster, progress)?, files));
        let ((data, demand), files) = watch("Verifying", None, read).await?;
        self.check(&demand)?;
        let apply = async {
            let (started, signals, cluster) = (Instant::now(), &mut Signals::catch()?, self.cluster.clone());
            self.prepare(signals).await.context(HALF_DONE)?;
            let loaded =
                watch("Loading", Some(signals), move |progress| load_files(&cluster, &files, progress)).await;
            let Census { keys, expired_keys, .. } = loaded.context(HALF_DONE)?;
            Ok(Outcome { keys, expired_keys, seconds: started.elapsed().as_secs_f64() })
        };
        operator.change(&Plan { source, data, target: self }, apply).await
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys {
            keys if self.replaces => {
                writeln!(f, "First REMOVE the cluster's {keys} keys, and its function libraries.")
            }
            0 => Ok(()),
            keys => writeln!(f, "The cluster's {keys} keys stay, unless a new one has the same name."),
        }
    }
}

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, data, target } = self;
        writeln!(f, "Load {} keys, about {} in memory, from {source}.", data.keys, HumanBytes(data.memory))?;
        target.fmt(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Loaded {} keys in {:.1} s. {} more had expired.",
            self.keys, self.seconds, self.expired_keys
        )
    }
}
