//! The path of one command: admission, its handler, and the logging of its effect.

use levee_common::command::{CommandError, Placement, Spec};
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use crate::client::Client;
use crate::{ClientId, Engine, Host, commands};

/// A request whose command is known and whose arity is right.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub spec: &'static Spec,
    /// All its words, the command's name included.
    pub request: &'a [&'a [u8]],
    /// Always [`Placement::Keyless`] on a standalone node, which has no use for slots.
    pub placement: Placement,
}

/// Everything that a command can reach. Commands that only work on keys get just the store.
pub(crate) struct Context<'a> {
    pub engine: &'a mut Engine,
    pub host: &'a mut dyn Host,
    pub client: ClientId,
}

impl Engine {
    #[inline]
    pub(crate) fn call_of<'a>(&self, spec: &'static Spec, request: &'a [&'a [u8]]) -> Call<'a> {
        let placement = if self.cluster.is_some() { spec.placement(request) } else { Placement::Keyless };
        Call { spec, request, placement }
    }
}

impl Context<'_> {
    #[inline]
    pub fn client(&mut self) -> &mut Client {
        &mut self.engine.clients[self.client]
    }

    /// Answers a request that came from the client itself.
    #[inline]
    pub fn serve(&mut self, call: Call<'_>, reply: &mut Reply) {
        let database = self.client().database;
        let admitted = match &self.engine.cluster {
            Some(cluster) => cluster.admit(call.placement, database),
            None => Ok(Slot::default()),
        };
        match admitted {
            Ok(slot) => self.execute(call, slot, reply),
            Err(error) => self.reject(Some(call.spec), &error, reply),
        }
    }

    /// Runs an admitted command. One that fails leaves only its error in `reply`.
    #[inline]
    pub fn execute(&mut self, call: Call<'_>, slot: Slot, reply: &mut Reply) {
        let database = self.client().database;
        self.engine.store.begin_command(database, slot);
        let start = reply.bytes.len();
        let outcome = commands::dispatch(self, call, reply);
        self.engine.store.end_command(call.request);
        let stats = &mut self.engine.stats.commands[call.spec.command.index()];
        stats.calls += 1;
        if let Err(error) = outcome {
            stats.failed += 1;
            reply.bytes.truncate(start);
            self.send_error(&error, reply);
        }
    }

    /// Refuses a request without running it.
    #[cold]
    pub fn reject(&mut self, spec: Option<&Spec>, error: &CommandError, reply: &mut Reply) {
        if let Some(spec) = spec {
            self.engine.stats.commands[spec.command.index()].rejected += 1;
        }
        self.send_error(error, reply);
    }

    #[cold]
    fn send_error(&mut self, error: &CommandError, reply: &mut Reply) {
        self.engine.stats.error_replies += 1;
        reply.error(error);
    }
}
