//! Short requests that ask for an enormous amount of time or memory.

use crate::support::{Connection, Node};

fn with_values(node: &Node, value: &str) -> Connection {
    let mut client = node.connect();
    for write in ["SET string", "HSET hash field", "SADD set", "ZADD zset 1", "XADD stream 1-1 field"] {
        assert!(!client.call(&format!("{write} {value}")).starts_with('-'));
    }
    client
}

#[test]
fn a_pattern_that_would_take_quadratic_time_is_refused() {
    let node = Node::start();
    let mut client = with_values(&node, "a");
    let (starred, class) = (format!("*{}b", "a".repeat(511)), format!("[{}]", "a".repeat(511)));
    for read in [
        "KEYS",
        "SCAN 0 MATCH",
        "HSCAN hash 0 MATCH",
        "SSCAN set 0 MATCH",
        "ZSCAN zset 0 MATCH",
        "PUBSUB CHANNELS",
        "PUBSUB SHARDCHANNELS",
        "COMMAND LIST FILTERBY PATTERN",
        "CONFIG GET",
        "FUNCTION LIST LIBRARYNAME",
    ] {
        for pattern in [&starred, &class] {
            let refusal = "-ERR a pattern may have at most 512 bytes from its first '*' or '[' on\r\n";
            assert_eq!(client.call(&format!("{read} {pattern}")), refusal, "{read}");
        }
    }

    let prefix = "p".repeat(2000);
    client.call(&format!("SET {prefix}{} 1", "a".repeat(600)));
    assert!(client.call(&format!("KEYS {prefix}*{}", "a".repeat(511))).starts_with("*1\r\n"));
}

#[test]
fn enormous_counts_and_offsets_are_refused_and_change_nothing() {
    let node = Node::start();
    let mut client = with_values(&node, "a");
    for request in [
        "SRANDMEMBER set -9223372036854775807",
        "HRANDFIELD hash -4000000000 WITHVALUES",
        "ZRANDMEMBER zset -4000000000 WITHSCORES",
        "SETRANGE string 536870912 x",
        "SETRANGE new 9223372036854775807 x",
        "SETBIT new 4294967296 1",
        "BITFIELD string SET u8 0 1 SET u8 4294967296 1",
        "BITFIELD new SET i64 #9223372036854775807 1",
        &format!("COMMAND INFO{}", " client".repeat(100_000)),
        &format!("COMMAND DOCS{}", " client".repeat(100_000)),
    ] {
        assert!(client.call(request).starts_with("-ERR "), "{request}");
    }
    assert_eq!(client.call("MGET string new"), "*2\r\n$1\r\na\r\n$-1\r\n");
}

#[test]
fn naming_a_big_value_many_times_does_not_exhaust_memory() {
    let node = Node::start_with(&["--maxmemory-clients", "64mb"]);
    let mut client = with_values(&node, &"a".repeat(4 << 20));
    let many = |word: &str| format!(" {word}").repeat(100_000);
    for request in [
        format!("MGET{}", many("string")),
        format!("HMGET hash{}", many("field")),
        format!("XREAD STREAMS{}{}", many("stream"), many("0")),
    ] {
        assert_eq!(
            client.call(&request),
            "-ERR the reply would exceed 1 GB or maxmemory-clients; read less at a time\r\n"
        );
    }
}
