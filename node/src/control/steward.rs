//! Runs this member's [`Steward`]: brings it news, and does what it decides.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::TryFutureExt;
use levee_common::history::Epoch;
use levee_common::peer::{self, Connection, PeerError, Rejection, Request, Response, Seed};
use levee_common::topology::{MemberId, Topology};
use levee_membership::metadata::Command;
use levee_membership::shard::timing::{CALL_LIMIT, STALL_LIMIT};
use levee_membership::shard::{Answer, Assignment, Beacon, Condition, Event, Fitness, Moment, Role, Steward};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::failovers::Chronicle;
use super::member::{LocalMember, log_changes};
use crate::coupling::{Instructions, Lease, Message, now};

/// Short, as a shard is waiting, and failing costs nothing while Raft has no leader.
const PROPOSAL_RETRY: Duration = Duration::from_millis(10);

/// A beacon, and from a master how long ago it last served.
type Call = (Beacon, Option<Duration>);

pub(super) enum Input {
    Topology(Arc<Topology>),
    Call(MemberId, Call, oneshot::Sender<Beacon>),
    Bid,
}

pub(super) struct Inbox {
    inputs: mpsc::UnboundedReceiver<Input>,
    from_data: mpsc::UnboundedReceiver<Event>,
}

impl Inbox {
    pub fn new(from_data: mpsc::UnboundedReceiver<Event>) -> (mpsc::UnboundedSender<Input>, Self) {
        let (sender, inputs) = mpsc::unbounded_channel();
        (sender, Self { inputs, from_data })
    }
}

struct Driver {
    local: Arc<LocalMember>,
    steward: Steward,
    topology: Option<Arc<Topology>>,
    /// The serial of the duty and the version of the topology that the data thread has been given.
    told: (u64, u64),
    lease: (Option<Epoch>, Lease),
    proposal: watch::Sender<Option<Command>>,
    calls: JoinSet<(MemberId, Moment, Answer, Option<Connection>)>,
    idle: HashMap<MemberId, Connection>,
    watchdog: Watchdog,
    chronicle: Chronicle,
}

pub(super) async fn run(local: Arc<LocalMember>, mut inbox: Inbox) {
    let (steward, proposal) = (Steward::new(local.identity.id, now()), watch::Sender::default());
    tokio::spawn(propose(local.clone(), proposal.subscribe()));
    let (topology, told, lease, calls, idle, watchdog, chronicle) = Default::default();
    let mut driver =
        Driver { local, steward, topology, told, lease, proposal, calls, idle, watchdog, chronicle };
    loop {
        tokio::select! {
            // After a pause, what Raft has said comes before any conclusion from the time.
            biased;
            Some(input) = inbox.inputs.recv() => driver.take(input),
            Some(event) = inbox.from_data.recv() => {
                if let Event::Reported(condition) = &event {
                    driver.watchdog.reported.clone_from(condition);
                }
                driver.step(event);
            }
            Some(Ok((from, asked_at, answer, connection))) = driver.calls.join_next() => {
                driver.idle.extend(connection.map(|connection| (from, connection)));
                driver.step(Event::Answered { from, asked_at, answer });
            }
            () = sleep(driver.steward.next_tick() - now()) => driver.step(Event::Tick),
        }
        if let Some(condition) = driver.watchdog.check(driver.local.gauges.turns.load(Ordering::Relaxed)) {
            driver.step(Event::Reported(condition));
        }
        driver.act();
    }
}

impl Driver {
    fn take(&mut self, input: Input) {
        match input {
            Input::Topology(topology) => {
                if let Some(old) = &self.topology {
                    self.chronicle.compare(self.local.identity.id, old, &topology, &self.steward);
                }
                self.step(Event::Assigned(Assignment::of(self.local.identity.id, &topology)));
                self.idle.retain(|member, _| topology.members.contains_key(member));
                self.topology = Some(topology);
            }
            Input::Call(from, (call, idle_time), caller) => {
                if let Some(idle_time) = idle_time.filter(|_| self.follows(from)) {
                    self.chronicle.hear_master(from, idle_time);
                }
                let answer = self.steward.answer(now(), self.local.gauges.position(), from, call);
                caller.send(answer).ok();
            }
            Input::Bid => self.step(Event::Bid { is_forced: false }),
        }
    }

    fn follows(&self, member: MemberId) -> bool {
        matches!(self.steward.duty().role, Role::Follow { master, .. } if master == member)
    }

    fn step(&mut self, event: Event) {
        self.steward.step(now(), self.local.gauges.position(), event);
    }

