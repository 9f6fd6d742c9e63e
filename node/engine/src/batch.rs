//! Running requests in batches: parse them, have a [`Lookahead`] load their keys, then execute them.
//!
//! Done one request at a time, cache misses are most of a lookup's cost. A batch may span connections, so it
//! helps without pipelining too.

use std::mem;
use std::ops::Range;

use levee_common::clients::limits::Overrun;
use levee_common::command::{self, Command, CommandError, Placement, Spec, TransactionCommand};
use levee_common::monitoring::Event;
use levee_common::resp::{
    Frame, MAX_REPLY_LEN, ProtocolError, Reply, RequestParser, check_anonymous, is_http, recycle,
    transcode_inline,
};

use crate::client::Mode;
use crate::context::{Call, Context, Nesting};
use crate::monitoring::{BULKY_BYTES, Suspect};
use crate::store::{HANDFUL, Lookahead, MemberWords, Reach};
use crate::structures::reclaim;
use crate::{ClientId, Engine, Host, UnixMillis, commands, memory_limit};

/// What a batch loads must stay in the first-level cache until it is used.
const BATCH_REQUESTS: usize = 64;
/// The most requests that one client runs before the others get a turn.
const TURN_REQUESTS: usize = 512;
/// A batch that takes longer ends its turn too.
const SLOW_BATCH_MILLIS: i64 = 1;
/// Once a client has this much output, the others of its run wait until the node has counted it.
const HUGE_OUTPUT: usize = 4 << 20;

/// What one client has sent, and after [`Engine::run`] what became of it.
#[derive(Debug)]
pub struct Input<'a> {
    pub client: ClientId,
    /// Must start with whatever the previous run did not consume.
    pub bytes: &'a [u8],
    /// No further request runs once the client's output is this long.
    pub output_limit: usize,
    pub consumed: usize,
    /// `None` if every whole request was run.
    pub pause: Option<Pause>,
}

impl<'a> Input<'a> {
    pub fn new(client: ClientId, bytes: &'a [u8], output_limit: usize) -> Self {
        Self { client, bytes, output_limit, consumed: 0, pause: None }
    }
}

/// Why some of a client's requests were left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// It has had its share of this turn, which it may have spent on making room.
    Yielded,
    OutputFull,
    /// It cannot run anything at present.
    Suspended,
    /// Its next request runs a script, and must be a run's only input. Should the script run long, the others
    /// could not be answered, nor kill it.
    NeedsOwnRun,
}

struct Request {
    /// Which of the inputs it came from.
    input: usize,
    len: usize,
    words: Range<usize>,
    /// How many of the batch's keys come before its own.
    first_key: usize,
    kind: Kind,
}

enum Kind {
    Command(&'static Spec, Placement),
    /// Empty or unknown, or of the wrong arity.
    Irregular,
    Inline,
    Malformed(ProtocolError),
}

impl Kind {
    #[inline(always)]
    fn may_take_memory(&self) -> bool {
        match self {
            Self::Command(spec, _) => memory_limit::may_take_memory(spec),
            other => matches!(other, Self::Inline),
        }
    }
}

/// Buffers kept between runs, so that a request allocates nothing.
#[derive(Default)]
pub(crate) struct Scratch {
    words: Vec<&'static [u8]>,
    requests: Vec<Request>,
    keys: Lookahead,
    inline: Vec<u8>,
    inline_words: Vec<&'static [u8]>,
}

struct Batch<'a> {
    words: Vec<&'a [u8]>,
    requests: Vec<Request>,
    keys: Lookahead,
}

