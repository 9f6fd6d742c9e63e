//! From three shards to four, to six and back, while clients see nothing of it.

use std::collections::BTreeSet;

use levee_common::ring::{Ring, ShardId};
use levee_common::slot::{SLOT_COUNT, Slot};

use super::crowd::{Crowd, Door};
use super::{assert_balanced, tags, wait_until_tidy};
use crate::admin::json;
use crate::failover::site::{PAIR, Plan, Site};
use crate::failover::workload::Workload;
use crate::router::Router;

/// Those of every master, each of which must be in its own slots.
fn keys(site: &Site) -> Vec<String> {
    let (topology, mut keys) = (site.topology(), Vec::new());
    for (&id, shard) in &topology.shards {
        let reply = site.connect(site.node_of(shard.master)).call("KEYS crowd:*");
        let own = reply.lines().filter(|line| line.starts_with("crowd:")).map(String::from);
        keys.extend(own.inspect(|key| assert_eq!(topology.ring.owner(Slot::of_key(key.as_bytes())), id)));
    }
    keys
}

#[test]
fn a_cluster_grows_and_shrinks_under_load_without_an_error() {
    // The spares become replicas meanwhile, which new shards take back.
    let site = Plan { shards: 3, replicas: 0, spares: 3, ..PAIR }.start();
    let router = Router::start(&site.path, &[]);
    let crowd = Crowd::start([Door::nodes(&site), Door::Router(router.port())], false);
    let grown = site.file.ring.join(ShardId(4), 1).unwrap();
    let workload = Workload::on_tags(&site, tags(&site.file.ring, &grown, |from, to| from != to).take(2));

    let verbs =
        ["add-shard", "add-shard", "add-shard", "remove-shard s0", "remove-shard shard-5", "remove-shard s2"];
    for (verb, shards) in verbs.into_iter().zip([4, 5, 6, 5, 4, 3]) {
        let before = site.topology().ring.clone();
        let report = json(&site, &format!("cluster {verb} --yes"));
        site.wait_until_healthy();
        let after = site.topology().ring.clone();
        assert_eq!(after.shards().len(), shards);
        assert_balanced(&after);
        // The least that can move is what the one shard gains or loses.
        let moved = Slot::all().filter(|&slot| before.owner(slot) != after.owner(slot)).count();
        let only_in = |a: &Ring, b: &Ring| -> usize {
            a.shards().filter(|&(id, _)| b.weight(id).is_none()).map(|(id, _)| a.slot_count(id)).sum()
        };
        assert_eq!(moved, only_in(&before, &after) + only_in(&after, &before));
        assert!(moved < SLOT_COUNT / 3 && report["outcome"]["slots_moved"] == moved, "{report}");
        let keys = keys(&site);
        assert_eq!((keys.len(), BTreeSet::from_iter(&keys).len()), (crowd.key_count(), crowd.key_count()));
    }
    wait_until_tidy(&site);
    workload.expect_no_failures_except(&[]);
    workload.check();
    assert_eq!(crowd.finish(), [""; 0]);
}
