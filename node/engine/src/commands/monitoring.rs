//! `SLOWLOG`, `LATENCY` and `MONITOR`.

use levee_common::command::{Args, Command, CommandError, MonitoringCommand, MonitoringError};
use levee_common::monitoring::{Record, SlowLog};
use levee_common::resp::Reply;

use super::{Outcome, help};
use crate::Engine;
use crate::context::{Call, Context, Nesting};

pub fn run(command: MonitoringCommand, cx: &mut Context<'_>, call: Call<'_>, reply: &mut Reply) -> Outcome {
    use MonitoringCommand as Verb;
    let (monitoring, args) = (&mut cx.engine.monitoring, call.spec.args(call.request));
    match command {
        Verb::Latency | Verb::LatencyHelp => help(Command::Monitoring(Verb::Latency), reply)?,
        Verb::LatencyDoctor
        | Verb::LatencyGraph
        | Verb::LatencyHistory
        | Verb::LatencyLatest
        | Verb::LatencyReset => monitoring.spikes.answer(command, args, cx.host.clock(), reply)?,
        Verb::LatencyHistogram => cx.engine.calls().answer_histogram(args.rest(), reply),
        Verb::Monitor if cx.nesting == Nesting::Inner => return Err(MonitoringError::MonitorInside.into()),
        Verb::Monitor => {
            cx.engine.set_monitor(cx.client, true);
            reply.ok();
        }
        Verb::SlowLog | Verb::SlowLogHelp => help(Command::Monitoring(Verb::SlowLog), reply)?,
        Verb::SlowLogGet => monitoring.slowlog.answer(SlowLog::parse_count(call.request[1], args)?, reply),
        Verb::SlowLogLen => reply.count(monitoring.slowlog.entry_count()),
        Verb::SlowLogReset => {
            monitoring.slowlog.clear();
            reply.ok();
        }
    }
    Ok(())
}

/// `RELAY REPORT`.
pub fn report(engine: &Engine, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    reply.bulk(match args.keyword().as_deref() {
        Some(b"CALLS") => engine.calls().encode(),
        Some(b"SLOW") => engine.monitoring.slowlog.latest(SlowLog::parse_count(b"SLOW", args)?).encode(),
        Some(b"SPIKES") => engine.monitoring.spikes.encode(),
        _ => return Err(CommandError::Syntax),
    });
    Ok(())
}
