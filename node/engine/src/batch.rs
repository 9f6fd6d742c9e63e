//! Running requests in batches: parse them, prefetch their keys' slots, then their entries, then execute.
//!
//! A lookup misses the cache twice. Done one request at a time, those misses are most of its cost; started
//! together for a whole batch, they overlap. A batch may span connections, so it helps without pipelining too.

use std::mem;
use std::ops::Range;

use levee_common::command::{self, CommandError, Placement, Spec};
use levee_common::resp::{Frame, ProtocolError, Reply, RequestParser, recycle, transcode_inline};
use levee_common::slot::Slot;

use crate::context::{Call, Context};
use crate::store::{PREFETCH_KEYS, Probe};
use crate::structures::reclaim;
use crate::{ClientId, Engine, Host};

/// What a batch loads must stay in the first-level cache until it is used.
const BATCH_REQUESTS: usize = 64;
/// The most requests that one client runs before the others get a turn.
const TURN_REQUESTS: usize = 512;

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
    /// It has had its share of this turn.
    Yielded,
    OutputFull,
    /// It cannot run anything at present.
    Suspended,
}

struct Request {
    /// Which of the inputs it came from.
    input: usize,
    len: usize,
    words: Range<usize>,
    kind: Kind,
}

enum Kind {
    Command(&'static Spec, Placement),
    /// Empty or unknown, or of the wrong arity.
    Irregular,
    Inline,
    Malformed(ProtocolError),
}

/// Buffers kept between runs, so that a request allocates nothing.
#[derive(Default)]
pub(crate) struct Scratch {
    words: Vec<&'static [u8]>,
    requests: Vec<Request>,
    probes: Vec<Probe>,
    inline: Vec<u8>,
    inline_words: Vec<&'static [u8]>,
}

struct Batch<'a> {
    words: Vec<&'a [u8]>,
    requests: Vec<Request>,
    probes: Vec<Probe>,
}

impl Engine {
    /// Runs the whole requests in each input, in order. Replies go to each client's [`output`](Self::output).
    pub fn run(&mut self, inputs: &mut [Input<'_>], host: &mut dyn Host) {
        let mut batch = Batch {
            words: mem::take(&mut self.scratch.words),
            requests: mem::take(&mut self.scratch.requests),
            probes: mem::take(&mut self.scratch.probes),
        };
        for index in 0..inputs.len() {
            let mut parsed = 0;
            // A full batch holds this input's latest requests, so running it settles `consumed`.
            while self.parse_into(&mut batch, index, &inputs[index]) {
                parsed += BATCH_REQUESTS;
                self.run_batch(&mut batch, inputs, host);
                let input = &mut inputs[index];
                if input.pause.is_none() && parsed >= TURN_REQUESTS {
                    input.pause = Some(Pause::Yielded);
                }
                if input.pause.is_some() {
                    break;
                }
            }
        }
        self.run_batch(&mut batch, inputs, host);
        reclaim::keep_pace();
        // One request with a million arguments should not leave its list behind.
        batch.words.shrink_to(4096);
        (self.scratch.words, self.scratch.requests, self.scratch.probes) =
            (recycle(batch.words), batch.requests, batch.probes);
    }

    /// Adds an input's next requests to the batch. Returns whether it stopped because the batch is full.
    #[inline]
    fn parse_into<'a>(&mut self, batch: &mut Batch<'a>, index: usize, input: &Input<'a>) -> bool {
        let database = self.clients[input.client].database;
        let mut rest = &input.bytes[input.consumed..];
        while batch.requests.len() < BATCH_REQUESTS {
            let start = batch.words.len();
            let (len, kind) = match self.clients[input.client].parser.parse(rest, &mut batch.words) {
                Ok(Frame::Incomplete) => return false,
                Ok(Frame::Array { len }) => {
                    (len, self.prepare(&batch.words[start..], database, &mut batch.probes))
                }
                Ok(Frame::Inline { len }) => (len, Kind::Inline),
                Err(error) => (rest.len(), Kind::Malformed(error)),
            };
            batch.requests.push(Request { input: index, len, words: start..batch.words.len(), kind });
            rest = &rest[len..];
        }
        true
    }

