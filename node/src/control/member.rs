//! The life of this member: admission, Raft, and the tasks that follow from them.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use levee_common::peer::{Connection, Greeting, MemberStatus, PeerError, Seed};
use levee_common::topology::{MemberId, Topology};
use levee_membership::shard::Role;
use levee_membership::{Consensus, Identity, Store, StoreError};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::sleep;

use super::links::Links;
use super::steward::{self, Inbox, Input};
use super::{
    ControlError, ControlSettings, admission, listener, listing, migration, pubsub, shared_settings, tokens,
    uplink,
};
use crate::coupling::{Gauges, Message};

/// A wait shorter than this is part of any start, and not worth a log line.
pub(super) const NOTABLE_WAIT: Duration = Duration::from_secs(3);

type Tell = Box<dyn Fn(Message) + Send + Sync>;

/// What the control thread's tasks share.
pub(super) struct LocalMember {
    pub settings: ControlSettings,
    /// As it was at start.
    pub identity: Identity,
    pub links: Arc<Links>,
    /// Set once this node has been admitted.
    pub consensus: OnceLock<Consensus>,
    pub confirmed: watch::Sender<Option<Arc<Topology>>>,
    /// Signalled when a cluster calls this node while it is pristine.
    pub summoned: Notify,
    /// The data thread has been told of it before it shows here.
    pub role: watch::Sender<Role>,
    pub steward: mpsc::UnboundedSender<Input>,
    pub gauges: Arc<Gauges>,
    pub tell: Tell,
    store: Store,
}

impl LocalMember {
    pub fn open(
        settings: ControlSettings,
        gauges: Arc<Gauges>,
        steward: mpsc::UnboundedSender<Input>,
        tell: Tell,
    ) -> Result<Self, ControlError> {
        let unusable = |reason| folder_error(&settings, reason);
        let store = Store::open(&settings.dir).map_err(unusable)?;
        let name = settings.member.name.clone();
        let identity = match store.identity().map_err(unusable)? {
            Some(identity) if identity.name == name => identity,
            Some(Identity { name: owner, admitted_to: Some(_), .. }) => {
                return Err(ControlError::OthersFolder { dir: settings.dir, owner });
            }
            // A refused name must not keep a pristine folder from being tried with another.
            Some(_) | None => {
                let identity = Identity { id: MemberId(random()?), name, admitted_to: None };
                store.set_identity(&identity).map_err(unusable)?;
                identity
            }
        };
        Ok(Self {
            links: Arc::new(Links::new(identity.id, settings.trust.clone(), settings.known_addresses())),
            consensus: OnceLock::new(),
            confirmed: watch::Sender::new(None),
            summoned: Notify::new(),
            settings,
            identity,
            role: watch::Sender::default(),
            steward,
            gauges,
            tell,
            store,
        })
    }

    pub async fn run(
        self: Arc<Self>,
        listener: std::net::TcpListener,
        inbox: Inbox,
        stopped: oneshot::Receiver<()>,
    ) -> Result<(), ControlError> {
        let listener = TcpListener::from_std(listener).map_err(ControlError::Thread)?;
        // Before any caller is answered: a member that passed for pristine could let a second cluster form.
        if let Some(admitted_to) = &self.identity.admitted_to {
            listing::check_for_twin(&self, admitted_to).await?;
            self.start_raft(admitted_to.clone()).await?;
        }
        tokio::spawn(listener::serve(listener, self.clone()));
        tokio::spawn(pubsub::link_to_members(self.clone()));
        tokio::spawn(steward::run(self.clone(), inbox));
        tokio::spawn(uplink::keep_linked(self.clone()));
        tokio::spawn(migration::run(self.clone()));
        let outcome = tokio::select! {
            _ = stopped => Ok(()),
            Err(error) = self.take_part() => Err(error),
        };
        if let Some(consensus) = self.consensus.get() {
            consensus.shutdown().await;
        }
        outcome
    }

    pub fn greeting(&self) -> Greeting {
        let cluster = self.consensus.get().map(|consensus| consensus.topology().cluster);
        Greeting { id: self.identity.id, name: self.identity.name.clone(), cluster }
    }

    pub fn status(&self) -> MemberStatus {
        MemberStatus {
            id: self.identity.id,
            name: self.identity.name.clone(),
            topology: self.consensus.get().map(Consensus::topology),
            confirmed: self.confirmed.borrow().is_some(),
            leader: self.leader(),
            votes: self.consensus.get().is_some_and(Consensus::votes),
            is_serving: self.gauges.is_serving.load(Ordering::Relaxed),
            position: self.gauges.position(),
        }
    }

    pub fn knows_member(&self, id: MemberId) -> bool {
        self.confirmed.borrow().as_ref().is_some_and(|topology| topology.members.contains_key(&id))
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.consensus.get()?.leader()
    }

