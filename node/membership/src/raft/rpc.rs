//! The messages between Raft adapters, and how a member answers them.
//!
//! They travel inside the peer protocol, so a change here needs a new version of that.

use std::io;

use openraft::ReadPolicy;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest, VoteRequest,
};
use serde::{Deserialize, Serialize};

use super::state_machine::State;
use super::{LogId, Raft, Types, Vote};
use crate::metadata::{Command, Refusal};

#[derive(Serialize, Deserialize)]
pub(super) enum Rpc {
    Append(AppendEntriesRequest<Types>),
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Snapshot(Vote, State),
    TransferLeader(TransferLeaderRequest<Types>),
    /// For the leader, which answers with [`Applied`].
    Propose(Command),
    /// For the leader, which answers with an index that covers every commit so far.
    ReadIndex,
}

/// The answer to [`Rpc::Propose`].
#[derive(Serialize, Deserialize)]
pub(super) struct Applied {
    pub index: u64,
    pub outcome: Result<(), Refusal>,
}

/// The answer to [`Rpc::Append`]: openraft's own type cannot be serialised.
#[derive(Serialize, Deserialize)]
pub(super) enum Appended {
    Matched(Option<LogId>),
    Conflict { log_id: LogId, hint: Option<Vec<LogId>> },
    HigherVote(Vote),
}

impl From<AppendResult<Types>> for Appended {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(matched) => Self::Matched(matched),
            Err(AppendError::Conflict { log_id, hint }) => {
                Self::Conflict { log_id, hint: hint.map(|hint| hint.log_ids) }
            }
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }
}

impl From<Appended> for AppendResult<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::Matched(matched) => Ok(matched),
            Appended::Conflict { log_id, hint } => {
                Err(AppendError::Conflict { log_id, hint: hint.map(ConflictHint::new) })
            }
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        }
    }
}

impl Rpc {
    /// Performs the call on this member, and encodes its answer.
    pub async fn answer(self, raft: &Raft) -> io::Result<Vec<u8>> {
        match self {
            Self::Append(request) => encode(raft.append_entries(request).await.map(Appended::from)),
            Self::PreVote(request) => encode(raft.pre_vote(request).await),
            Self::Vote(request) => encode(raft.vote(request).await),
            Self::Snapshot(vote, state) => encode(raft.install_full_snapshot(vote, state.into()).await),
            Self::TransferLeader(request) => encode(raft.handle_transfer_leader(request).await),
            Self::Propose(command) => {
                let written = raft.client_write(command).await;
                encode(written.map(|written| Applied { index: written.log_id.index, outcome: written.data }))
            }
            Self::ReadIndex => {
                encode(raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map(|read| read.index()))
            }
        }
    }
}

/// Decodes a request and encodes it again, which lets a fuzzer reach openraft's types from outside this crate.
pub fn reencode_request(request: &[u8]) -> Option<Vec<u8>> {
    postcard::to_stdvec(&postcard::from_bytes::<Rpc>(request).ok()?).ok()
}

fn encode(answer: Result<impl Serialize, impl ToString>) -> io::Result<Vec<u8>> {
    let answer = answer.map_err(|error| io::Error::other(error.to_string()))?;
    postcard::to_stdvec(&answer).map_err(io::Error::other)
}
