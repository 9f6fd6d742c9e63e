//! Measures and records the failovers that make this member a master.

use std::sync::Arc;
use std::time::Duration;

use levee_common::clock::wall_clock;
use levee_common::failover::Failover;
use levee_common::topology::{MemberId, Topology};
use levee_membership::metadata::Command;
use levee_membership::shard::{Moment, Role, Service, Steward};
use tokio::time::sleep;

use super::member::LocalMember;
use crate::coupling::now;

const RETRY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Chronicle {
    /// The last master that is known to have served this member's shard, and when.
    last_served: Option<(MemberId, Moment)>,
    /// One that lasts until this member serves.
    under_way: Option<Failover>,
}

impl Chronicle {
    /// How long ago `me` last served, which its calls tell its replicas.
    pub fn idle_time(&self, me: MemberId) -> Option<Duration> {
        self.last_served.filter(|&(master, _)| master == me).map(|(_, at)| now() - at)
    }

    pub fn hear_master(&mut self, master: MemberId, idle_time: Duration) {
        self.last_served = Some((master, Moment(now().0.saturating_sub(idle_time.as_nanos() as u64))));
    }

    /// To be called before the steward hears of `new`.
    pub fn compare(&mut self, me: MemberId, old: &Topology, new: &Topology, steward: &Steward) {
        if let Some((id, shard)) = new.shard_of(me).filter(|(_, shard)| shard.master == me)
            && let Some(before) = old.shards.get(&id).filter(|before| before.master != me)
        {
            let failover = Failover {
                shard: shard.name.clone(),
                epoch: shard.epoch,
                from: old.members[&before.master].name.clone(),
                to: new.members[&me].name.clone(),
                cause: steward.explain(before.master, shard),
                at_ms: 0,
                outage_ms: None,
            };
            self.under_way = Some(failover);
        }
    }

    /// `turned_at` is when the data thread was last seen to make progress.
    pub fn review(&mut self, local: &Arc<LocalMember>, steward: &Steward, turned_at: Moment) {
        match &steward.duty().role {
            Role::Lead(orders) if orders.service == Service::Open && steward.lease_until() > now() => {}
            Role::Follow { .. } | Role::Spare => return self.under_way = None,
            _ => return,
        }
        let served = self.last_served.replace((local.identity.id, turned_at));
        let Some(mut failover) = self.under_way.take() else { return };
        // That may have been the old master's predecessor, if it failed before it could say that it served.
        failover.outage_ms = served.map(|(_, at)| (now() - at).as_millis() as u64);
        failover.at_ms = wall_clock().as_millis() as u64;
        let Failover { shard, epoch, from, to, cause, outage_ms, .. } = &failover;
        tracing::warn!(shard, epoch = epoch.0, from, to, cause = cause.name(), outage_ms, "{failover}");
        tokio::spawn(record(local.clone(), Command::NoteFailover(failover.into())));
    }
}

async fn record(local: Arc<LocalMember>, note: Command) {
    while let Some(consensus) = local.consensus.get()
        && consensus.propose(note.clone()).await.is_err()
    {
        sleep(RETRY).await;
    }
}
