//! Feeds committed entries to [`Metadata`], which lives in memory: a start replays the log onto the last snapshot.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use levee_common::topology::Topology;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::store::{Record, Store, StoreError};
use super::{LogId, Snapshot, SnapshotMeta, Types};
use crate::metadata::Metadata;

/// The metadata at a position in the log, which is also what a snapshot holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub position: SnapshotMeta,
    pub metadata: Metadata,
}

impl From<State> for Snapshot {
    fn from(state: State) -> Self {
        Self { meta: state.position, snapshot: state.metadata }
    }
}

#[derive(Clone)]
pub(super) struct StateMachine {
    store: Store,
    state: State,
    applied: watch::Sender<Option<Arc<Topology>>>,
}

impl StateMachine {
    pub fn load(store: Store) -> Result<Self, StoreError> {
        let state: State = store.get(Record::Snapshot)?.unwrap_or_default();
        Ok(Self { store, applied: watch::Sender::new(state.metadata.topology().cloned()), state })
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        self.applied.subscribe()
    }

    fn publish(&self) {
        let topology = self.state.metadata.topology();
        if self.applied.borrow().as_ref().map(|old| old.version) != topology.map(|new| new.version) {
            self.applied.send_replace(topology.cloned());
        }
    }

    async fn save_snapshot(&self) -> io::Result<()> {
        let state = self.state.clone();
        self.store
            .write(move |transaction| match Record::Snapshot.get::<State>(transaction)? {
                // A build runs in the background, and may be overtaken by a snapshot from the leader.
                Some(saved) if saved.position.last_log_id > state.position.last_log_id => Ok(()),
                _ => Record::Snapshot.set(transaction, &state),
            })
            .await
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Metadata;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.state.position.last_log_id, self.state.position.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.state.position.last_log_id = Some(entry.log_id);
            let outcome = match entry.payload {
                EntryPayload::Blank => Ok(()),
                EntryPayload::Normal(command) => self.state.metadata.apply(command),
                EntryPayload::Membership(membership) => {
                    self.state.position.last_membership =
                        StoredMembership::new(Some(entry.log_id), membership);
                    Ok(())
                }
            };
            self.publish();
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, position: &SnapshotMeta, metadata: Metadata) -> io::Result<()> {
        self.state = State { position: position.clone(), metadata };
        self.save_snapshot().await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.store.get::<State>(Record::Snapshot)?.map(Snapshot::from))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Metadata;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.save_snapshot().await?;
        Ok(self.state.clone().into())
    }
}
