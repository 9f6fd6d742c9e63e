//! Copying a running Redis or Valkey as its replica, and following its writes until the cut-over.

mod across;
mod feed;
mod follower;
mod nodes;
mod source;
mod stream;

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::Serialize;

pub use self::feed::Feed;
use self::follower::Follower;
pub use self::nodes::{Node, parse_nodes};
pub use self::source::{Master, Source};
use crate::{Cluster, Progress, Result};

pub struct Import {
    pub source: Source,
    is_cutting_over: AtomicBool,
    /// One for each of the source's masters.
    parts: Vec<Mutex<Status>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// The source is preparing its snapshot.
    #[default]
    Waiting,
    Loading,
    Reconnecting,
    Following,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Status {
    /// That of the master which is furthest behind.
    pub phase: Phase,
    pub snapshot_keys: u64,
    pub writes: u64,
    /// What the source has logged and the cluster does not have yet.
    pub lag_bytes: u64,
    pub reconnections: u64,
    #[serde(skip)]
    pub last_write_at: Option<Instant>,
}

impl Import {
    pub fn new(source: Source) -> Self {
        let parts = source.masters.iter().map(|_| Mutex::default()).collect();
        Self { source, is_cutting_over: AtomicBool::new(false), parts }
    }

    /// Returns once every master has agreed to send its data. It leaves the cluster alone.
    pub fn open_feeds(&self, progress: &Progress) -> Result<Vec<Feed>> {
        let masters = &self.source.masters;
        progress
            .in_parallel(masters, masters.len(), |master| Feed::open(&self.source, &master.address, progress))
    }

    /// Returns after the cut-over.
    pub fn run(&self, feeds: Vec<Feed>, cluster: &Cluster, progress: &Progress) -> Result<Status> {
        let feeds = feeds.into_iter().map(|feed| Mutex::new(Some(feed)));
        let parts = Vec::from_iter(self.source.masters.iter().zip(&self.parts).zip(feeds));
        let follow = |&((master, status), ref feed): &(_, Mutex<Option<Feed>>)| {
            let feed = feed.lock().expect("a panic ends the import").take().expect("each part runs once");
            Follower::start(self, master, feed, status, cluster, progress)?.follow()
        };
        progress.in_parallel(&parts, parts.len(), follow).map(|_| self.status())
    }

    /// Has the import end, once the cluster has every write that the source has taken until now.
    pub fn cut_over(&self) {
        self.is_cutting_over.store(true, Relaxed);
    }

    pub fn is_cutting_over(&self) -> bool {
        self.is_cutting_over.load(Relaxed)
    }

    pub fn status(&self) -> Status {
        let parts = self.parts.iter().map(|part| *part.lock().expect("a panic ends the import"));
        let join = |all: Status, part: Status| Status {
            phase: all.phase.min(part.phase),
            snapshot_keys: all.snapshot_keys + part.snapshot_keys,
            writes: all.writes + part.writes,
            lag_bytes: all.lag_bytes + part.lag_bytes,
            reconnections: all.reconnections + part.reconnections,
            last_write_at: all.last_write_at.max(part.last_write_at),
        };
        parts.reduce(join).unwrap_or_default()
    }
}
