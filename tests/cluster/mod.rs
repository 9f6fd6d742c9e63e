//! Nodes that form a cluster, as cluster-aware clients and operators see them.

mod discovery;
mod formation;
mod routing;

use redis::Value;

use crate::support::Cluster;

/// A line of `CLUSTER SLOTS`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Range {
    first: usize,
    last: usize,
    host: String,
    port: u16,
    id: String,
}

fn query<T: redis::FromRedisValue>(cluster: &Cluster, node: usize, command: &str) -> T {
    let mut connection = cluster.connect(node);
    parsed(redis::parse_redis_value(connection.call(command).as_bytes()).unwrap())
}

fn parsed<T: redis::FromRedisValue>(value: Value) -> T {
    redis::from_redis_value(value).unwrap()
}

fn slots(cluster: &Cluster, node: usize) -> Vec<Range> {
    let range = |line| {
        let (first, last, master): (_, _, Vec<Value>) = parsed(line);
        let field = |index: usize| master[index].clone();
        Range { first, last, host: parsed(field(0)), port: parsed(field(1)), id: parsed(field(2)) }
    };
    let mut ranges: Vec<_> =
        query::<Vec<Value>>(cluster, node, "CLUSTER SLOTS").into_iter().map(range).collect();
    ranges.sort();
    ranges
}
