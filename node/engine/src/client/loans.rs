//! Big strings that belong in a client's output, and are sent from where they are stored.

use std::{fmt, mem};

use levee_common::resp::Reply;

use crate::context::{Context, Nesting};
use crate::store::Loan;
use crate::{ClientId, Engine};

/// A shorter string is copied in less time than a loan takes.
pub(crate) const MIN_LENT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Loans {
    /// Each with the position in the output at which its bytes belong.
    list: Vec<(usize, Loan)>,
    pub bytes: usize,
    are_wanted: bool,
}

impl Loans {
    /// For when the output is cut to this length.
    pub fn truncate(&mut self, len: usize) {
        while let Some((_, string)) = self.list.pop_if(|(position, _)| *position >= len) {
            self.bytes -= string.len();
        }
    }
}

impl fmt::Debug for Loans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on loan", self.bytes)
    }
}

impl Context<'_> {
    /// Writes the whole reply of the running command.
    #[cold]
    pub(crate) fn reply_with_loan(&mut self, string: Loan, reply: &mut Reply) {
        // A script or a transaction may read or move what it is given, and a reply near its limit may be cut.
        let is_sent_as_is =
            self.nesting == Nesting::Outer && reply.bytes.len() + string.len() < reply.limit / 2;
        let client = self.client();
        if client.loans.are_wanted && is_sent_as_is {
            client.loans.bytes += string.len();
            client.loans.list.push((reply.bulk_frame(string.len()), string));
        } else {
            reply.bulk(&*string);
        }
    }
}

impl Engine {
    /// From now on, whoever takes this client's [`output`](Self::output) must take its loans with it.
    pub fn offer_loans(&mut self, client: ClientId) {
        self.clients[client].loans.are_wanted = true;
    }

    /// Each string, in order, with the position in the output at which its bytes belong.
    #[inline]
    pub fn take_loans(&mut self, client: ClientId) -> Vec<(usize, Loan)> {
        let loans = &mut self.clients[client].loans;
        loans.bytes = 0;
        mem::take(&mut loans.list)
    }
}