impl Batch<'_> {
    /// The commands that were not left for later.
    fn ran(&self, inputs: &[Input<'_>]) -> impl Iterator<Item = Suspect<'_>> {
        self.requests.iter().filter_map(|Request { input, words, kind, .. }| {
            let (Kind::Command(spec, _), input) = (kind, &inputs[*input]) else { return None };
            let request = &self.words[words.clone()];
            let was_consumed = request[0].as_ptr() < input.bytes[input.consumed..].as_ptr();
            was_consumed.then_some(Suspect { client: input.client, spec, request })
        })
    }
}

impl Engine {
    /// Runs the whole requests in each input, in order. Replies go to each client's [`output`](Self::output).
    pub fn run(&mut self, inputs: &mut [Input<'_>], host: &mut dyn Host) {
        let mut batch = Batch {
            words: mem::take(&mut self.scratch.words),
            requests: mem::take(&mut self.scratch.requests),
            keys: mem::take(&mut self.scratch.keys),
        };
        for index in 0..inputs.len() {
            let mut parsed = 0;
            // A full batch holds this input's latest requests, so running it settles `consumed`.
            while self.parse_into(&mut batch, index, &inputs[index]) {
                parsed += BATCH_REQUESTS;
                self.run_batch(&mut batch, inputs, host);
                let input = &mut inputs[index];
                let is_slow = UnixMillis::from(host.clock()).0 - self.store.now().0 > SLOW_BATCH_MILLIS;
                if input.pause.is_none() && (parsed >= TURN_REQUESTS || is_slow) {
                    input.pause = Some(Pause::Yielded);
                }
                if input.pause.is_some() {
                    break;
                }
            }
        }
        self.run_batch(&mut batch, inputs, host);
        for input in inputs.iter_mut().filter(|input| input.consumed < input.bytes.len()) {
            if self.clients[input.client].mode & (Mode::ANONYMOUS | Mode::SUSPENDED) == Mode::ANONYMOUS {
                self.limit_anonymous(input);
            }
        }
        self.review_memory(host);
        self.send_broadcasts();
        reclaim::keep_pace();
        // One request with a million arguments should not leave its list behind.
        batch.words.shrink_to(4096);
        (self.scratch.words, self.scratch.requests, self.scratch.keys) =
            (recycle(batch.words), batch.requests, batch.keys);
    }

    /// Whoever has not logged in can make the node keep neither a long request nor many that wait.
    #[cold]
    fn limit_anonymous(&mut self, input: &mut Input<'_>) {
        match check_anonymous(&input.bytes[input.consumed..]) {
            _ if input.pause == Some(Pause::OutputFull) => self.kill(input.client),
            Ok(()) => return,
            Err(error) => {
                // The request may be a fair one, for a member that is only starting.
                let error = self.users().map_or_else(|| self.unready().to_string(), |_| error.to_string());
                self.stats.count_error(&error);
                self.clients[input.client].reply.error(error);
                self.clients[input.client].mode.insert(Mode::CLOSING);
            }
        }
        (input.consumed, input.pause) = (input.bytes.len(), None);
    }

    /// Adds an input's next requests to the batch. Returns whether it stopped because the batch is full.
    #[inline]
    fn parse_into<'a>(&mut self, batch: &mut Batch<'a>, index: usize, input: &Input<'a>) -> bool {
        let (database, limits) = (self.clients[input.client].database, self.request_limits());
        let mut rest = &input.bytes[input.consumed..];
        while batch.requests.len() < BATCH_REQUESTS {
            let (start, first_key) = (batch.words.len(), batch.keys.len());
            let (len, kind) =
                match self.clients[input.client].parser.parse_within(&limits, rest, &mut batch.words) {
                    Ok(Frame::Incomplete) => return false,
                    Ok(Frame::Array { len }) => (len, self.prepare(batch, start, database)),
                    Ok(Frame::Inline { len }) => (len, Kind::Inline),
                    Err(error) => (rest.len(), Kind::Malformed(error)),
                };
            let words = start..batch.words.len();
            batch.requests.push(Request { input: index, len, words, first_key, kind });
            rest = &rest[len..];
        }
        true
    }

    /// Resolves a request and notes its keys. An earlier `SELECT` in the batch may make that a wasted guess.
    #[inline(always)]
    fn prepare(&self, batch: &mut Batch<'_>, first_word: usize, database: usize) -> Kind {
        let (request, keys) = (&batch.words[first_word..], &mut batch.keys);
        let Ok(spec) = command::resolve(request) else { return Kind::Irregular };
        let Call { placement, .. } = self.call_of(spec, request);
        let slot = placement.slot().unwrap_or_default();
        keys.reach = keys.reach.max(match spec.command {
            Command::Keys(_) => Reach::Keys,
            Command::String(_) => Reach::Strings,
            _ => Reach::Values,
        });
        match spec.sole_key(request) {
            Some(key) => {
                let members = commands::member_words(spec.command).within(first_word..batch.words.len());
                keys.push(&self.store, database, slot, key, members);
            }
            None => (spec.keys_of(request).take(HANDFUL))
                .for_each(|key| keys.push(&self.store, database, slot, key, MemberWords::default())),
        }
        Kind::Command(spec, placement)
    }

    fn run_batch(&mut self, batch: &mut Batch<'_>, inputs: &mut [Input<'_>], host: &mut dyn Host) {
        if batch.requests.is_empty() {
            return;
        }
        batch.keys.load(&self.store, &batch.words);
        if !self.tracking.keys.is_empty() {
            // Reads and writes alike look their key up there. It is nearly always the second word.
            let keys = batch.requests.iter().filter_map(|request| batch.words[request.words.clone()].get(1));
            self.tracking.keys.prefetch(keys.copied());
        }
        let start = (!self.gate.stops_time()).then(|| {
            let now = host.clock();
            self.store.set_time(now.into());
            self.start_stopwatch(now)
        });
        let is_shared = inputs.len() > 1;
        for requests in batch.requests.chunk_by(|a, b| a.input == b.input) {
            let input = &mut inputs[requests[0].input];
            let mut cx = Context { engine: self, host, client: input.client, nesting: Nesting::Outer };
            cx.run_requests(requests, &batch.words, &batch.keys, input, is_shared);
            if cx.client().reply.bytes.len() > HUGE_OUTPUT && is_shared {
                inputs.iter_mut().for_each(|input| input.output_limit = 0);
            }
        }
        if let Some(start) = start {
            self.end_batch(start, host, batch.ran(inputs));
        }
        batch.words.clear();
        batch.requests.clear();
        batch.keys.clear();
    }
}

