//! A node's threads, from start to stop.

use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use levee_engine::config::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::control::{self, Control, ControlError, ControlSettings};
use crate::server::{ListenError, Message, Server, SetLogLevel};

/// A script cannot be made to end, so the data thread is not waited for without limit.
const STOP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("cannot use {} as the data folder: {cause}", dir.display())]
    DataFolder { dir: PathBuf, cause: io::Error },
    #[error("the node cannot go on: {0}")]
    System(#[from] io::Error),
}

/// Runs a node until it is told to stop. With `membership` it is a member of a cluster.
pub fn run(
    mut config: Config,
    membership: Option<ControlSettings>,
    set_log_level: SetLogLevel,
) -> Result<(), NodeError> {
    config.cluster_enabled = membership.is_some();
    config.dir = std::fs::create_dir_all(&config.dir)
        .and_then(|()| config.dir.canonicalize())
        .map_err(|cause| NodeError::DataFolder { dir: config.dir.clone(), cause })?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(supervise(
        config,
        membership,
        set_log_level,
    ))
}

async fn supervise(
    config: Config,
    membership: Option<ControlSettings>,
    set_log_level: SetLogLevel,
) -> Result<(), NodeError> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let pid_file = config.pid_file.clone();
    let (server, mailbox) = Server::bind(config, set_log_level)?;
    let _pid_file = pid_file.and_then(PidFile::create);
    let (to_server, to_links) = (mailbox.clone(), mailbox.clone());
    let on_topology = move |me, topology| to_server.send(Message::Topology(me, topology));
    let on_link = move |event| to_links.send(Message::Link(event));
    let mut control =
        membership.map(|settings| control::start(settings, on_topology, on_link)).transpose()?;

    let (running, mut ended) = oneshot::channel::<()>();
    let data_thread = thread::Builder::new().name("data".into()).spawn(move || {
        let _running = running;
        server.run()
    })?;
    let failure = tokio::select! {
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
        _ = &mut ended => None,
        error = failure_of(control.as_mut()) => Some(error),
    };
    mailbox.send(Message::Stop);
    if ended.is_terminated() || tokio::time::timeout(STOP_PATIENCE, ended).await.is_ok() {
        data_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    } else {
        tracing::warn!("stopping in the middle of a command");
    }
    drop(control);
    tracing::info!("stopped");
    failure.map_or(Ok(()), |error| Err(error.into()))
}

async fn failure_of(control: Option<&mut Control>) -> ControlError {
    match control {
        Some(control) => control.failure().await,
        None => std::future::pending().await,
    }
}

/// Holds this process's id for as long as the node runs.
struct PidFile(PathBuf);

impl PidFile {
    /// Failing is no reason to stop: the usual `redis.conf` names a folder that only root may write to.
    fn create(path: PathBuf) -> Option<Self> {
        let written = std::fs::write(&path, format!("{}\n", std::process::id()));
        written
            .inspect_err(|cause| tracing::warn!("cannot write the pidfile {}: {cause}", path.display()))
            .ok()?;
        Some(Self(path))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}
