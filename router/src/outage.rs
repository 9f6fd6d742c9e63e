//! When a link is given up, and what becomes of its requests and its node.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use levee_common::resp::encode_request;

use crate::dispatch::Dispatcher;
use crate::error::Failure;
use crate::link::{Dialect, Lane, Link, LinkError, Terms, Ticket, Waiter};
use crate::links::LinkId;
use crate::pushes::Postman;
use crate::reactor::TICK;
use crate::routes::{NodeId, Outage, Role};
use crate::session::Mode;
use crate::tasks::SharedWorker;
use crate::worker::Worker;

/// How long a node may be silent: before its greeting or while Raft cannot reach it, and otherwise.
const SHORT_SILENCE: Duration = Duration::from_secs(2);
const LONG_SILENCE: Duration = Duration::from_secs(10);
/// A master that has handed over refuses the writes that it holds, which spares them an unknown outcome.
const DEPOSED_GRACE: Duration = Duration::from_millis(500);
/// An own link that is not needed to listen or watch closes after this.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// Once a node has been silent this long with so much waiting for it, further requests fail at once.
const STALL: (Duration, usize, usize) = (Duration::from_secs(1), 16 << 10, 64 << 20);
/// Between probes: while requests wait for the node, and after.
const PROBE_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(200));

/// Why a request has no reply.
#[derive(Debug)]
pub enum Loss {
    /// It was not applied, or does not write, and may be sent again.
    Harmless(Failure),
    /// It was not applied, and would fare no better.
    Final(Failure),
    /// It may have been applied. One that was known to be waiting has a receipt.
    Uncertain(Failure, Option<Receipt>),
}

#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub number: i64,
    /// When the link was lost, and for how long before that it may have been passing nothing on.
    pub lost_at: Instant,
    pub deaf_for: Duration,
}

impl From<Failure> for Loss {
    fn from(failure: Failure) -> Self {
        Self::Final(failure)
    }
}

impl From<Loss> for Failure {
    fn from((Loss::Harmless(failure) | Loss::Final(failure) | Loss::Uncertain(failure, _)): Loss) -> Self {
        failure
    }
}

/// What a link's end says about its node.
enum Verdict {
    Innocent,
    Down,
    SlotRefused,
    /// The oldest request is at fault, or all are if the link could not be set up.
    Rejected,
}

fn judge(link: &Link, error: &LinkError) -> Verdict {
    match error {
        LinkError::Refused(text) => match text.split(' ').next() {
            Some("CLUSTERDOWN" | "LOADING") => Verdict::Down,
            Some("MOVED" | "TRYAGAIN" | "READONLY") => Verdict::SlotRefused,
            _ => Verdict::Rejected,
        },
        LinkError::Silent(_) | LinkError::Unresolved => Verdict::Down,
        LinkError::Deposed | LinkError::Released => Verdict::Innocent,
        // The next link will tell.
        _ if link.remote_id.is_some() => Verdict::Innocent,
        // This process has run out of descriptors or ports, and its other links are well.
        LinkError::Io(error) if !link.has_socket() && !is_about_peer(error.kind()) => Verdict::Rejected,
        _ => Verdict::Down,
    }
}

fn is_about_peer(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::ConnectionRefused | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable)
}

