//! One shard's part of a transaction: what it needs, whether it may run, and running it.

use std::mem;

use levee_common::acl::Login;
use levee_common::command::{
    self, AclError, Args, Command, CommandError, ConnectionCommand, Flags, Group, PubSubCommand,
    ScriptingCommand, Spec, StringCommand, TransactionCommand, TransactionError,
};
use levee_common::commit::{Answer, SlotList};
use levee_common::number::parse_integer;
use levee_common::resp::{Frame, Reply, RequestParser};
use levee_common::slot::Slot;

use super::PartId;
use crate::client::transaction::Watch;
use crate::context::Context;
use crate::holds::Reach;
use crate::{ClientId, Engine, cluster};

/// The arguments of `TXN PREPARE` and `TXN DECIDE`.
pub struct Part<'a> {
    pub id: PartId,
    /// The decider's slot, or for the decider those of all other parts.
    pub others: Vec<Slot>,
    pub commands: &'a [u8],
    pub is_watched: bool,
    pub may_wait: bool,
    absent: &'a [&'a [u8]],
}

/// What a part's commands and conditions come to.
pub struct Survey<'a> {
    pub reach: Reach,
    pub digests: Vec<&'a [u8]>,
    grows: bool,
    is_scattered: bool,
}

impl<'a> Part<'a> {
    pub fn parse(mut args: Args<'a>) -> Result<Self, CommandError> {
        let (id, SlotList(others), commands) = args.parse()?;
        let (is_watched, may_wait) = (args.accept("WATCHED"), !args.accept("NOWAIT"));
        let absent = if args.accept("ABSENT") { args.rest() } else { args.finish().map(|()| &[])? };
        Ok(Self { id, others, commands, is_watched, may_wait, absent })
    }

    pub fn survey(&self, engine: &Engine, client: ClientId) -> Result<Survey<'a>, CommandError> {
        let watches = engine.clients[client].transaction.watches.iter().filter(|_| self.is_watched);
        let mut slots = Vec::from_iter(self.absent.iter().map(|key| Slot::of_key(key)).chain([self.id.1]));
        let (mut database, mut is_everything, mut grows, mut digests) = (0, false, false, Vec::new());
        for_each_request(self.commands, |request| {
            let spec = command::resolve(request)?;
            let call = engine.call_of(spec, request);
            check_rights(&engine.clients[client].login, spec, request)?;
            match spec.command {
                _ if !suits_part(spec) => return Err(TransactionError::NotAllowedInside.into()),
                Command::Connection(ConnectionCommand::Select) => {
                    let index = parse_integer(request[1]).and_then(|index| usize::try_from(index).ok());
                    database =
                        index.filter(|&index| index < engine.store.databases().len()).unwrap_or(database);
                }
                Command::Scripting(ScriptingCommand::EvalSha | ScriptingCommand::EvalShaRo) => {
                    digests.push(request[1])
                }
                _ => {}
            }
            slots.extend(cluster::slot_of(call.placement, database)?);
            match Reach::of_call(spec, call.placement, database).slots() {
                Some(own) => slots.extend(own),
                None => is_everything = true,
            }
            let runs_writing_script = spec.group == Group::Scripting
                && spec.is(Flags::MAY_REPLICATE)
                && !engine.runs_reading_script(call);
            grows |= spec.is(Flags::DENYOOM) || runs_writing_script;
            Ok(())
        })?;
        let is_scattered =
            !slots.iter().all(|&slot| engine.cluster.as_ref().is_some_and(|it| it.serves(slot)));
        slots.extend(watches.map(Watch::slot));
        digests.sort_unstable();
        digests.dedup();
        let reach = if is_everything { Reach::Everything } else { Reach::of(slots) };
        Ok(Survey { reach, digests, grows, is_scattered })
    }

    /// Everything that can keep the part from running. Once the transaction is decided, nothing may.
    pub fn objection(
        &self,
        survey: &Survey<'_>,
        engine: &mut Engine,
        client: ClientId,
    ) -> Result<Option<Answer<'static>>, CommandError> {
        let later = engine.ledger.intents.range((self.id.0, Slot::default())..).next();
        if survey.is_scattered || later.is_some_and(|(other, _)| other.0 == self.id.0) {
            return Ok(Some(Answer::Scattered));
        }
        if !self.may_wait && !engine.is_free(client, &survey.reach, true) {
            return Ok(Some(Answer::Busy));
        }
        if survey.grows {
            engine.check_memory()?;
        }
        let watches_nothing = engine.clients[client].transaction.watches.is_empty();
        if self.is_watched && (watches_nothing || !engine.watches_hold(client)) {
            return Ok(Some(Answer::Conflict));
        }
        let exists = |key: &&[u8]| engine.store.peek_in(0, Slot::of_key(key), key).is_some();
        Ok(self.absent.iter().any(exists).then_some(Answer::Exists))
    }
}

/// The router has checked the commands too, but this node may have heard of a change first.
fn check_rights(login: &Login, spec: &Spec, request: &[&[u8]]) -> Result<(), AclError> {
    let Err(denial) = login.check(spec, request) else { return Ok(()) };
    // An `MSETNX` across slots comes as `MSET`, with its condition apart.
    let [plain, conditional] = [StringCommand::MSet, StringCommand::MSetNx].map(Command::String);
    let is_excused = spec.command == plain && login.check(conditional.spec(), request).is_ok();
    if is_excused { Ok(()) } else { Err(denial.error(login.user(), spec)) }
}

/// An intent may be run from any connection, so its commands must not depend on theirs.
fn suits_part(spec: &Spec) -> bool {
    use ConnectionCommand::{Echo, Ping, Select};
    use PubSubCommand::*;
    match spec.command {
        Command::Connection(command) => matches!(command, Echo | Ping | Select),
        Command::PubSub(Subscribe | PSubscribe | SSubscribe | Unsubscribe | PUnsubscribe | SUnsubscribe) => {
            false
        }
        Command::Client(_) => false,
        Command::Transaction(command) => command == TransactionCommand::Unwatch,
        _ => !spec.is(Flags::NO_MULTI),
    }
}

impl Context<'_> {
    /// Runs commands that were surveyed, and appends their replies as an array.
    pub(super) fn run_part(&mut self, commands: &[u8], reach: Reach, reply: &mut Reply) {
        let (own_database, start, mut len) = (mem::take(&mut self.client().database), reply.defer(), 0);
        self.engine.holds.committing = Some(reach);
        let ran = for_each_request(commands, |request| {
            let call = self.engine.call_of(command::resolve(request)?, request);
            self.inner().serve_plainly(call, reply);
            len += 1;
            Ok(())
        });
        if let Err(error) = ran {
            tracing::error!(
                "a part of a transaction was cut short, as it comes from another version: {error}"
            );
        }
        self.engine.holds.committing = None;
        self.client().database = own_database;
        reply.finish_array(start, len);
    }
}

pub fn for_each_request<'a>(
    mut bytes: &'a [u8],
    mut visit: impl FnMut(&[&'a [u8]]) -> Result<(), CommandError>,
) -> Result<(), CommandError> {
    let mut request = Vec::new();
    while !bytes.is_empty() {
        request.clear();
        match RequestParser::default().parse(bytes, &mut request) {
            Ok(Frame::Array { len }) if !request.is_empty() => bytes = &bytes[len..],
            _ => return Err(TransactionError::Malformed("commands").into()),
        }
        visit(&request)?;
    }
    Ok(())
}
