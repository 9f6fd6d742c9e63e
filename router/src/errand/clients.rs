//! Commands about this router's other clients, on whichever threads they are.

use std::time::Duration;

use levee_common::clients::{self, ClientFilter};
use levee_common::clock::wall_clock;
use levee_common::command::{Args, ClientCommand, CommandError};
use levee_common::slot::Slot;

use super::calls::{Call, Via, encode};
use super::{Errand, OK, Outcome};
use crate::encoded::integer_in;
use crate::error::Failure;
use crate::serve::Request;
use crate::session::Mode;
use crate::worker::Worker;

/// A longer pause is as good as endless, and would overflow the clock.
const LONGEST_PAUSE: Duration = Duration::from_secs(1 << 32);

impl Errand {
    pub async fn act_on_clients(
        &self,
        command: ClientCommand,
        Request { spec, words, .. }: Request<'_>,
    ) -> Outcome {
        match command {
            ClientCommand::List => self.list(ClientFilter::of_list(spec.args(words))?).await,
            ClientCommand::Kill => self.kill(spec.args(words)).await,
            ClientCommand::Unblock => self.unblock(words).await,
            ClientCommand::Pause => self.pause(words).await,
            _ => {
                self.ask_all(|worker| {
                    worker.dispatcher.pause.iter_mut().for_each(|it| it.1 = worker.dispatcher.now)
                })
                .await?;
                Ok(OK.into())
            }
        }
    }

    async fn list(&self, filter: ClientFilter) -> Outcome {
        let by_thread = self.ask_all(move |worker| {
            let records = worker.clients.iter().map(|client| client.record(worker.dispatcher.now));
            Vec::from_iter(records.filter(|record| filter.matches(record)).map(|it| (it.id, it.to_string())))
        });
        let mut lines = by_thread.await?.concat();
        lines.sort();
        self.write(|reply| reply.text(String::from_iter(lines.into_iter().map(|(_, line)| line))))
    }

    async fn kill(&self, args: Args<'_>) -> Outcome {
        let (caller, users) = self.with(|shared, client| (client.session.id, shared.access.users.clone()))?;
        let filter = ClientFilter::of_kill(args, caller, &users)?;
        let by_thread = self.ask_all(move |Worker { clients, dispatcher, .. }| {
            let records = clients.iter().map(|client| client.record(dispatcher.now));
            let doomed =
                Vec::from_iter(records.filter(|record| filter.matches(record)).map(|record| record.id));
            for &id in &doomed {
                match clients.find(id).map(|client| &mut client.conversation.session) {
                    Some(session) if id == caller => session.mode.insert(Mode::CLOSING),
                    Some(session) => session.is_killed = true,
                    None => {}
                }
            }
            doomed.len()
        });
        let (killed, mut reply) = (by_thread.await?.into_iter().sum(), self.reply()?);
        ClientFilter::answer_kill(args, killed, &mut reply)?;
        Ok(reply.bytes)
    }

    /// The node where the client waits ends the wait, so that it cannot also take an element.
    async fn unblock(&self, words: &[&[u8]]) -> Outcome {
        let (id, error) = clients::parse_unblock(words)?;
        let waits = self.ask_about(id, move |Worker { clients, dispatcher, .. }| {
            let session = clients.find(id).map(|client| &client.conversation.session);
            let links = session.into_iter().flat_map(|it| &it.links);
            Vec::from_iter(links.filter_map(|&(_, link)| {
                let link = dispatcher
                    .links
                    .get_mut(link)
                    .filter(|link| link.tickets().any(|it| it.terms.is_patient))?;
                Some((dispatcher.routes.address(link.node)?, link.remote_id?))
            }))
        });
        let mut has_ended = false;
        for (address, remote_id) in waits.await? {
            let how = if error.is_some() { "ERROR" } else { "TIMEOUT" };
            let request = encode(&["CLIENT", "UNBLOCK", &remote_id.to_string(), how]);
            // Each thread has its own ids for nodes.
            let node = self.with(|shared, _| {
                let mut masters = shared.routes.shards.iter().map(|shard| shard.master);
                masters.find(|&master| shared.routes.address(master) == Some(address))
            })?;
            let replies = self
                .canvass(Vec::from_iter(node), Call::new(&request, Slot::default()).via(Via::Once))
                .await?;
            has_ended |= replies.iter().any(|reply| integer_in(reply) == Some(1));
        }
        self.write(|reply| reply.flag(has_ended))
    }

    /// A pause that is already on can only become stricter and longer.
    async fn pause(&self, words: &[&[u8]]) -> Outcome {
        let (paused, millis) = clients::parse_pause(words)?;
        let now = wall_clock().as_millis() as i64;
        now.checked_add(millis).ok_or(Failure::from(CommandError::TimeoutRange))?;
        let length = Duration::from_millis(millis.unsigned_abs()).min(LONGEST_PAUSE);
        self.ask_all(move |Worker { dispatcher, .. }| {
            let end = dispatcher.now + length;
            let (old_paused, old_end) = dispatcher.pause.unwrap_or((paused, end));
            dispatcher.pause = Some((paused.max(old_paused), end.max(old_end)));
        })
        .await?;
        Ok(OK.into())
    }
}
