//! Learning about a cluster from outside it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};

use super::{Connection, Hello, KEEPALIVE_INTERVAL, MemberStatus, PeerError, Request, Response, Seed};
use crate::net::Trust;
use crate::topology::Topology;

const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
/// A member that is paused or cut off tells of no change, and that may be the very one whose failover is news.
const FOLLOWED_MEMBERS: usize = 3;
const SILENCE_LIMIT: Duration = KEEPALIVE_INTERVAL.saturating_mul(3);

type Latest = watch::Sender<Option<Arc<Topology>>>;

/// Asks one node for its view of the cluster, giving up after two seconds.
pub async fn status(seed: &Seed, trust: &Trust) -> Result<MemberStatus, PeerError> {
    let query = async {
        let (mut connection, _) = Connection::open(seed, Hello::Visitor { cluster: None }, trust).await?;
        match connection.call(&Request::Status).await? {
            Response::Status(status) => Ok(status),
            _ => Err(PeerError::Malformed),
        }
    };
    timeout(STATUS_TIMEOUT, query).await?
}

/// Follows a cluster's topology by push, in a task that ends when every receiver is dropped.
///
/// The value is `None` until the cluster has formed. From then on its version only rises, and it stays
/// with that cluster. When a followed member dies, stalls or loses its leader, any other will do.
pub fn follow_topology(seeds: Vec<Seed>, trust: Trust) -> watch::Receiver<Option<Arc<Topology>>> {
    let (latest, receiver) = watch::channel(None);
    tokio::spawn(async move {
        let followed = Mutex::default();
        tokio::select! {
            () = latest.closed() => {}
            _ = join_all((0..FOLLOWED_MEMBERS).map(|_| follow_any(&seeds, &trust, &latest, &followed))) => {}
        }
    });
    receiver
}

async fn follow_any(
    seeds: &[Seed],
    trust: &Trust,
    latest: &Latest,
    followed: &Mutex<Vec<Seed>>,
) -> Infallible {
    let mut backoff = Backoff::default();
    loop {
        for seed in candidates(seeds, latest) {
            let mut taken = followed.lock().await;
            if taken.contains(&seed) {
                continue;
            }
            taken.push(seed.clone());
            drop(taken);
            let Err(error) = follow(&seed, trust, latest, &mut backoff).await;
            followed.lock().await.retain(|other| *other != seed);
            if error.is_absence() {
                tracing::debug!("cannot follow the topology at {seed}: {error}");
            } else if backoff.is_fresh() {
                tracing::warn!("cannot follow the topology at {seed}: {error}");
            }
        }
        sleep(backoff.next_pause()).await;
    }
}

/// The known members, then the seeds. Shuffled, so that routers spread over the members.
fn candidates(seeds: &[Seed], latest: &Latest) -> Vec<Seed> {
    let topology = latest.borrow();
    let mut members: Vec<_> = topology.iter().flat_map(|topology| topology.members.values()).collect();
    fastrand::shuffle(&mut members);
    members.sort_by_key(|member| !member.reachable);
    let members: Vec<_> = members.into_iter().map(Seed::from).collect();
    members.iter().chain(seeds.iter().filter(|seed| !members.contains(seed))).cloned().collect()
}

async fn follow(
    seed: &Seed,
    trust: &Trust,
    latest: &Latest,
    backoff: &mut Backoff,
) -> Result<Infallible, PeerError> {
    let cluster = latest.borrow().as_ref().map(|topology| topology.cluster);
    let (mut connection, _) = Connection::open(seed, Hello::Visitor { cluster }, trust).await?;
    let mut response = timeout(SILENCE_LIMIT, connection.call(&Request::Follow)).await??;
    loop {
        match response {
            Response::Topology(topology) => {
                // A member that lags must not take the follower back in time.
                let is_news =
                    |known: &Topology| known.cluster == topology.cluster && known.version < topology.version;
                if latest.borrow().as_deref().is_none_or(is_news) {
                    latest.send_replace(Some(topology));
                }
            }
            Response::KeepAlive => *backoff = Backoff::default(),
            _ => return Err(PeerError::Malformed),
        }
        response = timeout(SILENCE_LIMIT, connection.next_response()).await??;
    }
}

/// Pauses between attempts to reach a peer, doubling from 10 ms to 320 ms.
#[derive(Debug, Default)]
pub struct Backoff {
    doublings: u32,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        let pause = Duration::from_millis(10 << self.doublings);
        self.doublings = (self.doublings + 1).min(5);
        pause
    }

    /// Whether nothing has failed since it was made.
    pub fn is_fresh(&self) -> bool {
        self.doublings == 0
    }
}
