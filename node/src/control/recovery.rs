//! Carries out the recoveries of transactions across shards, as a client of the masters concerned.
//!
//! That includes this node, so a recovered step takes the same path as a coordinator's.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use levee_common::commit::{Addressee, Recovery};
use levee_common::net::LinkError;
use levee_common::peer::Seed;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::member::LocalMember;

const MAX_CONNECTIONS: usize = 32;
/// By then a silent master is being replaced.
const STEP_LIMIT: Duration = Duration::from_millis(500);

pub(super) async fn run(local: Arc<LocalMember>, mut recoveries: mpsc::UnboundedReceiver<Recovery>) {
    let (mut tasks, mut subjects, room) =
        (JoinSet::new(), BTreeSet::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        tokio::select! {
            Some(Ok(subject)) = tasks.join_next() => {
                subjects.remove(&subject);
            }
            recovery = recoveries.recv() => {
                let Some(recovery) = recovery else { return };
                let (subject, local, room) = (recovery.subject(), local.clone(), room.clone());
                if subjects.insert(subject) {
                    tasks.spawn(async move {
                        let _connection = room.acquire().await;
                        if let Err(error) = carry_out(recovery, &local).await {
                            tracing::debug!("transaction {} stays open for now: {error}", subject.0);
                        }
                        subject
                    });
                }
            }
        }
    }
}

async fn carry_out(recovery: Recovery, local: &LocalMember) -> Result<(), LinkError> {
    let mut next = Some(recovery);
    while let Some(recovery) = next {
        let (addressee, request) = recovery.request();
        let topology = local.confirmed.borrow().clone().ok_or(LinkError::Closed)?;
        let member = match addressee {
            Addressee::MasterOf(slot) => topology.master_of(slot).1,
            Addressee::Home => topology.members.get(&local.identity.id).ok_or(LinkError::Closed)?,
        };
        let step = async {
            let mut client = local.settings.trust.dialer().open(&Seed::from(member).to_string()).await?;
            client.send(&request).await?;
            client.reply().await.map(Vec::from)
        };
        next = recovery.on_reply(&timeout(STEP_LIMIT, step).await.map_err(|_| LinkError::Silent)??);
    }
    Ok(())
}
