use super::{SLOW_SCRIPT, ask, pipeline};
use crate::support::Cluster;

#[test]
fn the_router_counts_what_its_shards_ran_and_what_it_answered_itself() {
    let mut cluster = Cluster::start(2);
    let mut router = cluster.start_router();
    let [a, b] = [0, 1].map(|node| cluster.keys_on(node).next().unwrap());
    router.call("CONFIG RESETSTAT");
    let commands = format!("SET {a} x,SET {b} x,INCR {a},INCR {b},GET,PING,PING,SELECT 99,SUNION {a} {b}");
    pipeline(&mut router, &Vec::from_iter(commands.split(',').map(String::from)));
    // One shard has the one slow call, so neither's own median or maximum is that of the whole.
    ask(&mut router, &["EVAL", SLOW_SCRIPT, "1", &a]);
    pipeline(&mut router, &vec![format!("EVAL return 1 {b}"); 9]);

    let mut field = |name: &str| router.field("INFO everything", name);
    for (command, start, end) in [
        ("set", "calls=2,", "rejected_calls=0,failed_calls=0"),
        ("incr", "calls=2,", "rejected_calls=0,failed_calls=2"),
        ("get", "calls=0,", "rejected_calls=1,failed_calls=0"),
        ("ping", "calls=2,", "rejected_calls=0,failed_calls=0"),
        ("select", "calls=1,", "rejected_calls=0,failed_calls=1"),
    ] {
        let line = field(&format!("cmdstat_{command}"));
        assert!(line.starts_with(start) && line.ends_with(end), "{command}: {line}");
    }
    let errors = ["errorstat_ERR", "errorstat_CROSSSLOT", "total_error_replies", "router_error_replies"];
    assert_eq!(errors.map(&mut field), ["count=4", "count=1", "5", "3"]);
    let percentiles = field("latency_percentiles_usec_eval");
    let micros =
        Vec::from_iter(percentiles.split(',').map(|it| it.split_once('=').unwrap().1.parse().unwrap()));
    assert!(micros.iter().map(|&micros: &f64| micros >= 30_000.0).eq([false, true, true]), "{percentiles}");
    assert!(field("router_used_memory_rss").parse::<u64>().unwrap() > 1 << 20);
    assert!(
        router.call("LATENCY HISTOGRAM eval").starts_with("*2\r\n$4\r\neval\r\n*4\r\n$5\r\ncalls\r\n:10\r\n")
    );
    assert!(!router.call("INFO commandstats").contains("relay"));
    assert!(!router.call("INFO").contains("# Latencystats"));

    router.call("CONFIG RESETSTAT");
    let info = router.call("INFO everything");
    assert!(
        !info.contains("errorstat_") && !info.contains("_ping") && !info.contains("_eval:calls"),
        "{info}"
    );
}
