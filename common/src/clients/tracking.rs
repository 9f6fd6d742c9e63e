//! The options of `CLIENT TRACKING`, and the subcommands that report them.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use super::limits::Quota;
use crate::command::{Args, CommandError, Excerpt, PubSubError};
use crate::resp::{Protocol, Reply};

/// Which keys a client hears about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those that it has read.
    Reads,
    /// Those that it has read just after `CLIENT CACHING YES`.
    OptIn,
    /// Those that it has read, except just after `CLIENT CACHING NO`.
    OptOut,
    /// All that start with one of its prefixes.
    Broadcast,
}

#[derive(Clone, Debug)]
pub struct Tracker {
    pub scope: Scope,
    /// Whether it is spared news of its own writes.
    pub no_loop: bool,
    /// The id of the client that gets its invalidations.
    pub redirect: Option<i64>,
    pub is_redirect_broken: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
}

impl Tracker {
    /// Reads `CLIENT TRACKING`: `None` turns it off. The prefixes are those to be added to the `old` ones.
    pub fn parse(
        mut args: Args<'_>,
        old: Option<&Self>,
        mut is_client: impl FnMut(i64) -> bool,
    ) -> Result<Option<Self>, CommandError> {
        let switch = args.keyword();
        let mut options = Options::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"REDIRECT" if options.redirect.is_some() && !args.is_empty() => {
                    return Err(PubSubError::SecondRedirect.into());
                }
                b"REDIRECT" => {
                    let target = Some(args.parse()?).filter(|&id| is_client(id));
                    options.redirect = Some(target.ok_or(PubSubError::NoRedirectTarget)?);
                }
                b"PREFIX" => options.prefixes.push(args.bytes()?),
                b"BCAST" => options.broadcast = true,
                b"OPTIN" => options.opt_in = true,
                b"OPTOUT" => options.opt_out = true,
                b"NOLOOP" => options.no_loop = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Quota::Prefixes.admit(old.map_or(0, |old| old.prefixes.len()), &options.prefixes, |_| true)?;
        match switch.as_deref() {
            Some(b"ON") => Ok(Some(options.into_tracker(old)?)),
            Some(b"OFF") => Ok(None),
            _ => Err(CommandError::Syntax),
        }
    }

    /// Checks the argument of `CLIENT CACHING`.
    pub fn check_caching(tracker: Option<&Self>, mut args: Args<'_>) -> Result<(), CommandError> {
        let scope = tracker.ok_or(PubSubError::CachingUntracked)?.scope;
        match (args.keyword().as_deref(), scope) {
            (Some(b"YES"), Scope::OptIn) | (Some(b"NO"), Scope::OptOut) => Ok(()),
            (Some(b"YES"), _) => Err(PubSubError::CachingYes.into()),
            (Some(b"NO"), _) => Err(PubSubError::CachingNo.into()),
            _ => Err(CommandError::Syntax),
        }
    }

    /// The id that invalidations are redirected to: 0 for none, and -1 if tracking is off.
    pub fn redirect_id(tracker: Option<&Self>) -> i64 {
        tracker.map_or(-1, |tracker| tracker.redirect.unwrap_or(0))
    }

    /// Answers `CLIENT TRACKINGINFO`.
    pub fn describe(tracker: Option<&Self>, is_caching: bool, reply: &mut Reply) {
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
        reply.integer(Self::redirect_id(tracker));
        reply.bulk("prefixes");
        reply.bulks(tracker.map_or(&BTreeSet::new(), |tracker| &tracker.prefixes));
    }

    /// Notes that the client it redirects to has gone. Returns the array that tells a RESP3 client so.
    pub fn break_redirect(&mut self) -> String {
        self.is_redirect_broken = true;
        format!("*2\r\n$21\r\ntracking-redir-broken\r\n:{}\r\n", Self::redirect_id(Some(self)))
    }
}

/// Starts the array of an invalidation, in its protocol's form. The keys, or a null for all, must follow.
pub fn start_invalidation(reply: &mut Reply) {
    reply.bytes.extend_from_slice(match reply.protocol {
        Protocol::Resp3 => b"*2\r\n$10\r\ninvalidate\r\n".as_slice(),
        Protocol::Resp2 => b"*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n",
    });
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<i64>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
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
