//! A node's threads, from start to stop.

use std::path::PathBuf;
use std::{io, thread};

use levee_common::net::Tls;
use levee_common::private;
use levee_engine::config::Config;
use levee_engine::log::ReplayError;
use levee_engine::persistence::Shutdown;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::acl_file::{self, UsersError};
use crate::control::{self, Control, ControlError, ControlSettings};
use crate::coupling::DataEnd;
use crate::persistence::StorageError;
use crate::server::{ListenError, Server, SetLogLevel};
use crate::{coupling, supervision};

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error(transparent)]
    Users(#[from] UsersError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(
        "this replica cannot apply its master's log: {0}; give all members the same settings and version"
    )]
    Replay(#[from] ReplayError),
    #[error("cannot use {} as the data folder: {cause}", dir.display())]
    DataFolder { dir: PathBuf, cause: io::Error },
    #[error("the node cannot go on: {0}")]
    System(#[from] io::Error),
}

/// Runs a node until it is told to stop. With `membership` it is a member of a cluster.
pub fn run(
    mut config: Config,
    tls: Option<Tls>,
    mut membership: Option<ControlSettings>,
    set_log_level: SetLogLevel,
) -> Result<(), NodeError> {
    supervision::begin(&config.process)?;
    config.cluster_enabled = membership.is_some();
    config.dir = private::create_folder(&config.dir)
        .and_then(|()| config.dir.canonicalize())
        .map_err(|cause| NodeError::DataFolder { dir: config.dir.clone(), cause })?;
    config.access.secret = membership.as_ref().map(|it| it.trust.secret.clone()).or(config.access.secret);
    membership.iter_mut().for_each(|settings| settings.is_protected = config.protects(config.client_port()));
    acl_file::find_users(&mut config)?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(supervise(
        config,
        tls,
        membership,
        set_log_level,
    ))
}

async fn supervise(
    config: Config,
    tls: Option<Tls>,
    membership: Option<ControlSettings>,
    set_log_level: SetLogLevel,
) -> Result<(), NodeError> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (process, pid_file) =
        (config.process.clone(), config.pid_file.as_ref().map(|path| config.dir.join(path)));
    let socket_file = config.socket_path();
    // Caught, so that a file that reaches its size limit gives an error like any full disk.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let (ending, mut ended) = mpsc::unbounded_channel();
    let (server, mailbox) = Server::bind(config, tls.as_ref(), set_log_level, ending)?;
    let _leftovers = (socket_file.map(Transient), pid_file.and_then(Transient::pid_file));
    let (to_server, (data_end, control_end)) = (mailbox.clone(), coupling::couple());
    let start_control =
        |settings| control::start(settings, control_end, move |message| to_server.send(message));
    let mut control = membership.map(start_control).transpose()?;

    let data_end =
        control.as_ref().map(|control| DataEnd { settings: control.settings().clone(), ..data_end });
    thread::Builder::new().name("data".into()).spawn(move || server.run(data_end))?;
    let (mut failure, mut is_repeated) = (None, false);
    loop {
        let how = tokio::select! {
            // Ctrl-C usually stops all members at once, and then none has anyone to hand over to.
            _ = interrupt.recv() => Shutdown { is_hasty: true, ..process.on_interrupt },
            _ = terminate.recv() => process.on_terminate,
            error = failure_of(control.as_mut()), if failure.is_none() => {
                failure = Some(error);
                Shutdown::default()
            }
            outcome = ended.recv() => break outcome.expect("the data thread says why it ends")?,
        };
        let is_urgent = is_repeated || failure.is_some();
        mailbox.stop(Shutdown {
            is_forced: how.is_forced || is_urgent,
            is_hasty: how.is_hasty || is_urgent,
            ..how
        });
        is_repeated = true;
    }
    drop(control);
    tracing::info!("stopped");
    match failure {
        // It was asked to go, and a supervisor should not start it again.
        Some(removal @ ControlError::Removed { was_running: true, .. }) => tracing::info!("{removal}"),
        Some(error) => return Err(error.into()),
        None => {}
    }
    Ok(())
}

async fn failure_of(control: Option<&mut Control>) -> ControlError {
    match control {
        Some(control) => control.failure().await,
        None => std::future::pending().await,
    }
}

/// A file that is there only for as long as the node runs.
struct Transient(PathBuf);

impl Transient {
    /// Failing is no reason to stop: the usual `redis.conf` names a folder that only root may write to.
    fn pid_file(path: PathBuf) -> Option<Self> {
        let written = std::fs::write(&path, format!("{}\n", std::process::id()));
        written
            .inspect_err(|cause| tracing::warn!("cannot write the pidfile {}: {cause}", path.display()))
            .ok()?;
        Some(Self(path))
    }
}

impl Drop for Transient {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).ok();
    }
}
