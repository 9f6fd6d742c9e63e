//! Takes a client's input apart, and queues each request on a link or holds it until there is one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use levee_common::clients::{ClientFlags, ClientRecord, Paused};
use levee_common::command::{self, Flags};
use levee_common::pubsub::Topic;
use levee_common::resp::{self, Frame, Protocol, ProtocolError, Reply, RequestParser, recycle};

use crate::access::Access;
use crate::client::{Client, ClientId};
use crate::crew::Crew;
use crate::error::Failure;
use crate::link::{Terms, Ticket, Waiter};
use crate::links::Links;
use crate::monitors::Feed;
use crate::near::NearCache;
use crate::plan;
use crate::replies::{Replies, Retry, Sent, Sequence};
use crate::routes::{Layout, NodeId, Routes};
use crate::session::{Busy, Mode, Session};
use crate::split::Splitter;
use crate::stats::Stats;
use crate::tasks::Tasks;

const KEPT_LINK_BYTES: usize = 256 << 10;

/// What a client has asked for and is owed, apart from its socket.
pub struct Conversation {
    pub id: ClientId,
    pub session: Session,
    pub replies: Replies,
    /// What its requests in flight have in common. Kept only off the short path.
    pub flight: Flight,
    pub has_sent_too_much: bool,
    parser: RequestParser,
    /// The revision of the routes that its requests in flight were sent by.
    revision: u64,
    /// Whether the next request must wait for all earlier ones.
    ///
    /// A link keeps order. Whenever a request might take another link than those in flight did, this keeps it
    /// instead: after a change of routes or dialect, a refusal, and around an errand.
    fenced: bool,
    /// When its requests that have bounced fail, and why the latest did.
    patience: Option<(Instant, Option<Box<Failure>>)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flight {
    pub has_writes: bool,
    pub has_replica_reads: bool,
    /// The number after an unbroken run of messages, which all take the same link.
    pub end_of_messages: Option<Sequence>,
}

impl Conversation {
    pub fn new(id: ClientId, session: Session) -> Self {
        let (flight, has_sent_too_much, parser, revision, fenced, patience) = Default::default();
        Self {
            id,
            session,
            replies: Replies::new(),
            flight,
            has_sent_too_much,
            parser,
            revision,
            fenced,
            patience,
        }
    }

    pub fn fence(&mut self) {
        self.fenced = true;
    }

    /// Lets the current request go on only once all earlier ones are answered.
    pub fn settle(&mut self) -> Result<(), Pause> {
        self.fenced |= !self.replies.is_settled();
        if self.replies.is_settled() { Ok(()) } else { Err(Pause::NeedsRoom) }
    }

    /// Whether the next request may be sent now.
    #[inline]
    pub fn may_proceed(&mut self, routes: &Routes) -> bool {
        if self.replies.is_settled() {
            (self.revision, self.fenced, self.flight) = (routes.revision(), false, Flight::default());
            self.patience = None;
            self.session.mode.remove(Mode::RESUBSCRIBING);
        }
        !self.fenced && self.revision == routes.revision() && self.replies.has_room()
    }

    pub fn bounce(&mut self, sequence: Sequence, request: &[u8], failure: Failure) {
        self.fence();
        self.replies.bounce(sequence, request);
        if let Some((_, latest)) = &mut self.patience {
            *latest = Some(Box::new(failure));
        }
    }

    /// Sends an aggregate that was not asked for.
    pub fn push(&mut self, aggregate: &[u8]) {
        let marker = if self.session.dialect.protocol == Protocol::Resp3 { b'>' } else { b'*' };
        self.replies.interject(marker, aggregate, self.session.busy != Some(Busy::Working));
    }

    pub fn record(&self, now: Instant) -> ClientRecord<'_> {
        let (session, transaction) = (&self.session, &self.session.transaction);
        ClientRecord {
            id: session.id,
            peer: session.peer,
            local: session.local,
            descriptor: session.descriptor,
            identity: &session.identity,
            user: session.login.user().name(),
            age_seconds: (now - session.opened).as_secs(),
            idle_seconds: (now - session.last_active).as_secs(),
            flags: ClientFlags {
                is_monitor: session.mode.contains(Mode::MONITORING),
                is_blocked: session.busy == Some(Busy::Blocked),
                is_closing: session.mode.contains(Mode::CLOSING),
                no_evict: session.no_evict,
                no_touch: session.dialect.no_touch,
                ..ClientFlags::default()
            },
            database: session.dialect.database.into(),
            protocol: session.dialect.protocol,
            subscriptions: Topic::ALL.map(|topic| session.subscriptions.names(topic).len()),
            tracker: session.tracker.as_ref(),
            queued: session.mode.contains(Mode::QUEUING).then_some(transaction.queue.len as usize),
            queue_size: transaction.queue.requests.len(),
            watches: transaction.watches.keys.len(),
            unread: 0,
            unsent: self.replies.buffered(),
            own_size: size_of::<Client>() + session.names_size(),
            last_command: session.last_command,
        }
    }
}

