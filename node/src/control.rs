//! The control thread: Raft, leases and the peer port, apart from the data thread so that a slow command is not
//! taken for a death.

mod admission;
mod changes;
mod error;
mod failovers;
mod links;
mod listener;
mod listing;
mod member;
mod migration;
mod pubsub;
mod recovery;
mod settings;
mod shared_settings;
mod steward;
mod tokens;
mod uplink;
mod users;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use levee_common::settings::Settings;
use levee_common::topology::MemberId;
use tokio::sync::oneshot;

pub use self::error::ControlError;
use self::member::LocalMember;
pub use self::settings::ControlSettings;
use crate::coupling::{ControlEnd, Message};

/// The running control thread. Dropping it hands over Raft's leadership, stops the thread, and frees the peer port
/// and the data folder.
#[derive(Debug)]
pub struct Control {
    id: MemberId,
    settings: Settings,
    stop: Option<oneshot::Sender<()>>,
    failure: Option<oneshot::Receiver<ControlError>>,
    thread: Option<JoinHandle<()>>,
}

/// Locks the data folder, binds the peer port, and starts the control thread.
///
/// `tell` is how it reaches the data thread, and must not block. The first instructions come once Raft has
/// confirmed that their topology is current.
pub fn start(
    settings: ControlSettings,
    coupling: ControlEnd,
    tell: impl Fn(Message) + Send + Sync + 'static,
) -> Result<Control, ControlError> {
    let (mailbox, inbox) = steward::Inbox::new(coupling.events);
    let member = Arc::new(LocalMember::open(settings, coupling.gauges, mailbox, Box::new(tell))?);
    let listener = listener::bind(&member.settings)?;
    let id = member.identity.id;
    let settings =
        member.identity.admitted_to.as_ref().map(|known| known.settings.clone()).unwrap_or_default();

    let (stop, stopped) = oneshot::channel();
    let (fail, failure) = oneshot::channel();
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let outcome = runtime.map_err(ControlError::Thread).and_then(|runtime| {
            runtime.block_on(async {
                tokio::spawn(recovery::run(member.clone(), coupling.recoveries));
                tokio::spawn(shared_settings::run(member.clone(), coupling.proposals));
                tokio::spawn(users::run(member.clone(), coupling.user_changes));
                member.run(listener, inbox, stopped).await
            })
        });
        if let Err(error) = outcome {
            // Nobody listens once the handle is being dropped.
            let _ = fail.send(error);
        }
    };
    let thread = thread::Builder::new().name("control".into()).spawn(run).map_err(ControlError::Thread)?;
    Ok(Control { id, settings, stop: Some(stop), failure: Some(failure), thread: Some(thread) })
}

impl Control {
    pub fn id(&self) -> MemberId {
        self.id
    }

    /// The cluster's settings, as they were when this member last stopped.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Waits until the thread gives up: the cluster has refused this node, or its disk has failed.
    /// The process should then exit with this error. Safe to cancel.
    pub async fn failure(&mut self) -> ControlError {
        let Some(failure) = &mut self.failure else { return ControlError::Ended };
        let error = failure.await.unwrap_or(ControlError::Ended);
        self.failure = None;
        error
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        drop(self.stop.take());
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the control thread panicked");
        }
    }
}
