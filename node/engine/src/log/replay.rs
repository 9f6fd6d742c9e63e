//! Running a log's commands again.
//!
//! They run with the clock at 1970, so nothing expires but what the log deletes, and in any slot.

use std::mem;
use std::time::Duration;

use levee_common::command;
use levee_common::resp::{Frame, MAX_BULK_LEN, RequestParser};

use super::record::{self, Kind};
use crate::client::gate::Gate;
use crate::{ClientId, Engine, Host, Input, Pause, UnixMillis};

/// Replies are only searched for errors, a few at a time.
const OUTPUT_LIMIT: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    #[error("a logged command is refused: {0}")]
    Refused(String),
    #[error("a record ends in the middle of a command")]
    Unfinished,
    #[error("keys that have moved are refused: {0}")]
    Moved(String),
}

/// A client that no list shows and nothing holds back.
pub struct Replayer(ClientId);

/// A host whose clock stands at 1970.
pub(crate) struct StoppedClock;

impl Host for StoppedClock {
    fn clock(&self) -> Duration {
        Duration::ZERO
    }

    fn serve_others(&mut self, _: &mut Engine) {}
}

impl Replayer {
    pub fn new(engine: &mut Engine) -> Self {
        Self(engine.clients.add_internal())
    }

    /// Drops any transaction that was left open.
    pub fn finish(self, engine: &mut Engine) {
        engine.disconnect(self.0);
    }

    /// Applies the payload of one record.
    pub fn apply_record(
        &self,
        engine: &mut Engine,
        payload: &[u8],
        now: UnixMillis,
    ) -> Result<(), ReplayError> {
        if record::marked_epoch(payload).is_some() {
            return Ok(());
        }
        if let Some((kind, contents)) = Kind::of(payload) {
            engine.store.set_time(now);
            return engine.replay_move(kind, contents).map_err(|error| ReplayError::Moved(error.to_string()));
        }
        engine.clients[self.0].database = 0;
        let consumed = self.apply(engine, payload, now)?;
        if consumed == payload.len() { Ok(()) } else { Err(ReplayError::Unfinished) }
    }

    /// Applies the whole commands in `bytes`, and returns their length. The next call must start with the rest.
    pub fn apply(&self, engine: &mut Engine, bytes: &[u8], now: UnixMillis) -> Result<usize, ReplayError> {
        let gate = mem::replace(&mut engine.gate, Gate::for_replay());
        let store = &mut engine.store;
        let was_logging = mem::replace(&mut store.changes.effects.enabled, false);
        let string_bytes = mem::replace(&mut store.limits.string_bytes, MAX_BULK_LEN);
        store.set_replay_time(now);
        let outcome = self.run(engine, bytes);
        let store = &mut engine.store;
        (engine.gate, store.changes.effects.enabled, store.limits.string_bytes) =
            (gate, was_logging, string_bytes);
        store.set_time(now);
        outcome
    }

    fn run(&self, engine: &mut Engine, bytes: &[u8]) -> Result<usize, ReplayError> {
        let mut consumed = 0;
        loop {
            let (mut input, errors) =
                ([Input::new(self.0, &bytes[consumed..], OUTPUT_LIMIT)], engine.stats.errors.total);
            engine.run(&mut input, &mut StoppedClock);
            consumed += input[0].consumed;
            if engine.stats.errors.total != errors {
                return Err(ReplayError::Refused(first_error(&mem::take(engine.output(self.0)))));
            }
            engine.output(self.0).clear();
            match input[0].pause {
                None => return Ok(consumed),
                Some(Pause::Suspended) => return Err(ReplayError::Refused("it waits for something".into())),
                Some(Pause::Yielded | Pause::OutputFull | Pause::NeedsOwnRun) => {}
            }
        }
    }
}

impl Engine {
    /// Whether applying a record now would copy a big value for the sake of a snapshot.
    #[inline]
    pub fn record_disturbs_walk(&mut self, mut payload: &[u8]) -> bool {
        let (mut database, mut request, mut disturbs) = (0, Vec::new(), false);
        while self.store.is_walking()
            && let Ok(Frame::Array { len }) = RequestParser::default().parse(payload, &mut request)
        {
            match (&request[..], command::resolve(&request)) {
                ([b"SELECT", index], _) => {
                    database = str::from_utf8(index).ok().and_then(|index| index.parse().ok()).unwrap_or(0)
                }
                (_, Ok(spec)) if database < self.store.databases().len() => {
                    disturbs |= self.store.is_needed_by_walk(database, spec, &request);
                }
                _ => {}
            }
            payload = &payload[len..];
            request.clear();
        }
        disturbs
    }
}

fn first_error(replies: &[u8]) -> String {
    let is_error = |line: &&[u8]| matches!(line, [b'-', code, ..] if code.is_ascii_uppercase());
    let line = replies.split(|&byte| byte == b'\n').find(is_error).unwrap_or(b"-");
    String::from_utf8_lossy(line[1..].trim_ascii_end()).into()
}
