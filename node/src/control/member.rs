//! The life of this member: admission, Raft, and telling the data thread.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use levee_common::peer::{Greeting, MemberStatus, Seed};
use levee_common::topology::{MemberId, Topology};
use levee_membership::{Consensus, Identity, Store, StoreError};
use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::sleep;

use super::links::Links;
use super::{ControlError, ControlSettings, admission, listener, pubsub};
use crate::pipe::LinkEvent;

/// A wait shorter than this is part of any start, and not worth a log line.
pub(super) const NOTABLE_WAIT: Duration = Duration::from_secs(3);

type OnLink = Box<dyn Fn(LinkEvent) + Send + Sync>;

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
    pub on_link: OnLink,
    store: Store,
}

impl LocalMember {
    pub fn open(settings: ControlSettings, on_link: OnLink) -> Result<Self, ControlError> {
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
        if let Some(topology) = &identity.admitted_to {
            check_address(&settings, identity.id, topology)?;
        }
        Ok(Self {
            links: Arc::new(Links::new(identity.id)),
            consensus: OnceLock::new(),
            confirmed: watch::Sender::new(None),
            summoned: Notify::new(),
            settings,
            identity,
            on_link,
            store,
        })
    }

    pub async fn run(
        self: Arc<Self>,
        listener: std::net::TcpListener,
        on_topology: impl Fn(MemberId, Arc<Topology>),
        stopped: oneshot::Receiver<()>,
    ) -> Result<(), ControlError> {
        let listener = TcpListener::from_std(listener).map_err(ControlError::Thread)?;
        // Before any caller is answered: a member that passed for pristine could let a second cluster form.
        if let Some(admitted_to) = &self.identity.admitted_to {
            self.start_raft(admitted_to.clone()).await?;
        }
        tokio::spawn(listener::serve(listener, self.clone()));
        tokio::spawn(pubsub::link_to_members(self.clone()));
        let outcome = tokio::select! {
            _ = stopped => Ok(()),
            Err(error) = self.take_part(on_topology) => Err(error),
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
        }
    }

    pub fn knows_member(&self, id: MemberId) -> bool {
        self.confirmed.borrow().as_ref().is_some_and(|topology| topology.members.contains_key(&id))
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.consensus.get()?.leader()
    }

    async fn take_part(
        &self,
        on_topology: impl Fn(MemberId, Arc<Topology>),
    ) -> Result<Infallible, ControlError> {
        let consensus = match self.consensus.get() {
            Some(consensus) => consensus,
            None => {
                let topology = admission::seek(self).await?;
                check_address(&self.settings, self.identity.id, &topology)?;
                let identity = Identity { admitted_to: Some(topology.clone()), ..self.identity.clone() };
                self.store.set_identity(&identity).map_err(|reason| folder_error(&self.settings, reason))?;
                self.start_raft(topology).await?
            }
        };
        tokio::select! {
            failure = consensus.run() => Err(failure.into()),
            never = self.report_topologies(consensus, on_topology) => match never {},
        }
    }

    async fn start_raft(&self, admitted_to: Arc<Topology>) -> Result<&Consensus, ControlError> {
        let consensus =
            Consensus::start(self.identity.id, admitted_to, self.store.clone(), self.links.clone()).await?;
        Ok(self.consensus.get_or_init(|| consensus))
    }

    async fn report_topologies(
        &self,
        consensus: &Consensus,
        on_topology: impl Fn(MemberId, Arc<Topology>),
    ) -> Infallible {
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
                // The data thread hears first, so that it is ready for the routers that follow this member.
                on_topology(self.identity.id, topology.clone());
                log_changes(self.confirmed.send_replace(Some(topology.clone())).as_deref(), &topology);
            }
            if applied.changed().await.is_err() {
                // Raft has stopped, and `Consensus::run` is about to say why.
                return std::future::pending().await;
            }
        }
    }
}

fn log_changes(old: Option<&Topology>, new: &Topology) {
    let Some(old) = old else {
        let (members, shards) = (new.members.len(), new.shards.len());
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
}

/// Peers and clients are sent to the address that Raft holds, whatever the settings say now.
fn check_address(settings: &ControlSettings, id: MemberId, topology: &Topology) -> Result<(), ControlError> {
    let ours = &settings.member;
    match topology.members.get(&id).map(Seed::from) {
        Some(known)
            if (&known.host, known.port, known.peer_port) != (&ours.host, ours.port, ours.peer_port) =>
        {
            Err(ControlError::Moved { name: ours.name.clone(), known })
        }
        _ => Ok(()),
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
