//! `WATCH`, and transactions that need more than one slot. [`levee_common::commit`] has the protocol.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use levee_common::clients::limits::{Quota, cost_of_name};
use levee_common::clock::wall_clock;
use levee_common::command::{self, Command, CommandError, ScriptingCommand, TransactionError};
use levee_common::commit::{self, Coordinator, Part, Stamp, TxnId};
use levee_common::resp::{Frame, MAX_REPLY_LEN, RequestParser};
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::division::{self, Division};
use super::everywhere::coverage_check;
use super::{Errand, OK, Outcome};
use crate::error::{Failure, text_of};
use crate::link::Terms;
use crate::outage::Loss;
use crate::plan::{self, Plan};
use crate::serve::Request;
use crate::session::Mode;
use crate::split::Splitter;
use crate::tasks::Response;
use crate::transaction::Watches;

/// The reply to each command, unless a watched key or a condition has called the transaction off.
pub type Results = Result<Option<Vec<Vec<u8>>>, Failure>;

#[derive(Clone, Copy)]
pub enum Condition<'a> {
    WatchesHold,
    Absent(&'a [&'a [u8]]),
}

impl Errand {
    pub async fn watch(&self, keys: &[&[u8]], database: u8) -> Outcome {
        self.with(|_, client| {
            let held = &client.session.transaction.watches.keys;
            Quota::WatchedKeys.admit(held.len(), keys, |&&key| !held.contains(&(database, key.into())))
        })??;
        let (words, mut requests) = ([&[&b"WATCH"[..]], keys].concat(), Vec::new());
        match database {
            0 => _ = Splitter::default().split(&words, 1, |slot, words| requests.push((slot, encode(words)))),
            _ => requests.push((plan::slot_of(b"", database), encode(&words))),
        }
        let is_first = !self.with(|_, client| client.session.transaction.is_watching())?;
        let replies = self.persist(async || {
            if is_first {
                self.with(|shared, client| shared.unwatch(client))?;
            }
            let responses = requests.iter().map(async |(slot, request)| {
                let node = self.route((*slot).into()).await?;
                self.with(|_, client| {
                    let watches = &mut client.session.transaction.watches;
                    watches.are_lost |=
                        watches.slots.insert(*slot, node).is_some_and(|earlier| earlier != node);
                })?;
                self.send(node, Call { database, ..Call::new(request, *slot).via(Via::Own) }).await
            });
            join_all(responses).await.into_iter().collect::<Result<Vec<_>, _>>()
        });
        replies.await?.into_iter().try_for_each(|reply| Failure::check(reply).map(drop))?;
        self.with(|_, client| {
            let watches = &mut client.session.transaction.watches;
            let added = keys.iter().filter(|&&key| watches.keys.insert((database, key.into())));
            watches.size += added.map(|key| cost_of_name(key)).sum::<usize>();
            OK.into()
        })
    }

    pub async fn exec(&self) -> Outcome {
        let queue = self.with(|_, client| {
            client.session.mode.remove(Mode::QUEUING);
            std::mem::take(&mut client.session.transaction.queue)
        })?;
        let results = match queue.is_spoilt {
            true => Err(TransactionError::EarlierError.into()),
            false => {
                self.run_permitted(&queue.requests, async |requests| match queue.has_spanning_msetnx {
                    true => self.transact_with_msetnx(requests).await,
                    false => self.transact(requests, Condition::WatchesHold).await,
                })
                .await
            }
        };
        self.with(|shared, client| {
            shared.unwatch(client);
            client.session.mode.remove(Mode::CACHING_NEXT);
        })?;
        let results = results?;
        self.write(|reply| match results {
            None => reply.null_array(),
            Some(replies) => {
                reply.array(replies.len());
                replies.into_iter().for_each(|mut next| reply.bytes.append(&mut next));
            }
        })
    }

    /// Runs encoded requests as one.
    pub async fn transact(&self, encoded: &[u8], condition: Condition<'_>) -> Results {
        let parsed = parse_all(encoded);
        let requests = resolve_all(&parsed);
        let plans = self.with(|shared, client| {
            division::plans(&requests, client.session.dialect.database, shared.routes.home)
        })??;
        self.provide_scripts(&requests, &plans).await?;
        let committed = self.persist(async || {
            let divided = self.with(|shared, client| {
                let (watches, absent) = match condition {
                    Condition::WatchesHold => (&client.session.transaction.watches, &[][..]),
                    Condition::Absent(keys) => (&Watches::default(), keys),
                };
                Division::new(&requests, &plans, absent, watches, &shared.routes)
            })?;
            let Some((division, parts)) = divided else { return Ok(None) };
            for part in &parts {
                self.route(step_call(b"", part.slot, true).terms).await?;
            }
            match self.coordinate(parts, &division.digests).await {
                commit::Outcome::Committed(arrays) => Ok(Some(division.replies(&arrays))),
                commit::Outcome::Conflict | commit::Outcome::Exists => Ok(None),
                commit::Outcome::Refused(error) => Err(Loss::Final(Failure::Relayed(text_of(&error)))),
                commit::Outcome::StartOver(error) => Err(Loss::Harmless(Failure::Relayed(text_of(&error)))),
                commit::Outcome::Unknown => Err(Loss::Final(Failure::Undecided)),
            }
        });
        let Some(replies) = committed.await? else { return Ok(None) };
        // Commands about the connection and the servers run last, so that a transaction that is called off has none.
        let (mut results, mut room) =
            (Vec::new(), self.with(|shared, _| shared.memory_limit.min(MAX_REPLY_LEN))?);
        for (request, reply) in requests.into_iter().zip(replies) {
            results.push(match reply {
                Some(reply) => reply,
                None => match Box::pin(self.perform(request)).await {
                    Ok(reply) if room == 0 && reply != OK => {
                        Failure::from(CommandError::ReplyDropped).encode()
                    }
                    outcome => {
                        let reply = outcome.unwrap_or_else(|failure| failure.encode());
                        room = room.saturating_sub(reply.len());
                        reply
                    }
                },
            });
        }
        Ok(Some(results))
    }

