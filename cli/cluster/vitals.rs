//! What each member's data thread says of its keys, memory and traffic.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use levee_common::peer::Seed;
use levee_common::topology::MemberId;
use levee_transfer::Info;
use serde::Serialize;
use tokio::time::timeout;

use super::survey::Survey;

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Serialize)]
pub struct Vitals {
    pub keys: u64,
    pub used_memory: u64,
    /// Zero for no limit.
    pub max_memory: u64,
    pub evicts: bool,
    pub ops_per_second: u64,
    pub clients: u64,
    pub is_loading: bool,
    pub log_is_failing: bool,
}

/// Of the members that answer at their client ports too.
pub async fn gather(survey: &Survey) -> BTreeMap<MemberId, Vitals> {
    let ask = async |&id| {
        let address = Seed::from(&survey.topology.members[&id]).to_string();
        let fetch = async { survey.trust.dialer().open(&address).await?.text(&["INFO"]).await };
        let info = Info::new(timeout(PATIENCE, fetch).await.ok()?.ok()?);
        let vitals = Vitals {
            keys: info.keys(),
            used_memory: info.number("used_memory")?,
            max_memory: info.number("maxmemory")?,
            evicts: info.text("maxmemory_policy")? != "noeviction",
            ops_per_second: info.number("instantaneous_ops_per_sec")?,
            clients: info.number("connected_clients")?.saturating_sub(1),
            is_loading: info.number("loading")? == 1,
            log_is_failing: info.text("aof_last_write_status")? != "ok",
        };
        Some((id, vitals))
    };
    join_all(survey.answers.keys().map(ask)).await.into_iter().flatten().collect()
}
