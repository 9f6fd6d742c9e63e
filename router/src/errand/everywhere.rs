//! Commands for every shard.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use levee_common::command::{Command, Flags, Group, PersistenceCommand, ScriptingCommand};
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::{Errand, Outcome};
use crate::error::Failure;
use crate::link::Terms;
use crate::merge::Merge;
use crate::outage::Loss;
use crate::plan;
use crate::routes::Shard;
use crate::serve::Request;

type Replies = Result<Vec<Vec<u8>>, Failure>;

impl Errand {
    pub async fn everywhere(&self, request: Request<'_>, merge: Merge) -> Outcome {
        use ScriptingCommand::{ScriptExists, ScriptFlush, ScriptLoad, ScriptShow};
        let (spec, call) = (request.spec, Call::of(request, Slot::default()));
        let replies = match spec.command {
            _ if plan::spans_keyspace(spec) => self.cover_ring(call).await?,
            _ if spec.is(Flags::BLOCKING) => self.await_copies(call).await?,
            // A shared link would wait behind the script.
            _ if spec.is(Flags::ALLOW_BUSY) => self.survey(call.via(Via::Once)).await?,
            _ if spec.group == Group::PubSub => self.survey(call).await?,
            // A shard that misses a script gets it when it needs it.
            Command::Scripting(ScriptExists | ScriptLoad | ScriptShow) => self.survey(call).await?,
            Command::Scripting(ScriptFlush) => {
                let replies = self.ask_every_shard(call).await?;
                self.ask_all(|worker| worker.dispatcher.known_scripts.clear()).await?;
                replies
            }
            Command::Persistence(PersistenceCommand::Save) => self.ask_every_shard(call.patiently()).await?,
            _ => self.ask_every_shard(call).await?,
        };
        Ok(merged(merge, &replies, spec.is(Flags::WRITE)))
    }

    fn shards(&self) -> Result<Vec<Shard>, Failure> {
        self.with(|shared, _| shared.routes.shards.clone())
    }

    /// Waits until every shard can be asked, so that a write is seldom applied to only some.
    async fn open_shards(&self, call: Call<'_>) -> Result<Vec<Shard>, Failure> {
        for shard in self.shards()? {
            self.route(call.at(shard.slot).terms).await?;
        }
        self.shards()
    }

    pub async fn ask_every_shard(&self, call: Call<'_>) -> Replies {
        let shards = self.open_shards(call).await?;
        let outcomes = join_all(shards.iter().map(|shard| self.call(call.at(shard.slot)))).await;
        Ok(outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|failure| failure.encode())).collect())
    }

    /// Asks the masters that are well. If none is, it waits for one.
    pub async fn survey(&self, call: Call<'_>) -> Replies {
        let (replies, home) =
            (self.ask_well_masters(call).await?, self.with(|shared, _| shared.routes.home)?);
        if replies.is_empty() { Ok(vec![self.call(call.at(home)).await?]) } else { Ok(replies) }
    }

    pub async fn ask_well_masters(&self, call: Call<'_>) -> Replies {
        let masters = self.with(|shared, _| {
            shared
                .routes
                .shards
                .iter()
                .map(|shard| shard.master)
                .filter(|&it| shared.routes.is_well(it))
                .collect()
        })?;
        self.canvass(masters, call).await
    }

    /// Gets replies that cover each slot exactly once, also while slots move.
    async fn cover_ring(&self, call: Call<'_>) -> Replies {
        // By the digest of the slots that each covers.
        let mut replies = BTreeMap::new();
        let covered = self.persist(async || {
            let shards = self.open_shards(call).await?;
            let missing = Vec::from_iter(shards.iter().filter(|shard| !replies.contains_key(&shard.digest)));
            let responses = missing.iter().map(|shard| {
                let check = coverage_check(shard.digest);
                let terms = Terms { slot: shard.slot, preamble: 1, ..call.terms };
                self.send(shard.master, Call { request: &[&check, call.request].concat(), terms, ..call })
            });
            let mut refusal = None;
            for (shard, response) in missing.iter().zip(join_all(responses).await) {
                match response {
                    Err(loss @ Loss::Harmless(_)) => refusal = Some(loss),
                    other => {
                        _ = replies
                            .insert(shard.digest, other.unwrap_or_else(|it| Failure::from(it).encode()))
                    }
                }
            }
            refusal.map_or(Ok(shards), Err)
        });
        match covered.await {
            Ok(shards) => Ok(shards.iter().filter_map(|shard| replies.remove(&shard.digest)).collect()),
            Err(loss) => Ok(replies.into_values().chain([Failure::from(loss).encode()]).collect()),
        }
    }

    /// `WAIT` and `WAITAOF`, on every shard that the client may have written to.
    async fn await_copies(&self, call: Call<'_>) -> Replies {
        match self.with(|_, client| (client.session.dialect.database, client.session.has_wandered))? {
            (database @ 1.., false) => {
                Ok(vec![self.call(call.patiently().at(Slot::of_database(database.into()))).await?])
            }
            _ => self.ask_every_shard(call.patiently()).await,
        }
    }
}

/// Has the node refuse the next request, unless it has the slots with this digest.
pub fn coverage_check(digest: u64) -> Vec<u8> {
    encode(&["RELAY", "COVERS", &digest.cast_signed().to_string()])
}

pub fn merged(merge: Merge, replies: &[Vec<u8>], writes: bool) -> Vec<u8> {
    let (mut parts, mut reply) = (Vec::from_iter(replies.iter().map(Vec::as_slice)), Vec::new());
    merge.apply(&mut parts, [].into_iter(), writes, &mut reply);
    reply
}