    /// A script that no shard has may be one that an `EVAL` of the same transaction brings, to another shard.
    async fn provide_scripts(&self, requests: &[Request<'_>], plans: &[Plan]) -> Result<(), Failure> {
        use ScriptingCommand::{Eval, EvalRo};
        let mut sources = BTreeSet::new();
        for (&request, plan) in requests.iter().zip(plans) {
            if matches!(request.spec.command, Command::Scripting(Eval | EvalRo)) {
                sources.insert(request.words[1]);
            } else if let &Plan::Forward { slot, .. } = plan
                && !self.provide_script(slot, request).await?
            {
                for source in &sources {
                    self.load_script(slot, source).await?;
                }
            }
        }
        Ok(())
    }

    async fn coordinate(&self, parts: Vec<Part>, digests: &[u64]) -> commit::Outcome {
        if parts.is_empty() {
            return commit::Outcome::Committed(Vec::new());
        }
        let stamp = Stamp(wall_clock().as_micros() as u64);
        let mut coordinator = Coordinator::new(parts, TxnId { stamp, nonce: fastrand::u64(..) });
        let (mut steps, mut outcome) = (FuturesUnordered::new(), None);
        loop {
            outcome = outcome.or(coordinator.take_outcome());
            let is_committed = matches!(outcome, Some(commit::Outcome::Committed(_)));
            while let Some(request) = coordinator.next_request() {
                if is_committed {
                    // The client need not wait for what merely tidies up.
                    drop(self.send_now(step_call(&request.bytes, request.slot, false)));
                } else {
                    let (is_undecided, digest) =
                        (coordinator.is_undecided(), digests.get(request.part).copied());
                    steps
                        .push(async move { (request.part, self.step(&request, is_undecided, digest).await) });
                }
            }
            match steps.next().await {
                Some((part, Ok(reply))) => coordinator.on_reply(part, &reply),
                Some((part, Err(Loss::Uncertain(..)))) => coordinator.on_lost(part),
                Some((part, Err(loss))) => coordinator.on_reply(part, &Failure::from(loss).encode()),
                None => return outcome.unwrap_or(commit::Outcome::Unknown),
            }
        }
    }

    /// Before the decision, waiting for a shard would keep the others' slots held.
    async fn step(&self, request: &commit::Request, is_undecided: bool, digest: Option<u64>) -> Response {
        let call = step_call(&request.bytes, request.slot, is_undecided);
        match digest {
            _ if !is_undecided => self.persist(async || self.attempt(call).await).await,
            None => self.send_now(call)?.await,
            Some(digest) => {
                let request = [&coverage_check(digest), call.request].concat();
                self.send_now(Call { request: &request, terms: Terms { preamble: 1, ..call.terms }, ..call })?
                    .await
            }
        }
    }

    fn send_now(&self, call: Call<'_>) -> Result<impl Future<Output = Response> + use<>, Failure> {
        let node =
            self.with(|shared, _| shared.routes.route(call.terms).map_err(|it| it.failure.clone()))??;
        Ok(self.send(node, call))
    }
}

fn step_call(request: &[u8], slot: Slot, is_wide: bool) -> Call<'_> {
    Call { request, terms: Terms { is_wide, writes: true, ..slot.into() }, database: 0, via: Via::Own }
}

/// The words and the bytes of each request.
pub fn parse_all(mut encoded: &[u8]) -> Vec<(Vec<&[u8]>, &[u8])> {
    let parse_next = || {
        let mut words = Vec::new();
        let Ok(Frame::Array { len }) = RequestParser::default().parse(encoded, &mut words) else {
            return None;
        };
        Some((words, encoded.split_off(..len)?))
    };
    std::iter::from_fn(parse_next).collect()
}

pub fn resolve_all<'a>(parsed: &'a [(Vec<&'a [u8]>, &'a [u8])]) -> Vec<Request<'a>> {
    let resolve = |words| command::resolve(words).expect("it was resolved when it was queued");
    parsed.iter().map(|(words, encoded)| Request { spec: resolve(words), words, encoded }).collect()
}
