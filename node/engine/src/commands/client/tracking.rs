//! `CLIENT TRACKING`, and the subcommands that go with it.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use levee_common::command::{Args, CommandError, Excerpt, PubSubError};
use levee_common::resp::Reply;

use crate::client::{Mode, Serial};
use crate::commands::Outcome;
use crate::context::{Context, Nesting};
use crate::tracking::{Scope, Tracker};

#[derive(Default)]
struct Options<'a> {
    redirect: Option<Serial>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

pub fn set_tracking(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let switch = args.keyword();
    let mut options = Options::default();
    while let Some(option) = args.keyword() {
        match &*option {
            b"REDIRECT" if options.redirect.is_some() && !args.is_empty() => {
                return Err(PubSubError::SecondRedirect.into());
            }
            b"REDIRECT" => {
                let target = Serial(args.parse()?);
                cx.engine.clients.find(target).ok_or(PubSubError::NoRedirectTarget)?;
                options.redirect = Some(target);
            }
            b"PREFIX" => options.prefixes.push(args.bytes()?),
            b"BCAST" => options.broadcast = true,
            b"OPTIN" => options.opt_in = true,
            b"OPTOUT" => options.opt_out = true,
            b"NOLOOP" => options.no_loop = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    match switch.as_deref() {
        Some(b"ON") => {
            let tracker = options.into_tracker(cx.engine.tracking.tracker(cx.client))?;
            cx.engine.start_tracking(cx.client, tracker);
        }
        Some(b"OFF") => cx.engine.stop_tracking(cx.client),
        _ => return Err(CommandError::Syntax),
    }
    reply.ok();
    Ok(())
}

impl Options<'_> {
    fn into_tracker(self, old: Option<&Tracker>) -> Result<Tracker, PubSubError> {
        let old_scope = old.map(|old| old.scope);
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(PubSubError::PrefixWithoutBroadcast);
        }
        if old_scope.is_some_and(|old| (old == Scope::Broadcast) != self.broadcast) {
            return Err(PubSubError::TrackingSwitch("BCAST mode on/off"));
        }
        let scope = match (self.broadcast, self.opt_in, self.opt_out) {
            (true, false, false) => Scope::Broadcast,
            (true, ..) => return Err(PubSubError::OptWithBroadcast),
            (false, true, true) => return Err(PubSubError::OptInAndOut),
            (false, true, false) => Scope::OptIn,
            (false, false, true) => Scope::OptOut,
            (false, false, false) => Scope::Reads,
        };
        if let (Some(Scope::OptIn), Scope::OptOut) | (Some(Scope::OptOut), Scope::OptIn) = (old_scope, scope)
        {
            return Err(PubSubError::TrackingSwitch("OPTIN/OPTOUT mode"));
        }
        let mut prefixes = BTreeSet::new();
        for prefix in self.prefixes {
            let overlap = |first, which, second| {
                PubSubError::PrefixOverlap(Box::new((Excerpt::whole(first), which, Excerpt::whole(second))))
            };
            if let Some(existing) = old.and_then(|old| overlapping(&old.prefixes, prefix)) {
                return Err(overlap(prefix, "an existing", existing));
            }
            if let Some(earlier) = overlapping(&prefixes, prefix) {
                return Err(overlap(earlier, "another provided", prefix));
            }
            prefixes.insert(prefix.into());
        }
        if self.broadcast && prefixes.is_empty() {
            prefixes.insert(Box::default());
        }
        Ok(Tracker {
            scope,
            no_loop: self.no_loop,
            redirect: self.redirect,
            is_redirect_broken: false,
            prefixes,
        })
    }
}

/// Among prefixes that do not overlap each other, only a neighbour can overlap a new one. The empty prefix
/// is the exception, as a bare `BCAST` adds it unchecked.
fn overlapping<'a>(prefixes: &'a BTreeSet<Box<[u8]>>, new: &[u8]) -> Option<&'a [u8]> {
    let before = prefixes.range::<[u8], _>((Unbounded, Included(new))).next_back();
    let after = prefixes.range::<[u8], _>((Included(new), Unbounded)).next();
    let mut neighbours = [prefixes.first(), before, after].into_iter().flatten().map(|prefix| &prefix[..]);
    neighbours.find(|prefix| prefix.starts_with(new) || new.starts_with(prefix))
}

pub fn set_caching(cx: &mut Context<'_>, mut args: Args<'_>, reply: &mut Reply) -> Outcome {
    let scope = cx.engine.tracking.tracker(cx.client).ok_or(PubSubError::CachingUntracked)?.scope;
    match (args.keyword().as_deref(), scope) {
        (Some(b"YES"), Scope::OptIn) | (Some(b"NO"), Scope::OptOut) => {}
        (Some(b"YES"), _) => return Err(PubSubError::CachingYes.into()),
        (Some(b"NO"), _) => return Err(PubSubError::CachingNo.into()),
        _ => return Err(CommandError::Syntax),
    }
    // Inside a transaction it covers the rest of that, and no more.
    let reach = if cx.nesting == Nesting::Inner { Mode::CACHING } else { Mode::CACHING_NEXT };
    cx.client().mode.insert(reach);
    reply.ok();
    Ok(())
}

/// The id that invalidations are redirected to: 0 for none, and -1 if tracking is off.
pub fn redirect_id(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.map_or(0, |serial| serial.0))
}

pub fn describe(cx: &mut Context<'_>, reply: &mut Reply) {
    let is_caching = cx.client().mode.contains(Mode::CACHING);
    let tracker = cx.engine.tracking.tracker(cx.client);
    let scope = tracker.map(|tracker| tracker.scope);
    let flags = [
        ("off", tracker.is_none()),
        ("on", tracker.is_some()),
        ("bcast", scope == Some(Scope::Broadcast)),
        ("optin", scope == Some(Scope::OptIn)),
        ("caching-yes", scope == Some(Scope::OptIn) && is_caching),
        ("optout", scope == Some(Scope::OptOut)),
        ("caching-no", scope == Some(Scope::OptOut) && is_caching),
        ("noloop", tracker.is_some_and(|tracker| tracker.no_loop)),
        ("broken_redirect", tracker.is_some_and(|tracker| tracker.is_redirect_broken)),
    ];
    let flags = flags.iter().filter(|(_, is_set)| *is_set);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.clone().count());
    flags.for_each(|(name, _)| reply.bulk(name));
    reply.bulk("redirect");
    reply.integer(redirect_id(tracker));
    reply.bulk("prefixes");
    reply.bulks(tracker.map_or(&BTreeSet::new(), |tracker| &tracker.prefixes));
}
