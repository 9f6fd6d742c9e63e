//! Changes of master that an operator asks for.

use rustix::process::Signal;

use super::site::{PAIR, Plan};
use super::workload::Workload;
use crate::support::{Process, levee};

#[test]
fn a_planned_failover_fails_no_write() {
    let site = Plan { replicas: 2, ..PAIR }.start();
    let workload = Workload::start(&site);
    assert_eq!(site.connect(2).call("CLUSTER FAILOVER"), "+OK\r\n");
    assert_eq!(site.wait_for_successor(0, 0), 2);
    for heir in [1, 0] {
        site.wait_until_healthy();
        workload.wait_for_progress();
        let output = Process::success(
            levee(["cluster", "failover", &format!("m{heir}"), "--yes", "--cluster"]).arg(&site.path),
        );
        assert!(output.contains(&format!("m{heir} is now the master of s0")), "{output}");
    }
    workload.wait_for_progress();
    workload.expect_no_failures_except(&[]);
    workload.check();
    assert_eq!(site.connect(1).field("INFO stats", "sync_full"), "0");
    assert!(site.connect(0).call("CLUSTER FAILOVER").contains("to a replica"));
    let unknown = Process::failure(levee(["cluster", "failover", "s9", "--cluster"]).arg(&site.path));
    assert!(unknown.contains("the shards are s0"), "{unknown}");
}

#[test]
fn a_rolling_restart_fails_no_write() {
    let mut site = PAIR.start();
    let workload = Workload::start(&site);
    for node in [0, 1, 2, 1] {
        site.process(node).signal(Signal::TERM);
        assert!(site.process(node).wait().success());
        workload.wait_for_progress();
        site.start(node);
        site.wait_until_healthy();
    }
    workload.expect_no_failures_except(&[]);
    workload.check();
}

#[test]
fn those_who_wait_on_the_old_master_are_sent_to_the_new() {
    let site = PAIR.start();
    let (mut popper, mut subscriber) = (site.connect(0), site.connect(0));
    popper.send(&["BLPOP", "queue", "0"]);
    subscriber.call("SSUBSCRIBE news");
    crate::support::wait_until("the pop to block", || {
        site.connect(0).field("INFO clients", "blocked_clients") == "1"
    });
    site.connect(1).call("CLUSTER FAILOVER");
    assert_eq!(popper.reply(), format!("-MOVED 13011 {}\r\n", site.address(1)));
    assert!(subscriber.reply().contains("sunsubscribe"));
}