impl Worker {
    pub fn close_link(&mut self, id: LinkId, error: &LinkError) {
        let Some(link) = self.dispatcher.links.remove(id) else { return };
        let Dispatcher { routes, now, .. } = &mut self.dispatcher;
        let (node, reason) =
            (routes.node(link.node).map(ToString::to_string).unwrap_or_default(), error.to_string());
        let (verdict, oldest) = (judge(&link, error), link.tickets().next().copied());
        let unapplied = match (&verdict, error) {
            (Verdict::Rejected, LinkError::Refused(_)) => Failure::Relayed(reason.clone()),
            (Verdict::SlotRefused, _) => Failure::Refused(reason.replace("MOVED ", "it has given up slot ")),
            _ => Failure::Down { node: node.clone(), reason: reason.clone() },
        };
        match (&verdict, oldest) {
            (Verdict::SlotRefused, Some(ticket)) => routes.rest(ticket.terms, unapplied.clone(), *now),
            (Verdict::Down, _) if link.lane != Lane::Once => {
                let silence = if let LinkError::Silent(silence) = error { *silence } else { Duration::ZERO };
                let deadline = *now + routes.hold.saturating_sub(silence);
                self.dispatcher.suspend(link.node, unapplied.clone(), deadline);
            }
            _ => {}
        }
        let deaf_for = if matches!(error, LinkError::Closed) { SHORT_SILENCE } else { LONG_SILENCE };
        let receipt = link.receipt.map(|number| Receipt { number, lost_at: self.dispatcher.now, deaf_for });
        let is_set_up =
            oldest.is_some_and(|ticket| matches!(ticket.waiter, Waiter::Client(..) | Waiter::Task(_)));
        for (at, (ticket, request, has_left)) in link.unanswered().enumerate() {
            let loss = match verdict {
                Verdict::Rejected if at == 0 || !is_set_up => Loss::Final(unapplied.clone()),
                _ if ticket.terms.writes && has_left && !matches!(error, LinkError::Refused(_)) => {
                    let uncertain = Failure::Uncertain { node: node.clone(), reason: reason.clone() };
                    Loss::Uncertain(uncertain, receipt.filter(|_| at == 0))
                }
                _ => Loss::Harmless(unapplied.clone()),
            };
            self.return_request(ticket, request, loss, link.hangs_up);
        }
        self.make_up_for(&link, id);
    }

    fn return_request(&mut self, ticket: Ticket, request: &[u8], loss: Loss, has_hung_up: bool) {
        match ticket.waiter {
            // The link was closed to pass on its client's hang-up.
            Waiter::Task(call) if has_hung_up => {
                self.dispatcher.tasks.answer(call, Err(Failure::Gone.into()))
            }
            Waiter::Task(call) => self.dispatcher.tasks.answer(call, Err(loss)),
            Waiter::Client(id, sequence) if let Some(client) = self.clients.redeem(id) => match loss {
                Loss::Harmless(failure) => client.conversation.bounce(sequence, request, failure),
                Loss::Final(failure) | Loss::Uncertain(failure, _) => {
                    // The router's record of its subscriptions may no longer be what the client has been told.
                    let mode = &mut client.conversation.session.mode;
                    mode.set(Mode::CLOSING, mode.intersects(Mode::CLOSING | Mode::RESUBSCRIBING));
                    client.conversation.replies.arrive(
                        sequence,
                        request,
                        &self.dispatcher.stats.fail(&failure),
                    )
                }
            },
            _ => {}
        }
    }

    /// Whatever a node would have pushed over a link that has closed is lost.
    fn make_up_for(&mut self, link: &Link, id: LinkId) {
        let Dispatcher { near, crew, untended, .. } = &mut self.dispatcher;
        match link.lane {
            Lane::Shared => near.invalidate(None),
            Lane::Own(owner) if let Some(client) = self.clients.schedule(owner) => {
                let session = &mut client.conversation.session;
                session.links.retain(|&(_, own)| own != id);
                session.transaction.lose_watches_on(link.node);
                untended.extend(session.is_listening().then_some(owner));
                if link.remote_id.is_some() {
                    Postman { clients: &mut self.clients, crew }.invalidate(owner, None);
                }
            }
            _ => {}
        }
    }

