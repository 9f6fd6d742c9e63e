//! `ACL LOG`: the latest refusals, with repeats counted rather than listed.

use std::collections::VecDeque;

use super::Reason;
use crate::command::{AclError, Args, CommandError, Excerpt, FromArg};
use crate::resp::Reply;

/// A refusal counts as a repeat of one of the latest so many, if that was in the last minute.
const REPEAT_WINDOW: (usize, i64) = (10, 60_000);
/// A client chooses its keys, its name and the user that it claims to be.
const MAX_TEXT_LEN: usize = 1024;

/// What a refused command was part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    TopLevel,
    Transaction,
    Script,
}

impl Setting {
    const ALL: [Self; 3] = [Self::TopLevel, Self::Transaction, Self::Script];

    pub fn of_request(is_queuing: bool) -> Self {
        if is_queuing { Self::Transaction } else { Self::TopLevel }
    }

    fn name(self) -> &'static str {
        ["toplevel", "multi", "lua"][self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Incident<'a> {
    pub reason: Reason,
    pub setting: Setting,
    pub object: &'a [u8],
    pub user: &'a [u8],
    /// Its line of `CLIENT LIST`.
    pub client: &'a [u8],
}

impl<'a> Incident<'a> {
    /// As it is read from arguments.
    pub fn words(self) -> [&'a [u8]; 5] {
        let [object, user, client] = self.texts();
        [self.reason.name().as_bytes(), self.setting.name().as_bytes(), object, user, client]
    }

    fn texts(self) -> [&'a [u8]; 3] {
        [self.object, self.user, self.client.trim_ascii_end()]
            .map(|text| &text[..text.len().min(MAX_TEXT_LEN)])
    }
}

impl<'a> FromArg<'a> for Incident<'a> {
    fn take(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let Some(&[reason, setting, object, user, client]) = args.several(5) else {
            return Err(CommandError::Syntax);
        };
        let reason = Reason::ALL.into_iter().find(|it| it.name().as_bytes() == reason);
        let setting = Setting::ALL.into_iter().find(|it| it.name().as_bytes() == setting);
        let (reason, setting) = reason.zip(setting).ok_or(CommandError::Syntax)?;
        Ok(Self { reason, setting, object, user, client })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogRequest {
    Latest(usize),
    Reset,
}

impl LogRequest {
    pub fn parse(request: &[&[u8]]) -> Result<Self, CommandError> {
        let mut args = Args::new(&request[2..]);
        match args.len() {
            2.. => Err(AclError::ExtraArguments(Excerpt::new(request[1])).into()),
            _ if args.accept("RESET") => Ok(Self::Reset),
            _ => Ok(Self::Latest(args.optional::<i64>()?.map_or(10, |count| count.max(0) as usize))),
        }
    }
}

#[derive(Debug)]
struct Entry {
    id: usize,
    count: usize,
    reason: Reason,
    setting: Setting,
    object: Box<[u8]>,
    user: Box<[u8]>,
    client: Box<[u8]>,
    created_at: i64,
    updated_at: i64,
}

/// Times are milliseconds since 1970.
#[derive(Debug, Default)]
pub struct Log {
    /// The latest first.
    entries: VecDeque<Entry>,
    next_id: usize,
}

impl Log {
    /// The field of an entry by which several logs are merged.
    pub const ORDER: &str = "timestamp-last-updated";

    pub fn add(&mut self, incident: Incident<'_>, now: i64, max_len: usize) {
        let (Incident { reason, setting, .. }, [object, user, client]) = (incident, incident.texts());
        let repeated = self.entries.iter().take(REPEAT_WINDOW.0).position(|old| {
            (old.reason, old.setting, &*old.object, &*old.user) == (reason, setting, object, user)
                && (now - old.updated_at).abs() <= REPEAT_WINDOW.1
        });
        let (id, count, created_at) = match repeated.and_then(|at| self.entries.remove(at)) {
            Some(old) => (old.id, old.count + 1, old.created_at),
            None => (self.next_id, 1, now),
        };
        self.next_id += usize::from(repeated.is_none());
        let [object, user, client] = [object, user, client].map(Box::from);
        self.entries.push_front(Entry {
            id,
            count,
            reason,
            setting,
            object,
            user,
            client,
            created_at,
            updated_at: now,
        });
        self.entries.truncate(max_len);
    }

    pub fn answer(&mut self, request: LogRequest, now: i64, reply: &mut Reply) {
        let LogRequest::Latest(count) = request else {
            self.entries.clear();
            return reply.ok();
        };
        reply.array(count.min(self.entries.len()));
        for entry in self.entries.iter().take(count) {
            reply.map(10);
            reply.bulk("count");
            reply.count(entry.count);
            ["reason", entry.reason.name(), "context", entry.setting.name()]
                .iter()
                .for_each(|it| reply.bulk(it));
            [b"object", &*entry.object, b"username", &*entry.user].iter().for_each(|it| reply.bulk(it));
            reply.bulk("age-seconds");
            reply.double((now - entry.updated_at) as f64 / 1000.0);
            reply.bulk("client-info");
            reply.bulk(&entry.client);
            let numbers = [entry.id as i64, entry.created_at, entry.updated_at];
            for (name, number) in ["entry-id", "timestamp-created", Self::ORDER].into_iter().zip(numbers) {
                reply.bulk(name);
                reply.integer(number);
            }
        }
    }
}
