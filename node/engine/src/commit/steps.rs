//! The `TXN` commands. Each step's reply waits until the whole log has settled, as it speaks for the shard.

use std::sync::Arc;

use levee_common::acl::{Login, User};
use levee_common::command::{
    self, Args, ClusterError, Command, CommandError, Group, Spec, TransactionError, TxnCommand,
};
use levee_common::commit::{Answer, SlotList, Stamp};
use levee_common::resp::Reply;
use levee_common::slot::Slot;

use super::part::{Part, for_each_request};
use super::{Ledger, PartId, Record};
use crate::context::{Call, Context};
use crate::holds::Reach;
use crate::lua::Retention;
use crate::{ClientId, Engine};

const MAX_INTENT_BYTES: usize = 1 << 30;
const MAX_DECISIONS: usize = 1 << 16;
/// Without a limit, one wild stamp would put the fence beyond every later one.
const MAX_STAMP_LEAD_MS: i64 = 24 * 3600 * 1000;

type Outcome = Result<(), CommandError>;

pub fn run(command: TxnCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    match command {
        TxnCommand::Txn => Err(CommandError::Arity("txn")),
        TxnCommand::Help => crate::commands::help(Command::Txn(TxnCommand::Txn), reply),
        TxnCommand::Record if cx.engine.gate.is_replaying() => {
            Record::parse(args).map(|it| cx.engine.enter(it))
        }
        TxnCommand::Record => Err(TransactionError::RecordOutsideLog.into()),
        _ if cx.engine.cluster.is_none() => Err(ClusterError::Disabled.into()),
        TxnCommand::Prepare => prepare(cx, Part::parse(args)?, reply),
        TxnCommand::Decide => decide(cx, Part::parse(args)?, reply),
        TxnCommand::Commit => commit(cx, args, reply),
        TxnCommand::Abort => abort(cx.engine, args, reply),
        TxnCommand::Query => query(cx.engine, args, reply),
        TxnCommand::Forget => forget(cx.engine, args, reply),
        TxnCommand::List => list(cx.engine, reply),
    }
}

/// The slot that a step is addressed to.
pub fn slot_of(call: Call<'_>) -> Option<Slot> {
    let is_step = matches!(call.spec.command, Command::Txn(_)) && call.spec.is_subcommand();
    is_step.then(|| call.spec.args(call.request).parse::<PartId>().ok()).flatten().map(|(_, slot)| slot)
}

impl Ledger {
    /// Whether a step would run any command of some kind.
    fn step_runs(
        &self,
        step: TxnCommand,
        request: &[&[u8]],
        mut is_of_kind: impl FnMut(&'static Spec, &[&[u8]]) -> bool,
    ) -> bool {
        let (mut args, mut found) = (Args::new(request.get(2..).unwrap_or_default()), false);
        let commands = match step {
            TxnCommand::Decide => Part::parse(args).ok().map(|part| part.commands),
            TxnCommand::Commit => {
                args.parse().ok().and_then(|part: PartId| Some(&*self.intents.get(&part)?.commands))
            }
            _ => None,
        };
        let parsed = for_each_request(commands.unwrap_or_default(), |request| {
            found |= is_of_kind(command::resolve(request)?, request);
            Ok(())
        });
        found && parsed.is_ok()
    }
}

impl Engine {
    /// The slots that a step waits for, and whether it then holds them. An intent's end waits for none.
    pub(crate) fn reach_of_step(
        &self,
        client: ClientId,
        command: TxnCommand,
        call: Call<'_>,
    ) -> (Reach, bool) {
        let reach = match command {
            TxnCommand::Prepare | TxnCommand::Decide => Part::parse(call.spec.args(call.request))
                .ok()
                .filter(|part| part.may_wait)
                .and_then(|part| Some(part.survey(self, client).ok()?.reach)),
            // The slot's decisions may have left. Until then, the handoff may be waiting for this very answer.
            TxnCommand::Query => slot_of(call).filter(|&slot| self.is_being_handed_off(slot)).map(Reach::One),
            _ => None,
        };
        (reach.unwrap_or_default(), command == TxnCommand::Prepare)
    }

    /// Whether a step runs a script, and so might have to serve other clients.
    pub(crate) fn step_runs_script(&self, command: TxnCommand, request: &[&[u8]]) -> bool {
        self.ledger.step_runs(command, request, |spec, _| spec.group == Group::Scripting)
    }

    pub(crate) fn step_disturbs_walk(&mut self, command: TxnCommand, request: &[&[u8]]) -> bool {
        self.ledger.step_runs(command, request, |spec, request| {
            let call = Call { spec, request, placement: spec.placement(request) };
            (self.gate.is_exporting && self.store.ready_export_for(0, call))
                | self.store.is_needed_by_walk(0, spec, request)
        })
    }

    fn admit_step(&self, (id, slot): PartId) -> Outcome {
        let horizon = Stamp((self.store.now().0 + MAX_STAMP_LEAD_MS) as u64 * 1000);
        match &self.cluster {
            Some(cluster) if !cluster.serves(slot) => Err(cluster.redirect(slot)),
            _ if id.stamp > horizon => Err(TransactionError::StampAhead.into()),
            _ => Ok(()),
        }
    }