impl Context<'_> {
    #[inline]
    fn run_requests(
        &mut self,
        requests: &[Request],
        words: &[&[u8]],
        keys: &Lookahead,
        input: &mut Input<'_>,
        is_shared: bool,
    ) {
        let protocol = self.client().reply.protocol;
        let mut reply = mem::replace(&mut self.client().reply, Reply::new(protocol));
        // The replies before the last take less than the output limit.
        reply.limit = self
            .engine
            .clients
            .longest_reply(self.client)
            .saturating_add(input.output_limit)
            .min(MAX_REPLY_LEN);
        for request in requests {
            keys.hint(request.first_key, &mut self.engine.store);
            let (words, reply_start) = (&words[request.words.clone()], reply.bytes.len());
            let mode = self.client().mode - Mode::ROUTED;
            let is_plain = (mode.is_empty()
                || (mode == Mode::RESTRICTED && self.permits(&request.kind, words)))
                && self.engine.gate.is_open();
            let needs_room = self.engine.is_short_of_memory() && request.kind.may_take_memory();
            input.pause = match request.kind {
                _ if reply.bytes.len() + self.client().loans.bytes >= input.output_limit => {
                    Some(Pause::OutputFull)
                }
                Kind::Command(spec, _) if is_shared && self.runs_script(spec, words) => {
                    Some(Pause::NeedsOwnRun)
                }
                Kind::Command(spec, placement) if is_plain && !needs_room => {
                    self.client().last_command = Some(spec);
                    self.serve_untracked(Call { spec, request: words, placement }, &mut reply);
                    None
                }
                _ if needs_room && !self.make_room(&mut reply) => Some(Pause::Yielded),
                _ => {
                    let bytes = &input.bytes[input.consumed..][..request.len];
                    (!self.serve_any(&request.kind, words, bytes, &mut reply)).then_some(Pause::Suspended)
                }
            };
            if input.pause.is_some() {
                // The parser has looked ahead of the request that it will be given next.
                self.client().parser = RequestParser::default();
                break;
            }
            input.consumed += request.len;
            if request.len + reply.bytes.len() > reply_start + BULKY_BYTES
                && let Kind::Command(spec, _) = request.kind
            {
                self.time_bulky(spec, words);
            }
            if self.engine.waiters.has_ready_keys() || !self.client().reply.bytes.is_empty() {
                self.follow_up(&mut reply);
            }
        }
        self.client().reply = reply;
    }

    #[inline(always)]
    fn permits(&mut self, kind: &Kind, request: &[&[u8]]) -> bool {
        matches!(*kind, Kind::Command(spec, _) if self.client().login.user().permits(spec, request))
    }

    #[inline]
    fn runs_script(&mut self, spec: &Spec, request: &[&[u8]]) -> bool {
        let is_script = |spec: &Spec| matches!(spec.command, Command::Scripting(_)) && !spec.keys.is_empty();
        match spec.command {
            Command::Transaction(TransactionCommand::Exec) => {
                self.client().transaction.queue.heads().any(|(spec, _)| is_script(spec))
            }
            Command::Txn(step) => self.engine.step_runs_script(step, request),
            _ => is_script(spec),
        }
    }

    /// Wakes those who waited for what a command did, and puts what it pushed to its own client after its reply.
    #[inline(never)]
    fn follow_up(&mut self, reply: &mut Reply) {
        self.engine.serve_waiters(self.host);
        reply.bytes.append(&mut self.client().reply.bytes);
    }

    /// Returns false if more steps are needed, which others should not have to wait for.
    #[inline(never)]
    fn make_room(&mut self, reply: &mut Reply) -> bool {
        let (has_room, time) = self.engine.time(self.host, Engine::make_room);
        self.engine.note_event(Event::Eviction, time);
        self.follow_up(reply);
        has_room
    }

    /// Returns false if the request must wait.
    #[inline(never)]
    fn serve_any(&mut self, kind: &Kind, words: &[&[u8]], bytes: &[u8], reply: &mut Reply) -> bool {
        match *kind {
            _ if self.client().mode.intersects(Mode::SUSPENDED) => false,
            _ if self.client().mode.contains(Mode::STOPPED) => true,
            _ if self.client().mode.contains(Mode::ANONYMOUS)
                && self.engine.users().is_some()
                && let Err(error) = check_anonymous(bytes) =>
            {
                self.close_with(error, reply)
            }
            _ if self.client().mode.contains(Mode::GUEST)
                && let Some(is_served) = self.screen_guest(words, reply) =>
            {
                is_served
            }
            Kind::Command(spec, placement) => self.serve(Call { spec, request: words, placement }, reply),
            Kind::Irregular => self.serve_words(words, reply),
            Kind::Inline => self.serve_inline(bytes, reply),
            Kind::Malformed(error) => self.close_with(error, reply),
        }
    }

    pub fn serve_words(&mut self, request: &[&[u8]], reply: &mut Reply) -> bool {
        let start = reply.bytes.len();
        match command::resolve(request) {
            Ok(spec) => {
                // Its batch could not name it.
                self.engine.stats.commands[spec].next_timed_call = 0;
                return self.serve(self.engine.call_of(spec, request), reply);
            }
            Err(_) if request.is_empty() => return true,
            Err(_) if is_http(request[0]) => self.client().mode.insert(Mode::CLOSING),
            Err(error @ CommandError::Arity(name)) => {
                self.reject(command::find(name.as_bytes()), error, reply)
            }
            Err(error) => self.reject(None, error, reply),
        }
        if self.client().mode.intersects(Mode::REPLY_OFF | Mode::REPLY_SKIP) {
            self.client().mode.remove(Mode::REPLY_SKIP);
            reply.bytes.truncate(start);
        }
        true
    }

    fn serve_inline(&mut self, line: &[u8], reply: &mut Reply) -> bool {
        let mut array = mem::take(&mut self.engine.scratch.inline);
        let mut words = mem::take(&mut self.engine.scratch.inline_words);
        let parsed = transcode_inline(line, &mut array)
            .and_then(|()| RequestParser::default().parse(&array, &mut words));
        let is_served = match parsed {
            Ok(_) => self.serve_words(&words, reply),
            Err(error) => self.close_with(error, reply),
        };
        self.engine.scratch.inline_words = recycle(words);
        self.engine.scratch.inline = array;
        is_served
    }

    #[cold]
    fn close_with(&mut self, error: ProtocolError, reply: &mut Reply) -> bool {
        self.engine.stats.count_error(&error);
        if self.client().mode.contains(Mode::ROUTED) {
            self.client().stop(error, reply);
        } else {
            reply.error(error);
            self.client().mode.insert(Mode::CLOSING);
            if error == ProtocolError::RequestTooLong {
                self.engine.clients.note_overrun(self.client, Overrun::Input);
            }
        }
        true
    }
}
