//! Carries out the recoveries of transactions across shards, as a client of the masters concerned.
//!
//! That includes this node, so a recovered step takes the same path as a coordinator's.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use levee_common::commit::{Addressee, Recovery};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::member::LocalMember;

const MAX_CONNECTIONS: usize = 32;
/// By then a silent master is being replaced.
const STEP_LIMIT: Duration = Duration::from_millis(500);
/// Every answer is one short line.
const MAX_ANSWER: u64 = 1024;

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

async fn carry_out(recovery: Recovery, local: &LocalMember) -> io::Result<()> {
    let mut next = Some(recovery);
    while let Some(recovery) = next {
        let (addressee, request) = recovery.request();
        let topology = local.confirmed.borrow().clone().ok_or(io::ErrorKind::NotConnected)?;
        let member = match addressee {
            Addressee::MasterOf(slot) => topology.master_of(slot).1,
            Addressee::Home => topology.members.get(&local.identity.id).ok_or(io::ErrorKind::NotFound)?,
        };
        next = recovery.on_reply(&timeout(STEP_LIMIT, call((&member.host, member.port), &request)).await??);
    }
    Ok(())
}

async fn call(address: (&str, u16), request: &[u8]) -> io::Result<Vec<u8>> {
    let (mut socket, mut answer) = (TcpStream::connect(address).await?, Vec::new());
    socket.write_all(request).await?;
    BufReader::new(socket.take(MAX_ANSWER)).read_until(b'\n', &mut answer).await?;
    Ok(answer)
}
