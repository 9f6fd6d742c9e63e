//! `SLOWLOG`, `LATENCY` and `MONITOR`, over all shards.

use levee_common::clock::wall_clock;
use levee_common::command::{self, CommandError, MonitoringCommand, MonitoringError};
use levee_common::monitoring::{Calls, Record, SlowLog, Spikes};
use levee_common::resp::Value;
use levee_common::slot::Slot;

use super::calls::{Call, encode};
use super::everywhere::merged;
use super::{Errand, OK, Outcome};
use crate::error::Failure;
use crate::link::LinkError;
use crate::merge::{Merge, Tally};
use crate::serve::{EXEC, Request};
use crate::session::Mode;
use crate::stats::is_counted_here;

impl Errand {
    pub async fn observe(&self, command: MonitoringCommand, request: Request<'_>) -> Outcome {
        let (args, mut reply) = (request.spec.args(request.words), self.reply()?);
        match command {
            MonitoringCommand::Monitor => return self.start_monitoring().await,
            MonitoringCommand::SlowLogGet => {
                let count = SlowLog::parse_count(request.words[1], args)?;
                self.collect::<SlowLog>(&["SLOW", &(count as i64).to_string()])
                    .await?
                    .answer(count, &mut reply);
            }
            MonitoringCommand::SlowLogLen => {
                let counts = self.survey(Call::of(request, Slot::default())).await?;
                return Ok(merged(Merge::Each(Tally::Sum), &counts, false));
            }
            MonitoringCommand::SlowLogReset => return self.reset_everywhere(request).await,
            MonitoringCommand::LatencyHistogram => {
                self.calls().await?.answer_histogram(args.rest(), &mut reply)
            }
            _ => {
                let now = wall_clock();
                self.collect::<Spikes>(&["SPIKES"]).await?.answer(command, args, now, &mut reply)?;
                if command == MonitoringCommand::LatencyReset {
                    Failure::check(self.reset_everywhere(request).await?)?;
                }
            }
        }
        Ok(reply.bytes)
    }

    /// The sum of one record from the masters that are well.
    async fn collect<R: Record>(&self, what: &[&str]) -> Result<R, Failure> {
        let (request, mut total) = (encode(&[&["RELAY", "REPORT"], what].concat()), R::default());
        for reply in self.ask_well_masters(Call::new(&request, Slot::default())).await? {
            let reply = Failure::check(reply)?;
            let Ok(Some((Value::Bulk(record), _))) = Value::decode(&reply) else {
                return Err(Failure::Unmergeable);
            };
            total.absorb(R::decode(record).ok_or(Failure::Unmergeable)?);
        }
        Ok(total)
    }

    /// Those that the masters ran, and those that this router answered or refused.
    pub async fn calls(&self) -> Result<Calls, Failure> {
        let mut calls: Calls = self.collect(&["CALLS"]).await?;
        calls.commands.retain(|name, _| !command::find(name.as_bytes()).is_some_and(is_counted_here));
        let by_thread = self.ask_all(|worker| Calls::of(&worker.dispatcher.stats.commands, &[])).await?;
        by_thread.into_iter().for_each(|own| calls.absorb(own));
        Ok(calls)
    }

    async fn start_monitoring(&self) -> Outcome {
        if self.with(|_, client| client.session.last_command.is_some_and(|spec| spec.command == EXEC))? {
            return Err(CommandError::from(MonitoringError::MonitorInside).into());
        }
        self.with(|shared, client| {
            client.session.mode.insert(Mode::MONITORING);
            for &(_, link) in &client.session.links {
                shared.links.schedule(link).monitor(&client.session, shared.access.since);
            }
            shared.crew.monitors().insert(client.session.id);
        })?;
        self.link_to_masters()?;
        self.ask_all(|worker| worker.dispatcher.feed.is_on = true).await?;
        self.await_own_links().await?;
        Ok(OK.into())
    }

    /// Closes the client's links, which nothing else may need any longer.
    pub fn stop_monitoring(&self) -> Result<(), Failure> {
        let links = self.with(|_, client| {
            let was_monitoring = client.session.mode.contains(Mode::MONITORING);
            client.session.mode.remove(Mode::MONITORING);
            if was_monitoring { client.session.links.clone() } else { Vec::new() }
        })?;
        links.into_iter().for_each(|(_, id)| self.worker.borrow_mut().close_link(id, &LinkError::Released));
        Ok(())
    }
}