    /// Closes the links that are not worth waiting for.
    pub fn check_links(&mut self, is_tick: bool) {
        let (elapsed, mut doomed, mut stalled) =
            (if is_tick { TICK } else { Duration::ZERO }, Vec::new(), Vec::new());
        let Dispatcher { links, routes, crew, now, .. } = &mut self.dispatcher;
        for (id, link) in links.iter_mut() {
            let is_deposed = match routes.role(link.node) {
                Role::InSync if link.lane == Lane::Shared => !crew.settings.reads_from_replicas,
                role => role != Role::Master && link.lane != Lane::Once,
            };
            link.quiet_for += elapsed;
            link.deposed_for = if is_deposed { link.deposed_for + elapsed } else { Duration::ZERO };
            let is_trusted =
                link.remote_id.is_some() && routes.node(link.node).is_some_and(|node| node.is_reachable);
            let silence_limit = match link.tickets().next() {
                None => Duration::MAX,
                Some(_) if !is_trusted => SHORT_SILENCE,
                Some(oldest) if oldest.terms.is_patient => Duration::MAX,
                Some(_) => LONG_SILENCE,
            };
            let risks_writes = |link: &Link| {
                link.receipt.is_none()
                    && link.unanswered().any(|(ticket, _, has_left)| ticket.terms.writes && has_left)
            };
            if is_deposed && (link.deposed_for >= DEPOSED_GRACE || !risks_writes(link)) {
                doomed.push((id, LinkError::Deposed));
            } else if link.quiet_for > silence_limit {
                doomed.push((id, LinkError::Silent(silence_limit)));
            } else if link.lane == Lane::Shared {
                let (silence, requests, bytes) = STALL;
                let is_full = link.tickets().len() >= requests || link.queued_bytes() >= bytes;
                stalled.extend((is_full && link.quiet_for >= silence).then_some(link.node));
            } else if let Lane::Own(owner) = link.lane
                && link.is_idle()
                && link.quiet_for >= IDLE_LIMIT
                && self.clients.get(owner).is_some_and(|client| !client.conversation.session.needs_links())
            {
                doomed.push((id, LinkError::Released));
            }
        }
        let now = *now;
        for node in stalled {
            let name = self.dispatcher.routes.node(node).map(ToString::to_string).unwrap_or_default();
            let failure =
                Failure::Down { node: name, reason: "too many requests already wait for it".into() };
            self.dispatcher.suspend(node, failure, now);
        }
        doomed.into_iter().for_each(|(id, error)| self.close_link(id, &error));
    }
}

impl Dispatcher {
    fn suspend(&mut self, node: NodeId, failure: Failure, deadline: Instant) {
        let text = failure.to_string();
        if self.routes.suspend(node, Outage { failure, deadline }) {
            tracing::warn!("{}", text.trim_start_matches("CLUSTERDOWN "));
            self.tasks.spawn(async move |worker| probe(worker, node).await);
        }
    }
}

/// Lets requests go to a node again, once it answers one that needs its data.
async fn probe(worker: SharedWorker, node: NodeId) {
    loop {
        let pause = {
            let Dispatcher { routes, tasks, now, .. } = &mut worker.borrow_mut().dispatcher;
            match routes.outage(node).filter(|_| matches!(routes.role(node), Role::Master | Role::InSync)) {
                Some(outage) => {
                    tasks.alarm(*now + if *now < outage.deadline { PROBE_PAUSES.0 } else { PROBE_PAUSES.1 })
                }
                None => return routes.resume(node),
            }
        };
        _ = pause.await;
        let response = {
            let dispatcher = &mut worker.borrow_mut().dispatcher;
            let (call, response) = dispatcher.tasks.call();
            let ticket = Ticket { waiter: Waiter::Task(call), terms: Terms::default() };
            dispatcher
                .link_for_once(node, Dialect::default())
                .push(ticket, |out| encode_request(out, &["DBSIZE"]));
            response
        };
        // A node that is full or busy says so to each request itself.
        if let Ok(Ok(_) | Err(Loss::Final(_))) = response.await {
            let routes = &mut worker.borrow_mut().dispatcher.routes;
            routes.node(node).inspect(|node| tracing::info!("node {node} is back"));
            return routes.resume(node);
        }
    }
}
