//! What a failover leaves in the log and the topology.

use levee_common::failover::Cause;
use rustix::process::Signal;

use super::site::{PAIR, Site};
use crate::support::{Process, levee};

/// Waits for the record of the `count`th failover, and checks that it and one line of the new master's agree.
#[track_caller]
fn expect_failover(site: &mut Site, count: usize, to: usize, cause: Cause) -> u64 {
    let topology = site.topology_where("the failover to be noted", |it, _| it.failovers.len() == count);
    let failover = &topology.failovers[count - 1];
    assert_eq!(
        (&*failover.shard, &failover.from, &failover.to, failover.cause),
        ("s0", &format!("m{}", 1 - to), &format!("m{to}"), cause)
    );
    let log = site.process(to).wait_for_output(&failover.to_string());
    assert_eq!(log.matches(&format!("({}: ", cause.name())).count(), 1, "{log}");
    failover.outage_ms.unwrap()
}

#[test]
fn each_failover_says_why_it_happened_and_how_long_it_took() {
    let mut site = PAIR.start();
    site.connect(1).call("CLUSTER FAILOVER");
    expect_failover(&mut site, 1, 1, Cause::Planned);
    site.wait_until_healthy();

    site.process(1).signal(Signal::STOP);
    assert!((500..10_000).contains(&expect_failover(&mut site, 2, 0, Cause::Silence)));
    site.process(1).signal(Signal::CONT);
    site.wait_until_healthy();

    site.kill(0);
    assert!((1..10_000).contains(&expect_failover(&mut site, 3, 1, Cause::Crash)));
    site.start(0);
    site.wait_until_healthy();

    site.process(1).signal(Signal::TERM);
    expect_failover(&mut site, 4, 0, Cause::Resigned);
    let status = Process::success(levee(["cluster", "status", "--cluster"]).arg(&site.path));
    assert!(status.contains("ago: failover of s0 from m1 to m0 (resigned: "), "{status}");
}
