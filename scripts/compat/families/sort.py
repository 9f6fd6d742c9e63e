"""SORT. It has keys of its own, so that patterns find something."""

from harness.grammar import (
    Family,
    Rule,
    Term,
    Via,
    between,
    maybe,
    mostly,
    one_of,
    options,
    several,
)
from harness.terms import integer, key, odd_float

name = between(0, 7)
number = mostly(
    between(-3, 12), b"1.5", b"-0", b"1e1", b" 2", b"", b"inf", b"0x3", b"nan", odd_float
)
weight_key = one_of(*(b"{s}w%d" % digit for digit in range(8)))
hash_key = one_of(*(b"{s}h%d" % digit for digit in range(8)))
ordered = one_of(b"{s}list", b"{s}zset")

local = one_of(b"{s}w*", b"{s}h*->f", b"{s}h*->", b"{s}h*", b"{s}w*->f", b"{s}*->f->f")
pattern = mostly(local, b"w*", b"*{s}", b"{s*}", b"{t}w*", b"?{s}w*", b"{}{s}w*")
get = ("GET", one_of(pattern, pattern, b"#", b"{s}w1"))
shaping = one_of("ASC", "DESC", ("LIMIT", integer, integer), get)
store = maybe("STORE", mostly(b"{s}out", b"{s}list", b"{s}w2", b"elsewhere"))
# Equal texts under BY come in no particular order, so only the texts themselves are compared.
by_text = one_of(*(("GET", text, "ALPHA", "BY", text) for text in (b"{s}w*", b"{s}h*->f")))
order = one_of((), "ALPHA", ("BY", pattern), ("BY", pattern))


def on_one_shard(name: str, *terms: Term, weight: float = 1) -> Rule:
    """In database 0 a router's nodes refuse patterns across slots, which a lone Redis allows."""
    return Rule(name, *terms, weight=weight, via=Via.ONE_SHARD)


FAMILY = Family(
    rules=[
        Rule("RPUSH", b"{s}list", several(name)),
        Rule("RPUSH", b"{s}numbers", number),
        Rule("SADD", b"{s}set", several(name)),
        Rule("ZADD", b"{s}zset", several(name, name)),
        Rule("MSET", several(weight_key, between(0, 7)), weight=2),
        Rule("HSET", hash_key, b"f", between(0, 7), weight=2),
        Rule("SET", weight_key, b"x", weight=0.1),
        Rule("DEL", one_of(b"{s}numbers", weight_key)),
        Rule("LRANGE", b"{s}out", 0, -1),
        Rule("SORT", b"{s}numbers", options("DESC")),
        Rule("SORT", key, "ALPHA", "STORE", key, weight=0.5),
        on_one_shard(
            "SORT", one_of(ordered, b"{s}set", b"{s}w1"), order, options(shaping), store, weight=6
        ),
        on_one_shard(
            "SORT_RO", one_of(ordered, b"{s}none"), order, options(shaping), mostly((), store)
        ),
        on_one_shard("SORT", ordered, "BY", b"nosort", options(shaping, order), store, weight=2),
        on_one_shard("SORT", b"{s}set", "BY", b"nosort", options(shaping), "STORE", b"{s}out"),
        on_one_shard("SORT", ordered, by_text, options("DESC", ("LIMIT", integer, integer))),
    ],
)
