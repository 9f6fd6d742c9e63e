//! Takes a client's requests apart, and queues each where its plan says.

use levee_common::command::{self, Flags, Spec};
use levee_common::resp::{self, Frame, ProtocolError, Reply, RequestParser, encode_request, recycle};
use levee_common::slot::Slot;

use crate::client::ClientId;
use crate::error::Failure;
use crate::link::{Dialect, Ticket};
use crate::links::Links;
use crate::local;
use crate::merge::Merge;
use crate::plan::{Plan, plan};
use crate::process::Process;
use crate::replies::{Replies, Sent};
use crate::routes::{NodeId, Routes};
use crate::session::Session;

/// What a client has asked for and is owed, apart from its socket.
pub struct Conversation {
    pub id: ClientId,
    pub session: Session,
    pub replies: Replies,
    parser: RequestParser,
    /// The revision of the routes that its requests in flight were sent by.
    revision: u64,
    /// Whether the next request must wait for all earlier ones.
    ///
    /// A link keeps order. Whenever a slot's requests might take another link than those in flight did, this
    /// keeps it instead: after a change of routes or dialect, a redirect, and around a request to all shards.
    fenced: bool,
}

impl Conversation {
    pub fn new(id: ClientId, session: Session) -> Self {
        Self {
            id,
            session,
            replies: Replies::new(),
            parser: RequestParser::default(),
            revision: 0,
            fenced: false,
        }
    }

    pub fn fence(&mut self) {
        self.fenced = true;
    }

    /// Whether the next request may be sent now.
    #[inline]
    pub fn may_proceed(&mut self, routes: &Routes) -> bool {
        if self.replies.is_settled() {
            (self.revision, self.fenced) = (routes.revision(), false);
        }
        !self.fenced && self.revision == routes.revision() && self.replies.has_room()
    }
}

/// Why dispatch stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// No whole request is left.
    NeedsInput,
    /// Earlier requests must be answered, or their replies read.
    NeedsRoom,
    /// No further request will be served.
    Final,
}

/// Everything that clients share.
pub struct Dispatcher {
    pub routes: Routes,
    pub links: Links,
    pub process: Process,
    // Scratch space, reused so that no request allocates.
    spare_args: Vec<&'static [u8]>,
    spare_words: Vec<&'static [u8]>,
    keys_by_slot: Vec<(Slot, u32)>,
    key_parts: Vec<u16>,
    reply: Reply,
}

impl Dispatcher {
    pub fn new(routes: Routes, process: Process) -> Self {
        let (links, spare_args, spare_words, keys_by_slot, key_parts, reply) = Default::default();
        Self { routes, links, process, spare_args, spare_words, keys_by_slot, key_parts, reply }
    }

    /// Frees the scratch space, which a huge request may have grown.
    pub fn trim(&mut self) {
        (self.spare_args, self.spare_words, self.keys_by_slot, self.key_parts, self.reply) =
            Default::default();
    }

    /// Serves requests from the front of `input`, and leaves the rest in it.
    pub fn dispatch(&mut self, client: &mut Conversation, input: &mut &[u8]) -> Pause {
        let mut args = recycle(std::mem::take(&mut self.spare_args));
        let pause = loop {
            if input.is_empty() {
                break Pause::NeedsInput;
            }
            if !client.may_proceed(&self.routes) {
                break Pause::NeedsRoom;
            }
            args.clear();
            let served = match client.parser.parse(input, &mut args) {
                Ok(Frame::Incomplete) => break Pause::NeedsInput,
                Ok(Frame::Array { len }) => self.serve(client, &args, &input[..len]).map(|()| len),
                Ok(Frame::Inline { len }) => self.serve_inline(client, &input[..len]).map(|()| len),
                Err(error) => Err(self.reject(client, error)),
            };
            match served {
                Ok(len) => *input = &input[len..],
                Err(pause) => break pause,
            }
        };
        self.spare_args = recycle(args);
        pause
    }

    fn serve_inline(&mut self, client: &mut Conversation, line: &[u8]) -> Result<(), Pause> {
        let (mut encoded, mut args) = (Vec::new(), Vec::new());
        resp::transcode_inline(line, &mut encoded).map_err(|error| self.reject(client, error))?;
        RequestParser::default().parse(&encoded, &mut args).map_err(|error| self.reject(client, error))?;
        // A web page can make a browser post to this port, and the body would run as commands.
        if args
            .first()
            .is_some_and(|word| [&b"POST"[..], b"Host:"].iter().any(|http| word.eq_ignore_ascii_case(http)))
        {
            return Err(Pause::Final);
        }
        self.serve(client, &args, &encoded)
    }

    #[cold]
    fn reject(&mut self, client: &mut Conversation, error: ProtocolError) -> Pause {
        self.refuse(client, error);
        Pause::Final
    }

