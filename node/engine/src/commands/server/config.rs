//! `CONFIG`.

use levee_common::command::{Args, CommandError, Excerpt, RefusedSetting, ServerError};
use levee_common::glob::{self, Pattern};
use levee_common::resp::Reply;

use crate::Engine;
use crate::commands::Outcome;
use crate::config::{Config, Directive};
use crate::context::Context;
use crate::stats::Stats;
use crate::store::KeyspaceStats;

pub fn get(config: &Config, args: Args<'_>, reply: &mut Reply) -> Outcome {
    Pattern::check_all(args.rest())?;
    let patterns: Vec<_> = args.rest().iter().map(|raw| (*raw, raw.to_ascii_lowercase())).collect();
    let (start, mut count) = (reply.defer(), 0);
    for directive in Directive::all() {
        for name in directive.names.iter().map(|name| name.as_bytes()) {
            if let Some((raw, pattern)) = patterns.iter().find(|(_, pattern)| glob::matches(pattern, name)) {
                // A name that was asked for outright comes back as it was spelt.
                reply.bulk(if pattern == name { raw } else { name });
                reply.bulk(directive.get(config));
                count += 1;
            }
        }
    }
    reply.finish_with(start, |reply| reply.map(count));
    Ok(())
}

pub fn set(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let refuse = |name: &[u8], reason: &str| {
        ServerError::RefusedSetting(Box::new(RefusedSetting {
            name: Excerpt::new(name),
            reason: reason.into(),
        }))
    };
    let mut changes: Vec<(&Directive, &[u8], &[u8])> = Vec::new();
    for &[name, value] in args.pairs().ok_or(CommandError::Syntax)? {
        let directive =
            Directive::find(name).ok_or_else(|| ServerError::UnknownSetting(Excerpt::whole(name)))?;
        if !directive.is_live() {
            return Err(refuse(name, "can't set immutable config").into());
        }
        if changes.iter().any(|(_, earlier, _)| earlier.eq_ignore_ascii_case(name)) {
            return Err(refuse(name, "duplicate parameter").into());
        }
        changes.push((directive, name, value));
    }
    let mut config = cx.engine.config.clone();
    for (directive, name, value) in changes {
        (directive.set(&mut config, &String::from_utf8_lossy(value)))
            .map_err(|error| refuse(&name.to_ascii_lowercase(), &error.to_string()))?;
    }
    cx.host.reconfigure(&cx.engine.config, &mut config);
    cx.engine.config = config;
    cx.engine.apply_config();
    reply.ok();
    Ok(())
}

pub fn reset_stats(engine: &mut Engine, reply: &mut Reply) {
    engine.stats = Stats::default();
    (engine.pubsub.peers.stats, engine.clients.budget.overruns) = Default::default();
    let keyspace = &mut engine.store.changes.stats;
    *keyspace = KeyspaceStats { changes: keyspace.changes, ..KeyspaceStats::default() };
    reply.ok();
}