    fn answer_committed(&self, part: PartId, is_quiet: bool, reply: &mut Reply) {
        Answer::Committed(self.ledger.replies.get(part).filter(|_| !is_quiet)).write(reply);
    }
}

fn prepare(cx: &mut Context<'_>, part: Part<'_>, reply: &mut Reply) -> Outcome {
    let (engine, client) = (&mut *cx.engine, cx.client);
    let [decider] = part.others[..] else { return Err(TransactionError::Malformed("slot").into()) };
    engine.admit_step(part.id)?;
    let survey = part.survey(engine, client)?;
    if let Some(objection) = part.objection(&survey, engine, client)? {
        objection.write(reply);
        return Ok(());
    }
    if engine.ledger.intent_bytes + part.commands.len() > MAX_INTENT_BYTES {
        return Err(CommandError::TryAgain);
    }
    let scripts = Vec::from_iter(survey.digests.iter().filter_map(|digest| engine.lua.scripts.get(digest)));
    let user = engine.clients[client].login.user();
    let rights = if user.is_unrestricted() { Vec::new() } else { user.encode_rights() };
    engine.enter(Record::Intent {
        part: part.id,
        decider,
        prepared_at: engine.store.now(),
        protocol: reply.protocol,
        reach: survey.reach,
        rights: &rights,
        commands: part.commands,
        scripts: scripts.iter().map(|script| script.source()).collect(),
    });
    engine.clients[client].transaction.prepared = Some(part.id);
    Answer::Prepared.write(reply);
    Ok(())
}

fn decide(cx: &mut Context<'_>, part: Part<'_>, reply: &mut Reply) -> Outcome {
    cx.engine.admit_step(part.id)?;
    let (ledger, is_alone) = (&cx.engine.ledger, part.others.is_empty());
    if ledger.decisions.contains_key(&part.id) {
        cx.engine.answer_committed(part.id, false, reply);
        return Ok(());
    }
    if ledger.decisions.len() >= MAX_DECISIONS && !is_alone {
        return Err(CommandError::TryAgain);
    }
    let survey = part.survey(cx.engine, cx.client)?;
    let objection = match part.id.0.stamp <= ledger.fence && !is_alone {
        true => Some(Answer::Aborted(ledger.fence)),
        false => part.objection(&survey, cx.engine, cx.client)?,
    };
    if let Some(objection) = objection {
        objection.write(reply);
        return Ok(());
    }
    let start = reply.bytes.len();
    cx.run_part(part.commands, survey.reach, reply);
    if !is_alone {
        cx.engine.enter(Record::Decision {
            part: part.id,
            others: part.others,
            replies: &reply.bytes[start..],
        });
    }
    Ok(())
}

/// Reads `id slot [OPTION]`.
fn part_and_option(mut args: Args<'_>, option: &str) -> Result<(PartId, bool), CommandError> {
    let parsed = (args.parse()?, args.accept(option));
    args.finish().map(|()| parsed)
}

/// Without an intent, the part has run before: only a committed transaction is sent this step.
fn commit(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (part, is_quiet) = part_and_option(args, "QUIET")?;
    let Some((intent, reach)) = cx.engine.take_intent(part) else {
        cx.engine.admit_step(part)?;
        cx.engine.answer_committed(part, is_quiet, reply);
        return Ok(());
    };
    for source in &intent.scripts {
        if let Err(error) = cx.engine.script(cx.host, source, Retention::WhileRecent) {
            tracing::error!("a script of a prepared transaction no longer compiles: {error}");
        }
    }
    let (now, mut replies) = (cx.engine.store.now(), Reply::new(intent.protocol));
    cx.engine.store.set_time(intent.prepared_at);
    let own_login = cx.client().login.clone();
    cx.client().log_in(match &*intent.rights {
        [] => Login::cluster(),
        rights => Login::cluster_acting_for(Arc::new(
            User::decode_rights(rights).unwrap_or_else(|| User::nobody(b"")),
        )),
    });
    cx.run_part(&intent.commands, reach, &mut replies);
    cx.client().log_in(own_login);
    cx.engine.store.set_time(now);
    cx.engine.enter(Record::Ended { part, replies: &replies.bytes });
    Answer::Committed((!is_quiet).then_some(&replies.bytes)).write(reply);
    Ok(())
}

fn abort(engine: &mut Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let part = args.parse()?;
    match engine.ledger.intents.contains_key(&part) {
        true => engine.enter(Record::Ended { part, replies: &[] }),
        false => engine.admit_step(part)?,
    }
    reply.ok();
    Ok(())
}

fn query(engine: &mut Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (part @ (id, _), is_quiet) = part_and_option(args, "QUIET")?;
    engine.admit_step(part)?;
    if engine.ledger.decisions.contains_key(&part) {
        engine.answer_committed(part, is_quiet, reply);
    } else if id.stamp <= engine.ledger.forgotten {
        Answer::Forgotten.write(reply);
    } else {
        if id.stamp > engine.ledger.fence {
            engine.enter(Record::Marks { fence: id.stamp, forgotten: Stamp::default() });
        }
        Answer::Aborted(engine.ledger.fence).write(reply);
    }
    Ok(())
}

/// Any node may drop its copy of a decision, so the slot need not be served.
fn forget(engine: &mut Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let (part @ (id, _), is_unheard) = part_and_option(args, "UNHEARD")?;
    if engine.ledger.decisions.contains_key(&part) {
        if is_unheard {
            engine.enter(Record::Marks { fence: id.stamp, forgotten: id.stamp });
        }
        engine.enter(Record::Forgotten(part));
    }
    reply.ok();
    Ok(())
}

fn list(engine: &Engine, reply: &mut Reply) -> Outcome {
    let (intents, decisions) = (&engine.ledger.intents, &engine.ledger.decisions);
    reply.array(intents.len() + decisions.len());
    for ((id, slot), intent) in intents {
        let age = engine.store.now().0 - intent.prepared_at.0;
        reply.bulk(format!("intent id={id} slot={slot} decider={} age-ms={age}", intent.decider));
    }
    for ((id, slot), decision) in decisions {
        reply.bulk(format!("decision id={id} slot={slot} others={}", SlotList(decision.others.clone())));
    }
    Ok(())
}
