//! The control thread: Raft and the peer port, apart from the data thread so that a slow command is not
//! taken for a death.

mod admission;
mod error;
mod links;
mod listener;
mod member;
mod pubsub;
mod settings;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use levee_common::topology::{MemberId, Topology};
use tokio::sync::oneshot;

pub use self::error::ControlError;
use self::member::LocalMember;
pub use self::settings::ControlSettings;
use crate::pipe::LinkEvent;

/// The running control thread. Dropping it stops the thread, and frees the peer port and the data folder.
#[derive(Debug)]
pub struct Control {
    id: MemberId,
    stop: Option<oneshot::Sender<()>>,
    failure: Option<oneshot::Receiver<ControlError>>,
    thread: Option<JoinHandle<()>>,
}

/// Locks the data folder, binds the peer port, and starts the control thread.
///
/// `on_topology` gets this member's id and each newer topology, on the control thread, so it must not
/// block. Its first call comes once Raft has confirmed that the topology is current. `on_link` hears
/// of the pub/sub links to other members, and must not block either.
pub fn start(
    settings: ControlSettings,
    on_topology: impl Fn(MemberId, Arc<Topology>) + Send + 'static,
    on_link: impl Fn(LinkEvent) + Send + Sync + 'static,
) -> Result<Control, ControlError> {
    let member = Arc::new(LocalMember::open(settings, Box::new(on_link))?);
    let listener = listener::bind(&member.settings)?;
    let id = member.identity.id;

    let (stop, stopped) = oneshot::channel();
    let (fail, failure) = oneshot::channel();
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let outcome = runtime
            .map_err(ControlError::Thread)
            .and_then(|runtime| runtime.block_on(member.run(listener, on_topology, stopped)));
        if let Err(error) = outcome {
            // Nobody listens once the handle is being dropped.
            let _ = fail.send(error);
        }
    };
    let thread = thread::Builder::new().name("control".into()).spawn(run).map_err(ControlError::Thread)?;
    Ok(Control { id, stop: Some(stop), failure: Some(failure), thread: Some(thread) })
}

impl Control {
    pub fn id(&self) -> MemberId {
        self.id
    }

    /// Waits until the thread gives up: the cluster has refused this node, or its disk has failed.
    /// The process should then exit with this error. Safe to cancel.
    pub async fn failure(&mut self) -> ControlError {
        let Some(failure) = &mut self.failure else { return ControlError::Ended };
        let error = failure.await.unwrap_or(ControlError::Ended);
        self.failure = None;
        error
    }

    /// Hands over Raft's leadership if this member has it, and waits for the thread to end.
    pub fn shutdown(self) {}
}

impl Drop for Control {
    fn drop(&mut self) {
        drop(self.stop.take());
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the control thread panicked");
        }
    }
}
