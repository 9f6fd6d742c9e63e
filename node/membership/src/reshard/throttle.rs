//! Keeping a move to its share of a plan's rate.

use std::time::Duration;

use levee_common::topology::Topology;

use crate::shard::Moment;

/// Time that was not used is made up for, up to this much.
const BURST: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub struct Throttle {
    bytes_per_second: Option<u64>,
    /// By then all that was sent is within the rate.
    paid_at: Moment,
}

impl Throttle {
    pub fn assign(&mut self, topology: &Topology, now: Moment) {
        let rate = topology.resharding.running().and_then(|plan| plan.intent.bytes_per_second);
        let share = rate.map(|rate| rate.get().div_ceil(topology.resharding.moves.len().max(1) as u64));
        let debt = match (std::mem::replace(&mut self.bytes_per_second, share), share) {
            (Some(old), Some(new)) => (self.paid_at - now).mul_f64(old as f64 / new as f64),
            _ => Duration::ZERO,
        };
        self.paid_at = now + debt;
    }

    pub fn allows(&self, now: Moment) -> bool {
        self.paid_at <= now + BURST
    }

    pub fn spend(&mut self, bytes: usize, now: Moment) {
        if let Some(rate) = self.bytes_per_second {
            self.paid_at = self.paid_at.max(now) + Duration::from_secs_f64(bytes as f64 / rate as f64);
        }
    }
}
