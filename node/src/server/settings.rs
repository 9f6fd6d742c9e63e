//! What `CONFIG` has other threads do, as it waits for a disk or for Raft.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use levee_common::command::ServerError;
use levee_common::settings::Settings;
use levee_engine::config::Config;
use levee_engine::config::shared::Errand;
use levee_engine::persistence::Asker;
use levee_engine::{Engine, Host};
use mio::Waker;
use tokio::sync::mpsc::UnboundedSender;

use crate::config_file;
use crate::coupling::SettingsProposal;

/// Clients that hang up leave theirs behind, so the number of clients is no limit.
const MAX_PENDING: usize = 32;

type Answer = (Asker, Result<(), ServerError>);

pub struct SettingsDesk {
    /// A member's.
    proposals: Option<UnboundedSender<SettingsProposal>>,
    last_rewrite: Option<JoinHandle<()>>,
    answers: (Sender<Answer>, Receiver<Answer>),
    pending: usize,
    waker: Arc<Waker>,
}

impl SettingsDesk {
    pub fn new(proposals: Option<UnboundedSender<SettingsProposal>>, waker: Arc<Waker>) -> Self {
        Self { proposals, last_rewrite: None, answers: channel(), pending: 0, waker }
    }

    #[inline]
    pub fn tend(&mut self, engine: &mut Engine) {
        while let Some((asker, errand)) = engine.next_settings_errand() {
            match self.start(asker, errand) {
                Ok(()) => self.pending += 1,
                Err(error) => engine.answer(asker, Err(error)),
            }
        }
        while self.pending > 0
            && let Ok((asker, outcome)) = self.answers.1.try_recv()
        {
            self.pending -= 1;
            engine.answer(asker, outcome);
        }
    }

    #[cold]
    fn start(&mut self, asker: Asker, errand: Errand) -> Result<(), ServerError> {
        let (answers, waker) = (self.answers.0.clone(), self.waker.clone());
        let answer = move |outcome| {
            answers.send((asker, outcome)).ok();
            waker.wake().ok();
        };
        match errand {
            _ if self.pending == MAX_PENDING => Err(ServerError::TooManySettingChanges),
            Errand::Share(changes) => (self.proposals.as_ref())
                .and_then(|control| control.send((changes, Box::new(answer))).ok())
                .ok_or_else(|| ServerError::SettingsInDoubt("this member is stopping".into())),
            Errand::Rewrite(config) => {
                // In turn, so that the newest settings are written last.
                let earlier = self.last_rewrite.take();
                let rewriting = thread::Builder::new().name("rewrite".into()).spawn(move || {
                    earlier.map(JoinHandle::join);
                    answer(rewrite(&config));
                });
                self.last_rewrite =
                    Some(rewriting.map_err(|error| ServerError::NotRewritten(error.to_string().into()))?);
                Ok(())
            }
        }
    }
}

fn rewrite(config: &Config) -> Result<(), ServerError> {
    config_file::rewrite(config).map_err(|error| {
        tracing::warn!("CONFIG REWRITE failed: {error}");
        ServerError::NotRewritten(error.to_string().into())
    })
}

pub fn adopt(settings: &Settings, engine: &mut Engine, host: &mut dyn Host) {
    for error in engine.adopt_settings(settings, host) {
        tracing::warn!(
            "ignoring one of the cluster's settings, as {error}; give all members the same version"
        );
    }
}