/// Why dispatch stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// No whole request is left.
    NeedsInput,
    /// Earlier requests must be answered, or their replies read.
    NeedsRoom,
    /// `CLIENT PAUSE` holds the next request.
    Held,
    /// No further request will be served.
    Final,
}

/// Everything that a thread's clients share.
pub struct Dispatcher {
    pub crew: Arc<Crew>,
    pub thread: usize,
    /// The start of this turn.
    pub now: Instant,
    pub access: Access,
    pub routes: Routes,
    pub links: Links,
    pub tasks: Tasks,
    pub near: NearCache,
    /// Scripts, by digest, that a node has been seen to have.
    pub known_scripts: HashSet<(NodeId, [u8; 40])>,
    pub pause: Option<(Paused, Instant)>,
    /// Clients that wait for a route, or for the end of the pause.
    pub held: BTreeSet<ClientId>,
    /// Listening clients that may lack a link or a subscription.
    pub untended: BTreeSet<ClientId>,
    pub stats: Stats,
    pub feed: Feed,
    /// Whether some reads may be answered by something other than a master.
    pub diverts_reads: bool,
    /// `maxmemory-clients`, in bytes.
    pub memory_limit: usize,
    /// The bytes of the router's own answers to the client whose turn it is.
    pub answered: usize,
    // Scratch space, reused so that no request allocates.
    pub splitter: Splitter,
    pub reply: Reply,
    spare_args: Vec<&'static [u8]>,
}

impl Dispatcher {
    pub fn new(crew: Arc<Crew>, thread: usize, layout: Layout) -> Self {
        let near = NearCache::new(&crew.settings.near_prefixes);
        Self {
            thread,
            now: Instant::now(),
            access: Access::new(&layout),
            routes: Routes::new(layout, Duration::from_secs(crew.settings.hold_seconds.into())),
            links: Links::new(crew.trust.secret.clone()),
            tasks: Tasks::default(),
            known_scripts: HashSet::default(),
            pause: None,
            held: BTreeSet::new(),
            untended: BTreeSet::new(),
            stats: Stats::new(),
            feed: Feed::default(),
            diverts_reads: near.is_on() || crew.settings.reads_from_replicas,
            memory_limit: crew.settings.limits.memory.in_bytes(0),
            answered: 0,
            splitter: Splitter::default(),
            reply: Reply::default(),
            spare_args: Vec::new(),
            near,
            crew,
        }
    }

    /// To be called once a second. Frees what a huge request has grown, and bounds the age of cached values.
    pub fn tidy(&mut self) {
        (self.splitter, self.reply, self.spare_args) = Default::default();
        self.near.invalidate(None);
        self.stats.take_sample();
        for (_, link) in self.links.iter_mut() {
            link.trim(if link.quiet_for.as_secs() == 0 { KEPT_LINK_BYTES } else { 0 });
        }
        self.routes.tidy(self.now, |node| self.links.reaches(node));
    }

    /// Serves requests from the front of `input`, and leaves the rest in it.
    pub fn dispatch(&mut self, client: &mut Conversation, input: &mut &[u8]) -> Pause {
        let mut args = recycle(std::mem::take(&mut self.spare_args));
        let limits = self.crew.settings.limits.of_requests();
        self.answered = 0;
        let pause = loop {
            if input.is_empty() {
                break Pause::NeedsInput;
            }
            if !client.may_proceed(&self.routes) {
                break Pause::NeedsRoom;
            }
            args.clear();
            let served = match client.parser.parse_within(&limits, input, &mut args) {
                Ok(Frame::Incomplete) => limit_anonymous(client, input).and(Err(Pause::NeedsInput)),
                Ok(Frame::Array { len }) => self.take(client, &args, &input[..len]).map(|()| len),
                Ok(Frame::Inline { len }) => self.take_inline(client, &input[..len]).map(|()| len),
                Err(error) => Err(reject(client, error)),
            };
            match served {
                Ok(len) => *input = &input[len..],
                Err(pause) => break pause,
            }
        };
        self.spare_args = recycle(args);
        pause
    }

    fn take_inline(&mut self, client: &mut Conversation, line: &[u8]) -> Result<(), Pause> {
        let (mut encoded, mut args) = (Vec::new(), Vec::new());
        resp::transcode_inline(line, &mut encoded).map_err(|error| reject(client, error))?;
        RequestParser::default().parse(&encoded, &mut args).map_err(|error| reject(client, error))?;
        if args.first().is_some_and(|word| resp::is_http(word)) {
            return Err(Pause::Final);
        }
        self.take(client, &args, &encoded)
    }

