//! What the engine asks of the process around it.

use std::os::fd::AsRawFd;
use std::time::Duration;

use levee_common::pulse::Pulse;
use levee_engine::config::{Config, LogLevel};
use levee_engine::{ClientId, Engine, Host, Process, Socket};
use rustix::time::{ClockId, clock_gettime};

use super::sockets::Sockets;
use super::{Ending, Mailbox, listener};

/// Changes how much is logged. Whoever set up the log provides it.
pub type SetLogLevel = Box<dyn Fn(LogLevel) + Send>;

pub struct Surroundings {
    pulse: Pulse,
    started_at: Duration,
    run_id: String,
    set_log_level: SetLogLevel,
    pub mailbox: Mailbox,
    pub ending: Ending,
}

impl Surroundings {
    pub fn new(config: &Config, set_log_level: SetLogLevel, mailbox: Mailbox, ending: Ending) -> Self {
        note_meaningless(config.meaningless.keys());
        let run_id = std::iter::repeat_with(|| fastrand::digit(16)).take(40).collect();
        let pulse = Pulse::start();
        Self { started_at: pulse.beat(), pulse, run_id, set_log_level, mailbox, ending }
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

    fn process(&self) -> Option<Process> {
        let system = rustix::system::uname();
        let system =
            [system.sysname(), system.release(), system.machine()].map(|part| part.to_string_lossy());
        let (user_time, system_time) = cpu_times();
        Some(Process {
            id: std::process::id(),
            run_id: self.surroundings.run_id.clone(),
            system: system.join(" "),
            executable: std::env::current_exe().unwrap_or_default(),
            started_at: self.surroundings.started_at.into(),
            resident_bytes: resident_bytes(),
            user_time,
            system_time,
        })
    }

    fn socket(&self, client: ClientId) -> Option<Socket> {
        let connection = self.connections.get(client.0)?.as_ref()?;
        Some(Socket {
            descriptor: connection.socket.tcp().as_raw_fd(),
            unread: connection.inbound.pending().len(),
            unsent: connection.outbound.len(),
        })
    }

    fn reconfigure(&mut self, old: &Config, new: &mut Config) {
        if new.maxclients > old.maxclients {
            new.maxclients = listener::make_room_for(new.maxclients);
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

/// A number from a file of Linux's `/proc`, counted from after the program's name where the file has one.
fn proc_field(path: &str, index: usize) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.rsplit(')').next()?.split_whitespace().nth(index)?.parse().ok()
}

fn resident_bytes() -> Option<usize> {
    Some(proc_field("/proc/self/statm", 1)? as usize * rustix::param::page_size())
}

/// The time spent in the program and in the kernel. Where the system does not tell them apart, all is the first.
fn cpu_times() -> (Duration, Duration) {
    let total = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let ticks = proc_field("/proc/self/stat", 12).unwrap_or(0);
    let system = Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
    (total.saturating_sub(system), system)
}
