use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use levee_common::topology::{MemberId, Topology};
use openraft::async_runtime::WatchReceiver;
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{RaftLogReader, StorageError};
use tempfile::TempDir;
use tokio::sync::watch;

use super::log::Log;
use super::state_machine::StateMachine;
use super::{Consensus, NodeId, Store, Transport, Types};
use crate::founding::tests::{id, three_shards};
use crate::metadata::Command;

const PATIENCE: Duration = Duration::from_secs(60);

impl From<u64> for NodeId {
    fn from(number: u64) -> Self {
        let mut bytes = [0; 20];
        bytes[12..].copy_from_slice(&number.to_be_bytes());
        Self(MemberId(bytes))
    }
}

struct TempStores;

impl StoreBuilder<Types, Log, StateMachine, TempDir> for TempStores {
    async fn build(&self) -> Result<(TempDir, Log, StateMachine), StorageError<Types>> {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        Ok((dir, Log(store.clone()), StateMachine::load(store).unwrap()))
    }
}

#[tokio::test]
async fn storage_passes_the_conformance_suite() {
    Suite::test_all(TempStores).await.unwrap();
}

/// Three members that call each other directly.
#[derive(Default)]
struct Wires {
    running: Mutex<BTreeMap<MemberId, Arc<Consensus>>>,
    calls: watch::Sender<usize>,
}

impl Transport for Wires {
    fn call<'a>(
        &'a self,
        _: &'a Topology,
        to: MemberId,
        request: Vec<u8>,
    ) -> BoxFuture<'a, io::Result<Vec<u8>>> {
        self.calls.send_modify(|calls| *calls += 1);
        let member = self.running.lock().unwrap().get(&to).cloned();
        Box::pin(async move { member.ok_or(io::ErrorKind::ConnectionRefused)?.answer(&request).await })
    }
}

impl Wires {
    async fn start(self: &Arc<Self>, n: u8, store: &Store) -> Arc<Consensus> {
        let member = Consensus::start(id(n), Arc::new(three_shards()), store.clone(), self.clone());
        let member = Arc::new(member.await.unwrap());
        self.running.lock().unwrap().insert(id(n), member.clone());
        member
    }
}

fn stores() -> [(Store, TempDir); 3] {
    [(); 3].map(|()| tempfile::tempdir().map(|dir| (Store::open(dir.path()).unwrap(), dir)).unwrap())
}

async fn confirmed(member: &Consensus) -> Arc<Topology> {
    tokio::time::timeout(PATIENCE, member.confirm()).await.unwrap().borrow().clone().unwrap()
}

#[tokio::test]
async fn a_compacted_log_reaches_a_latecomer_and_survives_a_restart() {
    let (wires, stores) = (Arc::new(Wires::default()), stores());
    let early = [wires.start(0, &stores[0].0).await, wires.start(1, &stores[1].0).await];
    confirmed(&early[0]).await;
    for round in 0..300 {
        let command = Command::SetReachable([(id(2), round % 2 == 1)].into());
        while early[round % 2].propose(command.clone()).await.is_err() {
            confirmed(&early[0]).await;
        }
    }
    for member in &early {
        member.raft.wait(Some(PATIENCE)).metrics(|metrics| metrics.purged.is_some(), "purge").await.unwrap();
    }
    assert!(Log(stores[0].0.clone()).try_get_log_entries(..).await.unwrap().len() < 200);

    let late = wires.start(2, &stores[2].0).await;
    assert_eq!(confirmed(&late).await.version, 301);
    assert!(late.raft.metrics().borrow_watched().snapshot.is_some());

    for member in early.iter().chain([&late]) {
        member.shutdown().await;
    }
    let alone = Arc::new(Wires::default()).start(2, &stores[2].0).await;
    assert_eq!(alone.topology(), late.topology());
}

#[tokio::test]
async fn a_leader_that_stops_hands_over_without_an_election_timeout() {
    let (wires, stores) = (Arc::new(Wires::default()), stores());
    let others = [wires.start(1, &stores[1].0).await, wires.start(2, &stores[2].0).await];
    others.iter().for_each(|member| member.raft.runtime_config().elect(false));
    let founder = wires.start(0, &stores[0].0).await;
    for member in &others {
        confirmed(member).await;
    }
    assert_eq!(others[0].raft.current_leader().await, Some(NodeId(founder.id)));

    while founder.successor().is_none() {
        confirmed(&founder).await;
    }
    founder.shutdown().await;
    confirmed(&others[0]).await;
    assert!(others.iter().any(|member| member.raft.is_leader()));
}

#[tokio::test]
async fn a_follower_that_is_cut_off_does_not_raise_its_term() {
    let (wires, stores) = (Arc::new(Wires::default()), stores());
    let follower = wires.start(1, &stores[1].0).await;
    follower.raft.runtime_config().elect(false);
    let founder = wires.start(0, &stores[0].0).await;
    confirmed(&follower).await;
    founder.raft.shutdown().await.unwrap();

    let term = || follower.raft.with_raft_state(|state| state.vote_ref().leader_id.term);
    let (term_before, calls_before) = (term().await.unwrap(), *wires.calls.borrow());
    follower.raft.runtime_config().elect(true);
    let mut calls = wires.calls.subscribe();
    let three_campaigns = calls.wait_for(|&calls| calls >= calls_before + 6);
    tokio::time::timeout(PATIENCE, three_campaigns).await.unwrap().unwrap();
    assert_eq!(term().await.unwrap(), term_before);
}
