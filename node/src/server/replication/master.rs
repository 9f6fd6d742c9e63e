//! A master's links to its replicas: sending them the log, and an image to those that need one.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use levee_common::net::Stream;
use levee_common::topology::{Durability, MemberId};
use levee_engine::log::LogOffset;
use levee_engine::replication::Follower;
use levee_engine::{Backlog, Engine};
use levee_membership::shard::{Feed, Moment, Orders, Start};

use super::outlet::{Outlet, Phase, Received};
use super::wire::{Frame, LinkError, MAX_PAYLOAD};
use crate::server::sockets::Stir;

/// With this much queued for a replica, the walk rests.
const MAX_AHEAD: usize = 4 << 20;
/// With this much held for a replica, of the image or of the log beyond the backlog, writes wait.
const MAX_HELD: usize = 64 << 20;
/// A replica that takes nothing for this long is cut off; or for this long, if writes are waiting for it.
const STALL_LIMIT: Duration = Duration::from_secs(10);
const COSTLY_STALL_LIMIT: Duration = Duration::from_secs(1);

pub struct Master {
    pub orders: Orders,
    pub feed: Feed,
    outlets: BTreeMap<MemberId, Outlet>,
    /// Whether the walk under way is for an image.
    is_walking: bool,
}

impl Master {
    pub fn new(orders: Orders) -> Self {
        Self { orders, feed: Feed::default(), outlets: BTreeMap::new(), is_walking: false }
    }

    /// Leaves no walk or limit behind.
    pub fn resign(mut self, engine: &mut Engine) {
        self.retain(engine, |_, _, _| Err(LinkError::Closed), |_, _| {});
        self.limit(engine);
    }

    pub fn connect(&mut self, member: MemberId, socket: Stream, now: Moment, engine: &mut Engine) {
        self.disconnect_unless(|other| other != member, engine);
        self.outlets.insert(member, Outlet::new(socket, now));
    }

    pub fn disconnect_unless(&mut self, stays: impl Fn(MemberId) -> bool, engine: &mut Engine) {
        self.retain(engine, |member, _, _| stays(member).then_some(()).ok_or(LinkError::Closed), |_, _| {});
    }

    /// Up to where the replicas let replies leave.
    #[inline]
    pub fn safe(&self, head: LogOffset) -> LogOffset {
        match self.orders.durability {
            Durability::Sync => self.feed.confirmed(head),
            Durability::Async => head,
        }
    }

    #[inline]
    pub fn has_work(&self, engine: &Engine) -> bool {
        self.outlets.values().any(|outlet| outlet.has_work(&engine.store.changes.effects))
    }

    /// Reads what the replicas have sent. Returns whether any has acknowledged something.
    #[inline]
    pub fn receive(&mut self, stir: Stir, now: Moment, engine: &mut Engine) -> bool {
        let mut has_news = false;
        let receive = |member, outlet: &mut Outlet, (feed, engine): (&mut Feed, &mut Engine)| {
            outlet.wire.note(stir);
            let (effects, state) = (&engine.store.changes.effects, &mut engine.replication);
            match outlet.receive()? {
                None => {}
                Some(Received::Position(position)) => {
                    state.followers.push(Follower {
                        member,
                        written: None,
                        synced: None,
                        level_at: engine.store.now(),
                    });
                    match feed.link(member, position, effects.history(), now) {
                        Start::WithLog => outlet.continue_from(position.offset, effects.head()),
                        Start::WithImage => outlet.phase = Phase::AwaitingImage,
                    }
                    state.partial_syncs += u64::from(outlet.phase == Phase::Streaming);
                }
                Some(Received::Acknowledgement(acknowledgement)) => {
                    feed.acknowledge(member, acknowledgement.written);
                    for follower in state.followers.iter_mut().filter(|follower| follower.member == member) {
                        (follower.written, follower.synced) =
                            (Some(acknowledgement.written), acknowledgement.synced);
                    }
                    has_news = true;
                }
            }
            Ok(())
        };
        self.retain(engine, receive, report);
        // Before any flush can trim what a replica has just been promised.
        self.limit(engine);
        let (head, time) = (engine.store.changes.effects.head(), engine.store.now());
        let level = engine
            .replication
            .followers
            .iter_mut()
            .filter(|follower| follower.written >= Some(self.feed.confirmed(head)));
        level.for_each(|follower| follower.level_at = time);
        has_news
    }

