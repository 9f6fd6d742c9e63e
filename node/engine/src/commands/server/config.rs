//! `CONFIG`.

use levee_common::acl::{Change, PasswordHash, Users};
use levee_common::command::{AclError, Args, CommandError, ServerError, TransactionError};
use levee_common::glob::{self, Pattern};
use levee_common::resp::Reply;
use levee_common::settings::SettingChange;

use crate::Engine;
use crate::client::Mode;
use crate::commands::Outcome;
use crate::config::Directive;
use crate::config::shared::{self, Errand, SettingError};
use crate::context::{Context, Nesting};
use crate::stats::Stats;
use crate::store::KeyspaceStats;

pub fn get(engine: &Engine, args: Args<'_>, reply: &mut Reply) -> Outcome {
    // A member's password is Raft's, and no setting of its own.
    let config = &mut engine.config.clone();
    config.access.password = engine.users().and_then(Users::required_password);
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

/// For a router's client it changes the whole cluster, and otherwise this node alone.
pub fn set(cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let change = |&[name, value]: &[&[u8]; 2]| SettingChange { name: text(name), value: Some(text(value)) };
    let pairs = args.pairs().ok_or(CommandError::Syntax)?;
    let changes = Vec::from_iter(pairs.iter().map(change));
    // It is a change to a user, and need not be UTF-8.
    let password = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case(b"requirepass"));
    let password = password.map(|[_, value]| Change::require(PasswordHash::from_setting(value)));
    if let Some(change) = password.clone().filter(|_| cx.engine.cluster.is_some()) {
        return if pairs.len() == 1 {
            cx.change_users(change, reply)
        } else {
            Err(AclError::NotAlone.into())
        };
    }
    if is_for_cluster(cx) {
        return send_on_errand(cx, Errand::Share(changes));
    }
    let directives = shared::directives_of(&changes).map_err(ServerError::from)?;
    let mut config = cx.engine.config.clone();
    for (directive, SettingChange { name, value }) in directives.iter().zip(changes) {
        (directive.set(&mut config, &value.unwrap_or_default()))
            .map_err(|cause| ServerError::from(SettingError::Value { name, cause }))?;
    }
    directives.iter().for_each(|directive| cx.engine.layers.uncover(directive));
    cx.engine.reconfigure(config, cx.host);
    if let Some(change) = password {
        return cx.change_users(change, reply);
    }
    reply.ok();
    Ok(())
}

pub fn rewrite(cx: &mut Context<'_>, reply: &mut Reply) -> Outcome {
    // Raft has already stored whatever was set through a router.
    if is_for_cluster(cx) {
        reply.ok();
        return Ok(());
    }
    cx.engine.config.file.as_ref().ok_or(ServerError::NoConfigFile)?;
    let mut own = cx.engine.layers.beneath(&cx.engine.config);
    if cx.engine.cluster.is_none() {
        own.access.users = cx.engine.access.users()?.clone();
    }
    send_on_errand(cx, Errand::Rewrite(own.into()))
}

fn is_for_cluster(cx: &mut Context<'_>) -> bool {
    cx.engine.config.cluster_enabled && cx.client().mode.contains(Mode::ROUTED)
}

/// It waits for a disk or for Raft, which a transaction cannot.
fn send_on_errand(cx: &mut Context<'_>, errand: Errand) -> Outcome {
    if cx.nesting == Nesting::Inner {
        return Err(TransactionError::NotAllowedInside.into());
    }
    let asker = cx.engine.suspend(cx.client);
    cx.engine.layers.errands.push_back((asker, errand));
    Ok(())
}

pub fn reset_stats(engine: &mut Engine, reply: &mut Reply) {
    engine.stats = Stats::default();
    engine.forget_calls();
    (engine.pubsub.peers.stats, engine.clients.budget.overruns) = Default::default();
    let keyspace = &mut engine.store.changes.stats;
    *keyspace = KeyspaceStats { changes: keyspace.changes, ..KeyspaceStats::default() };
    reply.ok();
}