    #[cold]
    fn refuse(&mut self, client: &mut Conversation, error: impl std::fmt::Display) {
        self.reply.bytes.clear();
        self.reply.error(error);
        client.replies.push(&self.reply.bytes);
    }

    #[inline(always)]
    fn serve(&mut self, client: &mut Conversation, request: &[&[u8]], encoded: &[u8]) -> Result<(), Pause> {
        if request.is_empty() {
            return Ok(());
        }
        let dialect = client.session.dialect;
        let planned = command::resolve(request).map_err(Failure::from).and_then(|spec| {
            let is_local = client.session.is_in_transaction;
            Ok((spec, if is_local { Plan::Local } else { plan(spec, request, dialect.database)? }))
        });
        let (spec, plan) = match planned {
            Ok(planned) => planned,
            Err(error) => {
                self.refuse(client, error);
                return Ok(());
            }
        };
        let sent = Sent { slot: None, dialect, writes: !spec.is(Flags::READONLY), is_part: false };
        match plan {
            Plan::Forward(slot) => {
                let sent = Sent { slot: Some(slot), ..sent };
                let owner = self.routes.owner(slot);
                send(&mut self.links, client, owner, sent, |out| out.extend_from_slice(encoded));
            }
            Plan::Split { merge, step } => self.split(client, request, merge, step, sent),
            Plan::Broadcast(merge) => self.broadcast(client, encoded, merge, sent)?,
            Plan::Local => self.answer(client, spec, request)?,
        }
        self.process.commands += 1;
        Ok(())
    }

    /// Keys that share a slot stay in one request and in their order, so a hash tag still makes them atomic.
    fn split(&mut self, client: &mut Conversation, request: &[&[u8]], merge: Merge, step: usize, sent: Sent) {
        let (name, args) = (request[0], &request[1..]);
        self.keys_by_slot.clear();
        self.keys_by_slot.extend(args.iter().step_by(step).map(|key| Slot::of_key(key)).zip(0..));
        self.keys_by_slot.sort_unstable();
        self.key_parts.resize(self.keys_by_slot.len(), 0);

        let (mut words, mut parts) = (recycle(std::mem::take(&mut self.spare_words)), 0);
        for keys in self.keys_by_slot.chunk_by(|(left, _), (right, _)| left == right) {
            words.clear();
            words.push(name);
            for &(_, key) in keys {
                words.extend_from_slice(&args[key as usize * step..][..step]);
                self.key_parts[key as usize] = parts;
            }
            let (slot, _) = keys[0];
            let sent = Sent { slot: Some(slot), is_part: true, ..sent };
            send(&mut self.links, client, self.routes.owner(slot), sent, |out| encode_request(out, &words));
            parts += 1;
        }
        self.spare_words = recycle(words);
        client.replies.gather(merge, parts.into(), if merge == Merge::ByKey { &self.key_parts } else { &[] });
    }

    fn broadcast(
        &mut self,
        client: &mut Conversation,
        encoded: &[u8],
        merge: Merge,
        sent: Sent,
    ) -> Result<(), Pause> {
        client.fence();
        if !client.replies.is_settled() {
            return Err(Pause::NeedsRoom);
        }
        let sent = Sent { dialect: Dialect { database: 0, ..sent.dialect }, is_part: true, ..sent };
        for &master in self.routes.masters() {
            send(&mut self.links, client, master, sent, |out| out.extend_from_slice(encoded));
        }
        client.replies.gather(merge, self.routes.masters().len(), &[]);
        Ok(())
    }

    fn answer(
        &mut self,
        client: &mut Conversation,
        spec: &'static Spec,
        request: &[&[u8]],
    ) -> Result<(), Pause> {
        let dialect = client.session.dialect;
        self.reply.bytes.clear();
        self.reply.protocol = dialect.protocol;
        match local::answer(spec, spec.args(request), &mut client.session, &self.process, &mut self.reply) {
            Ok(()) => client.replies.push(&self.reply.bytes),
            Err(failure) => self.refuse(client, failure),
        }
        client.fenced |= client.session.dialect != dialect;
        if client.session.has_quit { Err(Pause::Final) } else { Ok(()) }
    }

    /// Sends a client's bounced requests to their slots' present owners.
    pub fn resend(&mut self, client: &mut Conversation) {
        client.replies.resend(|sequence, slot, sent, request| {
            let ticket = Ticket { client: client.id, sequence, writes: sent.writes };
            self.links
                .push(self.routes.owner(slot), sent.dialect, ticket, |out| out.extend_from_slice(request));
            true
        });
    }
}

#[inline(always)]
fn send(
    links: &mut Links,
    client: &mut Conversation,
    node: NodeId,
    sent: Sent,
    encode: impl FnOnce(&mut Vec<u8>),
) {
    client.replies.expect(sent, |sequence| {
        links.push(node, sent.dialect, Ticket { client: client.id, sequence, writes: sent.writes }, encode)
    });
}