    /// The short path: one key, from a client in no special mode.
    #[inline(always)]
    fn take(&mut self, client: &mut Conversation, request: &[&[u8]], encoded: &[u8]) -> Result<(), Pause> {
        let (resolved, dialect) = (command::resolve(request), client.session.dialect);
        let Session { mode, login, .. } = &client.session;
        let is_plain =
            |spec| mode.is_empty() || (*mode == Mode::RESTRICTED && login.user().permits(spec, request));
        match resolved {
            Ok(spec)
                if is_plain(spec)
                    && self.pause.is_none()
                    && !(self.diverts_reads | self.feed.is_on)
                    && let Some(slot) = plan::sole_slot(spec, request, dialect.database) =>
            {
                let terms = Terms { slot, writes: !spec.is(Flags::READONLY), ..Terms::default() };
                client.session.last_command = Some(spec);
                self.send(client, Sent { terms, dialect, is_part: false }, |out| {
                    out.extend_from_slice(encoded)
                });
            }
            _ if request.is_empty() => return Ok(()),
            resolved => {
                limit_anonymous(client, encoded)?;
                self.serve(client, resolved, request, encoded)?
            }
        }
        self.stats.requests += 1;
        Ok(())
    }

    /// Sends a request to its slot's master, or holds it while there is none.
    #[inline(always)]
    pub fn send(&mut self, client: &mut Conversation, sent: Sent, encode: impl FnOnce(&mut Vec<u8>)) {
        match self.routes.route(sent.terms) {
            Ok(node) => self.send_to(node, client, sent, encode),
            Err(outage) if outage.deadline <= self.now => {
                client.replies.push_as(sent, &self.stats.fail(&outage.failure))
            }
            Err(_) => {
                client.fence();
                client.replies.hold(sent, encode);
                self.stats.held += 1;
                client.patience.get_or_insert((self.now + self.routes.hold, None));
                self.held.insert(client.id);
            }
        }
    }

    #[inline(always)]
    pub fn send_to(
        &mut self,
        node: NodeId,
        client: &mut Conversation,
        sent: Sent,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let ticket =
            Ticket { waiter: Waiter::Client(client.id, client.replies.next_sequence()), terms: sent.terms };
        let size = self.link_acting_for(client, node, sent.dialect).push(ticket, encode);
        client.replies.expect(sent, size);
    }

    /// Sends a client's bounced requests to their slots' present masters, or fails those that have waited enough.
    #[cold]
    pub fn resend(&mut self, client: &mut Conversation) {
        let (deadline, latest) = client.patience.get_or_insert((self.now + self.routes.hold, None)).clone();
        let (mut replies, is_overdue) = (std::mem::take(&mut client.replies), deadline <= self.now);
        let is_holding =
            replies.resend(|sequence, sent, request| match (self.routes.route(sent.terms), &latest) {
                (Err(outage), _) if is_overdue || outage.deadline <= self.now => {
                    Retry::Failed(self.stats.fail(&outage.failure))
                }
                (Err(_), _) => Retry::Kept,
                (Ok(_), Some(failure)) if is_overdue => Retry::Failed(self.stats.fail(failure)),
                (Ok(node), _) => {
                    let ticket = Ticket { waiter: Waiter::Client(client.id, sequence), terms: sent.terms };
                    self.link_acting_for(client, node, sent.dialect)
                        .push(ticket, |out| out.extend_from_slice(request));
                    self.stats.retries += 1;
                    Retry::Sent
                }
            });
        client.replies = replies;
        self.held.extend(is_holding.then_some(client.id));
    }

    /// Passes a client's hang-up on to the node where it waits, which ends the wait or has just answered it.
    #[cold]
    pub fn hang_up(&mut self, client: &mut Conversation) {
        client.session.has_hung_up = true;
        for &(_, id) in &client.session.links {
            let link = self.links.schedule(id);
            link.hangs_up |= client.session.busy.is_some() && link.tickets().any(|it| it.terms.is_patient);
        }
    }
}

fn limit_anonymous(client: &mut Conversation, input: &[u8]) -> Result<(), Pause> {
    match client.session.mode.contains(Mode::ANONYMOUS) {
        true => resp::check_anonymous(input).map_err(|error| reject(client, error)),
        false => Ok(()),
    }
}

#[cold]
fn reject(client: &mut Conversation, error: ProtocolError) -> Pause {
    client.has_sent_too_much = error == ProtocolError::RequestTooLong;
    client.replies.push(&Failure::Relayed(error.to_string()).encode());
    Pause::Final
}
