//! Changes to the users. A standalone node makes them at once, and a member proposes them to Raft.

use levee_common::acl::Change;
use levee_common::command::{AclError, CommandError};
use levee_common::resp::Reply;

use crate::Engine;
use crate::client::{Mode, Serial};
use crate::context::{Context, Nesting};

/// Each holds a client, which may go and leave its place to another.
const MAX_UNSETTLED: usize = 256;

pub struct Proposal {
    pub proposer: Proposer,
    pub change: Change,
}

/// A client that waits for its change, if it is still there.
#[derive(Clone, Copy, Debug)]
pub struct Proposer {
    client: Serial,
    is_deletion: bool,
}

fn confirm(is_deletion: bool, deleted: usize, reply: &mut Reply) {
    if is_deletion { reply.count(deleted) } else { reply.ok() }
}

impl Context<'_> {
    pub fn change_users(&mut self, change: Change, reply: &mut Reply) -> Result<(), CommandError> {
        let (is_deletion, mut users) =
            (matches!(change, Change::Delete(_)), self.engine.access.users()?.clone());
        match self.nesting {
            _ if self.engine.cluster.is_none() => {
                confirm(is_deletion, users.apply(&change)?, reply);
                self.engine.replace_users(users, Some(self.client));
            }
            Nesting::Inner => return Err(AclError::NotAlone.into()),
            _ if self.engine.access.unsettled.len() == MAX_UNSETTLED => {
                return Err(AclError::TooManyChanges.into());
            }
            _ => {
                let client = self.client();
                client.mode.insert(Mode::AWAITING);
                let proposer = Proposer { client: client.serial, is_deletion };
                self.engine.access.proposals.push_back(Proposal { proposer, change });
                self.engine.access.unsettled.insert(proposer.client, Mode::empty());
            }
        }
        Ok(())
    }
}

impl Engine {
    /// Each must be [settled](Self::settle_proposal).
    #[inline]
    pub fn next_proposal(&mut self) -> Option<Proposal> {
        self.access.proposals.pop_front()
    }

    /// Answers a client with how many users its change has deleted. The node has [learnt](Self::learn_users) of it.
    pub fn settle_proposal(&mut self, proposer: Proposer, outcome: Result<usize, CommandError>) {
        let mode = self.access.unsettled.remove(&proposer.client).unwrap_or_default();
        let Some(id) = self.clients.find(proposer.client) else { return };
        let client = self.clients.attend(id);
        client.mode |= mode;
        let Some(reply) = client.end_errand() else { return };
        match outcome {
            Ok(deleted) => confirm(proposer.is_deletion, deleted, reply),
            Err(error) => reply.error(error),
        }
    }
}