    /// Sends what has been logged. Doing so before it is written here lets the two writes overlap.
    #[inline]
    pub fn send(&mut self, now: Moment, engine: &mut Engine) {
        if self.outlets.is_empty() && engine.store.changes.effects.backlog.needed_from.is_none() {
            return;
        }
        engine.store.changes.effects.seal();
        self.pass_on_image(engine);
        let send = |_, outlet: &mut Outlet, (_, engine): (&mut Feed, &mut Engine)| {
            outlet.send(&engine.store.changes.effects, now)?;
            let limit = if holds_too_much(outlet, engine) { COSTLY_STALL_LIMIT } else { STALL_LIMIT };
            if outlet.stalled_for(now) >= limit { Err(LinkError::Stalled) } else { Ok(()) }
        };
        self.retain(engine, send, report);
        self.limit(engine);
    }

    fn limit(&self, engine: &mut Engine) {
        engine.store.changes.effects.backlog.needed_from =
            self.outlets.values().filter_map(Outlet::needs_from).min();
        engine.set_outrunning(self.outlets.values().any(|outlet| holds_too_much(outlet, engine)));
    }

    /// Does something with each outlet, and closes those for which it fails.
    #[inline]
    fn retain(
        &mut self,
        engine: &mut Engine,
        mut action: impl FnMut(MemberId, &mut Outlet, (&mut Feed, &mut Engine)) -> Result<(), LinkError>,
        report: fn(MemberId, LinkError),
    ) {
        self.outlets.retain(|&member, outlet| {
            let Err(error) = action(member, outlet, (&mut self.feed, engine)) else { return true };
            report(member, error);
            self.feed.unlink(member);
            engine.replication.followers.retain(|follower| follower.member != member);
            false
        });
        if self.is_walking && self.imaging().next().is_none() {
            self.is_walking = false;
            engine.abandon_snapshot();
        }
    }

    fn imaging(&mut self) -> impl Iterator<Item = &mut Outlet> {
        self.outlets.values_mut().filter(|outlet| outlet.phase == Phase::Imaging)
    }

    #[inline]
    pub fn wants_walk(&self) -> bool {
        self.outlets
            .iter()
            .any(|(&member, outlet)| outlet.phase == Phase::AwaitingImage && self.feed.may_send_image(member))
    }

    /// Starts one image for all that wait for one. The log must just have been cut.
    pub fn begin_walk(&mut self, engine: &mut Engine) {
        for (&member, outlet) in &mut self.outlets {
            if outlet.phase == Phase::AwaitingImage && self.feed.may_send_image(member) {
                tracing::info!("sending a full copy to replica {member}");
                outlet.begin_image(engine.store.changes.effects.position());
                engine.replication.full_syncs += 1;
            }
        }
        engine.begin_snapshot();
        self.is_walking = true;
        self.limit(engine);
    }

    /// Does some tens of microseconds of the image under way, if there is one, and says how much is left.
    pub fn step(&mut self, engine: &mut Engine) -> Option<Backlog> {
        if !self.is_walking {
            return None;
        }
        if self.imaging().any(|outlet| outlet.queued() >= MAX_AHEAD) {
            return Some(Backlog::Light);
        }
        if engine.step_snapshot() {
            self.is_walking = false;
            let mut rest = engine.end_snapshot().expect("an image is abandoned only with its outlets");
            rest.end();
            self.queue_pieces(&rest.take_bytes());
            let end = Bytes::from(Frame::End(rest.version()).encode());
            for outlet in self.imaging() {
                outlet.queue(end.clone());
                outlet.phase = Phase::Streaming;
            }
        }
        self.pass_on_image(engine);
        Some(Backlog::Heavy)
    }

    /// Gives up the image under way, for a snapshot that cannot wait.
    pub fn abandon_walk(&mut self, engine: &mut Engine) {
        let check = |_, outlet: &mut Outlet, _: (&mut Feed, &mut Engine)| {
            if outlet.phase == Phase::Imaging { Err(LinkError::Abandoned) } else { Ok(()) }
        };
        self.retain(engine, check, report);
    }

    fn pass_on_image(&mut self, engine: &mut Engine) {
        if let Some(output) =
            engine.store.walk_output().filter(|output| self.is_walking && output.len() >= MAX_PAYLOAD / 2)
        {
            self.queue_pieces(&output.take_bytes());
        }
    }

    fn queue_pieces(&mut self, bytes: &[u8]) {
        for piece in bytes.chunks(MAX_PAYLOAD) {
            let frame = Bytes::from(Frame::Piece(piece).encode());
            self.imaging().for_each(|outlet| outlet.queue(frame.clone()));
        }
    }
}

#[inline]
fn holds_too_much(outlet: &Outlet, engine: &Engine) -> bool {
    let effects = &engine.store.changes.effects;
    let unsent = outlet.needs_from().map_or(0, |sent| effects.head().since(sent));
    unsent.saturating_sub(effects.backlog.size) >= MAX_HELD
        || (outlet.phase == Phase::Imaging && outlet.queued() + engine.store.walk_backlog() >= MAX_HELD)
}

fn report(member: MemberId, error: LinkError) {
    tracing::info!("the link to replica {member} has ended: {error}");
}
