//! `MSETNX` with keys in several slots.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use levee_common::command::{Command, Flags, ServerCommand};
use levee_common::slot::Slot;

use super::calls::{Call, encode};
use super::commit::{Condition, Results, parse_all, resolve_all};
use super::{Errand, OK, Outcome, division};
use crate::encoded::integer_in;
use crate::error::Failure;
use crate::outage::Loss;
use crate::plan::Plan;
use crate::serve::Request;

fn keys_of(request: Request<'_>) -> Vec<&[u8]> {
    request.spec.keys_of(request.words).collect()
}

fn as_mset(request: Request<'_>) -> Vec<u8> {
    encode(&[&[&b"MSET"[..]], &request.words[1..]].concat())
}

impl Errand {
    pub async fn set_all_if_absent(&self, request: Request<'_>) -> Outcome {
        let results = self.transact(&as_mset(request), Condition::Absent(&keys_of(request))).await?;
        self.write(|reply| reply.flag(results.is_some()))
    }

    /// No shard can judge the condition in the middle of a transaction. So it is judged before, under `WATCH`.
    pub async fn transact_with_msetnx(&self, encoded: &[u8]) -> Results {
        let parsed = parse_all(encoded);
        let requests = resolve_all(&parsed);
        let (plans, was_watching) = self.with(|shared, client| {
            let plans = division::plans(&requests, client.session.dialect.database, shared.routes.home);
            (plans, client.session.transaction.is_watching())
        })?;
        let conditional = Vec::from_iter(plans?.iter().map(|&plan| plan == Plan::Atomic));
        check_independent(&requests, &conditional)?;
        let results = self.persist(async || {
            let mut rewritten = Vec::new();
            for (&request, &is_conditional) in requests.iter().zip(&conditional) {
                match is_conditional {
                    false => rewritten.extend_from_slice(request.encoded),
                    true if self.watch_absence(&keys_of(request)).await? => {
                        rewritten.extend(as_mset(request))
                    }
                    true => rewritten.extend(encode(&["PING"])),
                }
            }
            match self.transact(&rewritten, Condition::WatchesHold).await? {
                None if !was_watching => {
                    self.with(|shared, client| shared.unwatch(client))?;
                    Err(Loss::Harmless(Failure::Refused(
                        "the keys of MSETNX were changing all the time".into(),
                    )))
                }
                results => Ok(results),
            }
        });
        let mut results = results.await?;
        for (reply, _) in
            results.iter_mut().flatten().zip(conditional).filter(|(_, is_conditional)| *is_conditional)
        {
            match &reply[..] {
                OK => *reply = b":1\r\n".into(),
                b"+PONG\r\n" => *reply = b":0\r\n".into(),
                _ => {}
            }
        }
        Ok(results)
    }

    async fn watch_absence(&self, keys: &[&[u8]]) -> Result<bool, Failure> {
        self.watch(keys, 0).await?;
        let counts = keys.iter().map(async |&key| {
            Failure::check(
                self.on_own_account().call(Call::new(&encode(&[b"EXISTS", key]), Slot::of_key(key))).await?,
            )
        });
        Ok(try_join_all(counts).await?.iter().all(|count| integer_in(count) == Some(0)))
    }
}

/// The condition can be judged beforehand only if no earlier command may change its keys.
fn check_independent(requests: &[Request<'_>], conditional: &[bool]) -> Result<(), Failure> {
    let (mut written, mut is_any_written) = (BTreeSet::new(), false);
    for (&request, &is_conditional) in requests.iter().zip(conditional) {
        let keys = keys_of(request);
        if is_conditional && (is_any_written || keys.iter().any(|key| written.contains(key))) {
            return Err(Failure::CrossSlot);
        }
        is_any_written |= match request.spec.command {
            Command::Scripting(_) => request.spec.is(Flags::MAY_REPLICATE) && !request.spec.keys.is_empty(),
            command => matches!(command, Command::Server(ServerCommand::FlushAll | ServerCommand::FlushDb)),
        };
        written.extend(keys.into_iter().filter(|_| request.spec.is(Flags::WRITE)));
    }
    Ok(())
}