    /// Resolves a request and notes its keys. An earlier `SELECT` in the batch may make that a wasted guess.
    #[inline(always)]
    fn prepare(&self, request: &[&[u8]], database: usize, probes: &mut Vec<Probe>) -> Kind {
        let Ok(spec) = command::resolve(request) else { return Kind::Irregular };
        let Call { placement, .. } = self.call_of(spec, request);
        let slot = if let Placement::In(slot) = placement { slot } else { Slot::default() };
        let probe = |key| self.store.probe(database, slot, key);
        match spec.sole_key(request) {
            Some(key) => probes.push(probe(key)),
            None => probes.extend(spec.keys_of(request).take(PREFETCH_KEYS).map(probe)),
        }
        Kind::Command(spec, placement)
    }

    fn run_batch(&mut self, batch: &mut Batch<'_>, inputs: &mut [Input<'_>], host: &mut dyn Host) {
        if batch.requests.is_empty() {
            return;
        }
        self.store.prefetch_probes(&batch.probes);
        self.store.set_time(host.clock().into());
        for requests in batch.requests.chunk_by(|a, b| a.input == b.input) {
            let input = &mut inputs[requests[0].input];
            Context { engine: self, host, client: input.client }.run_requests(requests, &batch.words, input);
        }
        batch.words.clear();
        batch.requests.clear();
        batch.probes.clear();
    }
}

impl Context<'_> {
    #[inline]
    fn run_requests(&mut self, requests: &[Request], words: &[&[u8]], input: &mut Input<'_>) {
        let protocol = self.client().reply.protocol;
        let mut reply = mem::replace(&mut self.client().reply, Reply::new(protocol));
        for request in requests {
            input.pause = self.pause_before_request(reply.bytes.len() >= input.output_limit);
            if input.pause.is_some() {
                // The parser has looked ahead of the request that it will be given next.
                self.client().parser = RequestParser::default();
                break;
            }
            let words = &words[request.words.clone()];
            match request.kind {
                Kind::Command(spec, placement) => {
                    self.serve(Call { spec, request: words, placement }, &mut reply)
                }
                Kind::Irregular => self.serve_words(words, &mut reply),
                Kind::Inline => self.serve_inline(&input.bytes[input.consumed..][..request.len], &mut reply),
                Kind::Malformed(error) => self.close_with(error, &mut reply),
            }
            input.consumed += request.len;
        }
        self.client().reply = reply;
    }

    #[inline]
    fn pause_before_request(&mut self, output_is_full: bool) -> Option<Pause> {
        if self.client().closing {
            Some(Pause::Suspended)
        } else {
            output_is_full.then_some(Pause::OutputFull)
        }
    }

    #[inline(never)]
    fn serve_words(&mut self, request: &[&[u8]], reply: &mut Reply) {
        match command::resolve(request) {
            Ok(spec) => self.serve(self.engine.call_of(spec, request), reply),
            Err(_) if request.is_empty() => {}
            Err(error @ CommandError::Arity(name)) => {
                self.reject(command::find(name.as_bytes()), &error, reply)
            }
            Err(error) => self.reject(None, &error, reply),
        }
    }

    #[inline(never)]
    fn serve_inline(&mut self, line: &[u8], reply: &mut Reply) {
        let mut array = mem::take(&mut self.engine.scratch.inline);
        let mut words = mem::take(&mut self.engine.scratch.inline_words);
        match transcode_inline(line, &mut array)
            .and_then(|()| RequestParser::default().parse(&array, &mut words))
        {
            Ok(_) => self.serve_words(&words, reply),
            Err(error) => self.close_with(error, reply),
        }
        self.engine.scratch.inline_words = recycle(words);
        self.engine.scratch.inline = array;
    }

    #[cold]
    fn close_with(&mut self, error: ProtocolError, reply: &mut Reply) {
        self.engine.stats.error_replies += 1;
        reply.error(error);
        self.client().closing = true;
    }
}
