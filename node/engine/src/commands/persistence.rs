//! Commands that ask the node to save, to send a snapshot, or to stop.

use levee_common::command::{Args, CommandError, Excerpt, PersistenceCommand, PersistenceError};
use levee_common::resp::Reply;

use super::Outcome;
use crate::context::Context;
use crate::persistence::{Errand, Persistence, Shutdown};

pub fn run(command: PersistenceCommand, cx: &mut Context<'_>, args: Args<'_>, reply: &mut Reply) -> Outcome {
    use PersistenceCommand::*;
    let state = &mut cx.engine.persistence;
    match command {
        BgRewriteAof if !cx.engine.config.persistence.keeps_log => return Err(PersistenceError::NoLog.into()),
        BgRewriteAof => rewrite(state, reply)?,
        BgSave => save_in_background(state, args, reply)?,
        LastSave => reply.integer(state.saves.last_completed_at.0 / 1000),
        ReplConf => configure_download(args, reply)?,
        Save => cx.engine.send_on_errand(cx.client, Errand::Save),
        Shutdown => shut_down(cx, args)?,
        Sync => cx.engine.send_on_errand(cx.client, Errand::Download),
    }
    Ok(())
}

fn rewrite(state: &mut Persistence, reply: &mut Reply) -> Outcome {
    if state.rewrites.running_since.is_some() {
        return Err(PersistenceError::RewriteInProgress.into());
    }
    state.rewrites.is_wanted = true;
    reply.status(match state.saves.running_since {
        Some(_) => "Background append only file rewriting scheduled",
        None => "Background append only file rewriting started",
    });
    Ok(())
}

/// A save that has to wait for a rewrite is scheduled even if that was not asked for, as rewrites come unbidden.
fn save_in_background(state: &mut Persistence, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    args.accept("SCHEDULE");
    args.finish()?;
    if state.saves.running_since.is_some() {
        return Err(PersistenceError::SaveInProgress.into());
    }
    state.saves.is_wanted = true;
    reply.status(match state.rewrites.running_since {
        Some(_) => "Background saving scheduled",
        None => "Background saving started",
    });
    Ok(())
}

/// Accepts just the options that describe what `SYNC` does anyway.
fn configure_download(args: Args<'_>, reply: &mut Reply) -> Outcome {
    for &[option, value] in args.pairs().ok_or(CommandError::Syntax)? {
        if !matches!((&*option.to_ascii_lowercase(), value), (b"capa", _) | (b"rdb-only", b"1")) {
            return Err(PersistenceError::ReplConfOption(Excerpt::new(option)).into());
        }
    }
    reply.ok();
    Ok(())
}

fn shut_down(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut how, count) = (Shutdown::default(), args.len());
    while let Some(option) = args.keyword() {
        match (&*option, how.saves) {
            (b"SAVE", None | Some(true)) => how.saves = Some(true),
            (b"NOSAVE", None | Some(false)) => how.saves = Some(false),
            (b"FORCE", _) => how.is_forced = true,
            (b"NOW", _) => how.is_hasty = true,
            (b"ABORT", _) if count == 1 => return Err(PersistenceError::NoShutdown.into()),
            _ => return Err(CommandError::Syntax),
        }
    }
    // A snapshot would hold half of the script's work.
    if let Some(busy) = cx.engine.gate.busy.clone().filter(|_| how.saves != Some(false)) {
        return Err(busy);
    }
    cx.engine.send_on_errand(cx.client, Errand::Shutdown(how));
    Ok(())
}
