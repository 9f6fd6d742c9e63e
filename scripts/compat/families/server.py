"""CONFIG, INFO, COMMAND, MEMORY, and what a master without replicas says."""

from harness.checks import after, help_text, same_shape, unordered_pairs
from harness.expiry import once_reaped
from harness.grammar import Family, Rule, Step, Via, maybe, mostly, one_of, options, several, step
from harness.terms import integer, key, not_an_integer
from harness.wire import Reply

# Settings that both servers have, with the same default.
setting = one_of("DATABASES", "PROTO-MAX-BULK-LEN", b"database?", b"no-such-setting", b"")
refused_setting = one_of(
    (b"no-such-setting", 1),
    (b"hash-max-listpack-entries", one_of(b"x", b"", b"1.5")),
    (b"appendfsync", b"everysec") * 2,
)
# On a router these are its own, and fixed.
refused_limit = one_of((b"databases", 4), (b"maxclients", one_of(0, -1, b"x", b"", b"1.5")))
no_wait = mostly(one_of(0, 1), -1, not_an_integer)
same_type = after(lambda _reply: None)


@after
def key_counts(reply: Reply) -> object:
    """Leaves out the estimate of the average time to live, and what follows it."""
    return [line.partition(b",avg_ttl=")[0] for line in (reply.text or b"").splitlines()]


WHEN_FULL: list[list[tuple[str | int, ...]]] = [
    [("SET", "b", 1), ("GET", "a"), ("APPEND", "a", 1), ("PERSIST", "a"), ("DEL", "b")],
    [("MULTI",), ("GET", "a"), ("EXEC",)],
    [("MULTI",), ("GET", "a"), ("INCR", "a"), ("EXEC",)],
    [("EVAL", "return redis.pcall('incr', 'a')", 0)],
    [("EVAL", "redis.call('del', 'b') return redis.call('incr', 'a')", 0)],
    [("EVAL", "#!lua\nreturn 1", 0), ("EVAL", "#!lua flags=no-writes\nreturn 1", 0)],
    [("EVAL", "#!lua flags=allow-oom\nreturn redis.call('incr', 'a')", 0)],
]


def when_full(requests: list[tuple[str | int, ...]]) -> list[Step]:
    steps = [step(str(name), *words) for name, *words in requests]
    return [step("CONFIG SET", "maxmemory", 1), *steps, step("CONFIG SET", "maxmemory", 0)]


FAMILY = Family(
    rules=[
        Rule("TIME", check=same_shape),
        Rule("CONFIG GET", several(setting), check=unordered_pairs, via=Via.STANDALONE),
        Rule("CONFIG SET", refused_setting, via=Via.STANDALONE),
        Rule("CONFIG SET", refused_limit, via=Via.NODE),
        Rule("CONFIG REWRITE", via=Via.NODE | Via.MEMBER, weight=0.2),
        Rule("CONFIG RESETSTAT", weight=0.2),
        Rule("CONFIG HELP", check=help_text, weight=0.2),
        Rule("CONFIG NOSUCHTHING", maybe(not_an_integer), weight=0.2),
        Rule("MEMORY USAGE", key, options(("SAMPLES", integer)), check=once_reaped(same_shape)),
        Rule("MEMORY STATS", check=same_type, weight=0.1),
        Rule("MEMORY DOCTOR", check=same_type, weight=0.1),
        Rule("MEMORY MALLOC-STATS", check=same_type, weight=0.1),
        Rule("MEMORY PURGE", weight=0.1),
        Rule("MEMORY HELP", check=help_text, weight=0.1),
        Rule("ROLE", check=same_shape, weight=0.1),
        Rule("WAIT", mostly(0, -1, not_an_integer), no_wait, weight=0.3),
        Rule(
            "WAITAOF",
            mostly(0, 2, not_an_integer),
            mostly(0, -1, not_an_integer),
            no_wait,
            check=same_shape,
            weight=0.3,
        ),
    ],
    scripts=[
        [
            step("SET", "a", 1),
            *(item for line in WHEN_FULL for item in when_full(line)),
            step("MULTI"),
            step("SET", "b", 1),
            step("CONFIG SET", "maxmemory", 1),
            step("SET", "c", 1),
            step("EXEC"),
            step("CONFIG SET", "maxmemory", 0),
        ],
        [step("WAIT", 1, 10), step("WAITAOF", 0, 1, 10, check=same_shape)],
        [
            step("CONFIG SET", "zset-max-ziplist-value", "1KB", "activerehashing", "NO"),
            step("CONFIG GET", "zset-max-*-value", "activerehashing", check=unordered_pairs),
            step("CONFIG SET", "zset-max-listpack-value", 64, "activerehashing", "yes"),
            step("CONFIG SET", "zset-max-listpack-value", "1.5kb"),
            step("CONFIG SET", "zset-max-listpack-entries", "1kb"),
            step("CONFIG SET", "activerehashing", "maybe"),
            step("CONFIG SET", "LogLevel", "loud"),
            step("CONFIG SET", "timeout", -1),
        ],
        [
            step("MSET", "a", 1, "b", 2),
            step("EXPIRE", "a", 1000),
            step("SELECT", 15),
            step("SET", "c", 3),
            step("INFO", "keyspace", check=key_counts),
            step("INFO", "nosuchsection"),
        ],
        [
            step("CONFIG SET", "maxclients", 500),
            step("CONFIG GET", "maxclients"),
            step("CONFIG SET", "maxclients", 600, "databases", 4),
            step("CONFIG GET", "maxclients"),
        ],
        [
            step("COMMAND COUNT", check=same_shape),
            step("COMMAND HELP", check=help_text),
            step("COMMAND INFO", "nosuchcommand"),
            step("COMMAND DOCS", "nosuchcommand"),
            step("COMMAND LIST", "FILTERBY", "PATTERN", "getr*"),
            step("COMMAND LIST", "FILTERBY", "ACLCAT", "nosuchcategory"),
            step("COMMAND LIST", "FILTERBY", "MODULE", "nosuchmodule"),
            step("COMMAND LIST", "FILTERBY", "COLOUR", "red"),
            step("COMMAND GETKEYS", "nosuchcommand", "a"),
            step("COMMAND GETKEYS", "PING", "a"),
            step("COMMAND GETKEYSANDFLAGS", "RENAME", "a", "b"),
            step("COMMAND GETKEYSANDFLAGS", "MSET", "a", 1, "b", 2),
            step("COMMAND GETKEYSANDFLAGS", "SET", "a", 1),
            step("COMMAND GETKEYSANDFLAGS", "SET", "a", 1, "GET"),
            step("COMMAND GETKEYSANDFLAGS", "DELEX", "a"),
            step("COMMAND GETKEYSANDFLAGS", "BITFIELD", "a", "GET", "u8", 0),
            step("COMMAND GETKEYSANDFLAGS", "BITFIELD", "a", "SET", "u8", 0, 1),
        ],
    ],
)