    /// Connects to a member, at the address that the newest topology gives.
    pub async fn dial(&self, member: MemberId) -> Result<Connection, PeerError> {
        self.links.dial(&self.consensus.get().ok_or(PeerError::Closed)?.topology(), member).await
    }

    /// Returns whether the data folder held any key.
    pub async fn data_is_loaded(&self) -> bool {
        *self.gauges.had_keys.subscribe().wait_for(Option::is_some).await.expect("it has a sender")
            == Some(true)
    }

    /// Stores the topology that a restart begins from.
    pub async fn remember(&self, topology: &Arc<Topology>) -> Result<(), ControlError> {
        let identity = Identity { admitted_to: Some(topology.clone()), ..self.identity.clone() };
        self.store.update_identity(identity).await.map_err(|reason| folder_error(&self.settings, reason))
    }

    async fn take_part(&self) -> Result<Infallible, ControlError> {
        let consensus = match self.consensus.get() {
            Some(consensus) => consensus,
            None => {
                let topology = admission::seek(self).await?;
                self.remember(&topology).await?;
                self.start_raft(topology).await?
            }
        };
        tokio::select! {
            failure = consensus.run() => Err(failure.into()),
            failure = listing::stay_listed(self, consensus) => failure,
            dismissal = self.report_topologies(consensus) => Err(dismissal),
            never = tokens::keep_era_up(self, consensus) => match never {},
        }
    }

    async fn start_raft(&self, admitted_to: Arc<Topology>) -> Result<&Consensus, ControlError> {
        let consensus =
            Consensus::start(self.identity.id, admitted_to, self.store.clone(), self.links.clone()).await?;
        Ok(self.consensus.get_or_init(|| consensus))
    }

    async fn report_topologies(&self, consensus: &Consensus) -> ControlError {
        let explain_the_wait = async {
            sleep(NOTABLE_WAIT).await;
            let voters = consensus.topology().voters().count();
            tracing::warn!(
                "serving nothing until {} of the cluster's {voters} voters are up",
                voters / 2 + 1
            );
            std::future::pending().await
        };
        let mut applied = tokio::select! {
            applied = consensus.confirm() => applied,
            never = explain_the_wait => never,
        };
        loop {
            let topology = applied.borrow_and_update().clone();
            if let Some(topology) = topology {
                // Before the data thread hears of it, which would drop the keys as a spare does.
                if !topology.members.contains_key(&self.identity.id) {
                    return listing::dismissal(self, &topology);
                }
                self.gauges.topology.send_replace(Some(topology.clone()));
                self.steward.send(Input::Topology(topology)).ok();
            }
            if applied.changed().await.is_err() {
                // Raft has stopped, and `Consensus::run` is about to say why.
                return std::future::pending().await;
            }
        }
    }
}

pub(super) fn log_changes(old: Option<&Topology>, new: &Topology) {
    let Some(old) = old else {
        let (members, shards) = (new.members.len(), new.shards.len());
        shared_settings::log_changes(&Default::default(), &new.settings);
        return tracing::info!(members, shards, "in cluster {}", new.cluster);
    };
    for (id, member) in &new.members {
        match (old.members.get(id).map(|old| old.reachable), member.reachable) {
            (None, _) => tracing::info!("{} has joined at {}", member.name, Seed::from(member)),
            (Some(true), false) => tracing::warn!("{} is unreachable", member.name),
            (Some(false), true) => tracing::info!("{} is reachable again", member.name),
            _ => {}
        }
    }
    for (_, member) in old.members.iter().filter(|(id, _)| !new.members.contains_key(id)) {
        tracing::info!("{} has left", member.name);
    }
    shared_settings::log_changes(&old.settings, &new.settings);
    migration::log_changes(&old.resharding, &new.resharding);
    let names =
        |members: &BTreeSet<MemberId>| Vec::from_iter(members.iter().map(|id| &*new.members[id].name));
    for (id, shard) in new.shards.iter().filter(|(id, shard)| old.shards.get(id) != Some(shard)) {
        let (master, in_sync, behind) = (
            &new.members[&shard.master].name,
            names(&shard.in_sync),
            names(&(&shard.replicas - &shard.in_sync)),
        );
        let (epoch, slots) = (shard.epoch.0, new.ring.slot_count(*id));
        tracing::info!(epoch, slots, ?in_sync, ?behind, "the master of {} is {master}", shard.name);
    }
}

fn folder_error(settings: &ControlSettings, reason: StoreError) -> ControlError {
    ControlError::Folder { dir: settings.dir.clone(), reason }
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], ControlError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(ControlError::Random)?;
    Ok(bytes)
}