    fn act(&mut self) {
        let (local, duty) = (&self.local, self.steward.duty());
        let led = if let Role::Lead(orders) = &duty.role { Some(orders.epoch) } else { None };
        if self.lease.0 != led {
            std::mem::replace(&mut self.lease, (led, Lease::default())).1.set(Moment::PAST);
        }
        let until = self.steward.lease_until();
        if self.lease.1.set(until) && until > now() {
            (local.tell)(Message::Renewed);
        }
        if let Some(topology) =
            self.topology.as_ref().filter(|topology| self.told != (duty.serial, topology.version))
        {
            let (me, lease) = (local.identity.id, self.lease.1.clone());
            (local.tell)(Message::Instructions(Instructions {
                me,
                topology: topology.clone(),
                duty: duty.clone(),
                lease,
            }));
            local.role.send_if_modified(|role| std::mem::replace(role, duty.role.clone()) != duty.role);
            // The data thread has heard first, so that it is ready for the routers that follow this member.
            if std::mem::replace(&mut self.told, (duty.serial, topology.version)).1 != topology.version {
                log_changes(local.confirmed.send_replace(Some(topology.clone())).as_deref(), topology);
            }
        }
        let proposal = self.steward.proposal();
        self.proposal.send_if_modified(|current| std::mem::replace(current, proposal) != *current);
        self.chronicle.review(local, &self.steward, self.watchdog.turns.1);
        let (asked_at, idle_time) = (now(), self.chronicle.idle_time(local.identity.id));
        for (to, beacon) in self.steward.calls() {
            let (local, mut connection) = (local.clone(), self.idle.remove(&to));
            self.calls.spawn(async move {
                let outcome =
                    timeout(CALL_LIMIT, call(&local, to, (beacon, idle_time), &mut connection)).await;
                (to, asked_at, outcome.unwrap_or(Answer::Failed), connection)
            });
        }
    }
}

/// Finds a data thread that has stopped turning, which cannot say so itself.
#[derive(Default)]
struct Watchdog {
    reported: Condition,
    /// Its count of turns, and since when that has stood.
    turns: (u64, Moment),
    has_barked: bool,
}

impl Watchdog {
    /// Returns the condition to go by, when that changes on this account.
    fn check(&mut self, turns: u64) -> Option<Condition> {
        if self.turns.0 != turns || self.reported.fitness == Fitness::Loading {
            self.turns = (turns, now());
        }
        let is_stalled = now() - self.turns.1 >= STALL_LIMIT;
        match (std::mem::replace(&mut self.has_barked, is_stalled), is_stalled) {
            (false, true) => {
                tracing::error!("the data thread has made no progress for {} s", STALL_LIMIT.as_secs());
                Some(Condition { fitness: Fitness::Unfit, ..self.reported.clone() })
            }
            (true, false) => Some(self.reported.clone()),
            _ => None,
        }
    }
}

/// Leaves in `kept` a connection that can be used again.
async fn call(local: &LocalMember, to: MemberId, call: Call, kept: &mut Option<Connection>) -> Answer {
    let request = Request::Beacon(postcard::to_stdvec(&call).expect("a beacon is plain data"));
    let ask = async |mut connection: Connection| match connection.call(&request).await {
        Ok(Response::Beacon(answer)) => postcard::from_bytes(&answer).ok().map(|answer| (answer, connection)),
        _ => None,
    };
    let mut heard = None;
    if let Some(connection) = kept.take() {
        heard = ask(connection).await;
    }
    if heard.is_none() {
        heard = match local.dial(to).await {
            Ok(connection) => ask(connection).await,
            Err(error) if error.is_refusal() => return Answer::Refused,
            Err(PeerError::Rejected(Rejection::OtherMember(_))) if is_wiped(local, to).await => {
                return Answer::Wiped;
            }
            Err(_) => None,
        };
    }
    let answer = heard.as_ref().map_or(Answer::Failed, |&(beacon, _)| Answer::Heard(beacon));
    *kept = heard.map(|(_, connection)| connection);
    answer
}

/// Whether the node at a member's address is a pristine namesake, rather than some other that was given the address.
async fn is_wiped(local: &LocalMember, member: MemberId) -> bool {
    let listed =
        local.confirmed.borrow().as_ref().and_then(|topology| topology.members.get(&member).cloned());
    let Some(listed) = listed else { return false };
    peer::status(&Seed::from(&listed), &local.settings.trust)
        .await
        .is_ok_and(|found| found.name == listed.name && found.topology.is_none())
}

async fn propose(local: Arc<LocalMember>, mut wanted: watch::Receiver<Option<Command>>) {
    loop {
        let command = wanted.borrow_and_update().clone();
        let insist = async {
            while let Some((command, consensus)) = command.as_ref().zip(local.consensus.get()) {
                // A member that is heard but cannot hear would make itself the only candidate, and never learn of it.
                match consensus.catch_up().and_then(|()| consensus.propose(command.clone())).await {
                    Ok(outcome) => {
                        tracing::debug!("proposed {command}: {:?}", outcome.map(drop));
                        break;
                    }
                    Err(_) => sleep(PROPOSAL_RETRY).await,
                }
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            changed = wanted.changed() => if changed.is_err() { return },
            () = insist => {}
        }
    }
}

/// Answers another copy's call.
pub(super) async fn answer(local: &LocalMember, from: MemberId, call: &[u8]) -> Result<Response, PeerError> {
    let (call, (caller, answer)) =
        (postcard::from_bytes(call).map_err(|_| PeerError::Malformed)?, oneshot::channel());
    local.steward.send(Input::Call(from, call, caller)).map_err(|_| PeerError::Closed)?;
    let answer = answer.await.map_err(|_| PeerError::Closed)?;
    Ok(Response::Beacon(postcard::to_stdvec(&answer).expect("a beacon is plain data")))
}

/// Answers an operator who wants this member to be its shard's master.
pub(super) fn bid(local: &LocalMember) -> Response {
    let (me, topology) = (local.identity.id, local.confirmed.borrow());
    let is_in_sync = topology
        .as_ref()
        .and_then(|topology| topology.shard_of(me))
        .is_some_and(|(_, shard)| shard.in_sync.contains(&me));
    match is_in_sync && local.steward.send(Input::Bid).is_ok() {
        true => Response::KeepAlive,
        false => Response::Refused("it is not an in-sync replica".into()),
    }
}
