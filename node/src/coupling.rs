//! What passes between a member's control thread and its data thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use levee_common::command::{CommandError, ServerError};
use levee_common::commit::Recovery;
use levee_common::history::{Epoch, LogPosition};
use levee_common::net::Stream;
use levee_common::resharding::MoveId;
use levee_common::settings::{SettingChange, Settings};
use levee_common::topology::{MemberId, Topology};
use levee_engine::{Proposal, Proposer};
use levee_membership::metadata::Step;
use levee_membership::shard::{Duty, Event, Moment};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::{mpsc, oneshot, watch};

use crate::LinkEvent;

/// To the data thread, which takes them in order.
pub enum Message {
    Instructions(Instructions),
    /// A connection to the master of an epoch. Dropping the sender asks for another.
    Uplink(Epoch, Stream, oneshot::Sender<()>),
    /// A connection from a replica.
    Downlink(Epoch, MemberId, Stream),
    /// A connection to the target of a move, and one from its source.
    Export(MoveId, Stream),
    Import(MoveId, Stream),
    PubSub(LinkEvent),
    /// What became of a change to the users: how many it has deleted, and a topology that includes it.
    Settled(Proposer, Result<(usize, Arc<Topology>), CommandError>),
    /// The lease, which had lapsed, holds again.
    Renewed,
}

/// A topology and the duty that follows from it, which must change together.
pub struct Instructions {
    pub me: MemberId,
    pub topology: Arc<Topology>,
    pub duty: Duty,
    pub lease: Lease,
}

/// Until when the replies of one epoch may leave. It is shared, as a message would come too late.
#[derive(Clone, Default)]
pub struct Lease(Arc<AtomicU64>);

impl Lease {
    /// Returns whether it had lapsed.
    pub(crate) fn set(&self, until: Moment) -> bool {
        Moment(self.0.swap(until.0, Ordering::SeqCst)) <= now()
    }

    #[inline]
    pub(crate) fn holds(&self) -> bool {
        let until = Moment(self.0.load(Ordering::SeqCst));
        until == Moment::NEVER || now() < until
    }
}

/// What the control thread can see of the data thread, even while that is busy.
#[derive(Default)]
pub struct Gauges {
    position: Mutex<LogPosition>,
    pub(crate) turns: AtomicU64,
    pub(crate) is_serving: AtomicBool,
    /// Set once the data folder is loaded.
    pub had_keys: watch::Sender<Option<bool>>,
    /// The latest confirmed topology, so that clients can log in while the data loads and no message is read.
    pub(crate) topology: watch::Sender<Option<Arc<Topology>>>,
    /// What it wants proposed for the slots that it gives away.
    pub(crate) move_step: watch::Sender<Option<Step>>,
    /// That of the highest fencing token that its data has seen.
    pub(crate) token_era: watch::Sender<u64>,
}

impl Gauges {
    pub(crate) fn position(&self) -> LogPosition {
        *self.position.lock().expect("a panic ends the process")
    }

    #[inline]
    pub(crate) fn set_position(&self, position: LogPosition) {
        *self.position.lock().expect("a panic ends the process") = position;
    }
}

/// Changes for the whole cluster, and whom to tell how they went.
pub(crate) type SettingsProposal = (Vec<SettingChange>, Box<dyn FnOnce(Result<(), ServerError>) + Send>);

pub struct DataEnd {
    /// The cluster's, as the member last knew them. They hold while the data loads.
    pub(crate) settings: Settings,
    pub(crate) proposals: mpsc::UnboundedSender<SettingsProposal>,
    pub gauges: Arc<Gauges>,
    pub(crate) events: mpsc::UnboundedSender<Event>,
    pub(crate) recoveries: mpsc::UnboundedSender<Recovery>,
    pub(crate) user_changes: mpsc::UnboundedSender<Proposal>,
}

pub struct ControlEnd {
    pub(crate) proposals: mpsc::UnboundedReceiver<SettingsProposal>,
    pub(crate) gauges: Arc<Gauges>,
    pub(crate) events: mpsc::UnboundedReceiver<Event>,
    pub(crate) recoveries: mpsc::UnboundedReceiver<Recovery>,
    pub(crate) user_changes: mpsc::UnboundedReceiver<Proposal>,
}

pub fn couple() -> (DataEnd, ControlEnd) {
    let (gauges, (sender, receiver)) = (Arc::<Gauges>::default(), mpsc::unbounded_channel());
    let (to_recover, recoveries) = mpsc::unbounded_channel();
    let (to_change, user_changes) = mpsc::unbounded_channel();
    let (settings, (to_propose, proposals)) = (Settings::default(), mpsc::unbounded_channel());
    (
        DataEnd {
            settings,
            proposals: to_propose,
            gauges: gauges.clone(),
            events: sender,
            recoveries: to_recover,
            user_changes: to_change,
        },
        ControlEnd { proposals, gauges, events: receiver, recoveries, user_changes },
    )
}

/// The clock of leases, which has to run on while the machine sleeps. Linux's usual one does not.
#[inline]
pub(crate) fn now() -> Moment {
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    Moment(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
