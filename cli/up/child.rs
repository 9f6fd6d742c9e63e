//! The child processes: starting them, relaying their logs, and stopping them.

use std::io::{self, Write};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use futures_util::future::select_all;
use levee_common::acl::PasswordHash;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::warn;

use super::plan::Service;
use crate::node::PASSWORD_VARIABLE;
use crate::{lifeline, logging};

#[derive(Default)]
pub struct Children(Vec<Child>);

struct Child {
    service: Service,
    process: tokio::process::Child,
    /// Dropping it asks the child to stop.
    lifeline: Option<ChildStdin>,
    /// Ends with the last line of the log.
    relay: JoinHandle<String>,
}

pub struct Exit {
    pub service: Service,
    pub status: ExitStatus,
    pub last_words: String,
}

impl Children {
    /// Returns the process id. Each line of its log is relayed after its name, padded to `name_width`.
    pub fn start(
        &mut self,
        service: &Service,
        password: Option<PasswordHash>,
        name_width: usize,
    ) -> Result<u32> {
        let mut process = Command::new(&service.program)
            .args(service.arguments())
            .env(lifeline::VARIABLE, "1")
            .envs(password.map(|hash| (PASSWORD_VARIABLE, hash.to_setting())))
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            // The terminal's Ctrl-C then reaches this process alone, and no child's exit looks like a crash.
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", service.name))?;
        let pid = process.id().expect("nothing has waited for it yet");
        let label = format!("{:name_width$}", service.name);
        let relay = tokio::spawn(relay(label, process.stderr.take().expect("it is piped")));
        self.0.push(Child { service: service.clone(), lifeline: process.stdin.take(), process, relay });
        Ok(pid)
    }

    /// Waits for a child to end; `None` when there is none left.
    pub async fn next_exit(&mut self) -> Option<Exit> {
        if self.0.is_empty() {
            return None;
        }
        let (status, index, _) =
            select_all(self.0.iter_mut().map(|child| Box::pin(child.process.wait()))).await;
        let status = status.expect("nothing else reaps these children");
        let last_words = (&mut self.0[index].relay).await.unwrap_or_default();
        Some(Exit { service: self.0.remove(index).service, status, last_words })
    }

    /// Asks every child to stop, and kills those that outlast their grace or `impatience`.
    pub async fn stop(mut self, impatience: impl Future<Output = ()>) {
        for child in &mut self.0 {
            child.lifeline = None;
        }
        tokio::select! {
            _ = timeout(lifeline::GRACE, async { while self.next_exit().await.is_some() {} }) => {}
            () = impatience => {}
        }
        for mut child in self.0 {
            warn!("killing {}, which has not stopped", child.service.name);
            if let Err(error) = child.process.kill().await {
                warn!("cannot kill {}: {error}", child.service.name);
            }
        }
    }
}

async fn relay(label: String, log: ChildStderr) -> String {
    let mut lines = BufReader::new(log).split(b'\n');
    let mut last = String::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let labelled;
        (labelled, last) = logging::relabel(&label, &String::from_utf8_lossy(&line));
        // With nobody reading this log, the child's must still be drained.
        let _ = io::stderr().write_all(labelled.as_bytes());
    }
    last
}
