//! The cluster that a transfer reads or fills: where each shard's master is at present.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use levee_common::history::Epoch;
use levee_common::net::{Dialer, Trust};
use levee_common::peer::{self, Backoff, Seed};
use levee_common::ring::ShardId;
use levee_common::topology::Topology;
use tokio::sync::watch;

use crate::{Info, Link, LinkError, Progress, Result, TransferError};

/// How long a shard may be away.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a silent master is waited for before the topology is looked at again.
const GLANCE: Duration = Duration::from_millis(250);
/// The errors that mean "not applied, and not for ever".
const PASSING: [&str; 7] = ["MOVED", "TRYAGAIN", "CLUSTERDOWN", "LOADING", "READONLY", "NOREPLICAS", "BUSY "];

/// Masters may change during a transfer, but not the ring.
pub struct Cluster {
    pub(crate) first: Arc<Topology>,
    latest: watch::Receiver<Option<Arc<Topology>>>,
    dialer: Dialer,
}

/// A connection to whoever is a shard's master.
pub(crate) struct MasterLink<'a> {
    cluster: &'a Cluster,
    progress: &'a Progress,
    shard: ShardId,
    /// For a master that is up, and silent.
    pub patience: Duration,
    pub link: Option<(Epoch, Link)>,
}

impl Cluster {
    /// Follows the topology in a task of the current runtime.
    pub fn new(first: Arc<Topology>, trust: &Trust) -> Result<Self> {
        let latest = peer::follow_topology(first.members.values().map(Seed::from).collect(), trust.clone());
        let cluster = Self { first, latest, dialer: trust.dialer() };
        cluster.topology()?;
        Ok(cluster)
    }

    pub fn shards(&self) -> impl ExactSizeIterator<Item = ShardId> {
        self.first.ring.shards().map(|(shard, _)| shard)
    }

    pub fn name(&self, shard: ShardId) -> &str {
        &self.first.shards[&shard].name
    }

    pub(crate) fn topology(&self) -> Result<Arc<Topology>> {
        let latest = self.latest.borrow().clone().filter(|latest| latest.version > self.first.version);
        let topology = latest.unwrap_or_else(|| self.first.clone());
        let is_still =
            topology.ring.arcs() == self.first.ring.arcs() && topology.resharding.running().is_none();
        if is_still { Ok(topology) } else { Err(TransferError::Resharding) }
    }

    pub(crate) fn link<'a>(&'a self, shard: ShardId, progress: &'a Progress) -> MasterLink<'a> {
        MasterLink { cluster: self, progress, shard, patience: PATIENCE, link: None }
    }

    /// Each master's, in the order of [`Self::shards`].
    pub fn infos(&self, progress: &Progress) -> Result<Vec<Info>> {
        let ask = |shard| self.link(shard, progress).call(&["INFO"]).map(Info);
        self.shards().map(ask).collect()
    }

    /// How many databases every master has.
    pub fn databases(&self, progress: &Progress) -> Result<usize> {
        let ask = |link: &mut Link, is_new| {
            if is_new {
                link.send(&["CONFIG", "GET", "databases"])?;
            }
            Ok(String::from_utf8_lossy(link.raw_reply()?)
                .lines()
                .last()
                .and_then(|count| count.parse().ok())
                .unwrap_or(0))
        };
        self.shards()
            .try_fold(usize::MAX, |fewest, shard| Ok(fewest.min(self.link(shard, progress).insist(ask)?)))
    }

    /// Removes every key and function library.
    pub fn clear(&self, progress: &Progress) -> Result<()> {
        self.shards().try_for_each(|shard| {
            self.link(shard, progress).call(&["FLUSHALL"])?;
            self.link(shard, progress).call(&["FUNCTION", "FLUSH"]).map(drop)
        })
    }
}

impl MasterLink<'_> {
    /// For a command that is safe to repeat.
    fn call(mut self, words: &[&str]) -> Result<String> {
        self.insist(|link, is_new| if is_new { link.call(words) } else { link.text() })
    }

    /// Repeats `step` until it succeeds. It is told whether the link is new, or is the one on which it last stopped.
    pub fn insist<T>(
        &mut self,
        mut step: impl FnMut(&mut Link, bool) -> std::result::Result<T, LinkError>,
    ) -> Result<T> {
        let (mut backoff, started, mut troubled_at) = (Backoff::default(), Instant::now(), None);
        loop {
            self.progress.check()?;
            let topology = self.cluster.topology()?;
            let shard = &topology.shards[&self.shard];
            let master = &topology.members[&shard.master];
            self.link.take_if(|(epoch, _)| *epoch != shard.epoch);
            let outcome = match &mut self.link {
                Some((_, link)) => step(link, false),
                None => Link::open(&self.cluster.dialer, &Seed::from(master).to_string(), GLANCE)
                    .and_then(|link| step(&mut self.link.insert((shard.epoch, link)).1, true)),
            };
            let cause = match outcome {
                Ok(done) => return Ok(done),
                Err(cause) => cause,
            };
            let is_waiting = matches!(cause, LinkError::Silent) && self.link.is_some();
            let is_final = matches!(&cause, LinkError::Refused(text) if !PASSING.iter().any(|code| text.starts_with(code)));
            let is_away = (!is_waiting || !master.reachable)
                && troubled_at.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
            if is_final || is_away || started.elapsed() >= self.patience {
                let (shard, address) = (shard.name.clone(), Seed::from(master).to_string());
                return Err(TransferError::Shard { shard, address, cause });
            } else if !is_waiting {
                self.link = None;
                sleep(backoff.next_pause());
            }
        }
    }
}
