//! The command that runs under the lock, and which must not outlive it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{Instant, timeout_at};

use crate::lifeline;

const TOKEN_VARIABLE: &str = "LEVEE_FENCING_TOKEN";

pub struct Guarded {
    child: Child,
    id: Pid,
    /// Whether it leads a process group, through which its own children are reached. A command that reads the
    /// terminal has to stay in the terminal's.
    has_group: bool,
    /// Kills the command once its standard input closes, as it does if this process is killed.
    sentinel: Child,
    interrupts: unix::Signal,
    terminations: unix::Signal,
    hang_ups: unix::Signal,
}

impl Guarded {
    pub fn start(command: &[OsString], token: i64) -> Result<Self> {
        let [interrupts, terminations, hang_ups] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let (has_group, mut child) = (!io::stdin().is_terminal(), Command::new(&command[0]));
        child.args(&command[1..]).env(TOKEN_VARIABLE, token.to_string()).env_remove(lifeline::VARIABLE);
        if has_group {
            child.process_group(0);
            // Ctrl-Z would stop the renewals but not the command. The handler outlives its stream.
            drop(signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?);
        }
        let child = child
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot run {}", command[0].display()))?;
        let id = child.id().and_then(|id| Pid::from_raw(id as i32)).expect("nothing has waited for it yet");
        let script = format!("read line; kill -s KILL -- {}{id}", if has_group { "-" } else { "" });
        let mut sentinel = Command::new("/bin/sh");
        sentinel.args(["-c", &script]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let sentinel = sentinel.process_group(0).spawn().context("cannot run /bin/sh")?;
        Ok(Self {
            child,
            id,
            has_group,
            sentinel,
            interrupts: interrupts?,
            terminations: terminations?,
            hang_ups: hang_ups?,
        })
    }

    /// It may have ended already.
    fn signal(&self, signal: Signal) {
        match self.child.id() {
            _ if self.has_group => _ = kill_process_group(self.id, signal),
            Some(_) => _ = kill_process(self.id, signal),
            None => {}
        }
    }

    /// Passes signals on until the command ends, and returns its status as a shell would.
    pub async fn wait(&mut self) -> Result<i32> {
        loop {
            let signal = tokio::select! {
                status = self.child.wait() => {
                    self.sentinel.start_kill()?;
                    let status = status?;
                    return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
                }
                // Within the terminal's group, it has had the Ctrl-C too.
                _ = self.interrupts.recv(), if self.has_group => Signal::INT,
                _ = self.terminations.recv() => Signal::TERM,
                _ = self.hang_ups.recv() => Signal::HUP,
            };
            self.signal(signal);
        }
    }

    /// Asks the command to end, and kills what is left of it at the deadline.
    pub async fn stop(mut self, deadline: Instant) -> Result<()> {
        self.signal(Signal::TERM);
        let _ = timeout_at(deadline, self.child.wait()).await;
        self.signal(Signal::KILL);
        self.sentinel.start_kill()?;
        Ok(self.child.wait().await.map(drop)?)
    }
}
