//! What the engine asks of the process around it.

use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use levee_common::monitoring::Process;
use levee_common::pulse::Pulse;
use levee_engine::config::{Config, LogLevel};
use levee_engine::{ClientId, Engine, Host, Socket};

use super::sockets::Sockets;
use super::{Ending, Mailbox};
use crate::acl_file;
use crate::descriptors::{Role, make_room_for};

/// Changes how much is logged. Whoever set up the log provides it.
pub type SetLogLevel = Box<dyn Fn(LogLevel) + Send>;

pub struct Surroundings {
    pulse: Pulse,
    process: Process,
    set_log_level: SetLogLevel,
    pub mailbox: Mailbox,
    pub ending: Ending,
}

impl Surroundings {
    pub fn new(config: &Config, set_log_level: SetLogLevel, mailbox: Mailbox, ending: Ending) -> Self {
        note_meaningless(config.meaningless.keys());
        let pulse = Pulse::start();
        Self { process: Process::starting(pulse.beat()), pulse, set_log_level, mailbox, ending }
    }
}

impl Host for Sockets {
    /// The event loop, scripts and loading all read it often, so it doubles as this thread's sign of life.
    #[inline]
    fn clock(&self) -> Duration {
        self.surroundings.pulse.beat()
    }

    fn serve_others(&mut self, engine: &mut Engine) {
        // A poll that fails here fails again in the event loop, which can stop.
        if self.wait(Duration::ZERO, engine).is_ok() {
            self.accept(engine);
            self.serve_ready(engine);
        }
        // The script may never end. What it has done is not in the log, and goes with the process.
        let needs_save = !engine.config().persistence.save_rules().is_empty();
        let is_signalled =
            self.surroundings.mailbox.stop_request().is_some_and(|how| how.is_forced || !needs_save);
        if engine.is_mid_script() && (is_signalled || engine.take_shutdown().is_some()) {
            tracing::warn!("stopping in the middle of a script");
            self.surroundings.ending.send(Ok(())).ok();
            loop {
                std::thread::park();
            }
        }
    }

    fn process(&self) -> Option<&Process> {
        Some(&self.surroundings.process)
    }

    fn socket(&self, client: ClientId) -> Option<Socket> {
        let connection = self.connections.get(client.0)?.as_ref()?;
        Some(Socket {
            descriptor: connection.socket.tcp().as_raw_fd(),
            unread: connection.inbound.pending().len(),
            unsent: connection.outbound.len(),
        })
    }

    fn read_acl_file(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        acl_file::read(path)
    }

    fn write_acl_file(&mut self, path: &Path, text: &[u8]) -> io::Result<()> {
        acl_file::write(path, text)
    }

    fn reconfigure(&mut self, old: &Config, new: &mut Config) {
        if new.maxclients > old.maxclients {
            new.maxclients = make_room_for(new.maxclients, Role::of_node(new));
        }
        if new.log_level != old.log_level {
            (self.surroundings.set_log_level)(new.log_level);
        }
        note_meaningless(new.meaningless.keys().filter(|name| !old.meaningless.contains_key(*name)));
    }
}

fn note_meaningless<'a>(names: impl Iterator<Item = &'a &'static str>) {
    let names: Vec<_> = names.copied().collect();
    if !names.is_empty() {
        tracing::info!(
            "these settings are for what Levee does not have, and change nothing here: {}",
            names.join(", ")
        );
    }
}
