//! Changes to the users, which a node proposes for the router, and the nodes' ACL logs as one.

use std::cmp::Reverse;
use std::time::Duration;

use levee_common::acl::{Log, LogRequest, Setting};
use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::commit::{Results, parse_all, resolve_all};
use super::{Errand, OK, Outcome};
use crate::encoded::{integer_in, take_length, take_reply};
use crate::error::Failure;
use crate::link::Terms;
use crate::serve::Request;

/// How long a reply waits for the router to hear of its change, and how often it looks.
const HEARING: (Duration, Duration) = (Duration::from_secs(3), Duration::from_millis(1));

impl Errand {
    /// Replies once every thread of this router has the change.
    pub async fn change_users(&self, request: Request<'_>) -> Outcome {
        let changed = self.persist(async || {
            let slot = self.with(|shared, _| {
                let well = shared.routes.shards.iter().find(|shard| shared.routes.is_well(shard.master));
                well.map_or(shared.routes.home, |shard| shard.slot)
            })?;
            let call = Call { terms: Terms { writes: true, ..slot.into() }, ..Call::of(request, slot) };
            let node = self.route(call.terms).await?;
            Ok((node, self.send(node, call.patiently()).await?))
        });
        let (node, reply) = changed.await?;
        let reply = Failure::check(reply)?;
        let version =
            self.send(node, Call::new(&encode(&["RELAY", "USERS"]), Slot::default()).via(Via::Own)).await;
        let version =
            version.ok().and_then(|reply| integer_in(&reply)).ok_or(Failure::UsersUnheard)?.unsigned_abs();
        let deadline = self.with(|shared, _| shared.now)? + HEARING.0;
        while self.ask_all(move |worker| worker.dispatcher.access.heard < version).await?.contains(&true) {
            let alarm = self.with(|shared, _| {
                (shared.now < deadline).then(|| shared.tasks.alarm(shared.now + HEARING.1))
            })?;
            _ = alarm.ok_or(Failure::UsersUnheard)?.await;
        }
        Ok(reply)
    }

    pub async fn acl_log(&self, request: Request<'_>) -> Outcome {
        let (wanted, call) = (LogRequest::parse(request.words)?, Call::of(request, Slot::default()));
        let mut replies = self.survey(call).await?;
        let standbys = self.with(|shared, _| shared.routes.standbys().collect())?;
        replies.extend(self.canvass(standbys, call.via(Via::Once)).await?);
        let replies: Vec<_> = replies.into_iter().map(Failure::check).collect::<Result<_, _>>()?;
        let LogRequest::Latest(count) = wanted else { return Ok(OK.into()) };
        let mut entries = Vec::new();
        for mut reply in replies.iter().map(Vec::as_slice) {
            take_length(&mut reply).ok_or(Failure::Unmergeable)?;
            entries.extend(std::iter::from_fn(|| take_reply(&mut reply)));
        }
        entries.sort_by_cached_key(|entry| Reverse(updated_at(entry)));
        entries.truncate(count);
        self.write(|reply| {
            reply.array(entries.len());
            entries.iter().for_each(|entry| reply.bytes.extend_from_slice(entry));
        })
    }

    /// Runs those of a transaction's commands that its user still may, and gives each of the others its error.
    pub async fn run_permitted(&self, queued: &[u8], run: impl AsyncFnOnce(&[u8]) -> Results) -> Results {
        let user = self.with(|_, client| client.session.login.user().clone())?;
        if user.is_unrestricted() {
            return run(queued).await;
        }
        let (parsed, mut permitted, mut denied) = (parse_all(queued), Vec::new(), Vec::new());
        for (at, request) in resolve_all(&parsed).into_iter().enumerate() {
            match user.check(request.spec, request.words) {
                Ok(()) => permitted.extend_from_slice(request.encoded),
                Err(denial) => denied.push((at, denial, request)),
            }
        }
        let Some(replies) = run(&permitted).await? else { return Ok(None) };
        let (mut replies, mut all) = (replies.into_iter(), Vec::new());
        for (at, denial, request) in denied {
            self.with(|shared, client| shared.note_denial(client, denial, Setting::Transaction, request))?;
            all.extend(replies.by_ref().take(at - all.len()));
            all.push(Failure::from(denial.error_at_exec()).encode());
        }
        Ok(Some(all.into_iter().chain(replies).collect()))
    }
}

fn updated_at(entry: &[u8]) -> Option<i64> {
    let (fields, _) = Value::decode(entry).ok()??;
    fields.items()?.chunks(2).find_map(|field| match *field {
        [Value::Bulk(name), Value::Integer(time)] if name == Log::ORDER.as_bytes() => Some(time),
        _ => None,
    })
}
